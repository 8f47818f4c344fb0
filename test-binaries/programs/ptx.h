// Loads PTX text through the driver API.
#pragma once

#include "check.h"

#include <cuda.h>
#include <dlfcn.h>

#include <string>

// The driver is opened at run time, as the CUDA runtime does it, so that linking needs no copy of it.
#define DRIVER(name) ((decltype(&name))dlsym(dlopen("libcuda.so.1", RTLD_NOW), #name))

inline std::string ptx_header(int target = 80, const char *version = "8.4") {
    return std::string(".version ") + version + "\n.target sm_" + std::to_string(target) + "\n.address_size 64\n";
}

struct Ptx {
    CUmodule module = nullptr;
    CUresult status;
    char log[2048] = "";

    explicit Ptx(const std::string &text) {
        OK(cudaFree(nullptr));
        CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
        void *values[] = {log, (void *)sizeof log};
        status = DRIVER(cuModuleLoadDataEx)(&module, text.c_str(), 2, options, values);
    }
    Ptx(const Ptx &) = delete;
    ~Ptx() {
        if (module) DRIVER(cuModuleUnload)(module);
    }

    // Launches the kernel `test`, and gives the first error since the text was loaded.
    template <class... Arguments> CUresult launch(dim3 grid, dim3 block, Arguments... arguments) {
        CUfunction function;
        void *pointers[] = {&arguments..., nullptr};
        if (status) return status;
        if (CUresult found = DRIVER(cuModuleGetFunction)(&function, module, "test")) return found;
        return DRIVER(cuLaunchKernel)(function, grid.x, grid.y, grid.z, block.x, block.y, block.z, 0, nullptr, pointers,
                                      nullptr);
    }
};
