// The nearest of some binary descriptors, by counting bits.
#ifdef __CUDA_ARCH__
#define BIT_COUNT __popc
#elif defined(__OPENCL_VERSION__)
#define BIT_COUNT (int)popcount
#else
#define BIT_COUNT __builtin_popcount
#endif

FUNCTION int nearest_descriptor(GLOBAL const u32 *query, GLOBAL const u32 *known, int count) {
    int best = 1 << 30;
    for (int k = 0; k < count; k++) {
        int distance = 0;
        for (int word = 0; word < 4; word++) distance += BIT_COUNT(query[word] ^ known[4 * k + word]);
        best = min(best, distance << 16 | k);
    }
    return best;
}

__global__ void hamming_match(int n, int count, GLOBAL const u32 *queries, GLOBAL const u32 *known, GLOBAL int *out) {
    int i = global_x();
    if (i < n) out[i] = nearest_descriptor(queries + 4 * i, known, count);
}

WORKLOAD(hamming_match) {
    int n = run.size(1000, 30000), count = 200;
    auto queries = run.integers<u32>(4 * n, ~0u), known = run.integers<u32>(4 * count, ~0u);
    auto out = run.zeros<int>(n);
    run.launch(hamming_match, blocks(n, 128), 128, n, count, queries, known, out);
    run.expect(out, 0, [&](int i) { return nearest_descriptor(&queries[4 * i], &known[0], count); });
}
