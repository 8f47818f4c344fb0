// Asynchronous copies to shared memory.
#pragma once

#include <cuda/barrier>
#include <cuda_pipeline.h>

PLANTED(copy_never_waited_for) {
    int *in = zeroed(64), *out = fresh(64);
    launch(1, 64, [=] __device__(int t) {
        __shared__ int tile[64];
        __pipeline_memcpy_async(tile + t, in + t, 4); // copy_never_waited_for: race: asynchronous copy
        __pipeline_commit();
        if (!bug) __pipeline_wait_prior(0);
        __syncthreads();
        out[t] = tile[63 - t]; // copy_never_waited_for
    });
}

PLANTED(wait_after_the_barrier) {
    int *in = zeroed(64), *out = fresh(64);
    launch(1, 64, [=] __device__(int t) {
        __shared__ int tile[64];
        __pipeline_memcpy_async(tile + t, in + t, 4); // wait_after_the_barrier: race: shared memory
        __pipeline_commit();
        if (bug) __syncthreads();
        __pipeline_wait_prior(0);
        if (!bug) __syncthreads();
        out[t] = tile[t % 32]; // wait_after_the_barrier
    });
}

PLANTED(pipeline_one_stage_ahead) {
    int4 *in = zeroed<int4>(32 * 6);
    int *out = fresh(32);
    launch(1, 32, [=] __device__(int t) {
        __shared__ int4 stages[2][32];
        int sum = 0;
        for (int k = 0; k < 6; k++) {
            __pipeline_memcpy_async(&stages[k % 2][t], in + 32 * k + t, 16); // pipeline_one_stage_ahead: race: copy
            __pipeline_commit();
            __pipeline_wait_prior(1 + bug);
            if (k > 0) sum += stages[(k - 1) % 2][t].y; // pipeline_one_stage_ahead
        }
        __pipeline_wait_prior(0);
        out[t] = sum;
    });
}

PLANTED(copy_with_a_barrier_object) {
    int *in = zeroed(64), *out = fresh(64);
    launch(1, 64, [=] __device__(int t) {
        __shared__ int tile[64];
        __shared__ u64 storage;
        auto &done = (cuda::barrier<cuda::thread_scope_block> &)storage;
        if (t == 0) init(&done, 64);
        __syncthreads();
        cuda::memcpy_async(tile + t, in + t, sizeof(int), done); // copy_with_a_barrier_object: race: shared memory
        auto token = done.arrive();
        if (!bug) done.wait(std::move(token));
        out[t] = tile[63 - t]; // copy_with_a_barrier_object
    });
}

PLANTED(copy_past_the_tile) {
    int4 *in = zeroed<int4>(32);
    int *out = fresh(32);
    launch(1, 32, [=] __device__(int t) {
        __shared__ int4 tile[32 - bug];
        __pipeline_memcpy_async(tile + t, in + t, 16); // copy_past_the_tile: memory: out-of-bounds
        __pipeline_commit();
        __pipeline_wait_prior(0);
        __syncthreads();
        out[t] = tile[t / 2].x;
    });
}
