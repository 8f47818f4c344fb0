// Bounds, lifetimes and leaks.
#pragma once

PLANTED(write_one_past) {
    int *out = fresh(100);
    launch(2, 64, [=] __device__(int) {
        u32 i = global_index();
        if (bug ? i <= 100 : i < 100) out[i] = 1; // write_one_past: memory: out-of-bounds
    });
}

PLANTED(read_one_byte_past) {
    char *text = zeroed<char>(37), *out = fresh<char>(64);
    launch(1, 37, [=] __device__(int t) {
        out[t] = text[t + bug]; // read_one_byte_past: memory: out-of-bounds
    });
}

PLANTED(read_before) {
    int *first = zeroed(128), *in = zeroed(128);
    launch(1, 128, [=] __device__(int t) {
        if (bug || t > 0) first[t] = in[t - 1]; // read_before: memory: out-of-bounds
    });
}

PLANTED(vector_over_the_end) {
    float *in = zeroed<float>(bug ? 126 : 128), *out = fresh<float>(32);
    launch(1, 32, [=] __device__(int t) {
        float4 four = ((float4 *)in)[t]; // vector_over_the_end: memory: out-of-bounds
        out[t] = four.x + four.y + four.z + four.w;
    });
}

PLANTED(into_the_next_allocation) {
    int *first = zeroed(128);
    zeroed(128);
    launch(bug ? 2 : 1, 128, [=] __device__(int) {
        first[global_index()] = 1; // into_the_next_allocation: memory: out-of-bounds
    });
}

PLANTED(atomic_on_a_missing_bin) {
    int *bins = zeroed(bug ? 15 : 16);
    launch(4, 64, [=] __device__(int t) {
        atomicAdd(bins + scramble(t) % 16, 1); // atomic_on_a_missing_bin: memory: out-of-bounds
    });
}

PLANTED(gather_past_the_end) {
    int *table = zeroed(1000), *out = fresh(64);
    launch(1, 64, [=] __device__(int t) {
        out[t] = table[t == 41 ? 999 + bug : scramble(t) % 1000]; // gather_past_the_end: memory: out-of-bounds
    });
}

__device__ int module_table[10], module_neighbour[10];

PLANTED(module_variable_overrun) {
    launch(1, 10 + bug, [=] __device__(int t) {
        module_table[t] = module_neighbour[t % 10]; // module_variable_overrun: memory: out-of-bounds
    });
}

PLANTED(managed_overrun) {
    int *values;
    OK(cudaMallocManaged(&values, bug ? 64 : 64 * sizeof(int)));
    launch(1, 64, [=] __device__(int t) {
        values[t] = t; // managed_overrun: memory: out-of-bounds
    });
    OK(cudaFree(values));
}

PLANTED(host_pointer_in_a_kernel) {
    int host[32], *values = bug ? host : fresh(32);
    launch(1, 32, [=] __device__(int t) {
        values[t] = t; // host_pointer_in_a_kernel: memory: no device memory
    });
}

PLANTED(misaligned) {
    char *bytes = zeroed<char>(256);
    launch(1, 32, [=] __device__(int t) {
        ((int *)(bytes + (bug ? 2 : 4)))[t] = t; // misaligned: memory: misaligned
    });
}

PLANTED(use_after_free) {
    int *values;
    OK(cudaMalloc(&values, 256));
    if (bug) OK(cudaFree(values));
    fresh(64);
    launch(1, 64, [=] __device__(int t) {
        values[t] = t; // use_after_free: memory: use after free
    });
    if (!bug) OK(cudaFree(values));
}

PLANTED(use_after_free_in_stream_order) {
    int *values;
    OK(cudaMallocAsync(&values, 256, 0));
    auto fill = [=] __device__(int t) {
        values[t] = t; // use_after_free_in_stream_order: memory: use after free
    };
    launch(1, 64, fill);
    OK(cudaFreeAsync(values, 0));
    if (bug) launch(1, 64, fill);
    OK(cudaDeviceSynchronize());
}

PLANTED(heap_overrun) {
    launch(2, 8, [=] __device__(int t) {
        volatile char *text = (char *)malloc(10);
        text[9 + bug] = t; // heap_overrun: memory: out-of-bounds
        free((void *)text);
    });
}

