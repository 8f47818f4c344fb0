// A sparse matrix times a vector, with a thread for each row: gathers in a divergent loop.
__global__ void spmv_rows(int n, GLOBAL const int *starts, GLOBAL const int *columns, GLOBAL const float *values,
                          GLOBAL const float *x, GLOBAL float *y) {
    int row = global_x();
    if (row >= n) return;
    float total = 0;
    for (int k = starts[row]; k < starts[row + 1]; k++) total += values[k] * x[columns[k]];
    y[row] = total;
}

WORKLOAD(spmv_rows) {
    int n = run.size(4000, 120000), count = 0;
    auto starts = run.buffer(n + 1, [&](int i) { return count += i ? 4 + random_bits() % 24 : 0; });
    auto columns = run.integers(count, n);
    auto values = run.reals(count), x = run.reals(n), y = run.zeros<float>(n);
    run.launch(spmv_rows, blocks(n, 128), 128, n, starts, columns, values, x, y);
    run.expect(y, 1e-5, [&](int i) {
        return sum(starts[i + 1] - starts[i], [&](int k) { return values[starts[i] + k] * x[columns[starts[i] + k]]; });
    });
}
