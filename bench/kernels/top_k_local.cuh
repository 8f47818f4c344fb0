// Keeps the largest values by insertion into an array that is indexed at run time.
FUNCTION int eighth_largest(GLOBAL const int *values, int first, int stride) {
    int best[8] = {0};
    for (int k = 0; k < 32; k++) {
        int value = values[first + k * stride], at = 7;
        if (value <= best[7]) continue;
        for (; at > 0 && best[at - 1] < value; at--) best[at] = best[at - 1];
        best[at] = value;
    }
    return best[7];
}

__global__ void top_k_local(int n, GLOBAL const int *values, GLOBAL int *out) {
    int i = global_x();
    if (i < n) out[i] = eighth_largest(values, i, n);
}

WORKLOAD(top_k_local) {
    int n = run.size(1000, 20000);
    auto values = run.integers(32 * n, 1000000), out = run.zeros<int>(n);
    run.launch(top_k_local, blocks(n, 128), 128, n, values, out);
    run.expect(out, 0, [&](int i) { return eighth_largest(&values[0], i, n); });
}
