// A race that programs get away with on a GPU, where all these blocks read before any writes.
#include "check.h"

__global__ void weigh_in_place(const u32 *__restrict__ in, u32 *__restrict__ out, u32 count) {
    u32 sum = 0;
    for (u32 i = threadIdx.x; i < count; i += 32) sum += __ldg(in + i) * (blockIdx.x + 1);
    for (u32 step = 16; step; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
    if (threadIdx.x == 0) out[blockIdx.x] = sum;
}

CASE(blocks_overwrite_an_input_that_they_share) {
    for (u32 start : {0, 3}) {
        Array<u32> data(tabulate(100, scramble));
        u32 total = 0;
        for (u32 i = start; i < start + 90; i++) total += scramble(i);
        weigh_in_place<<<100, 32>>>((u32 *)data + start, data, 90);
        EXPECT_EACH(data, total * u32(i + 1));
    }
}
