// For the tests of the debugger, which name its lines. With an argument, one thread faults.
#include <cstdio>

struct Weights {
    float own, next;
};

__device__ int launches = 41;

__device__ __noinline__ float blend(const float *pair, Weights weights) {
    float first = pair[0] * weights.own;
    return first + pair[1] * weights.next;
}

__global__ void smooth(float *out, const float *in, int count, Weights weights, float *stray) {
    __shared__ float tile[65];
    int index = blockIdx.x * blockDim.x + threadIdx.x;
    tile[threadIdx.x] = in[index];
    if (threadIdx.x == 0) tile[64] = in[min(index + 64, count - 1)];
    __syncthreads();
    float value = blend(&tile[threadIdx.x], weights);
    out[index] = value;
    if (index == 99) *stray = value + launches;
}

int main(int argc, char **) {
    float host[128], *in, *out;
    for (int i = 0; i < 128; i++) host[i] = i;
    cudaMalloc(&in, sizeof host);
    cudaMalloc(&out, sizeof host + 4);
    cudaMemcpy(in, host, sizeof host, cudaMemcpyHostToDevice);
    smooth<<<2, 64>>>(out, in, 128, {0.75f, 0.25f}, argc > 1 ? nullptr : out + 128);
    cudaError_t status = cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost);
    cudaFree(in);
    cudaFree(out);
    printf("%g\n", host[70]);
    return status != cudaSuccess;
}
