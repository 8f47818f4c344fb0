// Sharing with another process, forking and exiting.
#pragma once

#include "common.h"

#include <cuda.h>

// A child that is forked before the device is first used, and a pipe to it.
struct Child {
    int ends[2];
    pid_t id;

    template <class Work> explicit Child(Work work) {
        EXPECT(pipe(ends) == 0);
        if ((id = fork()) != 0) return;
        close(ends[1]);
        work(*this);
        exit(failures != 0);
    }
    template <class T> void send(T value) { EXPECT(write(ends[1], &value, sizeof value) == sizeof value); }
    template <class T> T receive() {
        T value;
        if (read(ends[0], &value, sizeof value) != sizeof value) exit(1);
        return value;
    }
    void join() {
        int status;
        EXPECT(waitpid(id, &status, 0) == id && status == 0);
    }
};

CASE(processes_share_memory_and_events) {
    Child child([](Child &pipe) {
        u32 *values;
        cudaEvent_t event;
        OK(cudaIpcOpenMemHandle((void **)&values, pipe.receive<cudaIpcMemHandle_t>(), cudaIpcMemLazyEnablePeerAccess));
        OK(cudaIpcOpenEventHandle(&event, pipe.receive<cudaIpcEventHandle_t>()));
        OK(cudaStreamWaitEvent(0, event));
        step<<<2, 32>>>(values, 10, 0);
        FINISH();
        OK(cudaIpcCloseMemHandle(values));
    });
    Array<u32> before(8, 1), values(tabulate(64, [](u32 i) { return i; }));
    cudaIpcMemHandle_t memory;
    cudaIpcEventHandle_t handle;
    cudaEvent_t event = new_event(cudaEventInterprocess | cudaEventDisableTiming);
    OK(cudaIpcGetMemHandle(&memory, values));
    OK(cudaIpcGetEventHandle(&handle, event));
    Gate gate(0);
    step<<<2, 32>>>(values, 1, 1);
    OK(cudaEventRecord(event));
    child.send(memory), child.send(handle);
    usleep(100000);
    gate.open();
    child.join();
    EXPECT_EACH(values, 10 * (i + 1));
    EXPECT_EACH(before, 0x01010101);
}

CASE(processes_share_a_pool) {
    Child child([](Child &pipe) {
        char path[64];
        snprintf(path, sizeof path, "/proc/%d/fd/%d", getppid(), pipe.receive<int>());
        cudaMemPool_t pool;
        long descriptor = fileno(fopen(path, "r"));
        OK(cudaMemPoolImportFromShareableHandle(&pool, (void *)descriptor, cudaMemHandleTypePosixFileDescriptor, 0));
        auto foreign = pipe.receive<cudaMemPoolPtrExportData>(), data = pipe.receive<cudaMemPoolPtrExportData>();
        u32 *values;
        REFUSED(cudaErrorInvalidValue, cudaMemPoolImportPointer((void **)&values, pool, &foreign));
        OK(cudaMemPoolImportPointer((void **)&values, pool, &data));
        step<<<1, 1>>>(values, 3, 0);
        OK(cudaFreeAsync(values, 0));
        FINISH();
    });
    cudaMemPoolProps properties = {cudaMemAllocationTypePinned, cudaMemHandleTypePosixFileDescriptor, on_device(0)};
    cudaMemPool_t pool, other;
    cudaMemPoolPtrExportData data, foreign;
    int descriptor;
    u32 *values;
    OK(cudaMemPoolCreate(&other, &properties));
    OK(cudaMallocAsync(&values, 4, other, 0));
    OK(cudaMemPoolExportPointer(&foreign, values));
    OK(cudaMemPoolCreate(&pool, &properties));
    OK(cudaMemPoolExportToShareableHandle(&descriptor, pool, cudaMemHandleTypePosixFileDescriptor, 0));
    OK(cudaMallocAsync(&values, 4, pool, 0));
    step<<<1, 1>>>(values, 0, 7);
    FINISH();
    OK(cudaMemPoolExportPointer(&data, values));
    child.send(descriptor), child.send(foreign), child.send(data);
    child.join();
    EXPECT_EQ(word_at(values), 21);
}

CASE(processes_forked_after_use_are_refused) {
    Array<u32> values(1);
    step<<<1, 1>>>(values, 1, 1);
    Child([&](Child &) {
        void *pointer;
        REFUSED(cudaErrorInitializationError, cudaMalloc(&pointer, 4));
        REFUSED(cudaErrorInitializationError, cudaDeviceSynchronize());
    }).join();
    EXPECT_EACH(values, 1);
}

CASE(processes_may_call_while_exiting) {
    static u32 *values;
    atexit([] {
        step<<<1, 1>>>(values, 1, 1);
        cudaFree(values);
    });
    OK(cudaMalloc(&values, 4));
    step<<<1, 1>>>(values, 0, 1);
    static Gate pending(new_stream());
    atexit([] { pending.open(); });
}

CASE(processes_must_initialize_the_driver) {
    int count;
    CUdeviceptr address;
    EXPECT_STATUS(cuDeviceGetCount(&count), CUDA_ERROR_NOT_INITIALIZED);
    EXPECT_STATUS(cuInit(1), CUDA_ERROR_INVALID_VALUE);
    OK(cuInit(0));
    EXPECT_STATUS(cuMemAlloc(&address, 4), CUDA_ERROR_INVALID_CONTEXT);
}
