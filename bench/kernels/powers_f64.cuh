// The longest functions of the maths library.
FUNCTION double mixed_power(double x) { return pow(x, 2.2) + log(x) * sin(x); }

__global__ void powers_f64(int n, GLOBAL const double *in, GLOBAL double *out) {
    int i = global_x();
    if (i < n) out[i] = mixed_power(in[i]);
}

WORKLOAD(powers_f64) {
    int n = run.size(4000, 120000);
    auto in = run.reals<double>(n, 0.1f, 9), out = run.zeros<double>(n);
    run.launch(powers_f64, blocks(n, 256), 256, n, in, out);
    run.expect(out, 1e-12, [&](int i) { return mixed_power(in[i]); });
}
