// A matrix times a vector, with a warp for each row.
USES_WARPS __global__ void gemv_warp(int n, GLOBAL const float *matrix, GLOBAL const float *x, GLOBAL float *y) {
    int row = global_warp(), lane = lane_index();
    float total = 0;
    for (int k = lane; k < n; k += 32) total += matrix[row * n + k] * x[k];
    total = warp_sum(total);
    if (lane == 0) y[row] = total;
}

WORKLOAD(gemv_warp) {
    int n = run.size(384, 2560);
    auto matrix = run.reals(n * n), x = run.reals(n), y = run.zeros<float>(n);
    run.launch(gemv_warp, n / 4, 128, n, matrix, x, y);
    run.expect(y, 1e-4, [&](int i) { return sum(n, [&](int k) { return matrix[i * n + k] * x[k]; }); });
}
