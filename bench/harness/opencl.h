// Runs the kernels on the first OpenCL platform that the loader finds.
#pragma once

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>

#include "runtime.h"

class OpenCl : public Runtime {
    cl_device_id device;
    cl_context context;
    cl_command_queue queue;
    cl_kernel kernel;
    cl_int status;

    // The part of a source file that comes before its host code.
    static std::string device_code(const char *path) {
        std::string text;
        std::ifstream file(path);
        for (std::string line; getline(file, line) && line.rfind("WORKLOAD(", 0) != 0;) text += line + "\n";
        return text;
    }

  public:
    OpenCl() {
        cl_platform_id platform;
        REQUIRE(clGetPlatformIDs(1, &platform, nullptr));
        REQUIRE(clGetDeviceIDs(platform, CL_DEVICE_TYPE_CPU, 1, &device, nullptr));
        context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, &status);
        require(status, "clCreateContext");
        queue = clCreateCommandQueueWithProperties(context, device, nullptr, &status);
        require(status, "clCreateCommandQueueWithProperties");
    }

    void compile(const char *name, const char *file) override {
        std::string source = device_code("bench/harness/dialect.h") + device_code(file);
        const char *text = source.c_str();
        cl_program program = clCreateProgramWithSource(context, 1, &text, nullptr, &status);
        require(status, "clCreateProgramWithSource");
        status = clBuildProgram(program, 1, &device, "-w -cl-std=CL3.0 -cl-uniform-work-group-size", nullptr, nullptr);
        if (status != CL_SUCCESS) {
            static char log[1 << 16];
            clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, sizeof log, log, nullptr);
            // Intel's runtime lets no vector width be forced on a kernel with warps, so this setting has no figure.
            if (strstr(log, "Conflicting CL_CONFIG_CPU_VECTORIZER_MODE")) exit(0);
            fputs(log, stderr);
        }
        require(status, "clBuildProgram");
        kernel = clCreateKernel(program, name, &status);
        require(status, "clCreateKernel");
    }

    void *upload(const void *data, size_t bytes) override {
        cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, bytes, nullptr, &status);
        require(status, "clCreateBuffer");
        REQUIRE(clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, bytes, data, 0, nullptr, nullptr));
        return buffer;
    }

    void download(void *data, void *buffer, size_t bytes) override {
        REQUIRE(clEnqueueReadBuffer(queue, cl_mem(buffer), CL_TRUE, 0, bytes, data, 0, nullptr, nullptr));
    }

    void launch(Call &call) override {
        // A kernel keeps its arguments, so they are set only once.
        for (size_t i = 0; i < call.sizes.size(); i++)
            REQUIRE(clSetKernelArg(kernel, i, call.sizes[i], call.arguments[i]));
        call.sizes.clear();
        size_t local[] = {call.block.x, call.block.y, call.block.z};
        size_t global[] = {call.grid.x * local[0], call.grid.y * local[1], call.grid.z * local[2]};
        cl_uint axes = global[2] > 1 ? 3 : global[1] > 1 ? 2 : 1;
        REQUIRE(clEnqueueNDRangeKernel(queue, kernel, axes, nullptr, global, local, 0, nullptr, nullptr));
    }

    void wait() override { REQUIRE(clFinish(queue)); }
};
