// 64-bit remainders by a number that the compiler does not know.
FUNCTION u64 inverse_of(u64 value, u64 prime) {
    u64 result = 1;
    for (u64 exponent = prime - 2; exponent; exponent /= 2) {
        if (exponent & 1) result = result * value % prime;
        value = value * value % prime;
    }
    return result;
}

__global__ void modular_inverse(int n, u64 prime, GLOBAL u64 *out) {
    int i = global_x();
    if (i < n) out[i] = inverse_of(i + 2, prime);
}

WORKLOAD(modular_inverse) {
    int n = run.size(500, 15000);
    auto out = run.zeros<u64>(n);
    run.launch(modular_inverse, blocks(n, 128), 128, n, 998244353, out);
    run.expect(out, 0, [](int i) { return inverse_of(i + 2, 998244353); });
}
