// Reads an image at coordinates that come from floating-point arithmetic.
FUNCTION float sampled(float x, float y, int pitch, GLOBAL const u8 *image) {
    int left = (int)x, top = (int)y;
    float across = x - left, down = y - top;
    GLOBAL const u8 *corner = image + top * pitch + left;
    float upper = corner[0] + across * (corner[1] - corner[0]),
          lower = corner[pitch] + across * (corner[pitch + 1] - corner[pitch]);
    return upper + down * (lower - upper);
}

__global__ void resize_bilinear(int n, float scale, GLOBAL const u8 *in, GLOBAL float *out) {
    int x = global_x(), y = global_y();
    if (x < n && y < n) out[y * n + x] = sampled(x * scale, y * scale, n, in);
}

WORKLOAD(resize_bilinear) {
    int n = run.size(200, 1200);
    auto in = run.integers<u8>(n * n, 256);
    auto out = run.zeros<float>(n * n);
    run.launch(resize_bilinear, dim3(blocks(n, 32), blocks(n, 8)), dim3(32, 8), n, 0.625f, in, out);
    run.expect(out, 1e-5, [&](int i) { return sampled(i % n * 0.625f, i / n * 0.625f, n, &in[0]); });
}
