// Each block's prefix sums, by shuffles.
__global__ void scan_shuffle(GLOBAL const int *in, GLOBAL int *out) {
    out[global_x()] = block_prefix_sum(in[global_x()]);
}

WORKLOAD(scan_shuffle) {
    int n = run.size(1 << 15, 1 << 21);
    auto in = run.integers(n, 100), out = run.zeros<int>(n);
    run.launch(scan_shuffle, n / 256, 256, in, out);
    run.expect(out, 0, [&](int i) { return sum(i % 256 + 1, [&](int k) { return in[i - k]; }); });
}
