// A warp for each row, with two reductions by shuffles.
USES_WARPS __global__ void layer_norm(int columns, GLOBAL const float *__restrict__ in,
                                      GLOBAL const float *__restrict__ gain, GLOBAL float *__restrict__ out) {
    int first = global_warp() * columns, lane = lane_index();
    float total = 0, squares = 0;
    for (int i = lane; i < columns; i += 32) total += in[first + i];
    float mean = warp_sum(total) / columns;
    for (int i = lane; i < columns; i += 32) squares += (in[first + i] - mean) * (in[first + i] - mean);
    float scale = rsqrtf(warp_sum(squares) / columns + 1e-5f);
    for (int i = lane; i < columns; i += 32) out[first + i] = (in[first + i] - mean) * scale * gain[i];
}

WORKLOAD(layer_norm) {
    int rows = run.size(96, 4096), columns = 768;
    auto in = run.reals(rows * columns), gain = run.reals(columns), out = run.zeros<float>(rows * columns);
    run.launch(layer_norm, rows / 8, 256, columns, in, gain, out);
    auto moment = [&](int row, int power) {
        return sum(columns, [&](int k) { return in[row * columns + k] * (power == 2 ? in[row * columns + k] : 1); }) /
               columns;
    };
    auto means = tabulate(rows, [&](int row) { return moment(row, 1); });
    auto spreads = tabulate(rows, [&](int row) { return sqrt(moment(row, 2) - means[row] * means[row] + 1e-5); });
    run.expect(out, 1e-5,
               [&](int i) { return (in[i] - means[i / columns]) / spreads[i / columns] * gain[i % columns]; });
}
