// An 8 by 8 transform of each tile, through shared memory.
__global__ void cosine_transform(int n, GLOBAL const float *basis, GLOBAL const float *in, GLOBAL float *out) {
    __shared__ float tile[8][8], half_done[8][8];
    int x = threadIdx.x, y = threadIdx.y, i = global_y() * n + global_x();
    tile[y][x] = in[i];
    __syncthreads();
    float total = 0;
    for (int k = 0; k < 8; k++) total += basis[y * 8 + k] * tile[k][x];
    half_done[y][x] = total;
    __syncthreads();
    total = 0;
    for (int k = 0; k < 8; k++) total += half_done[y][k] * basis[x * 8 + k];
    out[i] = total;
}

WORKLOAD(cosine_transform) {
    int n = run.size(160, 1024);
    auto basis = run.buffer(64, [](int i) { return cosf((i % 8 + 0.5f) * (i / 8) * 0.3927f) / 2; });
    auto in = run.reals(n * n), out = run.zeros<float>(n * n);
    run.launch(cosine_transform, dim3(n / 8, n / 8), dim3(8, 8), n, basis, in, out);
    run.expect(out, 1e-5, [&](int i) {
        int x = i % 8, y = i / n % 8, corner = i - y * n - x;
        return sum(64,
                   [&](int k) { return basis[y * 8 + k / 8] * in[corner + k / 8 * n + k % 8] * basis[x * 8 + k % 8]; });
    });
}
