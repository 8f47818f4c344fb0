// The order of streams and events, launches, limits and several devices.
#pragma once

#include "common.h"

#include <thread>

CASE(streams_legacy_waits_for_blocking_ones_only) {
    cudaStream_t blocking = new_stream(0), apart = new_stream();
    Array<u32> values(1), other(1);
    Gate gate(blocking);
    step<<<1, 1, 0, blocking>>>(values, 1, 2);
    step<<<1, 1, 0, cudaStreamLegacy>>>(values, 10, 0);
    step<<<1, 1, 0, apart>>>(other, 1, 7);
    OK(cudaStreamSynchronize(apart));
    EXPECT_STATUS(cudaStreamQuery(cudaStreamLegacy), cudaErrorNotReady);
    OK(cudaGetLastError());
    gate.open();
    EXPECT_EACH(values, 20);
    EXPECT_EACH(other, 7);
}

CASE(streams_per_thread_are_independent) {
    Array<u32> values(1);
    Gate gate(cudaStreamPerThread);
    std::thread([&] {
        step<<<1, 1, 0, cudaStreamPerThread>>>(values, 1, 3);
        OK(cudaStreamSynchronize(cudaStreamPerThread));
    }).join();
    EXPECT_STATUS(cudaStreamQuery(cudaStreamPerThread), cudaErrorNotReady);
    gate.open();
    EXPECT_EACH(values, 3);
}

CASE(streams_events_time_their_work) {
    cudaStream_t stream = new_stream();
    cudaEvent_t start = new_event(), end = new_event(), untimed = new_event(cudaEventDisableTiming);
    float milliseconds;
    REFUSED(cudaErrorInvalidResourceHandle, cudaEventElapsedTime(&milliseconds, start, end));
    OK(cudaEventRecord(start, stream));
    OK(cudaEventSynchronize(start));
    Gate gate(stream);
    OK(cudaEventRecord(end, stream));
    OK(cudaEventRecord(untimed, stream));
    EXPECT_STATUS(cudaEventQuery(end), cudaErrorNotReady);
    REFUSED(cudaErrorNotReady, cudaEventElapsedTime(&milliseconds, start, end));
    usleep(20000);
    gate.open();
    OK(cudaEventSynchronize(untimed));
    OK(cudaEventElapsedTime(&milliseconds, start, end));
    EXPECT(milliseconds >= 20);
    REFUSED(cudaErrorInvalidResourceHandle, cudaEventElapsedTime(&milliseconds, start, untimed));
}

CASE(streams_keep_their_attributes_and_outlive_their_handle) {
    cudaStream_t stream;
    int least, greatest, priority;
    unsigned flags;
    OK(cudaDeviceGetStreamPriorityRange(&least, &greatest));
    OK(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, -1000));
    OK(cudaStreamGetPriority(stream, &priority));
    OK(cudaStreamGetFlags(stream, &flags));
    EXPECT(priority == greatest && greatest < least && flags == cudaStreamNonBlocking);
    Array<u32> values(1);
    int status = -1;
    Gate gate(stream);
    step<<<1, 1, 0, stream>>>(values, 1, 4);
    OK(cudaStreamAddCallback(
        stream, [](cudaStream_t, cudaError_t seen, void *out) { *(int *)out = seen; }, &status, 0));
    OK(cudaStreamDestroy(stream));
    gate.open();
    EXPECT_EACH(values, 4);
    EXPECT_EQ(status, 0);
}

u32 *launch_for_argument(u32 *values) {
    step<<<1, 1>>>(values, 1, 1);
    return values;
}

