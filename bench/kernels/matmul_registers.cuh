// A matrix product in which a block computes 64x64 results, and a thread 4x4 of them in registers.
__global__ void matmul_registers(int n, GLOBAL const float *a, GLOBAL const float *b, GLOBAL float *c) {
    __shared__ float tile_a[16][64], tile_b[16][64];
    int t = threadIdx.x, tx = t % 16, ty = t / 16, first_row = blockIdx.y * 64, first_column = blockIdx.x * 64;
    float total[4][4] = {{0}};
    for (int start = 0; start < n; start += 16) {
#pragma unroll
        for (int i = 0; i < 4; i++) {
            tile_a[tx][ty + 16 * i] = a[(first_row + ty + 16 * i) * n + start + tx];
            tile_b[t / 64 + 4 * i][t % 64] = b[(start + t / 64 + 4 * i) * n + first_column + t % 64];
        }
        __syncthreads();
        for (int k = 0; k < 16; k++) {
            float from_a[4], from_b[4];
#pragma unroll
            for (int i = 0; i < 4; i++) from_a[i] = tile_a[k][ty * 4 + i], from_b[i] = tile_b[k][tx * 4 + i];
#pragma unroll
            for (int i = 0; i < 16; i++) total[i / 4][i % 4] += from_a[i / 4] * from_b[i % 4];
        }
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < 16; i++)
        c[(first_row + ty * 4 + i / 4) * n + first_column + tx * 4 + i % 4] = total[i / 4][i % 4];
}

WORKLOAD(matmul_registers) {
    int n = run.size(128, 384);
    auto a = run.reals(n * n), b = run.reals(n * n), c = run.zeros<float>(n * n);
    run.launch(matmul_registers, dim3(n / 64, n / 64), 256, n, a, b, c);
    run.expect(c, 1e-4, [&](int i) { return sum(n, [&](int k) { return a[i / n * n + k] * b[k * n + i % n]; }); });
}
