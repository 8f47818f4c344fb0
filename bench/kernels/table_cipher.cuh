// Rounds of byte look-ups in a table in shared memory.
#define SUBSTITUTED(table, word)                                                                                       \
    (table[(word) & 255] ^ table[(word) >> 8 & 255] * 3 ^ table[(word) >> 16 & 255] * 5 ^ table[(word) >> 24] * 7)

__global__ void table_cipher(GLOBAL const u32 *table, GLOBAL const u32 *in, GLOBAL u32 *out) {
    __shared__ u32 copy[256];
    copy[threadIdx.x] = table[threadIdx.x];
    __syncthreads();
    u32 word = in[global_x()];
    for (int round = 0; round < 10; round++) word = SUBSTITUTED(copy, word) + round;
    out[global_x()] = word;
}

WORKLOAD(table_cipher) {
    int n = run.size(1 << 12, 1 << 17);
    auto table = run.integers<u32>(256, ~0u), in = run.integers<u32>(n, ~0u), out = run.zeros<u32>(n);
    run.launch(table_cipher, n / 256, 256, table, in, out);
    run.expect(out, 0, [&](int i) {
        u32 word = in[i];
        for (int round = 0; round < 10; round++) word = SUBSTITUTED(table, word) + round;
        return word;
    });
}
