// A step of an eighth-order stencil.
FUNCTION float next_pressure(GLOBAL const float *now, float before, float speed, int n) {
    float curvature = -5.6944f * now[0];
    for (int k = 1; k <= 4; k++)
        curvature += (k == 1   ? 1.6f
                      : k == 2 ? -0.2f
                      : k == 3 ? 0.0254f
                               : -0.0018f) *
                     (now[k] + now[-k] + now[k * n] + now[-k * n]);
    return 2 * now[0] - before + speed * speed * curvature;
}

__global__ void acoustic_wave(int n, GLOBAL const float *speed, GLOBAL const float *before, GLOBAL const float *now,
                              GLOBAL float *next) {
    int x = global_x() + 4, y = global_y() + 4, i = y * n + x;
    if (x < n - 4 && y < n - 4) next[i] = next_pressure(now + i, before[i], speed[i], n);
}

WORKLOAD(acoustic_wave) {
    int n = run.size(200, 1200);
    auto speed = run.reals(n * n, 0.1f, 0.4f), before = run.reals(n * n), now = run.reals(n * n),
         next = run.zeros<float>(n * n);
    run.launch(acoustic_wave, dim3(blocks(n, 64), blocks(n, 4)), dim3(64, 4), n, speed, before, now, next);
    run.expect(next, 1e-5, [&](int i) {
        bool is_inside = std::min(i % n, i / n) >= 4 && std::max(i % n, i / n) < n - 4;
        return is_inside ? next_pressure(&now[i], before[i], speed[i], n) : 0;
    });
}
