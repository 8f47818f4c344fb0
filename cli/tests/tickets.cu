// Prints the order in which its warps ran, as the numbers that they drew.
#include <cstdio>

__device__ int next, tickets[32];

__global__ void draw() {
    if (threadIdx.x % 32 == 0) tickets[blockIdx.x * 4 + threadIdx.x / 32] = atomicAdd(&next, 1);
}

int main() {
    int drawn[32];
    draw<<<8, 128>>>();
    if (cudaMemcpyFromSymbol(drawn, tickets, sizeof drawn)) return 1;
    for (int ticket : drawn) printf("%d ", ticket);
}
