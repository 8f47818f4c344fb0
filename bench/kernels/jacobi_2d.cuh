// A five-point stencil straight from global memory.
__global__ void jacobi_2d(int n, GLOBAL const float *in, GLOBAL float *out) {
    int x = global_x(), y = global_y(), i = y * n + x;
    if (x > 0 && y > 0 && x < n - 1 && y < n - 1) out[i] = 0.25f * (in[i - 1] + in[i + 1] + in[i - n] + in[i + n]);
}

WORKLOAD(jacobi_2d) {
    int n = run.size(250, 2000);
    auto in = run.reals(n * n), out = run.zeros<float>(n * n);
    run.launch(jacobi_2d, dim3(blocks(n, 32), blocks(n, 8)), dim3(32, 8), n, in, out);
    run.expect(out, 1e-6, [&](int i) {
        bool edge = i % n % (n - 1) == 0 || i / n % (n - 1) == 0;
        return edge ? 0 : 0.25f * (in[i - 1] + in[i + 1] + in[i - n] + in[i + n]);
    });
}
