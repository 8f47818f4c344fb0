// Integer atomics on global memory.
__global__ void histogram_global(int n, GLOBAL const int *in, GLOBAL u32 *bins) {
    int i = global_x();
    if (i < n) atomicAdd(&bins[in[i]], 1u);
}

WORKLOAD(histogram_global) {
    int n = run.size(15000, 400000);
    auto in = run.integers(n, 16384);
    auto bins = run.zeros<u32>(16384);
    run.launch(histogram_global, blocks(n, 256), 256, n, in, bins);
    std::vector<u32> counts(16384);
    for (int value : in.initial) counts[value]++;
    run.expect(bins, 0, [&](int i) { return counts[i]; });
}
