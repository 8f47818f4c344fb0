// Gathers whole records through a list of neighbours.
__global__ void neighbour_forces(int n, int count, GLOBAL const float4 *atoms, GLOBAL const int *neighbours,
                                 GLOBAL float *energy) {
    int i = global_x();
    if (i >= n) return;
    float4 self = atoms[i];
    float total = 0;
    for (int k = 0; k < count; k++) {
        float4 other = atoms[neighbours[k * n + i]];
        float dx = other.x - self.x, dy = other.y - self.y, dz = other.z - self.z,
              square = dx * dx + dy * dy + dz * dz + 1.f;
        float inverse = 1.f / square, sixth = inverse * inverse * inverse;
        total += other.w * sixth * (sixth - 0.5f);
    }
    energy[i] = total;
}

WORKLOAD(neighbour_forces) {
    int n = run.size(1500, 30000), count = 32;
    auto atoms = run.reals(4 * n), energy = run.zeros<float>(n);
    auto neighbours = run.buffer(count * n, [&](int i) { return int((i + random_bits() % 500) % n); });
    run.launch(neighbour_forces, blocks(n, 128), 128, n, count, atoms, neighbours, energy);
    run.expect(energy, 1e-5, [&](int i) {
        return sum(count, [&](int k) {
            int other = neighbours[k * n + i];
            double sixth =
                pow(1 + sum(3, [&](int axis) { return pow(atoms[4 * other + axis] - atoms[4 * i + axis], 2); }), -3);
            return atoms[4 * other + 3] * sixth * (sixth - 0.5);
        });
    });
}
