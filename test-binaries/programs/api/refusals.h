// Bad and odd calls. Each prints its status, so that the test can hold our runtime to NVIDIA's.
#pragma once

#include "textures.h"

inline int shown(int status, const char *call) {
    printf("%s = %d, then %d\n", call, status, cudaGetLastError());
    return status;
}

#define ODD(...) shown((__VA_ARGS__), #__VA_ARGS__)
#define BAD(...) EXPECT(shown((__VA_ARGS__), #__VA_ARGS__) != 0)

CASE(refusals_of_memory_calls_change_nothing) {
    Array<u32> values(64, 1);
    u32 host[128] = {};
    void *pointer, *freed;
    size_t pitch;
    OK(cudaMalloc(&freed, 4));
    OK(cudaFree(freed));
    BAD(cudaFree(freed));
    BAD(cudaFree(values + 1));
    BAD(cudaFreeHost(values));
    BAD(cudaFreeAsync(host, 0));
    BAD(cudaMalloc((void **)nullptr, 4));
    BAD(cudaMalloc(&pointer, -1));
    BAD(cudaMallocManaged(&pointer, 4, 99));
    BAD(cudaHostAlloc(&pointer, 4, 1 << 20));
    BAD(cudaMallocPitch(&pointer, nullptr, 4, 4));
    ODD(cudaMalloc(&pointer, 0));
    ODD(cudaMallocHost(&pointer, 0));
    ODD(cudaMallocManaged(&pointer, 0));
    ODD(cudaMallocPitch(&pointer, &pitch, 0, 4));
    ODD(cudaFreeHost(nullptr));
    BAD(cudaMemcpy(values, host, 257, cudaMemcpyHostToDevice));
    BAD(cudaMemcpy(values, nullptr, 4, cudaMemcpyHostToDevice));
    BAD(cudaMemcpy(freed, host, 4, cudaMemcpyDefault));
    BAD(cudaMemcpy(values, host, 4, cudaMemcpyKind(9)));
    BAD(cudaMemcpy(host, values, 4, cudaMemcpyHostToDevice));
    ODD(cudaMemcpy(nullptr, nullptr, 0, cudaMemcpyHostToDevice));
    BAD(cudaMemcpy2D(values, 8, host, 16, 16, 2, cudaMemcpyHostToDevice));
    BAD(cudaMemcpy2D(values, 16, host, 16, 16, 17, cudaMemcpyHostToDevice));
    ODD(cudaMemcpy2D(values, 0, host, 0, 0, 0, cudaMemcpyHostToDevice));
    BAD(cudaMemcpy3D(nullptr));
    cudaMemcpy3DParms empty = {};
    ODD(cudaMemcpy3D(&empty));
    BAD(cudaMemcpyPeer(values, 0, values, 5, 4));
    BAD(cudaMemset(values, 0, 257));
    BAD(cudaMemset(host, 0, 4));
    ODD(cudaMemset(nullptr, 0, 0));
    BAD(cudaMemset2D(values, 4, 0, 8, 2));
    BAD(cudaMemcpyToSymbol(table, host, 36));
    BAD(cudaMemcpyToSymbol(table, host, 4, 0, cudaMemcpyDeviceToHost));
    BAD(cudaMemcpyFromSymbol(host, table, 4, -1));
    BAD(cudaMemcpyToSymbol((void *)host, host, 4));
    BAD(cudaGetSymbolAddress(&pointer, (void *)nullptr));
    BAD(cudaHostUnregister(host));
    BAD(cudaHostRegister(values, 4, 0));
    BAD(cudaHostGetDevicePointer(&pointer, host, 0));
    BAD(cudaMemPrefetchAsync(values, 4, on_device(0), 0));
    BAD(cudaPointerGetAttributes(nullptr, values));
    BAD(cudaIpcCloseMemHandle(values));
    BAD(cudaIpcOpenMemHandle(&pointer, cudaIpcMemHandle_t{}, cudaIpcMemLazyEnablePeerAccess));
    for (const void *address : {(void *)host, (void *)values, (void *)nullptr}) {
        cudaPointerAttributes found;
        OK(cudaPointerGetAttributes(&found, address));
        printf("%d %d %d %d\n", found.type, found.device, !found.devicePointer, !found.hostPointer);
    }
    EXPECT_EACH(values, 0x01010101);
}

