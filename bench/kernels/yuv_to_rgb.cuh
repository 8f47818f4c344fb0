// Planes of bytes, two of them at half the resolution, to interleaved pixels.
FUNCTION u8 channel_of(int channel, int luma, int u, int v) {
    int value = 298 * (luma - 16) + 128;
    value += channel == 0 ? 409 * (v - 128) : channel == 1 ? -100 * (u - 128) - 208 * (v - 128) : 516 * (u - 128);
    return value < 0 ? 0 : value > 0xffff ? 255 : value >> 8;
}

__global__ void yuv_to_rgb(int n, GLOBAL const u8 *luma, GLOBAL const u8 *chroma, GLOBAL u8 *out) {
    int x = global_x(), y = global_y();
    if (x >= n || y >= n) return;
    int own = luma[y * n + x], u = chroma[y / 2 * n + x / 2 * 2], v = chroma[y / 2 * n + x / 2 * 2 + 1];
    for (int channel = 0; channel < 3; channel++) out[(y * n + x) * 3 + channel] = channel_of(channel, own, u, v);
}

WORKLOAD(yuv_to_rgb) {
    int n = run.size(200, 1300);
    auto luma = run.integers<u8>(n * n, 256), chroma = run.integers<u8>(n * n / 2, 256), out = run.zeros<u8>(3 * n * n);
    run.launch(yuv_to_rgb, dim3(blocks(n, 32), blocks(n, 8)), dim3(32, 8), n, luma, chroma, out);
    run.expect(out, 0, [&](int i) {
        int pair = i / 3 / n / 2 * n + i / 3 % n / 2 * 2;
        return channel_of(i % 3, luma[i / 3], chroma[pair], chroma[pair + 1]);
    });
}