PLANTED(into_the_next_shared_array) {
    int *out = fresh(64);
    launch(1, 64, [=] __device__(int t) {
        __shared__ int first[64], second[64];
        first[t] = t, second[t] = -t;
        __syncthreads();
        out[t] =
            first[bug ? t + 1 : (t + 1) % 64] + second[63 - t]; // into_the_next_shared_array: memory: out-of-bounds
    });
}

PLANTED(far_into_another_shared_array) {
    int *out = fresh(32), *far = zeroed(1);
    launch(1, 32, [=] __device__(int t) {
        __shared__ int first[32], second[1024];
        for (int i = t; i < 1024; i += 32) second[i] = i;
        first[t + *far + (bug ? 500 : 0)] = t; // far_into_another_shared_array: memory: out-of-bounds
        __syncthreads();
        out[t] = first[*far] + second[1023 - t];
    });
}

PLANTED(dynamic_shared_one_byte_short) {
    char *out = fresh<char>(50);
    auto reverse = [=] __device__(int t) {
        extern __shared__ char letters[];
        letters[t] = t; // dynamic_shared_one_byte_short: memory: out-of-bounds
        __syncthreads();
        out[t] = letters[49 - t];
    };
    launch(1, 50, reverse, 50);
    launch(1, 50, reverse, 50 - bug);
}

__device__ __noinline__ void store_at(int *values, int index) {
    values[index] = index; // shared_overrun_in_a_callee: memory: out-of-bounds
}

PLANTED(shared_overrun_in_a_callee) {
    int *out = fresh(32);
    launch(1, 32, [=] __device__(int t) {
        __shared__ int first[32], second[32];
        store_at(second, t);
        store_at(first, t + bug); // shared_overrun_in_a_callee
        __syncthreads();
        out[t] = first[31 - t / 2] + second[31 - t];
    });
}

PLANTED(into_the_next_local_array) {
    int *out = zeroed(32);
    launch(1, 32, [=] __device__(int t) {
        int first[5], second[5], pick = out[t];
        for (int i = 0; i < 5; i++) first[i] = second[i] = i * t;
        first[pick + 4 + bug] = 7; // into_the_next_local_array: memory: out-of-bounds
        out[t] = first[(pick + t) % 5] + second[(pick + t) % 5];
    });
}

PLANTED(host_reads_a_device_pointer) {
    int *values = fresh(32), first;
    launch(1, 32, [=] __device__(int t) { values[t] = t + 5; });
    if (bug) first = *(volatile int *)values; // host_reads_a_device_pointer: memory: host code
    else OK(cudaMemcpy(&first, values, sizeof first, cudaMemcpyDeviceToHost));
    EXPECT_EQ(first, 5);
}

PLANTED(host_writes_a_device_pointer) {
    int *value;
    OK(bug ? cudaMalloc(&value, 4) : cudaMallocManaged(&value, 4));
    *(volatile int *)value = 1; // host_writes_a_device_pointer: memory: host code
    OK(cudaFree(value));
}

PLANTED(copy_of_too_much) {
    int host[65] = {}, *values = fresh(64);
    cudaMemcpy(values, host, 256 + bug, cudaMemcpyHostToDevice); // copy_of_too_much: memory: refused copy
}

PLANTED(copy_after_free) {
    int host, *value;
    OK(cudaMalloc(&value, 4));
    if (bug) OK(cudaFree(value));
    cudaMemcpy(&host, value, 4, cudaMemcpyDeviceToHost); // copy_after_free: memory: refused copy
    if (!bug) OK(cudaFree(value));
}

PLANTED(double_free) {
    int *value;
    OK(cudaMalloc(&value, 4));
    OK(cudaFree(value));
    cudaFree(bug ? value : nullptr); // double_free: memory: refused double free
}

PLANTED(leak) {
    for (volatile int round = 0; round < 3; round++) {
        void *buffer;
        OK(cudaMalloc(&buffer, 1000)); // leak: leak: still allocated
        if (!bug) OK(cudaFree(buffer));
    }
}
