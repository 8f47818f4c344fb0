// Streaming, one element to a thread.
__global__ void saxpy(int n, float a, GLOBAL const float *x, GLOBAL float *y) {
    int i = global_x();
    if (i < n) y[i] = a * x[i] + y[i];
}

WORKLOAD(saxpy) {
    int n = run.size(100000, 10000000);
    auto x = run.reals(n), y = run.reals(n);
    run.launch(saxpy, blocks(n, 256), 256, n, 2.5f, x, y);
    run.expect(y, 1e-6, [&](int i) { return 2.5f * x[i] + y[i]; });
}
