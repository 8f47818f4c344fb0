// With linked_part.cu, a program that is built with -rdc=true.
#include "check.h"
#include "linked.h"

// The other unit has a variable and a function of the same names.
static __device__ u32 private_value = 1000;
static __device__ __noinline__ u32 private_function(u32 x) { return x + private_value; }

__device__ u32 call_back(u32 x) { return private_function(x); }

__global__ void call_across(u32 *out) {
    u32 t = threadIdx.x;
    out[t] = scaled<3>(from_other_unit(t)) + weights[t % 4] + exported_function(t) + reversed_in_block(t);
    atomicAdd(&calls, 1);
}

CASE(functions_and_variables_of_another_unit) {
    Array<u32> out(64);
    call_across<<<1, 64>>>(out);
    EXPECT_EACH(out, 3 * (3 * (i + 1000) + 7) + (i % 4 + 1) * 10 + 7 * i + 63 - i);
    launch_in_other_unit();
    FINISH();
    u32 count;
    OK(cudaMemcpyFromSymbol(&count, calls, 4));
    EXPECT_EQ(count, 5 + 64 + 7);
}
