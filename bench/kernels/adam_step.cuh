// A grid-stride loop with a 64-bit index over several arrays.
FUNCTION float adam_change(float gradient, float mean, float square) {
    return 0.01f * (0.9f * mean + 0.1f * gradient) / (sqrtf(0.99f * square + 0.01f * gradient * gradient) + 1e-8f);
}

__global__ void adam_step(u64 n, GLOBAL const float *gradients, GLOBAL const float *means, GLOBAL const float *squares,
                          GLOBAL float *weights) {
    for (u64 i = global_x(); i < n; i += (u64)blockDim.x * gridDim.x)
        weights[i] -= adam_change(gradients[i], means[i], squares[i]);
}

WORKLOAD(adam_step) {
    int n = run.size(50000, 3000000);
    auto gradients = run.reals(n), means = run.reals(n), squares = run.reals(n, 0.1f, 1), weights = run.reals(n);
    run.launch(adam_step, run.size(16, 512), 512, n, gradients, means, squares, weights);
    run.expect(weights, 1e-6, [&](int i) { return weights[i] - adam_change(gradients[i], means[i], squares[i]); });
}
