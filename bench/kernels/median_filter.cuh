// A sorting network in registers, on 8-bit pixels.
FUNCTION u8 median_at(GLOBAL const u8 *image, int i, int pitch) {
    u8 window[9];
#pragma unroll
    for (int k = 0; k < 9; k++) window[k] = image[i + k / 3 * pitch + k % 3];
#pragma unroll
    for (int a = 0; a < 5; a++)
#pragma unroll
        for (int b = a + 1; b < 9; b++) {
            u8 low = window[a] < window[b] ? window[a] : window[b];
            window[b] = window[a] < window[b] ? window[b] : window[a];
            window[a] = low;
        }
    return window[4];
}

__global__ void median_filter(int n, GLOBAL const u8 *in, GLOBAL u8 *out) {
    int x = global_x(), y = global_y();
    if (x < n && y < n) out[y * n + x] = median_at(in, y * (n + 2) + x, n + 2);
}

WORKLOAD(median_filter) {
    int n = run.size(256, 1600);
    auto in = run.integers<u8>((n + 2) * (n + 2), 256), out = run.zeros<u8>(n * n);
    run.launch(median_filter, dim3(n / 32, n / 8), dim3(32, 8), n, in, out);
    run.expect(out, 0, [&](int i) { return median_at(&in[0], i / n * (n + 2) + i % n, n + 2); });
}
