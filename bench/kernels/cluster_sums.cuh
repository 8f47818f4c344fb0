// Adds each point to its cluster's totals, in a grid-stride loop.
__global__ void cluster_sums(int n, GLOBAL const int *clusters, GLOBAL const float *points, GLOBAL float *totals,
                             GLOBAL int *counts) {
    for (int i = global_x(); i < n; i += gridDim.x * blockDim.x) {
        for (int axis = 0; axis < 2; axis++) atomic_add_float(&totals[2 * clusters[i] + axis], points[2 * i + axis]);
        atomicAdd(&counts[clusters[i]], 1);
    }
}

WORKLOAD(cluster_sums) {
    int n = run.size(5000, 120000);
    auto clusters = run.integers(n, 50), counts = run.zeros<int>(50);
    auto points = run.reals(2 * n), totals = run.zeros<float>(100);
    run.launch(cluster_sums, 16, 128, n, clusters, points, totals, counts);
    run.expect(counts, 0, [&](int k) { return sum(n, [&](int i) { return clusters[i] == k; }); });
    run.expect(totals, 1e-3,
               [&](int k) { return sum(n, [&](int i) { return clusters[i] == k / 2 ? points[2 * i + k % 2] : 0; }); });
}
