// An activation function.
FUNCTION float gelu_of(float x) { return 0.5f * x * (1.f + tanhf(0.7978845608f * (x + 0.044715f * x * x * x))); }

__global__ void gelu(int n, GLOBAL const float *in, GLOBAL float *out) {
    int i = global_x();
    if (i < n) out[i] = gelu_of(in[i]);
}

WORKLOAD(gelu) {
    int n = run.size(50000, 2000000);
    auto in = run.reals(n, -4, 4), out = run.zeros<float>(n);
    run.launch(gelu, blocks(n, 512), 512, n, in, out);
    run.expect(out, 1e-5, [&](int i) { return gelu_of(in[i]); });
}