CASE(launches_of_every_form) {
    Array<u32> values(64);
    step<<<2, 32>>>(launch_for_argument(values), 2, 1);
    u32 factor = 3, addend = 0;
    void *arguments[] = {&values.pointer, &factor, &addend};
    OK(cudaLaunchCooperativeKernel(step, 2, 32, arguments));
    cudaLaunchConfig_t config = {dim3(1), dim3(64)};
    OK(cudaLaunchKernelEx(&config, step, values.pointer, 1, 100));
    cudaKernel_t kernel;
    OK(cudaGetKernel(&kernel, step));
    OK(cudaLaunchKernel((void *)kernel, 64, 1, arguments));
    EXPECT_EACH(values, i == 0 ? 327 : 309);
    REFUSED(cudaErrorCooperativeLaunchTooLarge, cudaLaunchCooperativeKernel(step, 1 << 20, 32, arguments));

    const char *name;
    size_t offset, size;
    OK(cudaFuncGetName(&name, (void *)step));
    OK(cudaFuncGetParamInfo((void *)step, 2, &offset, &size));
    EXPECT(!strcmp(name, "_Z4stepPjjj") && offset == 12 && size == 4);
    int grid, block;
    OK(cudaOccupancyMaxPotentialBlockSize(&grid, &block, step));
    EXPECT(grid > 0 && block == 1024);
}

CASE(limits_and_flags_read_back) {
    unsigned flags;
    OK(cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync));
    OK(cudaGetDeviceFlags(&flags));
    EXPECT_EQ(flags & cudaDeviceScheduleMask, cudaDeviceScheduleBlockingSync);
    size_t value;
    for (cudaLimit limit : {cudaLimitStackSize, cudaLimitPrintfFifoSize, cudaLimitMallocHeapSize}) {
        OK(cudaDeviceSetLimit(limit, 1 << 17));
        OK(cudaDeviceGetLimit(&value, limit));
        EXPECT_EQ(value, 1 << 17);
    }
    OK(cudaDeviceReset());
    OK(cudaDeviceGetLimit(&value, cudaLimitStackSize));
    EXPECT_EQ(value, 1024);
}

CASE(devices_have_their_own_variables_and_reach_peers) {
    int count, can, current;
    OK(cudaGetDeviceCount(&count));
    EXPECT_EQ(count, 2);
    u32 five = 5, seen;
    OK(cudaMemcpyToSymbol(table, &five, 4));
    Array<u32> first(32);
    OK(cudaSetDevice(1));
    std::thread([&] { OK(cudaGetDevice(&current)); }).join();
    EXPECT_EQ(current, 0);
    OK(cudaMemcpyFromSymbol(&seen, table, 4));
    EXPECT_EQ(seen, 0);
    Array<u32> second(32);
    OK(cudaDeviceCanAccessPeer(&can, 1, 0));
    EXPECT(can);
    OK(cudaDeviceEnablePeerAccess(0, 0));
    REFUSED(cudaErrorPeerAccessAlreadyEnabled, cudaDeviceEnablePeerAccess(0, 0));
    step<<<1, 32>>>(first, 1, 9);
    OK(cudaMemcpyPeer(second, 1, first, 0, 64));
    EXPECT_EACH(second, i < 16 ? 9 : 0);
    OK(cudaDeviceDisablePeerAccess(0));
    REFUSED(cudaErrorPeerAccessNotEnabled, cudaDeviceDisablePeerAccess(0));
    char bus[32];
    OK(cudaDeviceGetPCIBusId(bus, sizeof bus, 1));
    OK(cudaDeviceGetByPCIBusId(&current, bus));
    EXPECT_EQ(current, 1);
}

// The runtimes must agree on every byte.
CASE(devices_describe_themselves) {
    cudaDeviceProp device;
    memset(&device, 0, sizeof device);
    OK(cudaGetDeviceProperties(&device, 1));
    EXPECT(strstr(device.name, "Softwarp") && device.maxTexture3D[2] > 0);
    for (size_t word = 0; word < offsetof(cudaDeviceProp, reserved) / 4; word++) printf("%x ", ((u32 *)&device)[word]);
    cudaFuncAttributes kernel = {};
    OK(cudaFuncGetAttributes(&kernel, step));
    for (size_t word = 0; word < 20; word++) printf("%x ", ((u32 *)&kernel)[word]);
    puts("");
}
