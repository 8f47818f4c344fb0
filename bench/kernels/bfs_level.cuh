// One level of a breadth-first search: few lanes are active, and they scatter.
__global__ void bfs_level(int n, GLOBAL const int *starts, GLOBAL const int *edges, GLOBAL const u8 *frontier,
                          GLOBAL const u8 *visited, GLOBAL u8 *next) {
    int node = global_x();
    if (node >= n || !frontier[node]) return;
    for (int k = starts[node]; k < starts[node + 1]; k++)
        if (!visited[edges[k]]) next[edges[k]] = 1;
}

WORKLOAD(bfs_level) {
    int n = run.size(20000, 600000), count = 0;
    auto starts = run.buffer(n + 1, [&](int i) { return count += i ? 2 + random_bits() % 8 : 0; });
    auto edges = run.integers(count, n);
    auto frontier = run.buffer(n, [](int) { return u8(random_bits() % 8 == 0); });
    auto visited = run.integers<u8>(n, 2), next = run.zeros<u8>(n);
    run.launch(bfs_level, blocks(n, 512), 512, n, starts, edges, frontier, visited, next);
    std::vector<u8> reached(n);
    for (int node = 0; node < n; node++)
        for (int k = starts[node]; frontier[node] && k < starts[node + 1]; k++) reached[edges[k]] = !visited[edges[k]];
    run.expect(next, 0, [&](int i) { return reached[i]; });
}
