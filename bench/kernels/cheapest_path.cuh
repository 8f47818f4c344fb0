// Several steps of a recurrence in shared memory, with neighbours clamped and a halo that shrinks.
__global__ void cheapest_path(int n, int steps, GLOBAL const int *costs, GLOBAL int *out) {
    __shared__ int before[256], after[256];
    int t = threadIdx.x, first = (int)blockIdx.x * (256 - 2 * steps) - steps, x = first + t;
    int left = max(t - 1, max(-first, 0)), right = min(t + 1, min(n - 1 - first, 255));
    bool inside = x >= 0 && x < n, computed = false;
    if (inside) before[t] = costs[x];
    __syncthreads();
    for (int step = 1; step <= steps; step++) {
        computed = inside && t >= step && t < 256 - step;
        if (computed) after[t] = min(before[left], min(before[t], before[right])) + costs[step * n + x];
        __syncthreads();
        if (step == steps) break;
        if (computed) before[t] = after[t];
        __syncthreads();
    }
    if (computed) out[x] = after[t];
}

WORKLOAD(cheapest_path) {
    int n = run.size(4000, 120000), steps = 16;
    auto costs = run.integers((steps + 1) * n, 10), out = run.zeros<int>(n);
    run.launch(cheapest_path, blocks(n, 256 - 2 * steps), 256, n, steps, costs, out);
    auto best = tabulate(n, [&](int x) { return costs[x]; });
    for (int step = 1; step <= steps; step++)
        best = tabulate(n, [&](int x) {
            return std::min({best[std::max(x - 1, 0)], best[x], best[std::min(x + 1, n - 1)]}) + costs[step * n + x];
        });
    run.expect(out, 0, [&](int i) { return best[i]; });
}
