// A 5x5 filter over a tile and its halo in shared memory.
FUNCTION int clamped(int i, int n) { return i < 0 ? 0 : i < n ? i : n - 1; }

__global__ void blur_halo(int n, GLOBAL const float *in, GLOBAL const float *__restrict__ weights, GLOBAL float *out) {
    __shared__ float tile[20][20];
    int tx = threadIdx.x, ty = threadIdx.y, left = blockIdx.x * 16, top = blockIdx.y * 16;
    for (int y = ty; y < 20; y += 16)
        for (int x = tx; x < 20; x += 16) tile[y][x] = in[clamped(top + y - 2, n) * n + clamped(left + x - 2, n)];
    __syncthreads();
    float total = 0;
    for (int y = 0; y < 5; y++)
        for (int x = 0; x < 5; x++) total += weights[y * 5 + x] * tile[ty + y][tx + x];
    out[(top + ty) * n + left + tx] = total;
}

WORKLOAD(blur_halo) {
    int n = run.size(160, 1024);
    auto in = run.reals(n * n), weights = run.reals(25), out = run.zeros<float>(n * n);
    run.launch(blur_halo, dim3(n / 16, n / 16), dim3(16, 16), n, in, weights, out);
    run.expect(out, 1e-5, [&](int i) {
        return sum(25, [&](int k) {
            return weights[k] * in[clamped(i / n + k / 5 - 2, n) * n + clamped(i % n + k % 5 - 2, n)];
        });
    });
}
