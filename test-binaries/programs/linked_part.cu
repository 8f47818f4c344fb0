// The second unit of linked.cu.
#include "linked.h"

static __device__ unsigned private_value = 7;
static __device__ __noinline__ unsigned private_function(unsigned x) { return x * private_value; }

__device__ unsigned calls = 5;
__constant__ unsigned weights[4] = {10, 20, 30, 40};
__device__ unsigned (*exported_function)(unsigned) = private_function;

__device__ unsigned from_other_unit(unsigned x) { return scaled<3>(call_back(x)) + private_value; }

__device__ unsigned reversed_in_block(unsigned x) {
    __shared__ unsigned mailbox[64];
    mailbox[threadIdx.x] = x;
    __syncthreads();
    return mailbox[63 - threadIdx.x];
}

static __global__ void count() { calls += private_value; }

void launch_in_other_unit() { count<<<1, 1>>>(); }
