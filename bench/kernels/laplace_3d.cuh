// A stencil with 64-bit indices, in cubic blocks whose rows are short.
__global__ void laplace_3d(int n, GLOBAL const float *in, GLOBAL float *out) {
    int x = global_x(), y = global_y(), z = blockIdx.z * blockDim.z + threadIdx.z;
    if (x < 1 || y < 1 || z < 1 || x > n - 2 || y > n - 2 || z > n - 2) return;
    size_t plane = (size_t)n * n, i = z * plane + (size_t)y * n + x;
    out[i] = in[i - 1] + in[i + 1] + in[i - n] + in[i + n] + in[i - plane] + in[i + plane] - 6 * in[i];
}

WORKLOAD(laplace_3d) {
    int n = run.size(40, 144), plane = n * n;
    auto in = run.reals(plane * n), out = run.zeros<float>(plane * n);
    run.launch(laplace_3d, dim3(n / 8, n / 8, n / 8), dim3(8, 8, 8), n, in, out);
    run.expect(out, 1e-5, [&](int i) {
        if (i % n % (n - 1) == 0 || i / n % n % (n - 1) == 0 || i / plane % (n - 1) == 0) return 0.f;
        return in[i - 1] + in[i + 1] + in[i - n] + in[i + n] + in[i - plane] + in[i + plane] - 6 * in[i];
    });
}
