// One bug of each kind that `softwarp run --check` finds. Without the checker it seems to work.
#include <cstdio>

__global__ void square(float *values, int count) {
    int index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index <= count) values[index] = index * index;
}

__global__ void sum(const float *values, float *total) {
    __shared__ float part;
    if (threadIdx.x == 0) part = 0;
    __syncthreads();
    atomicAdd(&part, values[threadIdx.x]);
    __syncthreads();
    if (threadIdx.x == 0) *total += part;
}

__global__ void halve(float *values, int count) {
    float value = values[threadIdx.x];
    if (threadIdx.x < count) {
        value /= 2;
        __syncthreads();
    }
    values[threadIdx.x] = value;
}

__global__ void shift(float *values) {
    __shared__ float tile[64];
    tile[threadIdx.x] = values[threadIdx.x];
    values[threadIdx.x] = threadIdx.x ? tile[threadIdx.x - 1] : 0;
}

int main() {
    float *values, *total, result;
    cudaMalloc(&values, 100 * sizeof(float));
    cudaMalloc(&total, sizeof(float));
    square<<<2, 64>>>(values, 100);
    shift<<<1, 64>>>(values);
    halve<<<1, 64>>>(values, 40);
    sum<<<1, 64>>>(values, total);
    cudaMemcpy(&result, total, sizeof result, cudaMemcpyDeviceToHost);
    cudaFree(values);
    printf("%g\n", result);
}
