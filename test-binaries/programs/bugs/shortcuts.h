// Bugs in the kinds of access that the checker mostly gets by without probing.
#pragma once

__global__ void add_neighbour(const int *in, int *out) {
    int i = global_index();
    out[i] = in[i + 1] + i + 1; // arguments_that_overlap: race: global memory
}

// The same compiled kernel runs first on separate arrays.
PLANTED(arguments_that_overlap) {
    int *first = zeroed(257), *second = zeroed(600);
    add_neighbour<<<4, 64>>>(first, second);
    add_neighbour<<<4, 64>>>(second, second + (bug ? 0 : 300));
    cudaDeviceSynchronize();
}

PLANTED(write_through_a_stored_pointer) {
    int *in = zeroed(64), *other = zeroed(64), *out = fresh(64), **table = fresh<int *>(1);
    OK(cudaMemcpy(table, bug ? &in : &other, sizeof in, cudaMemcpyHostToDevice));
    launch(2, 32, [=] __device__(int t) {
        if (blockIdx.x == 0) out[t] = in[t]; // write_through_a_stored_pointer: race: between blocks
        else (*table)[t] = 1;                // write_through_a_stored_pointer
    });
}

PLANTED(buffers_that_change_places) {
    int *front = zeroed(64), *back = zeroed(64);
    launch(1, 64, [=] __device__(int t) {
        int *from = front, *to = back;
#pragma unroll 1
        for (int round = 0; round < 3; round++) {
            to[t] = from[63 - t] + 1; // buffers_that_change_places: race: global memory, between warps
            if (!bug) __syncthreads();
            int *was = from;
            from = to, to = was;
        }
    });
}

PLANTED(only_the_last_block_races) {
    int *out = fresh(64 * 50);
    launch(50, 64, [=] __device__(int t) {
        __shared__ int values[64];
        int own = blockIdx.x == 49 && t == 40 && bug ? 8 : t;
        values[t] = t;                         // only_the_last_block_races: race: shared memory, between warps
        out[global_index()] = *(values + own); // only_the_last_block_races
    });
}

PLANTED(writes_that_agree_until_the_last_block) {
    int *out = fresh(20);
    launch(20, 64, [=] __device__(int t) {
        __shared__ int flag;
        flag = bug && blockIdx.x == 19 ? t / 32 : 1; // writes_that_agree_until_the_last_block: race: between warps
        __syncthreads();
        if (t == 0) out[blockIdx.x] = flag;
    });
}

// No path from either barrier has both the read and the write.
PLANTED(roles_with_barriers_of_their_own) {
    int *out = fresh(64);
    launch(1, 64, [=] __device__(int t) {
        __shared__ int values[32];
        if (t < 32) {
            values[t] = 0;
            __barrier_sync(0);
            if (!bug) __barrier_sync(0);
            values[t] = 1; // roles_with_barriers_of_their_own: race: shared memory, between warps
        } else {
            __barrier_sync(0);
            out[t] = values[t - 32]; // roles_with_barriers_of_their_own
        }
    });
}

PLANTED(two_arrays_in_dynamic_shared) {
    int *out = fresh(64);
    auto body = [=] __device__(int t) {
        extern __shared__ int counts[];
        extern __shared__ short marks[];
        counts[t] = t;
        __syncthreads();
        out[t] = counts[63 - t];            // two_arrays_in_dynamic_shared: race: shared memory
        marks[t + (bug ? 64 : 128)] = 1000; // two_arrays_in_dynamic_shared
    };
    launch(1, 64, body, 384);
}

PLANTED(update_of_a_neighbours_element) {
    int *out = fresh(64);
    launch(1, 64, [=] __device__(int t) {
        __shared__ int values[64];
        values[t] = t; // update_of_a_neighbours_element: race: shared memory, between warps
        if (!bug) __syncthreads();
        int value = values[t % 32 + (t < 32 ? 32 : 0)]; // update_of_a_neighbours_element
        values[t % 32 + (t < 32 ? 32 : 0)] = value + 1;
        __syncthreads();
        out[t] = values[t];
    });
}

