// A random walk with normal steps, for each thread.
FUNCTION float average_price(u32 state, int steps) {
    float price = 100, total = 0;
    for (int step = 0; step < steps; step++) {
        float uniform[2];
        for (int k = 0; k < 2; k++) uniform[k] = ((state = state * 1664525 + 1013904223) >> 8 | 1) * 0x1p-24f;
        price *= expf(0.0002f + 0.01f * sqrtf(-2 * logf(uniform[0])) * cosf(6.2831853f * uniform[1]));
        total += price;
    }
    return total / steps;
}

__global__ void asian_option(int steps, GLOBAL float *out) { out[global_x()] = average_price(global_x(), steps); }

WORKLOAD(asian_option) {
    int n = run.size(1024, 32768);
    auto out = run.zeros<float>(n);
    run.launch(asian_option, n / 128, 128, 30, out);
    run.expect(out, 1e-4, [](int i) { return average_price(i, 30); });
}
