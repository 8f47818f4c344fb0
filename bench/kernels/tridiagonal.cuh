// A thread solves one tridiagonal system on f64, forwards and then backwards.
__global__ void tridiagonal(int n, int length, GLOBAL const double *right, GLOBAL double *factors, GLOBAL double *x) {
    int i = global_x();
    if (i >= n) return;
    double factor = 0, value = 0;
    for (int k = 0; k < length; k++) {
        double pivot = 4 - factor;
        factors[k * n + i] = factor = 1 / pivot;
        x[k * n + i] = value = (right[k * n + i] - value) / pivot;
    }
    for (int k = length - 2; k >= 0; k--) x[k * n + i] = value = x[k * n + i] - factors[k * n + i] * value;
}

WORKLOAD(tridiagonal) {
    int n = run.size(600, 15000), length = 48;
    auto wanted = tabulate(n * length, [](int) { return double(random_float(-1, 1)); });
    auto right = run.buffer(n * length, [&](int i) {
        return 4 * wanted[i] + (i >= n ? wanted[i - n] : 0) + (i < n * (length - 1) ? wanted[i + n] : 0);
    });
    auto factors = run.zeros<double>(n * length), x = run.zeros<double>(n * length);
    run.launch(tridiagonal, blocks(n, 64), 64, n, length, right, factors, x);
    run.expect(x, 1e-12, [&](int i) { return wanted[i]; });
}
