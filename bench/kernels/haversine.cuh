// Trigonometry.
FUNCTION float great_circle(float latitude, float longitude) {
    float a = sinf(0.5f * (latitude - 0.3f)), b = sinf(0.5f * (longitude - 0.1f));
    return 2.f * asinf(sqrtf(a * a + cosf(latitude) * 0.9553365f * b * b));
}

__global__ void haversine(int n, GLOBAL const float2 *places, GLOBAL float *distance) {
    int i = global_x();
    if (i < n) distance[i] = great_circle(places[i].x, places[i].y);
}

WORKLOAD(haversine) {
    int n = run.size(30000, 1000000);
    auto places = run.reals(2 * n, -1.5f, 1.5f), distance = run.zeros<float>(n);
    run.launch(haversine, blocks(n, 256), 256, n, places, distance);
    run.expect(distance, 1e-5, [&](int i) { return great_circle(places[2 * i], places[2 * i + 1]); });
}
