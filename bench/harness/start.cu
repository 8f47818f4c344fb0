// A whole vector-add program, which the benchmark times from start to exit.
#include "runtime.h"

__global__ void add(const float *a, const float *b, float *sum) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    sum[i] = a[i] + b[i];
}

int main() {
    const int count = 4096, bytes = count * sizeof(float);
    auto values = tabulate(count, [](int i) { return float(i); });
    Cuda device;
    float *a = (float *)device.upload(values.data(), bytes), *sum = (float *)device.upload(values.data(), bytes);
    add<<<count / 256, 256>>>(a, a, sum);
    device.download(values.data(), sum, bytes);
    expect_values(values, 0, [](int i) { return 2 * i; });
    report("start", "megabytes", peak_resident_megabytes());
}
