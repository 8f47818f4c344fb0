// Each block's prefix sums, by doubling steps in shared memory.
__global__ void scan_shared(GLOBAL const int *in, GLOBAL int *out) {
    __shared__ int values[256];
    int t = threadIdx.x;
    values[t] = in[global_x()];
    __syncthreads();
    for (int offset = 1; offset < blockDim.x; offset *= 2) {
        int below = t >= offset ? values[t - offset] : 0;
        __syncthreads();
        values[t] += below;
        __syncthreads();
    }
    out[global_x()] = values[t];
}

WORKLOAD(scan_shared) {
    int n = run.size(1 << 14, 1 << 20);
    auto in = run.integers(n, 100), out = run.zeros<int>(n);
    run.launch(scan_shared, n / 256, 256, in, out);
    run.expect(out, 0, [&](int i) { return sum(i % 256 + 1, [&](int k) { return in[i - k]; }); });
}
