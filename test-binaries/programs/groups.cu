// Cooperative groups, and libcu++'s atomics, barriers, semaphores and pipelines.
#include "check.h"

#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda/pipeline>
#include <cuda/semaphore>

#pragma nv_diag_suppress static_var_with_dynamic_init

namespace cg = cooperative_groups;

template <int size> __global__ void combine_in_tiles(u32 *out) {
    // Before compute capability 8.0, tiles of several warps have no memory unless they are given it.
    __shared__ cg::block_tile_memory<> scratch;
    auto tile = cg::tiled_partition<size>(cg::this_thread_block(scratch));
    u32 t = threadIdx.x;
    out[t] = cg::reduce(tile, t, cg::greater<u32>()) | tile.shfl(t, 1) << 8 | cg::inclusive_scan(tile, t % 2) << 16 |
             tile.any(t == 70) << 24;
}

template <int size> void check_tiles() {
    Array<u32> out(128);
    combine_in_tiles<size><<<1, 128>>>(out);
    EXPECT_EACH(out, (i | (size - 1)) | (i / size * size + 1) << 8 | (i % size + 1) / 2 << 16 |
                         (i / size == 70 / size) << 24);
}

CASE(tiles) { check_tiles<4>(), check_tiles<32>(), check_tiles<64>(); }

__global__ void sum_by_label(u32 *sums, u32 *counter, u32 *taken) {
    u32 t = threadIdx.x;
    auto labelled = cg::labeled_partition(cg::tiled_partition<32>(cg::this_thread_block()), t % 3);
    sums[t] = cg::reduce(labelled, t, cg::plus<u32>());
    if (t % 5 == 0) return;
    auto active = cg::coalesced_threads();
    u32 first = active.thread_rank() ? 0 : atomicAdd(counter, active.size());
    taken[active.shfl(first, 0) + active.thread_rank()]++;
}

CASE(labelled_and_coalesced_groups) {
    Array<u32> sums(64), counter(1), taken(64);
    sum_by_label<<<1, 64>>>(sums, counter, taken);
    auto expected = [](u32 t) {
        u32 sum = 0;
        for (u32 other = t / 32 * 32; other < t / 32 * 32 + 32; other++) sum += other % 3 == t % 3 ? other : 0;
        return sum;
    };
    EXPECT_EACH(sums, expected(i));
    EXPECT_EACH(taken, i < 51);
}

// Each kernel adds up four tiles of 256 values in reverse, staging them in its own way.
using Staging = void (*)(const u32 *, u32 *);

__global__ void stage_by_group(const u32 *in, u32 *out) {
    __shared__ alignas(16) u32 tile[256];
    auto block = cg::this_thread_block();
    for (int step = 0; step < 4; step++) {
        cg::memcpy_async(block, tile, in + 256 * step, sizeof tile);
        cg::wait(block);
        out[global_index()] += tile[255 - threadIdx.x];
        block.sync();
    }
}

__global__ void stage_by_barrier(const u32 *in, u32 *out) {
    __shared__ alignas(16) u32 tile[256];
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    auto block = cg::this_thread_block();
    if (threadIdx.x == 0) init(&barrier, blockDim.x);
    block.sync();
    for (int step = 0; step < 4; step++) {
        cuda::memcpy_async(block, tile, in + 256 * step, cuda::aligned_size_t<16>(sizeof tile), barrier);
        barrier.arrive_and_wait();
        u32 value = tile[255 - threadIdx.x];
        auto token = barrier.arrive();
        out[global_index()] += value;
        barrier.wait(std::move(token));
    }
}

__global__ void stage_by_pipeline(const u32 *in, u32 *out) {
    __shared__ alignas(16) u32 tiles[2][256];
    __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
    auto block = cg::this_thread_block();
    auto pipeline = cuda::make_pipeline(block, &state);
    for (int step = 0, fetched = 0; step < 4; step++) {
        for (; fetched < 4 && fetched < step + 2; fetched++) {
            pipeline.producer_acquire();
            cuda::memcpy_async(block, tiles[fetched % 2], in + 256 * fetched, sizeof tiles[0], pipeline);
            pipeline.producer_commit();
        }
        pipeline.consumer_wait();
        out[global_index()] += tiles[step % 2][255 - threadIdx.x];
        pipeline.consumer_release();
    }
}

void check_staging(Staging kernel) {
    Array<u32> in(tabulate(1024, scramble)), out(3 * 256);
    kernel<<<3, 256>>>(in, out);
    EXPECT_EACH(out,
                scramble(255 - i % 256) + scramble(511 - i % 256) + scramble(767 - i % 256) + scramble(1023 - i % 256));
}

CASE(copies_by_group) { check_staging(stage_by_group); }
CASE(copies_by_barrier) { check_staging(stage_by_barrier); }
CASE(copies_by_pipeline) { check_staging(stage_by_pipeline); }

struct Shared {
    cuda::atomic<u64> sum{0};
    cuda::atomic<float, cuda::thread_scope_device> largest{0};
    cuda::atomic<u8, cuda::thread_scope_device> small{0};
    cuda::binary_semaphore<cuda::thread_scope_device> lock{1};
    u32 guarded = 0, message = 0, ready = 0, received = 0;
};

__global__ void use_atomics(Shared *shared) {
    u32 t = global_index();
    shared->sum.fetch_add(u64(t) << 30, cuda::memory_order_relaxed);
    shared->largest.fetch_max(t * 0.5f);
    shared->small++;
    if (t % 8 == 0) {
        shared->lock.acquire();
        shared->guarded += t;
        shared->lock.release();
    }
    cuda::atomic_ref<u32, cuda::thread_scope_device> ready(shared->ready);
    if (t == 0) ready.wait(0, cuda::memory_order_acquire), shared->received = shared->message;
    if (t == 77) shared->message = 42, ready.store(1, cuda::memory_order_release), ready.notify_all();
}

CASE(atomics_and_semaphores) {
    Shared *shared;
    OK(cudaMallocManaged(&shared, sizeof(Shared)));
    new (shared) Shared;
    use_atomics<<<4, 100>>>(shared);
    FINISH();
    EXPECT_EQ(shared->sum.load(), 399ull * 200 << 30);
    EXPECT_EQ(shared->largest.load(), 199.5f);
    EXPECT_EQ(shared->small.load(), 400 % 256);
    EXPECT_EQ(shared->guarded, 8 * 49 * 25);
    EXPECT_EQ(shared->received, 42);
}
