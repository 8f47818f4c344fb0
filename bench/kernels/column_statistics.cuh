// The variance of each column, by a block of partial sums and a tree in shared memory.
__global__ void column_statistics(int rows, int columns, GLOBAL const float *in, GLOBAL float *variances) {
    __shared__ float sums[8][32], squares[8][32];
    int x = threadIdx.x, y = threadIdx.y;
    float total = 0, squared = 0;
    for (int row = y; row < rows; row += 8) {
        float value = in[row * columns + global_x()];
        total += value, squared += value * value;
    }
    sums[y][x] = total, squares[y][x] = squared;
    for (int half_height = 4; half_height > 0; half_height /= 2) {
        __syncthreads();
        if (y < half_height) sums[y][x] += sums[y + half_height][x], squares[y][x] += squares[y + half_height][x];
    }
    if (y == 0) variances[global_x()] = squares[0][x] / rows - sums[0][x] * sums[0][x] / rows / rows;
}

WORKLOAD(column_statistics) {
    int rows = run.size(250, 1500), columns = run.size(320, 2080);
    auto in = run.reals(rows * columns), variances = run.zeros<float>(columns);
    run.launch(column_statistics, columns / 32, dim3(32, 8), rows, columns, in, variances);
    run.expect(variances, 1e-4, [&](int column) {
        double mean = sum(rows, [&](int row) { return in[row * columns + column]; }) / rows;
        return sum(rows, [&](int row) { return pow(in[row * columns + column] - mean, 2); }) / rows;
    });
}
