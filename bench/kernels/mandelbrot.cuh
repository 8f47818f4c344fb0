// A divergent loop. Its fused operations are spelled out so that every compiler gives the same counts.
FUNCTION int escape_time(int x, int y, float scale) {
    float cr = x * scale - 1.5f, ci = y * scale - 1.f, zr = 0, zi = 0;
    int step = 0;
    while (step < 200 && fmaf(zr, zr, zi * zi) < 4.f) {
        float next = fmaf(zr, zr, fmaf(-zi, zi, cr));
        zi = fmaf(2 * zr, zi, ci);
        zr = next;
        step++;
    }
    return step;
}

__global__ void mandelbrot(int n, float scale, GLOBAL int *steps) {
    int x = global_x(), y = global_y();
    if (x < n && y < n) steps[y * n + x] = escape_time(x, y, scale);
}

WORKLOAD(mandelbrot) {
    int n = run.size(128, 512);
    auto steps = run.zeros<int>(n * n);
    run.launch(mandelbrot, dim3(n / 16, n / 16), dim3(16, 16), n, 2.f / n, steps);
    run.expect(steps, 0, [&](int i) { return escape_time(i % n, i / n, 2.f / n); });
}
