// Divergent barriers, wrong warp masks and deadlocks.
#pragma once

// The twin's other threads exit, which is allowed.
PLANTED(barrier_in_a_branch) {
    int *out = zeroed(64);
    launch(1, 64, [=] __device__(int t) {
        if (!bug && t >= 40) return;
        if (t < 40) __syncthreads(); // barrier_in_a_branch: sync: only some threads
        out[t] = t;                  // barrier_in_a_branch
    });
}

PLANTED(barrier_in_an_uneven_loop) {
    int *out = zeroed(128), *length = zeroed(1);
    launch(1, 64, [=] __device__(int t) {
        int sum = 0;
        for (int i = t; i < *length + (bug ? 100 : 128); i += 64) {
            sum += i;
            __syncthreads(); // barrier_in_an_uneven_loop: sync: only some threads
        }
        out[t] = sum;
    });
}

// The threads that skip it write nothing more.
PLANTED(barrier_inside_the_test_of_a_reduction) {
    int *out = fresh(1);
    launch(1, 128, [=] __device__(int t) {
        __shared__ int sums[128];
        sums[t] = t;
        __syncthreads();
        for (int step = blockDim.x / 2; step > 0; step /= 2) {
            if (t < step) {
                sums[t] += sums[t + step];
                if (bug) __syncthreads(); // barrier_inside_the_test_of_a_reduction: sync: only some threads
            }
            if (!bug) __syncthreads();
        }
        if (t == 0) *out = sums[0]; // barrier_inside_the_test_of_a_reduction
    });
}

PLANTED(barriers_in_both_arms) {
    int *out = zeroed(128);
    launch(2, 64, [=] __device__(int t) {
        if (bug ? t < 32 : blockIdx.x) {
            __syncthreads(); // barriers_in_both_arms: sync: different barriers
            out[global_index()] = 1;
        } else {
            atomicAdd(out + global_index(), 1);
            __syncthreads(); // barriers_in_both_arms
        }
    });
}

PLANTED(thread_outside_its_mask) {
    int *out = zeroed(32);
    launch(1, 32, [=] __device__(int t) {
        if (t < 16 + bug) out[t] = __ballot_sync(0xffff, t & 1); // thread_outside_its_mask: sync: own warp mask
    });
}

PLANTED(full_mask_in_a_branch) {
    int *out = zeroed(32);
    launch(1, 32, [=] __device__(int t) {
        int value = t;
        if (t < 16)
            value = __shfl_sync(bug ? all_lanes : 0xffff, t, 3); // full_mask_in_a_branch: sync: do not take part
        out[t] = value;
    });
}

PLANTED(masks_that_disagree) {
    int *out = zeroed(32);
    launch(1, 32, [=] __device__(int t) {
        u32 mask = t < 16 ? (bug ? 0x1ffff : 0xffff) : (bug ? 0xffff8000 : 0xffff0000);
        out[t] = __any_sync(mask, t == 3); // masks_that_disagree: sync: another mask
    });
}

// The twin shuffles from absent lanes too, but does not use what it gets.
PLANTED(sum_over_exited_lanes) {
    int *out = zeroed(1);
    launch(1, 32, [=] __device__(int t) {
        if (t >= 20) return;
        int sum = t;
        for (int step = 16; step > 0; step /= 2) {
            int other = __shfl_down_sync(all_lanes, sum, step); // sum_over_exited_lanes: sync: takes no part
            if (bug || t + step < 20) sum += other;
        }
        if (t == 0) *out = sum;
    });
}

PLANTED(barrier_against_syncwarp) {
    int *out = zeroed(32);
    launch(1, 32, [=] __device__(int t) {
        if (t < 16) __syncwarp(bug ? all_lanes : 0xffff); // barrier_against_syncwarp: sync: deadlock
        __syncthreads();                                  // barrier_against_syncwarp
        out[t] = t;
    });
}

PLANTED(warps_at_different_named_barriers) {
    launch(1, 64, [=] __device__(int t) {
        int number = bug ? 1 + t / 32 : 1;
        asm volatile("bar.sync %0, 64;" ::"r"(number)); // warps_at_different_named_barriers: sync: deadlock
    });
}

__shared__ volatile int ready;

PLANTED(spin_on_a_flag_set_after_the_barrier) {
    launch(1, 64, [=] __device__(int t) {
        if (t == 0) ready = 0;
        __syncthreads();
        if (t == 63 && !bug) ready = 1;
        while (t == 0 && !ready) continue; // spin_on_a_flag_set_after_the_barrier: sync: deadlock
        __syncthreads();                   // spin_on_a_flag_set_after_the_barrier
        if (t == 63) ready = 1;
    });
}
