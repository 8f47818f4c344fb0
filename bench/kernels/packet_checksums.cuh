// A table-driven checksum of one packet to a thread.
FUNCTION u32 checksum_of(GLOBAL const u32 *table, GLOBAL const u8 *bytes, int length) {
    u32 state = ~0u;
    for (int k = 0; k < length; k++) state = table[(state ^ bytes[k]) & 255] ^ state >> 8;
    return ~state;
}

__global__ void packet_checksums(int n, int length, GLOBAL const u32 *table, GLOBAL const u8 *in, GLOBAL u32 *out) {
    int i = global_x();
    if (i < n) out[i] = checksum_of(table, in + i * length, length);
}

WORKLOAD(packet_checksums) {
    int n = run.size(1000, 30000), length = 90;
    auto table = run.integers<u32>(256, ~0u), out = run.zeros<u32>(n);
    auto in = run.integers<u8>(n * length, 256);
    run.launch(packet_checksums, blocks(n, 128), 128, n, length, table, in, out);
    run.expect(out, 0, [&](int i) { return checksum_of(&table[0], &in[i * length], length); });
}
