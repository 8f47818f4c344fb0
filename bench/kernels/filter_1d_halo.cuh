// A long one-dimensional filter, whose halo the first threads of a block load.
__global__ void filter_1d_halo(GLOBAL const int *in, GLOBAL int *out) {
    __shared__ int window[256 + 14];
    int t = threadIdx.x, i = global_x();
    window[t + 7] = in[i + 7];
    if (t < 7) {
        window[t] = in[i];
        window[t + 263] = in[i + 263];
    }
    __syncthreads();
    int total = 0;
    for (int k = 0; k < 15; k++) total += window[t + k];
    out[i] = total;
}

WORKLOAD(filter_1d_halo) {
    int n = run.size(1 << 16, 1 << 22);
    auto in = run.integers(n + 14, 1000), out = run.zeros<int>(n);
    run.launch(filter_1d_halo, n / 256, 256, in, out);
    run.expect(out, 0, [&](int i) { return sum(15, [&](int k) { return in[i + k]; }); });
}
