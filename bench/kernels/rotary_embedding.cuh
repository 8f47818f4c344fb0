// Rotates pairs of elements by an angle that depends on their place.
FUNCTION float angle_of(int position, int pair) { return position * expf(-0.14391f * pair); }

__global__ void rotary_embedding(int heads, GLOBAL const float *in, GLOBAL float *out) {
    int pair = threadIdx.x, first = (blockIdx.x * heads + blockIdx.y) * 128 + 2 * pair;
    float angle = angle_of(blockIdx.x, pair), cosine = cosf(angle), sine = sinf(angle), a = in[first],
          b = in[first + 1];
    out[first] = a * cosine - b * sine;
    out[first + 1] = a * sine + b * cosine;
}

WORKLOAD(rotary_embedding) {
    int positions = run.size(32, 512), heads = run.size(12, 24), n = positions * heads * 128;
    auto in = run.reals(n), out = run.zeros<float>(n);
    run.launch(rotary_embedding, dim3(positions, heads), 64, heads, in, out);
    run.expect(out, 1e-3, [&](int i) {
        float angle = angle_of(i / 128 / heads, i % 128 / 2);
        return in[i] * cosf(angle) + (i % 2 ? in[i - 1] : -in[i + 1]) * sinf(angle);
    });
}
