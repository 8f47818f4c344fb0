// Iterates on f64 until it converges, which takes each thread its own number of turns.
FUNCTION double eccentric_anomaly(double mean, double eccentricity) {
    double angle = mean, step = 1;
    for (int turn = 0; turn < 50 && fabs(step) > 1e-12; turn++) {
        step = (angle - eccentricity * sin(angle) - mean) / (1 - eccentricity * cos(angle));
        angle -= step;
    }
    return angle;
}

__global__ void newton_roots(int n, GLOBAL const double *means, GLOBAL const double *eccentricities,
                             GLOBAL double *out) {
    int i = global_x();
    if (i < n) out[i] = eccentric_anomaly(means[i], eccentricities[i]);
}

WORKLOAD(newton_roots) {
    int n = run.size(2000, 60000);
    auto means = run.reals<double>(n, 0, 6), eccentricities = run.reals<double>(n, 0, 0.8f), out = run.zeros<double>(n);
    run.launch(newton_roots, blocks(n, 128), 128, n, means, eccentricities, out);
    run.expect(out, 1e-10, [&](int i) { return eccentric_anomaly(means[i], eccentricities[i]); });
}
