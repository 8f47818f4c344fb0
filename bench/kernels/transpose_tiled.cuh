// A transpose through a padded tile in shared memory.
__global__ void transpose_tiled(int n, GLOBAL const float *in, GLOBAL float *out) {
    __shared__ float tile[32][33];
    int tx = threadIdx.x, ty = threadIdx.y, left = blockIdx.x * 32, top = blockIdx.y * 32;
    for (int j = 0; j < 32; j += 8) tile[ty + j][tx] = in[(top + ty + j) * n + left + tx];
    __syncthreads();
    for (int j = 0; j < 32; j += 8) out[(left + ty + j) * n + top + tx] = tile[tx][ty + j];
}

WORKLOAD(transpose_tiled) {
    int n = run.size(256, 1600);
    auto in = run.reals(n * n), out = run.zeros<float>(n * n);
    run.launch(transpose_tiled, dim3(n / 32, n / 32), dim3(32, 8), n, in, out);
    run.expect(out, 0, [&](int i) { return in[i % n * n + i / n]; });
}
