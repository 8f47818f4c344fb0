// A filter whose radius is an argument, with coordinates clamped at the edges.
FUNCTION float convolved(int x, int y, int n, int radius, GLOBAL const float *in, GLOBAL const float *weights) {
    float total = 0;
    for (int dy = -radius; dy <= radius; dy++)
        for (int dx = -radius; dx <= radius; dx++) {
            int column = min(max(x + dx, 0), n - 1), row = min(max(y + dy, 0), n - 1);
            total += in[row * n + column] * weights[(dy + radius) * (2 * radius + 1) + dx + radius];
        }
    return total;
}

__global__ void convolve_clamped(int n, int radius, GLOBAL const float *in, GLOBAL const float *weights,
                                 GLOBAL float *out) {
    int x = global_x(), y = global_y();
    if (x < n && y < n) out[y * n + x] = convolved(x, y, n, radius, in, weights);
}

WORKLOAD(convolve_clamped) {
    int n = run.size(90, 500);
    auto in = run.reals(n * n), weights = run.reals(49), out = run.zeros<float>(n * n);
    run.launch(convolve_clamped, dim3(blocks(n, 16), blocks(n, 16)), dim3(16, 16), n, 3, in, weights, out);
    run.expect(out, 1e-5, [&](int i) { return convolved(i % n, i / n, n, 3, &in[0], &weights[0]); });
}
