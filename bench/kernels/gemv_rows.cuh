// A matrix times a vector, with a thread for each row: lanes are a whole row apart.
__global__ void gemv_rows(int n, GLOBAL const float *matrix, GLOBAL const float *x, GLOBAL float *y) {
    int row = global_x();
    if (row >= n) return;
    float total = 0;
    for (int k = 0; k < n; k++) total += matrix[row * n + k] * x[k];
    y[row] = total;
}

WORKLOAD(gemv_rows) {
    int n = run.size(300, 2000);
    auto matrix = run.reals(n * n), x = run.reals(n), y = run.zeros<float>(n);
    run.launch(gemv_rows, blocks(n, 64), 64, n, matrix, x, y);
    run.expect(y, 1e-4, [&](int i) { return sum(n, [&](int k) { return matrix[i * n + k] * x[k]; }); });
}
