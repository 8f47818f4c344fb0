// Streaming in a grid-stride loop, with a grid sized for a GPU.
__global__ void triad_grid_stride(int n, GLOBAL const float *a, GLOBAL const float *b, GLOBAL float *c) {
    for (int i = global_x(); i < n; i += blockDim.x * gridDim.x) c[i] = a[i] + 3 * b[i];
}

WORKLOAD(triad_grid_stride) {
    int n = run.size(100000, 6000000);
    auto a = run.reals(n), b = run.reals(n), c = run.zeros<float>(n);
    run.launch(triad_grid_stride, run.size(32, 320), 256, n, a, b, c);
    run.expect(c, 1e-6, [&](int i) { return a[i] + 3 * b[i]; });
}
