// The collision step of a lattice Boltzmann model, on nine arrays.
FUNCTION float relaxed(int direction, float own, float density, float ux, float uy) {
    int cx = direction % 3 - 1, cy = direction / 3 - 1;
    float weight = (cx ? 1.f : 4.f) * (cy ? 1.f : 4.f) / 36, along = cx * ux + cy * uy;
    return own + 1.2f * (weight * density * (1 + 3 * along + 4.5f * along * along - 1.5f * (ux * ux + uy * uy)) - own);
}

__global__ void lattice_collide(int n, GLOBAL const float *in, GLOBAL float *out) {
    int i = global_x();
    if (i >= n) return;
    float f[9], density = 0, ux = 0, uy = 0;
    for (int d = 0; d < 9; d++)
        f[d] = in[d * n + i], density += f[d], ux += (d % 3 - 1) * f[d], uy += (d / 3 - 1) * f[d];
    for (int d = 0; d < 9; d++) out[d * n + i] = relaxed(d, f[d], density, ux / density, uy / density);
}

WORKLOAD(lattice_collide) {
    int n = run.size(12000, 400000);
    auto in = run.reals(9 * n, 0.1f, 1), out = run.zeros<float>(9 * n);
    run.launch(lattice_collide, blocks(n, 192), 192, n, in, out);
    run.expect(out, 1e-5, [&](int i) {
        auto moment = [&](auto weight) { return sum(9, [&](int d) { return weight(d) * in[d * n + i % n]; }); };
        float density = moment([](int) { return 1; });
        return relaxed(i / n, in[i], density, moment([](int d) { return d % 3 - 1; }) / density,
                       moment([](int d) { return d / 3 - 1; }) / density);
    });
}
