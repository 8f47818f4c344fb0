// A flat index taken apart by division, as tensor libraries do.
FUNCTION float pooled(int i, int width, int height, GLOBAL const float *in) {
    int x = i % width, y = i / width % height, channel = i / width / height;
    GLOBAL const float *corner = in + (channel * 2 * height + 2 * y) * 2 * width + 2 * x;
    return fmaxf(fmaxf(corner[0], corner[1]), fmaxf(corner[2 * width], corner[2 * width + 1]));
}

__global__ void max_pool_flat(int n, int width, int height, GLOBAL const float *in, GLOBAL float *out) {
    int i = global_x();
    if (i < n) out[i] = pooled(i, width, height, in);
}

WORKLOAD(max_pool_flat) {
    int side = 56, n = side * side * run.size(8, 320);
    auto in = run.reals(4 * n), out = run.zeros<float>(n);
    run.launch(max_pool_flat, blocks(n, 256), 256, n, side, side, in, out);
    run.expect(out, 0, [&](int i) { return pooled(i, side, side, &in[0]); });
}
