// Reads of memory that nothing has written.
#pragma once

PLANTED(input_never_copied) {
    float *in = bug ? fresh<float>(256) : zeroed<float>(256), *out = fresh<float>(256);
    launch(2, 128, [=] __device__(int) {
        out[global_index()] = in[global_index()]; // input_never_copied: init: global
    });
}

PLANTED(copy_counted_in_elements) {
    int host[64] = {}, *in = fresh(64), *out = fresh(64);
    OK(cudaMemcpy(in, host, bug ? 64 : sizeof host, cudaMemcpyHostToDevice));
    launch(1, 64, [=] __device__(int t) {
        out[t] = 2 * in[t]; // copy_counted_in_elements: init: global
    });
}

PLANTED(last_byte_unwritten) {
    char *text = fresh<char>(32), *out = fresh<char>(32);
    launch(1, 32 - bug, [=] __device__(int t) { text[t] = 'a'; });
    launch(1, 32, [=] __device__(int t) {
        out[t] = text[t]; // last_byte_unwritten: init: global
    });
}

PLANTED(counter_not_cleared) {
    int *counter = bug ? fresh(1) : zeroed(1);
    launch(2, 64, [=] __device__(int) {
        atomicAdd(counter, 1); // counter_not_cleared: init: global
    });
}

PLANTED(unwritten_through_a_device_copy) {
    int *first = bug ? fresh(32) : zeroed(32), *second = fresh(32), *out = zeroed(32);
    OK(cudaMemcpy(second, first, 32 * sizeof(int), cudaMemcpyDeviceToDevice));
    launch(1, 32, [=] __device__(int t) {
        if (second[t] > 3) out[t] = 1; // unwritten_through_a_device_copy: init: global
    });
}

PLANTED(last_of_a_vector_unwritten) {
    float *in = fresh<float>(128), *out = fresh<float>(32);
    OK(cudaMemset(in, 0, (128 - bug) * sizeof(float)));
    launch(1, 32, [=] __device__(int t) {
        float4 four = ((float4 *)in)[t]; // last_of_a_vector_unwritten: init: global
        out[t] = four.x + four.y + four.z + four.w;
    });
}

struct Pair {
    int key;
    double value;
};

// The twin copies padding that is never written.
PLANTED(field_unwritten) {
    Pair *pairs = fresh<Pair>(32), *copies = fresh<Pair>(32);
    double *out = fresh<double>(32);
    launch(1, 32, [=] __device__(int t) {
        pairs[t].key = t;
        if (!bug) pairs[t].value = t;
    });
    launch(1, 32, [=] __device__(int t) {
        copies[t] = pairs[t]; // field_unwritten: init: global
        out[t] = copies[t].value;
    });
}

PLANTED(tail_of_a_reduction_unwritten) {
    int *in = zeroed(100), *out = fresh(1);
    launch(1, 128, [=] __device__(int t) {
        __shared__ int sums[128];
        if (t < 100) sums[t] = in[t];
        else if (!bug) sums[t] = 0;
        for (int step = 64; step > 0; step /= 2) {
            __syncthreads();
            if (t < step) sums[t] += sums[t + step]; // tail_of_a_reduction_unwritten: init: shared
        }
        if (t == 0) *out = sums[0];
    });
}

PLANTED(shared_bins_not_cleared) {
    int *out = fresh(64);
    launch(2, 32, [=] __device__(int t) {
        __shared__ int bins[32];
        if (!bug || blockIdx.x == 0) bins[t] = 0;
        __syncthreads();
        atomicAdd(&bins[t / 2], 1); // shared_bins_not_cleared: init: shared
        __syncthreads();
        out[global_index()] = bins[t / 2];
    });
}

// The twin reads the unwritten element too, but does not use it.
PLANTED(halo_unwritten) {
    int *out = zeroed(32);
    launch(1, 32, [=] __device__(int t) {
        __shared__ volatile int tile[33];
        tile[t] = t;
        __syncthreads();
        int next = tile[t + 1]; // halo_unwritten: init: shared
        out[t] = bug || t < 31 ? next : 0;
    });
}

PLANTED(unwritten_index) {
    int *indices = bug ? fresh(32) : zeroed(32), *table = zeroed(16), *out = fresh(32);
    launch(1, 32, [=] __device__(int t) {
        int index = indices[t]; // unwritten_index: init: global
        out[t] = table[index & 15];
    });
}

PLANTED(unwritten_printed) {
    int *value = bug ? fresh(1) : zeroed(1);
    launch(1, 1, [=] __device__(int) {
        printf("%.0d", *value); // unwritten_printed: init: global
    });
}

PLANTED(managed_half_filled) {
    double *values, *out = fresh<double>(64);
    OK(cudaMallocManaged(&values, 64 * sizeof(double)));
    for (int i = 0; i < (bug ? 32 : 64); i++) values[i] = i;
    launch(1, 64, [=] __device__(int t) {
        out[t] = values[t] / 2; // managed_half_filled: init: global
    });
    OK(cudaFree(values));
}

PLANTED(rows_copied_with_the_wrong_pitch) {
    int host[4][10] = {}, *rows, *out = fresh(40);
    size_t pitch;
    OK(cudaMallocPitch(&rows, &pitch, 40, 4));
    OK(cudaMemcpy2D(rows, bug ? 40 : pitch, host, 40, 40, 4, cudaMemcpyHostToDevice));
    launch(4, 10, [=] __device__(int t) {
        out[global_index()] = rows[blockIdx.x * pitch / 4 + t] + 1; // rows_copied_with_the_wrong_pitch: init: global
    });
    OK(cudaFree(rows));
}

PLANTED(unwritten_in_a_vote) {
    int *in = fresh(32), *out = fresh(32);
    OK(cudaMemset(in, 0, 20 * sizeof(int)));
    launch(1, 32, [=] __device__(int t) {
        out[t] = __ballot_sync(all_lanes, (bug || t < 20) && in[t] > 0); // unwritten_in_a_vote: init: global
    });
}

// What is written of the source looks just like what is not.
PLANTED(unwritten_copied_over_written) {
    char *source = fresh<char>(300), *target = zeroed<char>(300), *out = fresh<char>(200);
    OK(cudaMemset(source + 5, 0xcd, bug ? 192 : 200));
    OK(cudaMemcpy(target + 2, source + 1, 290, cudaMemcpyDeviceToDevice));
    launch(1, 200, [=] __device__(int t) {
        out[t] = target[t + 6] + 1; // unwritten_copied_over_written: init: global
    });
}

PLANTED(unwritten_times_a_factor) {
    int *values = fresh(32), *factor = zeroed(1);
    launch(1, 32, [=] __device__(int t) {
        values[t] = values[t] * (*factor + bug) + 5; // unwritten_times_a_factor: init: global
    });
}
