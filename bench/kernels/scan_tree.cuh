// Each block's exclusive prefix sums, by a sweep up a tree in shared memory and a sweep down.
__global__ void scan_tree(GLOBAL const int *in, GLOBAL int *out) {
    __shared__ int tree[512];
    int t = threadIdx.x, first = blockIdx.x * 512, offset = 1;
    tree[t] = in[first + t];
    tree[t + 256] = in[first + t + 256];
    for (int active = 256; active > 0; active /= 2, offset *= 2) {
        __syncthreads();
        if (t < active) tree[offset * (2 * t + 2) - 1] += tree[offset * (2 * t + 1) - 1];
    }
    if (t == 0) tree[511] = 0;
    for (int active = 1; active < 512; active *= 2) {
        offset /= 2;
        __syncthreads();
        if (t < active) {
            int left = offset * (2 * t + 1) - 1, right = left + offset, carried = tree[left];
            tree[left] = tree[right];
            tree[right] += carried;
        }
    }
    __syncthreads();
    out[first + t] = tree[t];
    out[first + t + 256] = tree[t + 256];
}

WORKLOAD(scan_tree) {
    int n = run.size(1 << 14, 1 << 20);
    auto in = run.integers(n, 100), out = run.zeros<int>(n);
    run.launch(scan_tree, n / 512, 256, in, out);
    run.expect(out, 0, [&](int i) { return sum(i % 512, [&](int k) { return in[i - 1 - k]; }); });
}
