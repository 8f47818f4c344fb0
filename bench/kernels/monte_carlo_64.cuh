// Counts points inside a circle, drawn from a generator on 64-bit integers.
FUNCTION int hits_of(u64 state, int draws) {
    int hits = 0;
    for (int draw = 0; draw < draws; draw++) {
        u64 bits = state += 0x9e3779b97f4a7c15ul;
        bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ul;
        bits = (bits ^ bits >> 27) * 0x94d049bb133111ebul;
        float x = (u32)(bits >> 40) * 0x1p-24f, y = ((u32)bits >> 8) * 0x1p-24f;
        hits += fmaf(x, x, y * y) < 1.f;
    }
    return hits;
}

__global__ void monte_carlo_64(int draws, GLOBAL int *hits) { hits[global_x()] = hits_of(global_x(), draws); }

WORKLOAD(monte_carlo_64) {
    int n = run.size(2048, 65536);
    auto hits = run.zeros<int>(n);
    run.launch(monte_carlo_64, n / 256, 256, 100, hits);
    run.expect(hits, 0, [](int i) { return hits_of(i, 100); });
}
