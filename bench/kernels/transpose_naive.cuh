// Contiguous loads and strided stores.
__global__ void transpose_naive(int n, GLOBAL const float *in, GLOBAL float *out) {
    int x = global_x(), y = global_y();
    if (x < n && y < n) out[x * n + y] = in[y * n + x];
}

WORKLOAD(transpose_naive) {
    int n = run.size(240, 1600);
    auto in = run.reals(n * n), out = run.zeros<float>(n * n);
    run.launch(transpose_naive, dim3(n / 16, n / 16), dim3(16, 16), n, in, out);
    run.expect(out, 0, [&](int i) { return in[i % n * n + i / n]; });
}
