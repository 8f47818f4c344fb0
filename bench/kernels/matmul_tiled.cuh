// A matrix product through tiles in shared memory.
__global__ void matmul_tiled(int n, GLOBAL const float *a, GLOBAL const float *b, GLOBAL float *c) {
    __shared__ float tile_a[16][16], tile_b[16][16];
    int tx = threadIdx.x, ty = threadIdx.y, column = blockIdx.x * 16 + tx, row = blockIdx.y * 16 + ty;
    float total = 0;
    for (int start = 0; start < n; start += 16) {
        tile_a[ty][tx] = a[row * n + start + tx];
        tile_b[ty][tx] = b[(start + ty) * n + column];
        __syncthreads();
#pragma unroll
        for (int k = 0; k < 16; k++) total += tile_a[ty][k] * tile_b[k][tx];
        __syncthreads();
    }
    c[row * n + column] = total;
}

WORKLOAD(matmul_tiled) {
    int n = run.size(96, 400);
    auto a = run.reals(n * n), b = run.reals(n * n), c = run.zeros<float>(n * n);
    run.launch(matmul_tiled, dim3(n / 16, n / 16), dim3(16, 16), n, a, b, c);
    run.expect(c, 1e-4, [&](int i) { return sum(n, [&](int k) { return a[i / n * n + k] * b[k * n + i % n]; }); });
}
