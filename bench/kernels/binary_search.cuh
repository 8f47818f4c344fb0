// Gathers whose addresses depend on earlier ones.
__global__ void binary_search(int n, GLOBAL const int *sorted, GLOBAL const int *keys, GLOBAL int *places) {
    int i = global_x();
    if (i >= n) return;
    int key = keys[i], low = 0, high = n;
    while (low < high) {
        int middle = (low + high) / 2;
        if (sorted[middle] < key) low = middle + 1;
        else high = middle;
    }
    places[i] = low;
}

WORKLOAD(binary_search) {
    int n = run.size(10000, 200000);
    auto sorted = run.buffer(n, [](int i) { return 3 * i; }), keys = run.integers(n, 3 * n), places = run.zeros<int>(n);
    run.launch(binary_search, blocks(n, 256), 256, n, sorted, keys, places);
    run.expect(places, 0, [&](int i) { return (keys[i] + 2) / 3; });
}
