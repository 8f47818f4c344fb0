// Exponentials, logarithms, roots and divisions.
FUNCTION float normal_distribution(float d) {
    float k = 1.f / (1.f + 0.2316419f * fabsf(d));
    float series =
        k * (0.31938153f + k * (-0.356563782f + k * (1.781477937f + k * (-1.821255978f + k * 1.330274429f))));
    float tail = 0.39894228f * expf(-0.5f * d * d) * series;
    return d > 0 ? 1.f - tail : tail;
}

FUNCTION float call_price(float price, float strike, float years, float rate, float volatility) {
    float spread = volatility * sqrtf(years);
    float d = (logf(price / strike) + (rate + 0.5f * volatility * volatility) * years) / spread;
    return price * normal_distribution(d) - strike * expf(-rate * years) * normal_distribution(d - spread);
}

__global__ void black_scholes(int n, GLOBAL const float *price, GLOBAL const float *strike, GLOBAL const float *years,
                              GLOBAL float *call, float rate, float volatility) {
    int i = global_x();
    if (i < n) call[i] = call_price(price[i], strike[i], years[i], rate, volatility);
}

WORKLOAD(black_scholes) {
    int n = run.size(30000, 1000000);
    auto price = run.reals(n, 5, 30), strike = run.reals(n, 1, 100), years = run.reals(n, 0.25f, 10);
    auto call = run.zeros<float>(n);
    run.launch(black_scholes, blocks(n, 128), 128, n, price, strike, years, call, 0.02f, 0.3f);
    run.expect(call, 1e-4, [&](int i) { return call_price(price[i], strike[i], years[i], 0.02f, 0.3f); });
}
