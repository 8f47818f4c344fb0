// A block finds the place of each row's largest element, by a tree of pairs in shared memory.
__global__ void argmax_rows(int columns, GLOBAL const float *in, GLOBAL int *places) {
    __shared__ float values[128];
    __shared__ int indices[128];
    int t = threadIdx.x, place = 0;
    float best = -1e30f;
    for (int i = t; i < columns; i += 128) {
        float value = in[blockIdx.x * columns + i];
        if (value > best) best = value, place = i;
    }
    values[t] = best, indices[t] = place;
    for (int half_width = 64; half_width > 0; half_width /= 2) {
        __syncthreads();
        if (t < half_width && values[t + half_width] > values[t])
            values[t] = values[t + half_width], indices[t] = indices[t + half_width];
    }
    if (t == 0) places[blockIdx.x] = indices[0];
}

WORKLOAD(argmax_rows) {
    int rows = run.size(100, 3000), columns = 1000;
    auto in = run.buffer(rows * columns, [&](int i) { return float(random_bits() % 4096 * columns + i % columns); });
    auto places = run.zeros<int>(rows);
    run.launch(argmax_rows, rows, 128, columns, in, places);
    run.expect(places, 0, [&](int row) {
        return std::max_element(&in[row * columns], &in[row * columns] + columns) - &in[row * columns];
    });
}
