// All distances between two sets of points that are stored point by point.
FUNCTION float distance_of(GLOBAL const float *a, GLOBAL const float *b, int dimensions) {
    float total = 0;
    for (int k = 0; k < dimensions; k++) total += (a[k] - b[k]) * (a[k] - b[k]);
    return sqrtf(total);
}

__global__ void distance_matrix(int n, int dimensions, GLOBAL const float *a, GLOBAL const float *b,
                                GLOBAL float *out) {
    int x = global_x(), y = global_y();
    if (x < n && y < n) out[y * n + x] = distance_of(a + y * dimensions, b + x * dimensions, dimensions);
}

WORKLOAD(distance_matrix) {
    int n = run.size(100, 560), dimensions = 22;
    auto a = run.reals(n * dimensions), b = run.reals(n * dimensions), out = run.zeros<float>(n * n);
    run.launch(distance_matrix, dim3(blocks(n, 16), blocks(n, 16)), dim3(16, 16), n, dimensions, a, b, out);
    run.expect(out, 1e-5,
               [&](int i) { return distance_of(&a[i / n * dimensions], &b[i % n * dimensions], dimensions); });
}
