// The runtime API's everyday calls, as each supported static runtime turns them into driver calls.
#include "check.h"

__global__ void add(const float *a, const float *b, float *sum, u32 count) {
    u32 i = global_index();
    if (i < count) sum[i] = a[i] + b[i];
}

__global__ void multiply_add(u32 *values, u32 factor, u32 addend) {
    values[global_index()] = values[global_index()] * factor + addend;
}

CASE(vector_add) {
    const u32 count = 10007;
    Array<float> a(tabulate(count, [](u32 i) { return i * 0.5f; })), b(tabulate(count, [](u32 i) { return 3.f - i; }));
    Array<float> sum(count + 100);
    add<<<(count + 255) / 256, 256>>>(a, b, sum, count);
    EXPECT_EACH(sum, i < count ? 3 - i * 0.5f : 0);
}

CASE(device_properties) {
    int count = 0, value = 0;
    OK(cudaGetDeviceCount(&count));
    EXPECT(count >= 1);
    cudaDeviceProp device;
    OK(cudaGetDeviceProperties(&device, 0));
    EXPECT(device.name[0] && device.major >= 7 && device.multiProcessorCount > 0 && device.unifiedAddressing);
    EXPECT_EQ(device.warpSize, 32);
    EXPECT_EQ(device.maxThreadsPerBlock, 1024);
    EXPECT_EQ(device.sharedMemPerBlock, 48 << 10);
    OK(cudaDeviceGetAttribute(&value, cudaDevAttrMaxGridDimY, 0));
    EXPECT_EQ(value, 65535);
    OK(cudaRuntimeGetVersion(&value));
    EXPECT_EQ(value, LINKED_RUNTIME);
    size_t free, total;
    OK(cudaMemGetInfo(&free, &total));
    EXPECT(free > 0 && free <= total);
    EXPECT_STATUS(cudaSetDevice(count), cudaErrorInvalidDevice);
}

CASE(copies_and_fills) {
    auto source = tabulate(3 << 20, [](u32 i) { return u8(scramble(i)); });
    Array<u8> first(source), second(source.size(), 7);
    OK(cudaMemcpy(second + 3, first + 10, source.size() - 20, cudaMemcpyDeviceToDevice));
    OK(cudaMemset(second + 1001, 0x1ff, 77));
    EXPECT_EACH(second, i < 3 || i >= source.size() - 17 ? 7 : i - 1001 < 77 ? 0xff : source[i + 7]);

    u8 *pitched;
    size_t pitch;
    OK(cudaMallocPitch(&pitched, &pitch, 100, 9));
    EXPECT(pitch >= 100);
    OK(cudaMemcpy2D(pitched, pitch, source.data(), 111, 100, 9, cudaMemcpyDefault));
    OK(cudaMemset2D(pitched + pitch + 5, pitch, 9, 10, 2));
    Array<u8> packed(900);
    OK(cudaMemcpy2D(packed, 100, pitched, pitch, 100, 9, cudaMemcpyDefault));
    EXPECT_EACH(packed, i / 100 - 1 < 2 && i % 100 - 5 < 10 ? 9 : source[i / 100 * 111 + i % 100]);
    OK(cudaFree(pitched));
}

CASE(bad_arguments_are_errors_that_do_not_stick) {
    void *pointer;
    int on_host;
    EXPECT_STATUS(cudaMalloc(&pointer, 1ull << 50), cudaErrorMemoryAllocation);
    EXPECT_STATUS(cudaFree(&on_host), cudaErrorInvalidValue);
    OK(cudaMalloc(&pointer, 256));
    std::vector<char> large(8 << 20);
    EXPECT_STATUS(cudaMemcpy(pointer, large.data(), large.size(), cudaMemcpyHostToDevice), cudaErrorInvalidValue);
    OK(cudaFree(pointer));
    EXPECT_STATUS(cudaFree(pointer), cudaErrorInvalidValue);
    cudaGetLastError();

    Array<u32> values(2048);
    // Runtimes differ in which of these two codes they give.
    auto refused = [](cudaError_t e) { return e == cudaErrorInvalidConfiguration || e == cudaErrorInvalidValue; };
    for (dim3 block : {dim3(1025), dim3(0), dim3(32, 33), dim3(1, 1, 65)}) {
        multiply_add<<<1, block>>>(values, 1, 1);
        EXPECT(refused(cudaGetLastError()));
    }
    for (dim3 grid : {dim3(0), dim3(1, 65536), dim3(1u << 31)}) {
        multiply_add<<<grid, 1>>>(values, 1, 1);
        EXPECT(refused(cudaGetLastError()));
    }
    multiply_add<<<1, 1, 49 << 10>>>(values, 1, 1);
    EXPECT(refused(cudaGetLastError()));
    multiply_add<<<2, 1024>>>(values, 1, 5);
    EXPECT_EACH(values, 5);
}

