// Takes `x` for the row, so that neighbouring threads are a row apart.
__global__ void add_by_rows(int n, GLOBAL const float *a, GLOBAL const float *b, GLOBAL float *c) {
    int row = global_x(), column = global_y();
    if (row < n && column < n) c[row * n + column] = a[row * n + column] + b[row * n + column];
}

WORKLOAD(add_by_rows) {
    int n = run.size(160, 1008);
    auto a = run.reals(n * n), b = run.reals(n * n), c = run.zeros<float>(n * n);
    run.launch(add_by_rows, dim3(n / 16, n / 16), dim3(16, 16), n, a, b, c);
    run.expect(c, 0, [&](int i) { return a[i] + b[i]; });
}
