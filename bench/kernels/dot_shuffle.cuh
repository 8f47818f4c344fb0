// A grid-stride loop, then a reduction by shuffles and one atomic for each block.
__global__ void dot_shuffle(int n, GLOBAL const float *a, GLOBAL const float *b, GLOBAL float *result) {
    float total = 0;
    for (int i = global_x(); i < n; i += blockDim.x * gridDim.x) total += a[i] * b[i];
    total = block_sum(total);
    if (threadIdx.x == 0) atomic_add_float(result, total);
}

WORKLOAD(dot_shuffle) {
    int n = run.size(100000, 5000000);
    auto a = run.reals(n, 0, 1), b = run.reals(n, 0, 1), result = run.zeros<float>(1);
    run.launch(dot_shuffle, run.size(64, 1024), 256, n, a, b, result);
    run.expect(result, 1e-5, [&](int) { return sum(n, [&](int i) { return a[i] * b[i]; }); });
}
