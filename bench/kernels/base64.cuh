// Records of bytes, and a small table.
__global__ void base64(int n, GLOBAL const u8 *alphabet, GLOBAL const u8 *in, GLOBAL u8 *out) {
    int i = global_x();
    if (i >= n) return;
    u32 bits = in[3 * i] << 16 | in[3 * i + 1] << 8 | in[3 * i + 2];
    for (int k = 0; k < 4; k++) out[4 * i + k] = alphabet[bits >> (18 - 6 * k) & 63];
}

WORKLOAD(base64) {
    int n = run.size(30000, 1000000);
    auto alphabet = run.integers<u8>(64, 128), in = run.integers<u8>(3 * n, 256), out = run.zeros<u8>(4 * n);
    run.launch(base64, blocks(n, 256), 256, n, alphabet, in, out);
    run.expect(out, 0, [&](int i) {
        const u8 *bytes = &in[i / 4 * 3];
        return alphabet[(bytes[0] << 16 | bytes[1] << 8 | bytes[2]) >> (18 - i % 4 * 6) & 63];
    });
}
