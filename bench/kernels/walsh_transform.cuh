// Butterflies in place in shared memory, at indices that are made of bit fields.
__global__ void walsh_transform(GLOBAL const int *in, GLOBAL int *out) {
    __shared__ int values[1024];
    int t = threadIdx.x, first = blockIdx.x * 1024;
    for (int i = t; i < 1024; i += blockDim.x) values[i] = in[first + i];
    for (int stride = 512; stride > 0; stride >>= 1) {
        __syncthreads();
        int low = t & (stride - 1), a = ((t - low) << 1) + low, sum = values[a] + values[a + stride];
        values[a + stride] = values[a] - values[a + stride];
        values[a] = sum;
    }
    __syncthreads();
    for (int i = t; i < 1024; i += blockDim.x) out[first + i] = values[i];
}

WORKLOAD(walsh_transform) {
    int n = run.size(1 << 14, 1 << 19);
    auto in = run.integers(n, 100), out = run.zeros<int>(n);
    run.launch(walsh_transform, n / 1024, 512, in, out);
    run.expect(out, 0, [&](int i) {
        return sum(1024, [&](int k) { return (__builtin_parity(i & k) ? -1 : 1) * in[i / 1024 * 1024 + k]; });
    });
}
