// A sparse matrix with rows padded to one length: gathers in a uniform loop.
__global__ void spmv_ell(int n, int width, GLOBAL const int *columns, GLOBAL const float *values, GLOBAL const float *x,
                         GLOBAL float *y) {
    int row = global_x();
    if (row >= n) return;
    float total = 0;
    for (int k = 0; k < width; k++) {
        int column = columns[k * n + row];
        if (column >= 0) total += values[k * n + row] * x[column];
    }
    y[row] = total;
}

WORKLOAD(spmv_ell) {
    int n = run.size(5000, 150000), width = 14;
    auto columns = run.buffer(n * width, [&](int) { return random_bits() % 8 ? int(random_bits() % n) : -1; });
    auto values = run.reals(n * width), x = run.reals(n), y = run.zeros<float>(n);
    run.launch(spmv_ell, blocks(n, 256), 256, n, width, columns, values, x, y);
    run.expect(y, 1e-5, [&](int i) {
        return sum(width,
                   [&](int k) { return columns[k * n + i] < 0 ? 0 : values[k * n + i] * x[columns[k * n + i]]; });
    });
}
