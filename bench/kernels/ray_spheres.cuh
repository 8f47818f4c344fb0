// Branches inside a uniform loop over structs.
typedef struct {
    float x, y, z, radius, shade;
} Sphere;

FUNCTION float trace(float x, float y, GLOBAL const Sphere *spheres, int count) {
    float nearest = -1e9f, shade = 0;
    for (int s = 0; s < count; s++) {
        float dx = x - spheres[s].x, dy = y - spheres[s].y, radius = spheres[s].radius;
        float inside = fmaf(radius, radius, -fmaf(dx, dx, dy * dy));
        if (inside > 0) {
            float dz = sqrtf(inside);
            if (dz + spheres[s].z > nearest) {
                nearest = dz + spheres[s].z;
                shade = spheres[s].shade * dz / radius;
            }
        }
    }
    return shade;
}

__global__ void ray_spheres(int n, float scale, GLOBAL const Sphere *spheres, int count, GLOBAL float *image) {
    int x = global_x(), y = global_y();
    image[y * n + x] = trace(x * scale, y * scale, spheres, count);
}

WORKLOAD(ray_spheres) {
    int n = run.size(128, 512), count = 64;
    auto spheres = run.buffer(count, [](int) {
        return Sphere{random_float(0, 1), random_float(0, 1), random_float(0, 50), random_float(0.03f, 0.15f), 1};
    });
    auto image = run.zeros<float>(n * n);
    run.launch(ray_spheres, dim3(n / 16, n / 16), dim3(16, 16), n, 1.f / n, spheres, count, image);
    run.expect(image, 1e-5, [&](int i) { return trace(float(i % n) / n, float(i / n) / n, &spheres[0], count); });
}
