// Keeps the elements that pass a test, in places that one counter hands out.
__global__ void compact_atomic(int n, GLOBAL const float *in, GLOBAL float *out, GLOBAL u32 *count) {
    int i = global_x();
    if (i < n && in[i] > 0.5f) out[atomicAdd(count, 1u) & 0x7ffff] = in[i];
}

WORKLOAD(compact_atomic) {
    int n = run.size(30000, 1000000);
    auto in = run.reals(n), out = run.zeros<float>(1 << 19);
    auto count = run.zeros<u32>(1);
    run.launch(compact_atomic, blocks(n, 256), 256, n, in, out, count);
    run.expect(count, 0, [&](int) { return sum(n, [&](int i) { return in[i] > 0.5f; }); });
    auto kept = run.read(out);
    expect_values(std::vector{sum(kept.size(), [&](int i) { return kept[i]; })}, 1e-12,
                  [&](int) { return sum(n, [&](int i) { return in[i] > 0.5f ? in[i] : 0; }); });
}
