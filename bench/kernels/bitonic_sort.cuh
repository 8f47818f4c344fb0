// A sorting network on each block's keys in shared memory.
__global__ void bitonic_sort(GLOBAL const u32 *in, GLOBAL u32 *out) {
    __shared__ u32 keys[512];
    u32 t = threadIdx.x;
    keys[t] = in[global_x()];
    __syncthreads();
    for (u32 size = 2; size <= blockDim.x; size *= 2) {
        for (u32 stride = size / 2; stride > 0; stride /= 2) {
            u32 other = t ^ stride;
            if (other > t) {
                u32 mine = keys[t], theirs = keys[other];
                if ((mine > theirs) == ((t & size) == 0)) keys[t] = theirs, keys[other] = mine;
            }
            __syncthreads();
        }
    }
    out[global_x()] = keys[t];
}

WORKLOAD(bitonic_sort) {
    int n = run.size(1 << 12, 1 << 17);
    auto in = run.integers<u32>(n, ~0u), out = run.zeros<u32>(n);
    run.launch(bitonic_sort, n / 512, 512, in, out);
    for (int i = 0; i < n; i += 512) std::sort(in.initial.begin() + i, in.initial.begin() + i + 512);
    run.expect(out, 0, [&](int i) { return in[i]; });
}
