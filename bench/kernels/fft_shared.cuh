// Transforms of 256 points, by radix-2 steps between two buffers in shared memory.
__global__ void fft_shared(GLOBAL const float2 *in, GLOBAL const float2 *roots, GLOBAL float2 *out) {
    __shared__ float2 points[2][256];
    int t = threadIdx.x, first = blockIdx.x * 256, from = 0;
    points[0][t] = in[first + t];
    points[0][t + 128] = in[first + t + 128];
    __syncthreads();
    for (int span = 1; span < 256; span *= 2, from ^= 1) {
        int k = t & (span - 1), to = 2 * t - k;
        float2 a = points[from][t], b = points[from][t + 128], w = roots[k * (128 / span)];
        float real = b.x * w.x - b.y * w.y, imaginary = b.x * w.y + b.y * w.x;
        points[from ^ 1][to] = make_float2(a.x + real, a.y + imaginary);
        points[from ^ 1][to + span] = make_float2(a.x - real, a.y - imaginary);
        __syncthreads();
    }
    out[first + t] = points[from][t];
    out[first + t + 128] = points[from][t + 128];
}

WORKLOAD(fft_shared) {
    int n = run.size(1 << 13, 1 << 19);
    auto in = run.reals(2 * n), out = run.zeros<float>(2 * n);
    auto roots = run.buffer(256, [](int k) { return make_float2(cos(M_PI * k / 128), -sin(M_PI * k / 128)); });
    run.launch(fft_shared, n / 256, 128, in, roots, out);
    run.expect(out, 1e-4, [&](int i) {
        return sum(256, [&](int k) {
            float2 w = roots[i / 2 % 256 * k % 256];
            float real = in[i / 512 * 512 + 2 * k], imaginary = in[i / 512 * 512 + 2 * k + 1];
            return i % 2 ? real * w.y + imaginary * w.x : real * w.x - imaginary * w.y;
        });
    });
}
