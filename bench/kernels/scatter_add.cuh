// Floating-point atomics on global memory.
__global__ void scatter_add(int n, GLOBAL const int *targets, GLOBAL const float *values, GLOBAL float *totals) {
    int i = global_x();
    if (i < n) atomic_add_float(&totals[targets[i]], values[i]);
}

WORKLOAD(scatter_add) {
    int n = run.size(15000, 400000);
    auto targets = run.integers(n, n / 4);
    auto values = run.reals(n), totals = run.zeros<float>(n / 4);
    run.launch(scatter_add, blocks(n, 256), 256, n, targets, values, totals);
    std::vector<float> expected(n / 4);
    for (int i = 0; i < n; i++) expected[targets[i]] += values[i];
    run.expect(totals, 1e-5, [&](int i) { return expected[i]; });
}
