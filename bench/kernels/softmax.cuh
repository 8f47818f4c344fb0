// A block for each row, with two reductions by shuffles.
__global__ void softmax(int columns, GLOBAL const float *in, GLOBAL float *out) {
    int first = blockIdx.x * columns;
    float largest = -INFINITY, total = 0;
    for (int i = threadIdx.x; i < columns; i += blockDim.x) largest = fmaxf(largest, in[first + i]);
    largest = block_max(largest);
    for (int i = threadIdx.x; i < columns; i += blockDim.x) {
        float weight = expf(in[first + i] - largest);
        out[first + i] = weight;
        total += weight;
    }
    float scale = 1.f / block_sum(total);
    for (int i = threadIdx.x; i < columns; i += blockDim.x) out[first + i] *= scale;
}

WORKLOAD(softmax) {
    int rows = run.size(32, 1500), columns = 1000;
    auto in = run.reals(rows * columns, -5, 5), out = run.zeros<float>(rows * columns);
    run.launch(softmax, rows, 256, columns, in, out);
    auto totals =
        tabulate(rows, [&](int row) { return sum(columns, [&](int k) { return expf(in[row * columns + k]); }); });
    run.expect(out, 1e-7, [&](int i) { return expf(in[i]) / totals[i / columns]; });
}
