// 8-bit pixels, three bytes apart.
__global__ void rgb_to_grey(int n, GLOBAL const u8 *rgb, GLOBAL u8 *grey) {
    int i = global_x();
    if (i < n) grey[i] = (77 * rgb[3 * i] + 150 * rgb[3 * i + 1] + 29 * rgb[3 * i + 2]) >> 8;
}

WORKLOAD(rgb_to_grey) {
    int n = run.size(100000, 4000000);
    auto rgb = run.integers<u8>(3 * n, 256), grey = run.zeros<u8>(n);
    run.launch(rgb_to_grey, blocks(n, 256), 256, n, rgb, grey);
    run.expect(grey, 0, [&](int i) { return (77 * rgb[3 * i] + 150 * rgb[3 * i + 1] + 29 * rgb[3 * i + 2]) >> 8; });
}
