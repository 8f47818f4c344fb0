// Compares a text with a pattern at every place, and stops at the first difference.
FUNCTION u8 matched_length(GLOBAL const u8 *text, GLOBAL const u8 *pattern, int length) {
    int k = 0;
    while (k < length && text[k] == pattern[k]) k++;
    return k;
}

__global__ void pattern_search(int n, int length, GLOBAL const u8 *text, GLOBAL const u8 *pattern, GLOBAL u8 *out) {
    int i = global_x();
    if (i < n) out[i] = matched_length(text + i, pattern, length);
}

WORKLOAD(pattern_search) {
    int n = run.size(60000, 2000000), length = 12;
    auto text = run.integers<u8>(n + length, 4), pattern = run.integers<u8>(length, 4), out = run.zeros<u8>(n);
    run.launch(pattern_search, blocks(n, 256), 256, n, length, text, pattern, out);
    run.expect(out, 0, [&](int i) { return matched_length(&text[i], &pattern[0], length); });
}
