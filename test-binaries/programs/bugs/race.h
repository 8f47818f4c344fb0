// Conflicting accesses that nothing orders. Most of them give the right result in the order that they happen to run.
#pragma once

#include <cuda/atomic>

PLANTED(read_before_the_barrier) {
    int *out = fresh(128);
    launch(1, 128, [=] __device__(int t) {
        __shared__ int values[128];
        values[t] = t; // read_before_the_barrier: race: shared memory, between warps
        if (!bug) __syncthreads();
        out[t] = values[t % 32]; // read_before_the_barrier
    });
}

PLANTED(tile_overwritten_too_early) {
    int *out = fresh(64);
    launch(1, 64, [=] __device__(int t) {
        __shared__ int tile[64];
        int sum = 0;
        for (int round = 0; round < 3; round++) {
            tile[t] = t * round + sum; // tile_overwritten_too_early: race: shared memory, between warps
            __syncthreads();
            sum += tile[63 - t]; // tile_overwritten_too_early
            if (!bug) __syncthreads();
        }
        out[t] = sum;
    });
}

PLANTED(one_of_many_readers_writes) {
    int *out = fresh(96);
    launch(1, 96, [=] __device__(int t) {
        __shared__ int value;
        if (t == 0) value = 1;
        __syncthreads();
        out[t] = value; // one_of_many_readers_writes: race: shared memory
        if (bug) __syncwarp();
        else __syncthreads();
        if (t == 95) value = 2; // one_of_many_readers_writes
        __syncthreads();
        out[t] += value;
    });
}

PLANTED(exchange_without_syncwarp) {
    int *out = fresh(32);
    launch(1, 32, [=] __device__(int t) {
        __shared__ int values[32];
        values[t] = t; // exchange_without_syncwarp: race: shared memory, inside a warp
        if (!bug) __syncwarp();
        out[t] = values[t ^ 1]; // exchange_without_syncwarp
    });
}

PLANTED(syncwarp_of_too_few) {
    int *out = fresh(32);
    launch(1, 32, [=] __device__(int t) {
        __shared__ int values[32];
        values[t] = t; // syncwarp_of_too_few: race: shared memory, inside a warp
        __syncwarp(t < 16 ? 0xffff : 0xffff0000);
        out[t] = values[t ^ (bug ? 16 : 8)]; // syncwarp_of_too_few
    });
}

PLANTED(lanes_write_one_place) {
    int *out = fresh(1);
    launch(1, 32, [=] __device__(int t) {
        *out = bug ? t : 1; // lanes_write_one_place: race: global memory, inside a warp
    });
}

PLANTED(neighbouring_bytes) {
    char *bytes = zeroed<char>(65);
    launch(2, 32, [=] __device__(int t) {
        bytes[blockIdx.x * (bug ? 30 : 33) + t] = blockIdx.x; // neighbouring_bytes: race: between blocks
    });
}

PLANTED(sum_without_an_atomic) {
    int *sum = zeroed(1);
    launch(8, 32, [=] __device__(int t) {
        if (t == 0 && bug) *sum += 1; // sum_without_an_atomic: race: global memory, between blocks
        if (t == 0 && !bug) atomicAdd(sum, 1);
    });
}

PLANTED(stencil_in_place) {
    int *in = zeroed(129), *out = bug ? in : zeroed(129);
    launch(1, 128, [=] __device__(int t) {
        int next = in[t + 1]; // stencil_in_place: race: global memory, between warps
        __syncwarp();
        out[t] = next + 1; // stencil_in_place
    });
}

PLANTED(barrier_taken_for_a_grid_barrier) {
    int *values = zeroed(128), *out = fresh(128);
    launch(2, 64, [=] __device__(int t) {
        values[global_index()] = t; // barrier_taken_for_a_grid_barrier: race: between blocks
        __syncthreads();
        out[global_index()] = values[global_index() ^ (bug ? 64 : 32)]; // barrier_taken_for_a_grid_barrier
    });
}

