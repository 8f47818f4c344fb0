// What a workload needs from CUDA or OpenCL.
#pragma once

#include "measure.h"

struct Call {
    const void *function;
    dim3 grid, block;
    std::vector<void *> arguments;
    std::vector<size_t> sizes;
};

struct Runtime {
    // Makes the kernel `name`, from the source `file`, the one that later calls are for.
    virtual void compile(const char *name, const char *file) = 0;
    // Gives what a kernel takes as its pointer argument.
    virtual void *upload(const void *data, size_t bytes) = 0;
    virtual void download(void *data, void *buffer, size_t bytes) = 0;
    virtual void launch(Call &call) = 0;
    virtual void wait() = 0;
};

struct Cuda : Runtime {
    // The driver compiles at the first launch.
    void compile(const char *, const char *) override {}
    void *upload(const void *data, size_t bytes) override {
        void *buffer;
        REQUIRE(cudaMalloc(&buffer, bytes));
        REQUIRE(cudaMemcpy(buffer, data, bytes, cudaMemcpyHostToDevice));
        wait();
        return buffer;
    }
    void download(void *data, void *buffer, size_t bytes) override {
        REQUIRE(cudaMemcpy(data, buffer, bytes, cudaMemcpyDeviceToHost));
    }
    void launch(Call &call) override {
        REQUIRE(cudaLaunchKernel(call.function, call.grid, call.block, call.arguments.data(), 0, 0));
    }
    void wait() override { REQUIRE(cudaDeviceSynchronize()); }
};
