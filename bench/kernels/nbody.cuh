// All pairs of bodies, through tiles in shared memory.
__global__ void nbody(int n, GLOBAL const float4 *bodies, GLOBAL float4 *forces) {
    __shared__ float4 tile[128];
    float4 self = bodies[global_x()];
    float fx = 0, fy = 0, fz = 0;
    for (int start = 0; start < n; start += 128) {
        tile[threadIdx.x] = bodies[start + threadIdx.x];
        __syncthreads();
        for (int j = 0; j < 128; j++) {
            float dx = tile[j].x - self.x, dy = tile[j].y - self.y, dz = tile[j].z - self.z;
            float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + 0.01f);
            float pull = tile[j].w * inverse * inverse * inverse;
            fx += dx * pull, fy += dy * pull, fz += dz * pull;
        }
        __syncthreads();
    }
    forces[global_x()] = make_float4(fx, fy, fz, 0.f);
}

WORKLOAD(nbody) {
    int n = run.size(512, 3072);
    auto bodies = run.reals(4 * n, 0, 1), forces = run.zeros<float>(4 * n);
    run.launch(nbody, n / 128, 128, n, bodies, forces);
    run.expect(forces, 2e-3, [&](int i) {
        return sum(i % 4 == 3 ? 0 : n, [&](int j) {
            auto apart = [&](int axis) { return bodies[4 * j + axis] - bodies[i / 4 * 4 + axis]; };
            float square = apart(0) * apart(0) + apart(1) * apart(1) + apart(2) * apart(2) + 0.01f;
            return apart(i % 4) * bodies[4 * j + 3] / (square * sqrtf(square));
        });
    });
}
