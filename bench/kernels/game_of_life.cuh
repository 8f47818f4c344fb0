// 8-bit cells, with neighbours that wrap by a remainder.
FUNCTION u8 next_state(GLOBAL const u8 *cells, int x, int y, int n) {
    int neighbours = 0;
    for (int dy = -1; dy <= 1; dy++)
        for (int dx = -1; dx <= 1; dx++)
            if (dx || dy) neighbours += cells[(y + dy + n) % n * n + (x + dx + n) % n];
    return neighbours == 3 || (neighbours == 2 && cells[y * n + x]);
}

__global__ void game_of_life(int n, GLOBAL const u8 *cells, GLOBAL u8 *next) {
    int x = global_x(), y = global_y();
    if (x < n && y < n) next[y * n + x] = next_state(cells, x, y, n);
}

WORKLOAD(game_of_life) {
    int n = run.size(160, 1008);
    auto cells = run.integers<u8>(n * n, 2), next = run.zeros<u8>(n * n);
    run.launch(game_of_life, dim3(n / 16, n / 16), dim3(16, 16), n, cells, next);
    run.expect(next, 0, [&](int i) { return next_state(&cells[0], i % n, i / n, n); });
}
