// Threads, warps, blocks and kernels that wait for each other or for the host all finish, as on Volta and later.
#include "check.h"

#include <cooperative_groups.h>

__device__ __noinline__ void acquire(u32 *lock, bool sleep) {
    while (atomicCAS(lock, 0, 1))
        if (sleep) __nanosleep(20);
    __threadfence();
}

__device__ void add_under(u32 *lock, volatile u32 *total, bool sleep) {
    acquire(lock, sleep);
    *total += threadIdx.x;
    __threadfence();
    atomicExch(lock, 0);
}

__global__ void fight_over_locks(u32 *state, bool sleep) {
    __shared__ u32 lock, total;
    if (threadIdx.x == 0) lock = total = 0;
    __syncthreads();
    add_under(&lock, &total, sleep);
    add_under(state, state + 1, sleep);
    __syncthreads();
    if (threadIdx.x == 0) atomicAdd(state + 2, total);
}

CASE(lanes_of_one_warp_fight_over_a_lock) {
    for (bool sleep : {false, true}) {
        Array<u32> state(3);
        fight_over_locks<<<6, 80>>>(state, sleep);
        EXPECT_EACH(state, i ? 6 * 80 * 79 / 2 : 0);
    }
}

// Older code waits with a fence and a load that only skips the cache.
__global__ void count_down_from_the_last_block(u32 *counts) {
    u32 later = 0;
    while (blockIdx.x + 1 < gridDim.x && !(later = __ldcg(counts + blockIdx.x + 1))) __threadfence_block();
    __stcg(counts + blockIdx.x, later + 1);
}

CASE(a_loop_with_a_fence_waits_for_a_later_block) {
    Array<u32> counts(6);
    count_down_from_the_last_block<<<6, 32>>>(counts);
    EXPECT_EACH(counts, 6 - i);
}

__global__ void take_turns(u32 *order) {
    __shared__ volatile u32 turn;
    if (threadIdx.x == 0) turn = 0;
    __syncthreads();
    u32 mine = threadIdx.x * 37 % blockDim.x;
    while (turn != mine) continue;
    order[mine] = threadIdx.x;
    __threadfence_block();
    turn = mine + 1;
}

CASE(threads_take_turns_across_warps) {
    Array<u32> order(100);
    take_turns<<<1, 100>>>(order);
    EXPECT_EACH(order, i * 73 % 100);
}

__global__ void chain_blocks(u32 *tickets, volatile u32 *sums) {
    __shared__ u32 place;
    if (threadIdx.x == 0) place = atomicAdd(tickets, 1);
    __syncthreads();
    u32 before = 1;
    while (threadIdx.x < 32 && place > 0 && !(before = sums[place - 1])) continue;
    __syncthreads();
    if (threadIdx.x == 0) sums[place] = before + place;
}

CASE(each_block_waits_for_the_one_before) {
    Array<u32> tickets(1), sums(500);
    chain_blocks<<<500, 256>>>(tickets, sums);
    EXPECT_EACH(sums, 1 + i * (i + 1) / 2);
}

template <class Kernel> int resident_blocks(Kernel kernel, int threads) {
    int each, processors;
    OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, kernel, threads, 0));
    OK(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, 0));
    return each * processors;
}

__global__ void meet_by_hand(u32 *arrived, u32 *seen) {
    if (threadIdx.x == 0) {
        atomicAdd(arrived, 1);
        while (atomicAdd(arrived, 0) < gridDim.x) continue;
    }
    __syncthreads();
    seen[global_index()] = *(volatile u32 *)arrived;
}

CASE(all_resident_blocks_wait_for_each_other) {
    int blocks = resident_blocks(meet_by_hand, 128);
    Array<u32> arrived(1), seen(blocks * 128);
    meet_by_hand<<<blocks, 128>>>(arrived, seen);
    EXPECT_EACH(seen, blocks);
}

__global__ void rotate_grid(u32 *values) {
    auto grid = cooperative_groups::this_grid();
    for (int round = 0; round < 5; round++) {
        u32 value = values[(grid.thread_rank() + 77) % grid.size()];
        grid.sync();
        values[grid.thread_rank()] = value;
        grid.sync();
    }
}

CASE(cooperative_launch) {
    int blocks = resident_blocks(rotate_grid, 96);
    Array<u32> values(tabulate(blocks * 96, scramble));
    void *arguments[] = {&values.pointer};
    EXPECT_STATUS(cudaLaunchCooperativeKernel((void *)rotate_grid, blocks + 1, 96, arguments),
                  cudaErrorCooperativeLaunchTooLarge);
    cudaGetLastError();
    for (int launch = 0; launch < 2; launch++)
        OK(cudaLaunchCooperativeKernel((void *)rotate_grid, blocks, 96, arguments));
    EXPECT_EACH(values, scramble((i + 770) % values.size));
}

// Waits for each number from `first` on, in steps of two, and answers with the next.
__global__ void answer(volatile u32 *ball, u32 first) {
    for (u32 number = first; number < 20; number += 2) {
        while (*ball != number) continue;
        __threadfence_system();
        *ball = number + 1;
    }
}

CASE(kernel_and_host_take_turns) {
    volatile u32 *ball;
    OK(cudaHostAlloc((void **)&ball, 4, cudaHostAllocMapped));
    *ball = 0;
    answer<<<1, 1>>>(ball, 1);
    EXPECT_STATUS(cudaStreamQuery(0), cudaErrorNotReady);
    for (u32 number = 0; number < 20; number += 2) {
        while (*ball != number) usleep(50);
        *ball = number + 1;
    }
    OK(cudaDeviceSynchronize());
    EXPECT_EQ(*ball, 20);
}

CASE(kernels_in_two_streams_take_turns) {
    Array<u32> ball(1);
    FINISH();
    for (u32 first : {1, 0}) {
        cudaStream_t stream;
        OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
        answer<<<1, 1, 0, stream>>>(ball, first);
    }
    EXPECT_EACH(ball, 20);
}

CASE(kernel_waits_for_a_copy) {
    Array<u32> ball(1);
    cudaStream_t waiting, copying;
    for (auto stream : {&waiting, &copying}) OK(cudaStreamCreateWithFlags(stream, cudaStreamNonBlocking));
    FINISH();
    answer<<<1, 1, 0, waiting>>>(ball, 19);
    const u32 number = 19;
    OK(cudaMemcpyAsync(ball, &number, 4, cudaMemcpyHostToDevice, copying));
    EXPECT_EACH(ball, 20);
}

__global__ void wait_on_the_clock(u32 *out) {
    for (s64 start = clock64(); clock64() - start < 100000;) continue;
    u64 start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    while (now - start < 100000);
    out[threadIdx.x] = 1;
}

CASE(clocks_advance) {
    Array<u32> out(64);
    wait_on_the_clock<<<1, 64>>>(out);
    EXPECT_EACH(out, 1);
}
