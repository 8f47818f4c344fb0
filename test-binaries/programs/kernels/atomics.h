// Atomics that many threads and blocks fight over.
#include "../check.h"

#include <algorithm>

struct Totals {
    u64 wide_sum, wide_max;
    double real_sum;
    float float_sum;
    u32 sum, difference, ored, anded, xored, increments, decrements, product, tickets, ticket_sum, swapped, swapped_sum;
    s32 least;
    u16 halves[2];
};

__device__ void contribute(Totals *totals, u32 t) {
    u32 value = scramble(t);
    atomicAdd(&totals->wide_sum, u64(value) << 8);
    atomicMax(&totals->wide_max, u64(value) * t);
    atomicAdd(&totals->real_sum, value);
    atomicAdd(&totals->float_sum, t % 4);
    atomicAdd(&totals->sum, value);
    if (t % 3) atomicSub(&totals->difference, 2);
    atomicOr(&totals->ored, 1 << t % 19);
    atomicAnd(&totals->anded, ~(1 << t % 21));
    atomicXor(&totals->xored, value);
    atomicInc(&totals->increments, 99);
    atomicDec(&totals->decrements, 99);
    atomicMin(&totals->least, s32(value));
    atomicAdd(&totals->ticket_sum, scramble(atomicAdd(&totals->tickets, 1)));
    atomicAdd(&totals->swapped_sum, atomicExch(&totals->swapped, value));
    for (u32 old = 0, seen; (seen = atomicCAS(&totals->product, old, old * (value | 1))) != old;) old = seen;
    for (u16 old = 0, seen; (seen = atomicCAS(&totals->halves[t & 1], old, u16(old + t))) != old;) old = seen;
}

__global__ void contribute_globally(Totals *totals) { contribute(totals, global_index()); }

__global__ void contribute_in_shared(Totals *totals) {
    __shared__ Totals shared;
    if (threadIdx.x == 0) shared = *totals;
    __syncthreads();
    contribute(&shared, threadIdx.x);
    __syncthreads();
    if (threadIdx.x == 0) *totals = shared;
}

void check_totals(void (*kernel)(Totals *), u32 blocks, u32 threads) {
    Totals expected = {};
    expected.anded = ~0u, expected.product = 1;
    Array<Totals> on_device(std::vector<Totals>{expected});
    kernel<<<blocks, threads>>>(on_device);
    FINISH();
    Totals totals = on_device.read()[0];
    u32 count = blocks * threads;
    for (u32 t = 0; t < count; t++) {
        u32 value = scramble(t);
        expected.sum += value, expected.real_sum += value, expected.float_sum += t % 4, expected.xored ^= value;
        expected.wide_max = std::max(expected.wide_max, u64(value) * t);
        expected.least = std::min(expected.least, s32(value));
        expected.difference -= t % 3 ? 2 : 0, expected.product *= value | 1, expected.halves[t & 1] += t;
    }
    EXPECT_EQ(totals.wide_sum, u64(expected.real_sum) << 8);
    EXPECT_EQ(totals.wide_max, expected.wide_max);
    EXPECT_EQ(totals.real_sum, expected.real_sum);
    EXPECT_EQ(totals.float_sum, expected.float_sum);
    EXPECT_EQ(totals.sum, expected.sum);
    EXPECT_EQ(totals.difference, expected.difference);
    EXPECT_EQ(totals.ored, (1 << 19) - 1);
    EXPECT_EQ(totals.anded, ~0u << 21);
    EXPECT_EQ(totals.xored, expected.xored);
    EXPECT_EQ(totals.increments, count % 100);
    EXPECT_EQ(totals.decrements, (100 - count % 100) % 100);
    EXPECT_EQ(totals.least, expected.least);
    EXPECT_EQ(totals.tickets, count);
    EXPECT_EQ(totals.ticket_sum, expected.sum);
    EXPECT_EQ(totals.swapped_sum + totals.swapped, expected.sum);
    EXPECT_EQ(totals.product, expected.product);
    EXPECT_EQ(totals.halves[0], expected.halves[0]);
    EXPECT_EQ(totals.halves[1], expected.halves[1]);
}

CASE(global_atomics) { check_totals(contribute_globally, 61, 113); }

CASE(shared_atomics) { check_totals(contribute_in_shared, 1, 333); }

__global__ void last_block_sums(u32 *partial, u32 *arrived, u32 *total) {
    __shared__ bool last;
    if (threadIdx.x == 0) {
        partial[blockIdx.x] = scramble(blockIdx.x);
        __threadfence();
        last = atomicInc(arrived, gridDim.x) == gridDim.x - 1;
    }
    __syncthreads();
    if (!last) return;
    for (u32 k = threadIdx.x; k < gridDim.x; k += blockDim.x) atomicAdd(total, ((volatile u32 *)partial)[k]);
}

CASE(fence_then_last_block) {
    Array<u32> partial(500), arrived(1), total(1);
    last_block_sums<<<500, 64>>>(partial, arrived, total);
    u32 expected = 0;
    for (u32 k = 0; k < 500; k++) expected += scramble(k);
    EXPECT_EACH(total, expected);
}
