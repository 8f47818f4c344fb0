// A seven-point stencil on f64, in which each thread marches along z.
__global__ void heat_3d(int n, GLOBAL const double *__restrict__ in, GLOBAL double *__restrict__ out) {
    int x = global_x(), y = global_y(), plane = n * n, i = y * n + x;
    if (x < 1 || y < 1 || x >= n - 1 || y >= n - 1) return;
    double below = in[i], here = in[i + plane];
    for (int z = 1; z < n - 1; z++) {
        i += plane;
        double above = in[i + plane];
        out[i] = 0.4 * here + 0.1 * (in[i - 1] + in[i + 1] + in[i - n] + in[i + n] + below + above);
        below = here, here = above;
    }
}

WORKLOAD(heat_3d) {
    int n = run.size(40, 140), plane = n * n;
    auto in = run.reals<double>(plane * n), out = run.zeros<double>(plane * n);
    run.launch(heat_3d, dim3(blocks(n, 32), blocks(n, 4)), dim3(32, 4), n, in, out);
    run.expect(out, 1e-14, [&](int i) {
        if (i % n % (n - 1) == 0 || i / n % n % (n - 1) == 0 || i / plane % (n - 1) == 0) return 0.;
        return 0.4 * in[i] + 0.1 * (in[i - 1] + in[i + 1] + in[i - n] + in[i + n] + in[i - plane] + in[i + plane]);
    });
}
