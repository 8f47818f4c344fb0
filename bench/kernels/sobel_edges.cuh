// An edge detector on 8-bit pixels, with a root.
FUNCTION u8 edge_at(GLOBAL const u8 *p, int n) {
    int across = p[1 - n] + 2 * p[1] + p[n + 1] - p[-n - 1] - 2 * p[-1] - p[n - 1];
    int down = p[n - 1] + 2 * p[n] + p[n + 1] - p[-n - 1] - 2 * p[-n] - p[1 - n];
    return min((int)sqrtf(across * across + down * down + 0.5f), 255);
}

__global__ void sobel_edges(int n, GLOBAL const u8 *in, GLOBAL u8 *out) {
    int x = global_x(), y = global_y();
    if (x > 0 && y > 0 && x < n - 1 && y < n - 1) out[y * n + x] = edge_at(in + y * n + x, n);
}

WORKLOAD(sobel_edges) {
    int n = run.size(250, 1500);
    auto in = run.integers<u8>(n * n, 64), out = run.zeros<u8>(n * n);
    run.launch(sobel_edges, dim3(blocks(n, 16), blocks(n, 16)), dim3(16, 16), n, in, out);
    run.expect(out, 0, [&](int i) { return i % n % (n - 1) && i / n % (n - 1) ? edge_at(&in[i], n) : 0; });
}
