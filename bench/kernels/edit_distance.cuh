// Dynamic programming along diagonals, in blocks of half a warp.
__global__ void edit_distance(GLOBAL const u8 *first, GLOBAL const u8 *second, GLOBAL int *distances) {
    __shared__ int cost[17][17];
    int t = threadIdx.x, start = blockIdx.x * 16;
    cost[0][t + 1] = cost[t + 1][0] = t + 1;
    if (t == 0) cost[0][0] = 0;
    __syncthreads();
    for (int diagonal = 0; diagonal < 31; diagonal++) {
        int y = t + 1, x = diagonal - t + 1;
        if (x >= 1 && x <= 16) {
            int replaced = cost[y - 1][x - 1] + (first[start + t] != second[start + x - 1]);
            cost[y][x] = min(replaced, min(cost[y - 1][x], cost[y][x - 1]) + 1);
        }
        __syncthreads();
    }
    if (t == 0) distances[blockIdx.x] = cost[16][16];
}

WORKLOAD(edit_distance) {
    int n = run.size(150, 5000);
    auto first = run.integers<u8>(16 * n, 4), second = run.integers<u8>(16 * n, 4);
    auto distances = run.zeros<int>(n);
    run.launch(edit_distance, n, 16, first, second, distances);
    run.expect(distances, 0, [&](int i) {
        int cost[17][17];
        for (int y = 0; y <= 16; y++)
            for (int x = 0; x <= 16; x++)
                cost[y][x] = x == 0 || y == 0
                                 ? x + y
                                 : std::min({cost[y - 1][x - 1] + (first[16 * i + y - 1] != second[16 * i + x - 1]),
                                             cost[y - 1][x] + 1, cost[y][x - 1] + 1});
        return cost[16][16];
    });
}
