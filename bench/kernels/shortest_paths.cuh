// One round of Floyd and Warshall's algorithm: a row, a column and a conditional store.
__global__ void shortest_paths(int n, int via, GLOBAL int *distances) {
    int x = global_x(), y = global_y();
    if (x >= n || y >= n) return;
    int detour = distances[y * n + via] + distances[via * n + x];
    if (detour < distances[y * n + x]) distances[y * n + x] = detour;
}

WORKLOAD(shortest_paths) {
    int n = run.size(300, 2000), via = 17;
    auto distances = run.integers(n * n, 1000);
    run.launch(shortest_paths, dim3(blocks(n, 32), blocks(n, 8)), dim3(32, 8), n, via, distances);
    run.expect(distances, 0,
               [&](int i) { return std::min(distances[i], distances[i / n * n + via] + distances[via * n + i % n]); });
}
