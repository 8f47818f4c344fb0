// A matrix product straight from global memory.
__global__ void matmul_naive(int n, GLOBAL const float *a, GLOBAL const float *b, GLOBAL float *c) {
    int column = global_x(), row = global_y();
    if (row >= n || column >= n) return;
    float total = 0;
    for (int k = 0; k < n; k++) total += a[row * n + k] * b[k * n + column];
    c[row * n + column] = total;
}

WORKLOAD(matmul_naive) {
    int n = run.size(96, 400);
    auto a = run.reals(n * n), b = run.reals(n * n), c = run.zeros<float>(n * n);
    run.launch(matmul_naive, dim3(n / 16, n / 16), dim3(16, 16), n, a, b, c);
    run.expect(c, 1e-4, [&](int i) { return sum(n, [&](int k) { return a[i / n * n + k] * b[k * n + i % n]; }); });
}
