// Kernels and helpers that the API's cases share.
#pragma once

#include "../check.h"

#include <atomic>

// Expects a documented error, and clears it.
#define REFUSED(status, ...) (EXPECT_EQ(int(__VA_ARGS__), int(status)), (void)cudaGetLastError())

__global__ void step(u32 *values, u32 factor, u32 addend) {
    values[global_index()] = values[global_index()] * factor + addend;
}

__device__ u32 table[8];

inline cudaStream_t new_stream(unsigned flags = cudaStreamNonBlocking) {
    cudaStream_t stream;
    OK(cudaStreamCreateWithFlags(&stream, flags));
    return stream;
}

inline cudaEvent_t new_event(unsigned flags = 0) {
    cudaEvent_t event;
    OK(cudaEventCreateWithFlags(&event, flags));
    return event;
}

inline u32 word_at(const void *address) {
    u32 value;
    OK(cudaMemcpy(&value, address, 4, cudaMemcpyDefault));
    return value;
}

// Holds a stream up until it is opened.
struct Gate {
    std::atomic<bool> is_open{false};

    explicit Gate(cudaStream_t stream) {
        auto wait = [](void *gate) {
            while (!((Gate *)gate)->is_open) usleep(100);
        };
        OK(cudaLaunchHostFunc(stream, wait, this));
    }
    void open() { is_open = true; }
};

inline cudaMemLocation on_device(int ordinal) { return {cudaMemLocationTypeDevice, ordinal}; }

// CUDA 13 gave the plain names to the newest signatures.
#if CUDART_VERSION < 13000
#define cudaGraphAddDependencies cudaGraphAddDependencies_v2
#define cudaGraphAddNode cudaGraphAddNode_v2
#define cudaGraphGetEdges cudaGraphGetEdges_v2
#define cudaGraphRemoveDependencies cudaGraphRemoveDependencies_v2
#define cudaMemAdvise cudaMemAdvise_v2
#define cudaMemPrefetchAsync cudaMemPrefetchAsync_v2
#define NO_FAILURE_INDEX nullptr,
#else
#define NO_FAILURE_INDEX
#endif
