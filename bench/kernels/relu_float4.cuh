// Streaming with vector loads and stores.
__global__ void relu_float4(int n, GLOBAL const float4 *__restrict__ in, GLOBAL float4 *__restrict__ out, float bias) {
    int i = global_x();
    if (i >= n) return;
    float4 v = in[i];
    out[i] =
        make_float4(fmaxf(v.x + bias, 0.f), fmaxf(v.y + bias, 0.f), fmaxf(v.z + bias, 0.f), fmaxf(v.w + bias, 0.f));
}

WORKLOAD(relu_float4) {
    int n = run.size(25000, 2000000);
    auto in = run.reals(4 * n), out = run.zeros<float>(4 * n);
    run.launch(relu_float4, blocks(n, 256), 256, n, in, out, 0.25f);
    run.expect(out, 0, [&](int i) { return fmaxf(in[i] + 0.25f, 0); });
}