PLANTED(total_read_among_atomics) {
    int *out = fresh(1);
    launch(1, 64, [=] __device__(int t) {
        __shared__ int total;
        if (t == 0) total = 0;
        __syncthreads();
        atomicAdd(&total, t); // total_read_among_atomics: race: shared memory
        if (!bug) __syncthreads();
        if (t == 63) *out = total; // total_read_among_atomics
    });
}

PLANTED(last_block_without_a_fence) {
    int *parts = zeroed(8), *tickets = zeroed(1), *out = fresh(8);
    launch(8, 32, [=] __device__(int t) {
        __shared__ bool is_last;
        if (t == 5) parts[blockIdx.x] = 1; // last_block_without_a_fence: race: between blocks
        __syncthreads();
        if (t == 0) {
            if (!bug) __threadfence();
            is_last = atomicAdd(tickets, 1) == 7;
        }
        __syncthreads();
        if (is_last && t < 8) out[t] = parts[t]; // last_block_without_a_fence
        if (is_last && t == 0) *tickets = 0;
    });
}

PLANTED(lock_with_too_narrow_a_fence) {
    int *lock = zeroed(1), *total = zeroed(1);
    launch(4, 40, [=] __device__(int) {
        while (atomicCAS(lock, 0, 1)) continue;
        __threadfence();
        *total += 1; // lock_with_too_narrow_a_fence: race: between blocks
        if (bug) __threadfence_block();
        else __threadfence();
        atomicExch(lock, 0);
    });
}

PLANTED(flag_without_release) {
    int *flag = zeroed(1), *data = zeroed(2);
    launch(2, 1, [=] __device__(int) {
        cuda::atomic_ref<int, cuda::thread_scope_device> ready(*flag);
        if (blockIdx.x == 0) {
            data[0] = 42; // flag_without_release: race: between blocks
            ready.store(1, bug ? cuda::memory_order_relaxed : cuda::memory_order_release);
        } else {
            while (!ready.load(cuda::memory_order_acquire)) continue;
            data[1] = data[0]; // flag_without_release
        }
    });
}

// The twin signals as older CUB does.
PLANTED(flag_through_the_cache) {
    int *flag = zeroed(1), *out = fresh(1);
    launch(2, 1, [=] __device__(int) {
        if (blockIdx.x == 0 && bug) *flag = 7; // flag_through_the_cache: race: between blocks
        if (blockIdx.x == 0 && !bug) __stcg(flag, 7);
        while (blockIdx.x == 1 && (*out = __ldcg(flag)) == 0) __threadfence_block(); // flag_through_the_cache
    });
}

PLANTED(block_atomic_across_blocks) {
    int *counters = zeroed(2);
    launch(2, 32, [=] __device__(int) {
        atomicAdd_block(counters + (bug ? 0 : blockIdx.x), 1); // block_atomic_across_blocks: race: scope
    });
}

PLANTED(named_barrier_leaves_out_a_warp) {
    int *out = fresh(96);
    launch(1, 96, [=] __device__(int t) {
        __shared__ int values[96];
        values[t] = t; // named_barrier_leaves_out_a_warp: race: shared memory, between warps
        if (t < 32) asm volatile("bar.arrive 1, 64;" ::: "memory");
        if (t < 64) return;
        asm volatile("bar.sync 1, 64;" ::: "memory");
        out[t] = values[t - (bug ? 32 : 64)]; // named_barrier_leaves_out_a_warp
    });
}

// The twin is the programming guide's way to build an atomic, whose first read is plain.
PLANTED(maximum_without_a_swap) {
    int *most = zeroed(1);
    launch(3, 32, [=] __device__(int) {
        int own = global_index(), seen = *most; // maximum_without_a_swap: race: global memory
        if (bug && seen < own) *most = own;     // maximum_without_a_swap
        for (int expected = -1; !bug && seen != expected;)
            expected = seen, seen = atomicCAS(most, expected, max(own, expected));
    });
}
