// A chain of dependent f64 operations.
FUNCTION double chebyshev(double x, int degree) {
    double previous = 1, current = x;
    for (int k = 1; k < degree; k++) {
        double next = 2 * x * current - previous;
        previous = current, current = next;
    }
    return current;
}

__global__ void recurrence_f64(int n, int degree, GLOBAL const double *in, GLOBAL double *out) {
    int i = global_x();
    if (i < n) out[i] = chebyshev(in[i], degree);
}

WORKLOAD(recurrence_f64) {
    int n = run.size(8000, 250000);
    auto in = run.reals<double>(n), out = run.zeros<double>(n);
    run.launch(recurrence_f64, blocks(n, 256), 256, n, 150, in, out);
    run.expect(out, 1e-10, [&](int i) { return chebyshev(in[i], 150); });
}
