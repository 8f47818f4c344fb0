// An option's price by backward induction in shared memory, with fewer threads at each step.
__global__ void binomial_tree(GLOBAL const float *strikes, GLOBAL float *prices) {
    __shared__ float values[129];
    int t = threadIdx.x;
    for (int i = t; i <= 128; i += blockDim.x)
        values[i] = fmaxf(50.f * expf(0.01f * (2 * i - 128)) - strikes[blockIdx.x], 0.f);
    for (int step = 128; step > 0; step--) {
        __syncthreads();
        float next = t < step ? 0.501f * values[t + 1] + 0.498f * values[t] : 0;
        __syncthreads();
        if (t < step) values[t] = next;
    }
    if (t == 0) prices[blockIdx.x] = values[0];
}

WORKLOAD(binomial_tree) {
    int n = run.size(16, 600);
    auto strikes = run.reals(n, 30, 70), prices = run.zeros<float>(n);
    run.launch(binomial_tree, n, 128, strikes, prices);
    run.expect(prices, 1e-4, [&](int option) {
        auto values = tabulate(129, [&](int i) { return fmax(50 * exp(0.01 * (2 * i - 128)) - strikes[option], 0.); });
        for (int step = 128; step > 0; step--)
            for (int i = 0; i < step; i++) values[i] = 0.501f * values[i + 1] + 0.498f * values[i];
        return values[0];
    });
}
