// Does next to nothing, to time launches.
__global__ void empty(GLOBAL int *flag) {
    if (global_x() == 0) *flag = 1;
}

WORKLOAD(empty) {
    auto flag = run.zeros<int>(1);
    run.launch(empty, 1, 32, flag);
    run.expect(flag, 0, [](int) { return 1; });
}
