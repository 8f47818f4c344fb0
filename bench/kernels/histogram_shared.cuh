// Atomics on shared memory, merged into global memory once for each block.
__global__ void histogram_shared(int n, GLOBAL const u8 *in, GLOBAL u32 *bins) {
    __shared__ u32 counts[256];
    counts[threadIdx.x] = 0;
    __syncthreads();
    for (int i = global_x(); i < n; i += blockDim.x * gridDim.x) atomicAdd(&counts[in[i]], 1u);
    __syncthreads();
    atomicAdd(&bins[threadIdx.x], counts[threadIdx.x]);
}

WORKLOAD(histogram_shared) {
    int n = run.size(60000, 2000000);
    auto in = run.integers<u8>(n, 256);
    auto bins = run.zeros<u32>(256);
    run.launch(histogram_shared, run.size(8, 120), 256, n, in, bins);
    std::vector<u32> counts(256);
    for (u8 value : in.initial) counts[value]++;
    run.expect(bins, 0, [&](int i) { return counts[i]; });
}
