// Barriers in loops and callees, and with threads that have exited.
#include "../check.h"

__device__ __noinline__ u32 from_next_thread(u32 value, u32 threads) {
    __shared__ u32 mailbox[1024];
    u32 t = threadIdx.y * blockDim.x + threadIdx.x;
    mailbox[t] = value;
    __syncthreads();
    value = mailbox[(t + 1) % threads];
    __syncthreads();
    return value;
}

__global__ void rotate(u32 *out, u32 staying) {
    u32 t = threadIdx.y * blockDim.x + threadIdx.x, value = t;
    if (t >= staying) return;
    for (u32 round = 0; round < 3 + blockIdx.x; round++) value = from_next_thread(value, staying);
    out[blockIdx.x * staying + t] = value;
}

CASE(barriers_in_a_callee_in_a_loop) {
    for (dim3 block : {dim3(1), dim3(33), dim3(256), dim3(1024), dim3(10, 10)})
        for (u32 staying : {block.x * block.y, (block.x * block.y + 2) / 3}) {
            Array<u32> out(4 * staying);
            rotate<<<4, block>>>(out, staying);
            EXPECT_EACH(out, (i % staying + 3 + i / staying) % staying);
        }
}

__device__ __noinline__ u32 rotate_recursively(u32 value, u32 depth) {
    return depth ? from_next_thread(rotate_recursively(value, depth - 1), blockDim.x) + depth : value;
}

__global__ void start_rotation(u32 *out, u32 depth) { out[threadIdx.x] = rotate_recursively(threadIdx.x, depth); }

CASE(barriers_in_recursion) {
    Array<u32> out(80);
    start_rotation<<<1, 80>>>(out, 4);
    EXPECT_EACH(out, (i + 4) % 80 + 10);
}

__global__ void sum_while_threads_leave(u32 *out) {
    __shared__ u32 partial[512];
    partial[threadIdx.x] = global_index();
    for (u32 half = blockDim.x / 2; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x >= half) return;
        partial[threadIdx.x] += partial[threadIdx.x + half];
    }
    out[blockIdx.x] = partial[0];
}

CASE(threads_exit_between_barriers) {
    Array<u32> out(9);
    sum_while_threads_leave<<<9, 512>>>(out);
    EXPECT_EACH(out, 512 * 512 * i + 512 * 511 / 2);
}

__global__ void count_at_barriers(u32 *out) {
    u32 t = threadIdx.x, remaining = t % 10, rounds = 0;
    u32 flags = __syncthreads_and(t < 1000) + 2 * __syncthreads_and(t != 70) + 4 * __syncthreads_or(t == 99) +
                8 * __syncthreads_or(t > 99);
    while (__syncthreads_or(remaining)) remaining -= remaining > 0, rounds++;
    out[t] = __syncthreads_count(t % 3 == 0) << 16 | rounds << 8 | flags;
}

CASE(barriers_that_reduce) {
    Array<u32> out(100);
    count_at_barriers<<<1, 100>>>(out);
    EXPECT_EACH(out, 34 << 16 | 9 << 8 | 5);
}

__global__ void produce_and_consume(u32 *out) {
    __shared__ u32 slot[32];
    u32 lane = threadIdx.x % 32, total = 0;
    for (u32 item = 0; item < 10; item++) {
        if (threadIdx.x >= 64) {
            slot[lane] = item * lane;
            asm volatile("bar.arrive 1, 64;" ::: "memory");
            asm volatile("bar.sync 2, 64;" ::: "memory");
        } else if (threadIdx.x < 32) {
            asm volatile("bar.sync 1, 64;" ::: "memory");
            total += slot[31 - lane];
            asm volatile("bar.arrive 2, 64;" ::: "memory");
        }
    }
    __syncthreads();
    out[threadIdx.x] = total;
}

CASE(named_barriers) {
    Array<u32> out(96);
    produce_and_consume<<<1, 96>>>(out);
    EXPECT_EACH(out, i < 32 ? 45 * (31 - i) : 0);
}

__global__ void sum_with_unrolled_last_warp(u32 *out) {
    __shared__ u32 partial[128];
    u32 t = threadIdx.x;
    partial[t] = t * t;
    __syncthreads();
    if (t < 64) partial[t] += partial[t + 64];
    __syncthreads();
    if (t >= 32) return;
    volatile u32 *lockstep = partial;
#pragma unroll
    for (int half = 32; half > 0; half /= 2) lockstep[t] += lockstep[t + half];
    if (t == 0) *out = lockstep[0];
}

// CUDA no longer promises this, but GPUs do it and much published code relies on it.
CASE(warp_synchronous_volatile_code) {
    Array<u32> out(1);
    sum_with_unrolled_last_warp<<<1, 128>>>(out);
    EXPECT_EACH(out, 127 * 128 * 255 / 6);
}