PLANTED(lanes_add_to_one_place) {
    int *sums = zeroed(32);
    launch(1, 32, [=] __device__(int t) {
        sums[bug ? 0 : t] += 1; // lanes_add_to_one_place: race: inside a warp
    });
}

struct Triple {
    int x, y, z;
};

PLANTED(field_of_the_next_structure) {
    Triple *points = zeroed<Triple>(97);
    launch(1, 96, [=] __device__(int t) {
        points[t].y = t + 1; // field_of_the_next_structure: race: between warps
        __syncwarp();
        points[t].z = points[t + 1].x + (bug ? points[t + 1].y : 0); // field_of_the_next_structure
    });
}

PLANTED(byte_within_a_vector) {
    int4 *wide = zeroed<int4>(65);
    launch(2, 32, [=] __device__(int t) {
        wide[global_index()] = make_int4(t, t, t, t);                   // byte_within_a_vector: race: between blocks
        if (global_index() == 63) ((char *)wide)[bug ? 333 : 1030] = 1; // byte_within_a_vector
    });
}

PLANTED(bins_cleared_by_the_same_launch) {
    int *bins = zeroed(16), *other = zeroed(16);
    launch(3, 32, [=] __device__(int t) {
        if (blockIdx.x == 0 && t < 16)
            (bug ? bins : other)[t] = 0;                 // bins_cleared_by_the_same_launch: race: between blocks
        if (blockIdx.x != 0) atomicAdd(bins + t / 2, 1); // bins_cleared_by_the_same_launch
    });
}

// The twin is how Thrust selects in place: a barrier ends the block's reads before its flag goes up.
PLANTED(flag_before_the_reads_are_over) {
    int *values = zeroed(64), *out = fresh(64);
    volatile int *flag = zeroed(1);
    launch(2, 64, [=] __device__(int t) {
        if (blockIdx.x == 0) {
            out[t] = values[t]; // flag_before_the_reads_are_over: race: between blocks
            if (!bug) __syncthreads();
            if (t == 0) *flag = 1;
        } else {
            while (!*flag) continue;
            values[t] = 1; // flag_before_the_reads_are_over
        }
    });
}

PLANTED(shuffle_taken_for_a_syncwarp) {
    int *out = fresh(64);
    launch(1, 64, [=] __device__(int t) {
        __shared__ int values[64];
        values[t] = t; // shuffle_taken_for_a_syncwarp: race: inside a warp
        int other = __shfl_xor_sync(all_lanes, t, 1);
        if (!bug) __syncwarp();
        out[t] = values[other]; // shuffle_taken_for_a_syncwarp
    });
}

// The twin writes the very pattern that unwritten memory is filled with.
PLANTED(pattern_as_data) {
    u32 *first = fresh<u32>(32), *out = fresh<u32>(32);
    launch(1, 32, [=] __device__(int t) { first[t] = 0xcdcdcdcd; });
    launch(2, 32, [=] __device__(int t) {
        __shared__ u32 words[32];
        if (!bug || blockIdx.x == 0) words[t] = first[t] ^ (t & 1);
        __syncthreads();
        if (((unsigned char *)words)[3 * t] == 5) out[t] = 1; // pattern_as_data: init: shared
    });
}

PLANTED(unwritten_through_a_shuffle_and_an_array) {
    int *in = fresh(32), *out = zeroed(32);
    OK(cudaMemset(in, 0, (32 - bug) * sizeof(int)));
    launch(1, 32, [=] __device__(int t) {
        int kept[8] = {}, pick = out[t];
        int value = in[t]; // unwritten_through_a_shuffle_and_an_array: init: global
        kept[pick + t % 8] = __shfl_xor_sync(all_lanes, value, 31);
        out[t] = kept[pick];
    });
}
