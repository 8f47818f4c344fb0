// Each thread finds its place in two sorted arrays by bisection, and merges eight elements.
__global__ void merge_sorted(int n, GLOBAL const int *a, GLOBAL const int *b, GLOBAL int *out) {
    int first = 8 * global_x(), low = max(0, first - n), high = min(first, n);
    while (low < high) {
        int middle = (low + high) / 2;
        if (a[middle] <= b[first - 1 - middle]) low = middle + 1;
        else high = middle;
    }
    for (int k = 0, i = low, j = first - low; k < 8; k++)
        out[first + k] = j >= n || (i < n && a[i] <= b[j]) ? a[i++] : b[j++];
}

WORKLOAD(merge_sorted) {
    int n = run.size(1 << 13, 1 << 18), last_a = 0, last_b = 0;
    auto a = run.buffer(n, [&](int) { return last_a += random_bits() % 16; });
    auto b = run.buffer(n, [&](int) { return last_b += random_bits() % 16; });
    auto out = run.zeros<int>(2 * n);
    run.launch(merge_sorted, n / 4 / 128, 128, n, a, b, out);
    std::vector<int> merged(2 * n);
    std::merge(&a[0], &a[0] + n, &b[0], &b[0] + n, merged.begin());
    run.expect(out, 0, [&](int i) { return merged[i]; });
}
