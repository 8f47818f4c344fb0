// Pitched, batched, managed and stream-ordered memory.
#pragma once

#include "common.h"

CASE(memory_boxes_are_copied_and_filled) {
    auto source = tabulate(20 * 6 * 4, [](u32 i) { return u8(scramble(i)); });
    cudaPitchedPtr box;
    OK(cudaMalloc3D(&box, {20, 6, 4}));
    cudaMemcpy3DParms in = {};
    in.srcPtr = {source.data(), 20, 20, 6}, in.dstPtr = box, in.extent = {20, 6, 4}, in.kind = cudaMemcpyHostToDevice;
    OK(cudaMemcpy3D(&in));
    OK(cudaMemset3D(box, 7, {3, 2, 3}));
    Array<u8> part(5 * 3 * 2);
    cudaMemcpy3DPeerParms out = {};
    out.srcPtr = box, out.srcPos = {1, 1, 2}, out.dstPtr = {part, 5, 5, 3}, out.extent = {5, 3, 2};
    OK(cudaMemcpy3DPeerAsync(&out));
    auto expected = [&](u32 x, u32 y, u32 z) { return x < 3 && y < 2 && z < 3 ? 7 : source[(z * 6 + y) * 20 + x]; };
    EXPECT_EACH(part, expected(i % 5 + 1, i / 5 % 3 + 1, i / 15 + 2));
}

CASE(memory_batches_are_copied) {
    Array<u32> from(tabulate(8, scramble)), to(8);
    void *targets[] = {to + 4, to.pointer}, *sources[] = {from.pointer, from + 4};
    size_t sizes[] = {16, 16}, first = 0;
    cudaMemcpyAttributes order = {cudaMemcpySrcAccessOrderStream};
    OK(cudaMemcpyBatchAsync(targets, sources, sizes, 2, &order, &first, 1, NO_FAILURE_INDEX new_stream()));
    EXPECT_EACH(to, scramble(i ^ 4));
}

CASE(memory_async_copies_are_done_with_a_pageable_source) {
    cudaStream_t stream = new_stream();
    Array<u32> values(4);
    Gate gate(stream);
    u32 source[4] = {1, 2, 3, 4};
    OK(cudaMemcpyAsync(values, source, sizeof source, cudaMemcpyHostToDevice, stream));
    memset(source, 0, sizeof source);
    gate.open();
    EXPECT_EACH(values, i + 1);
}

CASE(memory_advice_reads_back) {
    char *managed;
    int value, devices[3];
    OK(cudaMallocManaged(&managed, 4 << 16));
    OK(cudaMemAdvise(managed, 1 << 16, cudaMemAdviseSetReadMostly, on_device(0)));
    OK(cudaMemAdvise(managed, 4 << 16, cudaMemAdviseSetAccessedBy, on_device(1)));
    OK(cudaMemPrefetchAsync(managed, 2 << 16, on_device(1), 0));
    FINISH();
    OK(cudaMemRangeGetAttribute(&value, 4, cudaMemRangeAttributeReadMostly, managed, 1 << 16));
    EXPECT_EQ(value, 1);
    OK(cudaMemRangeGetAttribute(&value, 4, cudaMemRangeAttributeReadMostly, managed, 2 << 16));
    EXPECT_EQ(value, 0);
    OK(cudaMemRangeGetAttribute(&value, 4, cudaMemRangeAttributeLastPrefetchLocation, managed, 2 << 16));
    EXPECT_EQ(value, 1);
    OK(cudaMemRangeGetAttribute(devices, 12, cudaMemRangeAttributeAccessedBy, managed, 4 << 16));
    EXPECT(devices[0] == 1 && devices[1] == cudaInvalidDeviceId);
}

CASE(memory_pools_follow_their_stream) {
    cudaStream_t stream = new_stream();
    cudaMemPoolProps properties = {cudaMemAllocationTypePinned, cudaMemHandleTypeNone, on_device(0)};
    properties.maxSize = 32 << 20;
    cudaMemPool_t pool;
    OK(cudaMemPoolCreate(&pool, &properties));
    Array<u32> results(2);
    Gate gate(stream);
    u32 *scratch;
    for (u32 round = 0; round < 2; round++) {
        OK(cudaMallocAsync(&scratch, 20 << 20, pool, stream));
        step<<<1, 1, 0, stream>>>(scratch, 0, round + 5);
        OK(cudaMemcpyAsync(results + round, scratch, 4, cudaMemcpyDefault, stream));
        OK(cudaFreeAsync(scratch, stream));
    }
    gate.open();
    EXPECT_EACH(results, i + 5);
    u64 used, most;
    OK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &used));
    OK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemHigh, &most));
    EXPECT(used == 0 && most == 20 << 20);
    REFUSED(cudaErrorMemoryAllocation, cudaMallocAsync(&scratch, 64 << 20, pool, stream));
    OK(cudaMemPoolDestroy(pool));
}

CASE(memory_runs_out_and_comes_back) {
    size_t before, after, total;
    OK(cudaMemGetInfo(&before, &total));
    std::vector<void *> held;
    for (void *block; cudaMalloc(&block, total / 5) == cudaSuccess;) held.push_back(block);
    REFUSED(cudaErrorMemoryAllocation, cudaPeekAtLastError());
    EXPECT(held.size() == 4 || held.size() == 5);
    for (void *block : held) OK(cudaFree(block));
    OK(cudaMemGetInfo(&after, &total));
    EXPECT_EQ(after, before);
}