CASE(pinned_managed_and_registered_memory) {
    u32 *pinned, *managed, *mapped, *registered = (u32 *)aligned_alloc(4096, 4096);
    OK(cudaMallocHost(&pinned, 4096));
    OK(cudaMallocManaged(&managed, 4096));
    OK(cudaHostRegister(registered, 4096, cudaHostRegisterMapped));
    OK(cudaHostGetDevicePointer(&mapped, registered, 0));
    for (u32 i = 0; i < 1024; i++) pinned[i] = managed[i] = registered[i] = i;
    for (u32 *values : {pinned, managed, mapped}) multiply_add<<<8, 128>>>(values, 3, 1);
    FINISH();
    for (u32 *values : {pinned, managed, registered})
        for (u32 i = 0; i < 1024; i++) EXPECT_EQ(values[i], 3 * i + 1);

    Array<u32> device(4);
    u32 ordinary;
    auto kind = [](const void *pointer) {
        cudaPointerAttributes attributes;
        OK(cudaPointerGetAttributes(&attributes, pointer));
        return int(attributes.type);
    };
    EXPECT_EQ(kind(pinned + 5), cudaMemoryTypeHost);
    EXPECT_EQ(kind(managed), cudaMemoryTypeManaged);
    EXPECT_EQ(kind(device + 1), cudaMemoryTypeDevice);
    EXPECT_EQ(kind(&ordinary), cudaMemoryTypeUnregistered);
    OK(cudaHostUnregister(registered));
    OK(cudaFreeHost(pinned));
    OK(cudaFree(managed));
}

__constant__ u32 weights[4] = {1, 2, 3, 4};
__device__ u32 offset = 100, uninitialised[64];
__device__ u32 *offset_pointer = &offset;
__managed__ u32 total = 7;

__global__ void use_variables() {
    uninitialised[threadIdx.x] += weights[threadIdx.x % 4] + *offset_pointer;
    atomicAdd(&total, 1);
}

CASE(module_variables) {
    EXPECT_EQ(total, 7);
    u32 replacement = 50, values[64];
    OK(cudaMemcpyToSymbol(weights, &replacement, 4, 8));
    use_variables<<<1, 64>>>();
    FINISH();
    OK(cudaMemcpyFromSymbol(values, uninitialised, sizeof values));
    for (u32 i = 0; i < 64; i++) EXPECT_EQ(values[i], i % 4 == 2 ? 150 : 101 + i % 4);
    EXPECT_EQ(total, 71);
    size_t size;
    OK(cudaGetSymbolSize(&size, uninitialised));
    EXPECT_EQ(size, sizeof values);
}

CASE(streams_and_events_order_work) {
    cudaStream_t streams[2];
    cudaEvent_t events[2], start;
    for (auto &stream : streams) OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    for (auto &event : events) OK(cudaEventCreate(&event));
    OK(cudaEventCreate(&start));
    Array<u32> values(4096);
    FINISH();
    OK(cudaEventRecord(start, streams[0]));
    u32 expected = 0;
    for (u32 step = 0; step < 50; step++) {
        multiply_add<<<32, 128, 0, streams[step % 2]>>>(values, 3, step);
        OK(cudaEventRecord(events[step % 2], streams[step % 2]));
        OK(cudaStreamWaitEvent(streams[1 - step % 2], events[step % 2]));
        expected = expected * 3 + step;
    }
    u32 *last;
    OK(cudaMallocHost(&last, 8));
    OK(cudaMemcpyAsync(last, values + 4095, 4, cudaMemcpyDeviceToHost, streams[0]));
    OK(cudaLaunchHostFunc(streams[0], [](void *pair) { ((u32 *)pair)[1] = ((u32 *)pair)[0]; }, last));
    OK(cudaStreamSynchronize(streams[0]));
    EXPECT_EQ(last[1], expected);
    OK(cudaEventQuery(events[1]));
    float milliseconds = -1;
    OK(cudaEventElapsedTime(&milliseconds, start, events[1]));
    EXPECT(milliseconds > 0);
    EXPECT_EACH(values, expected);
    for (auto stream : streams) OK(cudaStreamDestroy(stream));
    for (auto event : events) OK(cudaEventDestroy(event));
}

__global__ void __launch_bounds__(128) reverse_through_shared(u32 *values, u32 count) {
    extern __shared__ u32 staged[];
    for (u32 i = threadIdx.x; i < count; i += blockDim.x) staged[i] = values[i];
    __syncthreads();
    for (u32 i = threadIdx.x; i < count; i += blockDim.x) values[i] = staged[count - 1 - i];
}

CASE(kernel_attributes) {
    cudaFuncAttributes attributes;
    OK(cudaFuncGetAttributes(&attributes, reverse_through_shared));
    EXPECT_EQ(attributes.maxThreadsPerBlock, 128);
    int blocks = 0;
    OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, reverse_through_shared, 128, 1024));
    EXPECT(blocks > 0);

    const u32 count = 16 << 10;
    Array<u32> values(tabulate(count, scramble));
    reverse_through_shared<<<1, 256, 4>>>(values, 1);
    EXPECT(cudaGetLastError() != cudaSuccess);
    OK(cudaFuncSetAttribute(reverse_through_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, 4 * count));
    reverse_through_shared<<<1, 128, 4 * count>>>(values, count);
    EXPECT_EACH(values, scramble(count - 1 - i));
}

CASE(reset_gives_a_fresh_device) {
    for (int round = 0; round < 2; round++) {
        u32 value = 0;
        OK(cudaMemcpyFromSymbol(&value, offset, 4));
        EXPECT_EQ(value++, 100);
        OK(cudaMemcpyToSymbol(offset, &value, 4));
        case_vector_add();
        OK(cudaDeviceReset());
    }
}
