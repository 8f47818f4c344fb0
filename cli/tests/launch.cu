// Prints what a kernel computes, and the number of devices.
#include <cstdio>

__global__ void answer(int *result) { *result = 6 * 7; }

int main() {
    int *result, devices = 0;
    if (cudaMallocManaged(&result, sizeof(int)) != cudaSuccess) return 1;
    answer<<<1, 1>>>(result);
    if (cudaDeviceSynchronize() != cudaSuccess || cudaGetDeviceCount(&devices) != cudaSuccess) return 1;
    printf("%d on %d\n", *result, devices);
}
