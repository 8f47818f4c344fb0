// What only the driver API offers, and how it mixes with the runtime.
#pragma once

#include "../capture.h"
#include "graphs.h"
#include "textures.h"

#include <cuda.h>

#include <string>

inline CUmemAllocationProp device_memory() {
    return {CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_NONE, {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
}

CASE(driver_maps_one_allocation_twice) {
    OK(cudaFree(nullptr));
    CUmemAllocationProp properties = device_memory();
    CUmemGenericAllocationHandle memory;
    CUdeviceptr base;
    size_t size;
    OK(cuMemGetAllocationGranularity(&size, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    OK(cuMemAddressReserve(&base, 2 * size, 0, 0, 0));
    OK(cuMemCreate(&memory, size, &properties, 0));
    for (size_t offset : {size_t(0), size}) OK(cuMemMap(base + offset, size, 0, memory, 0));
    EXPECT_STATUS(cuMemMap(base, size, 0, memory, 0), CUDA_ERROR_INVALID_VALUE);
    OK(cuMemRelease(memory));
    CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    OK(cuMemSetAccess(base, 2 * size, &access, 1));
    step<<<1, 32>>>((u32 *)(base + size) - 16, 0, 6);
    EXPECT(word_at((u32 *)base + 15) == 6 && word_at((u32 *)(base + 2 * size) - 16) == 6);
    EXPECT_STATUS(cuMemAddressFree(base, 2 * size), CUDA_ERROR_INVALID_VALUE);
    OK(cuMemUnmap(base, 2 * size));
    OK(cuMemAddressFree(base, 2 * size));
}

CASE(driver_streams_wait_for_values) {
    cudaStream_t waiting = new_stream(), writing = new_stream();
    Array<u32> words(2);
    OK(cuStreamWaitValue32(waiting, CUdeviceptr(words.pointer), 5, CU_STREAM_WAIT_VALUE_GEQ));
    step<<<1, 2, 0, waiting>>>(words, 2, 1);
    OK(cuStreamWriteValue32(writing, CUdeviceptr(words.pointer), 4, 0));
    OK(cuStreamSynchronize(writing));
    EXPECT_STATUS(cuStreamQuery(waiting), CUDA_ERROR_NOT_READY);
    cudaGraph_t graph =
        captured([&](cudaStream_t s) { OK(cuStreamWriteValue32(s, CUdeviceptr(words.pointer), 6, 0)); });
    OK(cudaGraphLaunch(instantiate(graph), writing));
    EXPECT_EACH(words, i ? 1 : 13);
    CUgraphNode node;
    size_t count = 1;
    CUDA_BATCH_MEM_OP_NODE_PARAMS batch;
    OK(cuGraphGetNodes(graph, &node, &count));
    OK(cuGraphBatchMemOpNodeGetParams(node, &batch));
    EXPECT(batch.count == 1 && batch.paramArray[0].writeValue.value == 6);
}

CASE(driver_contexts_carry_the_runtime) {
    OK(cuInit(0));
    CUcontext own, current;
#if CUDA_VERSION >= 13000
    OK(cuCtxCreate(&own, nullptr, 0, 1));
#else
    OK(cuCtxCreate(&own, 0, 1));
#endif
    int ordinal;
    OK(cudaGetDevice(&ordinal));
    EXPECT_EQ(ordinal, 1);
    u32 *values;
    OK(cudaMalloc(&values, 4));
    step<<<1, 1>>>(values, 0, 3);
    EXPECT_EQ(word_at(values), 3);
    OK(cuPointerGetAttribute(&current, CU_POINTER_ATTRIBUTE_CONTEXT, CUdeviceptr(values)));
    EXPECT(current == own);
    OK(cuCtxDestroy(own));
    EXPECT_STATUS(cuCtxPushCurrent(own), CUDA_ERROR_INVALID_CONTEXT);
    REFUSED(cudaErrorInvalidValue, cudaFree(values));
}

CASE(driver_links_units) {
    std::string header = ".version 8.0\n.target sm_80\n.address_size 64\n";
    std::string units[] = {
        header + ".visible .func (.reg .b32 r) seven() { mov.b32 r, 7; ret; }",
        header + ".extern .func (.reg .b32 r) seven();\n.visible .entry test(.param .u64 out) { .reg .b32 v;\n"
                 ".reg .b64 p; call (v), seven, (); ld.param.u64 p, [out]; st.u32 [p], v; ret; }"};
    Array<u32> result(1);
    CUlinkState link;
    void *image, *arguments[] = {&result.pointer};
    OK(cuLinkCreate(0, nullptr, nullptr, &link));
    for (auto &unit : units)
        OK(cuLinkAddData(link, CU_JIT_INPUT_PTX, &unit[0], unit.size() + 1, "", 0, nullptr, nullptr));
    OK(cuLinkComplete(link, &image, nullptr));
    cudaLibrary_t library;
    cudaKernel_t kernel;
    OK(cudaLibraryLoadData(&library, image, nullptr, nullptr, 0, nullptr, nullptr, 0));
    OK(cuLinkDestroy(link));
    OK(cudaLibraryGetKernel(&kernel, library, "test"));
    OK(cudaLaunchKernel((void *)kernel, 1, 1, arguments));
    EXPECT_EACH(result, 7);
    OK(cudaLibraryUnload(library));
}

CASE(driver_loads_the_oldest_ptx_if_it_has_no_doubles_to_narrow) {
    auto text = [](std::string type) {
        return ".version 1.4\n.target sm_10, map_f64_to_f32\n.entry test() { .reg " + type + " r; exit; }";
    };
    OK(cudaFree(nullptr));
    CUmodule module;
    OK(cuModuleLoadData(&module, text(".f32").c_str()));
    capture(2, [&] { EXPECT_STATUS(cuModuleLoadData(&module, text(".f64").c_str()), CUDA_ERROR_INVALID_PTX); });
}

CASE(driver_green_contexts_share_the_device) {
    Array<u32> values(1);
    CUdevResource whole, parts[2], rest, seen;
    CUdevResourceDesc description;
    CUgreenCtx green, owner;
    CUcontext context;
    CUstream stream;
    unsigned count = 2;
    OK(cuDeviceGetDevResource(0, &whole, CU_DEV_RESOURCE_TYPE_SM));
    OK(cuDevSmResourceSplitByCount(parts, &count, &whole, &rest, 0, 4));
    EXPECT(count == 2 && parts[0].sm.smCount + parts[1].sm.smCount + rest.sm.smCount == whole.sm.smCount);
    OK(cuDevResourceGenerateDesc(&description, parts, 2));
    OK(cuGreenCtxCreate(&green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM));
    OK(cuCtxFromGreenCtx(&context, green));
    OK(cuCtxGetDevResource(context, &seen, CU_DEV_RESOURCE_TYPE_SM));
    EXPECT_EQ(seen.sm.smCount, 8);
    OK(cuGreenCtxStreamCreate(&stream, green, CU_STREAM_NON_BLOCKING, 0));
    OK(cuStreamGetGreenCtx(stream, &owner));
    EXPECT(owner == green);
    step<<<1, 1, 0, stream>>>(values, 1, 2);
    EXPECT_EACH(values, 2);
    OK(cuGreenCtxDestroy(green));
    EXPECT(cuStreamQuery(stream) != CUDA_SUCCESS);
    OK(cuStreamDestroy(stream));
}

CASE(driver_logs_failed_calls) {
    OK(cudaFree(nullptr));
    CUlogIterator position;
    OK(cuLogsCurrent(&position, 0));
    EXPECT_STATUS(cuMemFree(8), CUDA_ERROR_INVALID_VALUE);
    char text[256];
    size_t size = sizeof text;
    OK(cuLogsDumpToMemory(&position, text, &size, 0));
    EXPECT(size == strlen(text) && strstr(text, "cuMemFree") && strstr(text, "CUDA_ERROR_INVALID_VALUE"));
    size = sizeof text;
    OK(cuLogsDumpToMemory(&position, text, &size, 0));
    EXPECT_EQ(size, 0);
}

CASE(driver_decompresses_lz4) {
    // Two literals, a match of 8 at distance 2, and five more literals.
    Array<u8> block(std::vector<u8>{0x24, 'a', 'b', 2, 0, 0x50, 'v', 'w', 'x', 'y', 'z'}), text(20);
    Array<u32> size(1);
    CUmemDecompressParams job = {block.size, 0, size, block, text, CU_MEM_DECOMPRESS_ALGORITHM_LZ4};
    OK(cuMemBatchDecompressAsync(&job, 1, 0, nullptr, 0));
    EXPECT_EACH(size, 15);
    EXPECT_EACH(text, i < 15 ? "abababababvwxyz"[i] : 0);
}

CASE(driver_maps_memory_into_arrays_and_splits_planes) {
    cudaArray_t array, plane;
    cudaChannelFormatDesc channels = cudaCreateChannelDesc<float>(), nv12 = cudaCreateChannelDescNV12();
    OK(cudaMalloc3DArray(&array, &channels, {2, 2, 3}, cudaArrayDeferredMapping));
    cudaArrayMemoryRequirements needs;
    OK(cudaArrayGetMemoryRequirements(&needs, array, 0));
    CUmemAllocationProp properties = device_memory();
    CUarrayMapInfo mapping = {CU_RESOURCE_TYPE_ARRAY};
    mapping.resource.array = CUarray(array), mapping.memOperationType = CU_MEM_OPERATION_TYPE_MAP;
    mapping.deviceBitMask = 1;
    OK(cuMemCreate(&mapping.memHandle.memHandle, needs.size, &properties, 0));
    OK(cuMemMapArrayAsync(&mapping, 1, 0));
    auto texels = counting(12);
    cudaMemcpy3DParms copy = {nullptr, {}, {texels.data(), 8, 2, 2}, array, {}, {}, {2, 2, 3}, cudaMemcpyHostToDevice};
    OK(cudaMemcpy3D(&copy));
    EXPECT_SAMPLES(12, new_texture(resource_of(array)), in_volume, i + 1);
    OK(cudaFreeArray(array));

    cudaExtent extent;
    OK(cudaMallocArray(&array, &nv12, 8, 4));
    OK(cudaArrayGetPlane(&plane, array, 1));
    OK(cudaArrayGetInfo(&channels, &extent, nullptr, plane));
    EXPECT(extent.width == 4 && extent.height == 2 && channels.y == 8 && channels.z == 0);
    OK(cudaFreeArray(array));
}

// These are newer than the headers, so they are looked up.
CASE(driver_recaptures_and_locates) {
    Array<u32> values(1);
    auto find = [](const char *name) {
        void *function;
        OK(cuGetProcAddress(name, &function, 13050, 0, nullptr));
        return function;
    };
    using Listener = int(void *, CUgraphNode, void *, void *, int);
    auto recapture = (int (*)(CUstream, int, CUgraph, Listener *, void *))find("cuStreamBeginRecaptureToGraph");
    auto work = [&](cudaStream_t stream, u32 addend) {
        step<<<1, 1, 0, stream>>>(values, 0, 1);
        step<<<1, 1, 0, stream>>>(values, 1, addend);
    };
    cudaGraph_t graph = captured([&](cudaStream_t stream) { work(stream, 1); });
    cudaStream_t stream = new_stream();
    int changes = 0;
    OK(recapture(
        stream, 0, graph, [](void *count, CUgraphNode, void *, void *, int) { return ++*(int *)count, 0; }, &changes));
    work(stream, 5);
    OK(cudaStreamEndCapture(stream, &graph));
    OK(cudaGraphLaunch(instantiate(graph), stream));
    EXPECT_EACH(values, 6);
    EXPECT_EQ(changes, 1);
    OK(recapture(stream, 0, graph, nullptr, nullptr));
    EXPECT(cudaMemsetAsync(values, 0, 4, stream) != cudaSuccess && cudaStreamEndCapture(stream, &graph) != cudaSuccess);

    char *managed;
    CUmemLocation places[2];
    OK(cudaMallocManaged(&managed, 2 << 16));
    OK(cudaMemPrefetchAsync(managed, 1 << 16, on_device(1), 0));
    auto locate = (int (*)(void *, size_t, size_t, size_t, CUmemLocation *))find("cuMemGetLocationInfo");
    OK(locate(managed, 2 << 16, 1 << 16, 0, places));
    EXPECT(places[0].type == CU_MEM_LOCATION_TYPE_DEVICE && places[0].id == 1 &&
           places[1].type == CU_MEM_LOCATION_TYPE_HOST);
}
