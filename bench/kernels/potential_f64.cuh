// Exponentials, roots and divisions on f64.
FUNCTION double screened_potential(double x, GLOBAL const double *charges, int count) {
    double total = 0;
    for (int k = 0; k < count; k++) {
        double apart = x - charges[2 * k], distance = sqrt(apart * apart + 0.25);
        total += charges[2 * k + 1] * exp(-distance) / distance;
    }
    return total;
}

__global__ void potential_f64(int n, int count, GLOBAL const double *charges, GLOBAL double *out) {
    int i = global_x();
    if (i < n) out[i] = screened_potential((double)i / n, charges, count);
}

WORKLOAD(potential_f64) {
    int n = run.size(1024, 30000), count = 40;
    auto charges = run.reals<double>(2 * count), out = run.zeros<double>(n);
    run.launch(potential_f64, blocks(n, 128), 128, n, count, charges, out);
    run.expect(out, 1e-12, [&](int i) { return screened_potential(double(i) / n, &charges[0], count); });
}
