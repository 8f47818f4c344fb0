// The assignment step of k-means. Coordinates are whole numbers, so distances are exact.
FUNCTION int nearest_of(int i, int n, int dimensions, int count, GLOBAL const float *points,
                        GLOBAL const float *centres) {
    int best = 0;
    float least = 1e30f;
    for (int c = 0; c < count; c++) {
        float distance = 0;
        for (int d = 0; d < dimensions; d++) {
            float apart = points[d * n + i] - centres[c * dimensions + d];
            distance += apart * apart;
        }
        if (distance < least) least = distance, best = c;
    }
    return best;
}

__global__ void nearest_centre(int n, int dimensions, int count, GLOBAL const float *points,
                               GLOBAL const float *centres, GLOBAL int *labels) {
    int i = global_x();
    if (i < n) labels[i] = nearest_of(i, n, dimensions, count, points, centres);
}

WORKLOAD(nearest_centre) {
    int n = run.size(5000, 150000), dimensions = 12, count = 20;
    auto points = run.integers<float>(n * dimensions, 100), centres = run.integers<float>(count * dimensions, 100);
    auto labels = run.zeros<int>(n);
    run.launch(nearest_centre, blocks(n, 256), 256, n, dimensions, count, points, centres, labels);
    run.expect(labels, 0, [&](int i) { return nearest_of(i, n, dimensions, count, &points[0], &centres[0]); });
}
