// Updates an array of structs in place.
typedef struct {
    float x, y, z, vx, vy, vz;
} Particle;

__global__ void particles_struct(int n, GLOBAL Particle *particles, float dt) {
    int i = global_x();
    if (i >= n) return;
    Particle p = particles[i];
    p.x += p.vx * dt;
    p.y += p.vy * dt;
    p.z += p.vz * dt;
    if (p.z < -0.5f) p.vz = -p.vz;
    particles[i] = p;
}

WORKLOAD(particles_struct) {
    int n = run.size(20000, 1000000);
    auto p = run.reals(6 * n);
    run.launch(particles_struct, blocks(n, 128), 128, n, p, 0.125f);
    auto moved = [&](int i) { return p[i] + p[i + 3] * 0.125f; };
    run.expect(p, 1e-6, [&](int i) {
        return i % 6 < 3 ? moved(i) : i % 6 == 5 && moved(i - 3) < -0.5f ? -p[i] : p[i];
    });
}
