// Rounds of 32-bit multiplications, rotations and shifts.
FUNCTION u32 hash_rounds(u32 state, int rounds) {
    for (int round = 0; round < rounds; round++) {
        state = (state ^ round) * 0xcc9e2d51u;
        state = (state << 15 | state >> 17) + 0xe6546b64u;
        state ^= state >> 13;
    }
    return state;
}

__global__ void hash_32(int n, int rounds, GLOBAL u32 *out) {
    int i = global_x();
    if (i < n) out[i] = hash_rounds(i, rounds);
}

WORKLOAD(hash_32) {
    int n = run.size(10000, 400000);
    auto out = run.zeros<u32>(n);
    run.launch(hash_32, blocks(n, 256), 256, n, 64, out);
    run.expect(out, 0, [](int i) { return hash_rounds(i, 64); });
}
