// A divergent loop on 64-bit integers.
FUNCTION int collatz_length(u64 value) {
    int length = 0;
    for (; value != 1; length++) value = value & 1 ? 3 * value + 1 : value / 2;
    return length;
}

__global__ void collatz(int n, GLOBAL int *lengths) {
    int i = global_x();
    if (i < n) lengths[i] = collatz_length(i + 1);
}

WORKLOAD(collatz) {
    int n = run.size(4000, 80000);
    auto lengths = run.zeros<int>(n);
    run.launch(collatz, blocks(n, 128), 128, n, lengths);
    run.expect(lengths, 0, [](int i) { return collatz_length(i + 1); });
}