CASE(refusals_of_handles_and_values) {
    cudaStream_t stream = new_stream();
    cudaEvent_t event = new_event();
    cudaGraph_t graph;
    int value;
    size_t size;
    OK(cudaStreamDestroy(stream));
    OK(cudaEventDestroy(event));
    BAD(cudaStreamDestroy(stream));
    BAD(cudaStreamDestroy(0));
    BAD(cudaStreamSynchronize(stream));
    BAD(cudaStreamSynchronize(cudaStream_t(new_event())));
    BAD(cudaEventRecord(event));
    BAD(cudaEventQuery(nullptr));
    BAD(cudaStreamWaitEvent(0, event));
    BAD(cudaStreamCreate(nullptr));
    BAD(cudaStreamCreateWithFlags(&stream, 8));
    BAD(cudaEventCreateWithFlags(&event, cudaEventInterprocess));
    BAD(cudaEventCreateWithFlags(&event, 64));
    BAD(cudaLaunchHostFunc(0, nullptr, nullptr));
    BAD(cudaGraphCreate(&graph, 1));
    BAD(cudaGraphDestroy(cudaGraph_t(stream)));
    BAD(cudaGraphLaunch(nullptr, 0));
    BAD(cudaSetDevice(-1));
    BAD(cudaSetDeviceFlags(3));
    BAD(cudaGetDevice(nullptr));
    BAD(cudaGetDeviceCount(nullptr));
    BAD(cudaGetDeviceProperties(nullptr, 0));
    BAD(cudaDeviceGetAttribute(&value, cudaDeviceAttr(9999), 0));
    BAD(cudaDeviceGetAttribute(&value, cudaDevAttrWarpSize, 2));
    BAD(cudaDeviceGetLimit(&size, cudaLimit(99)));
    BAD(cudaDeviceEnablePeerAccess(0, 0));
    BAD(cudaDeviceEnablePeerAccess(7, 0));
    ODD(cudaDeviceCanAccessPeer(&value, 0, 0));
    for (int status : {0, 1, 2, 9, 101, 400, 700, 12345})
        printf("%s: %s\n", cudaGetErrorName(cudaError_t(status)), cudaGetErrorString(cudaError_t(status)));
}

CASE(refusals_of_launches) {
    Array<u32> values(1);
    u32 one = 1;
    void *arguments[] = {&values.pointer, &one, &one};
    cudaFuncAttributes attributes;
    int blocks;
    BAD(cudaLaunchKernel(step, 1, 1025, arguments));
    BAD(cudaLaunchKernel(step, 0, 1, arguments));
    BAD(cudaLaunchKernel(step, dim3(1, 1, 65536), 1, arguments));
    BAD(cudaLaunchKernel(step, 1, 1, arguments, 1 << 20));
    BAD(cudaLaunchKernel(step, 1, 1, nullptr));
    BAD(cudaLaunchKernel(step, 1, 1, arguments, 0, cudaStream_t(arguments)));
    BAD(cudaLaunchKernel((void *)nullptr, 1, 1, arguments));
    BAD(cudaLaunchKernel((void *)word_at, 1, 1, arguments));
    BAD(cudaFuncGetAttributes(&attributes, (void *)word_at));
    BAD(cudaFuncGetAttributes(nullptr, step));
    BAD(cudaFuncSetAttribute(step, cudaFuncAttributeMaxDynamicSharedMemorySize, 1 << 20));
    BAD(cudaFuncSetAttribute(step, cudaFuncAttribute(0), 1));
    BAD(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, step, 0, 0));
    EXPECT_EACH(values, 0);
}

CASE(refusals_of_arrays_and_textures) {
    cudaArray_t array, integers = new_array<int>({4, 2}, std::vector<int>(8)), floats = new_array({4}, counting(4));
    cudaChannelFormatDesc three = {8, 8, 8, 0, cudaChannelFormatKindSigned}, uneven = {8, 16, 0, 0, three.f};
    cudaChannelFormatDesc plain = cudaCreateChannelDesc<int>();
    int host[16] = {};
    BAD(cudaMallocArray(&array, &three, 4));
    BAD(cudaMallocArray(&array, &uneven, 4));
    BAD(cudaMallocArray(&array, nullptr, 4));
    BAD(cudaMallocArray(&array, &plain, 1 << 30, 4));
    BAD(cudaMalloc3DArray(&array, &plain, {4, 3, 6}, cudaArrayCubemap));
    ODD(cudaFreeArray(nullptr));
    BAD(cudaFreeArray(cudaArray_t(host)));
    BAD(cudaMemcpy2DToArray(integers, 4, 0, host, 16, 16, 1, cudaMemcpyHostToDevice));
    BAD(cudaMemcpy2DToArray(integers, 0, 0, host, 16, 16, 1, cudaMemcpyDeviceToHost));
    BAD(cudaMemcpy2DFromArray(host, 8, integers, 0, 0, 16, 2, cudaMemcpyDeviceToHost));
    cudaTextureObject_t texture;
    cudaResourceDesc of_integers = resource_of(integers), of_floats = resource_of(floats),
                     unknown = {cudaResourceType(9)};
    cudaTextureDesc smooth = {{}, cudaFilterModeLinear},
                    fractions = {{}, cudaFilterModePoint, cudaReadModeNormalizedFloat};
    BAD(cudaCreateTextureObject(&texture, &of_integers, &smooth, nullptr));
    BAD(cudaCreateTextureObject(&texture, &of_integers, &fractions, nullptr));
    ODD(cudaCreateTextureObject(&texture, &of_floats, &fractions, nullptr));
    BAD(cudaCreateTextureObject(&texture, &unknown, &smooth, nullptr));
    BAD(cudaDestroyTextureObject(12345));
}
