// A tree reduction in shared memory.
__global__ void reduce_shared(int n, GLOBAL const float *in, GLOBAL float *totals) {
    __shared__ float partial[256];
    u32 t = threadIdx.x, i = global_x();
    partial[t] = i < n ? in[i] : 0;
    __syncthreads();
    for (u32 stride = blockDim.x / 2; stride > 0; stride /= 2) {
        if (t < stride) partial[t] += partial[t + stride];
        __syncthreads();
    }
    if (t == 0) totals[blockIdx.x] = partial[0];
}

WORKLOAD(reduce_shared) {
    int n = run.size(1 << 15, 1 << 21);
    auto in = run.reals(n), totals = run.zeros<float>(n / 256);
    run.launch(reduce_shared, n / 256, 256, n, in, totals);
    run.expect(totals, 1e-5, [&](int i) { return sum(256, [&](int k) { return in[i * 256 + k]; }); });
}
