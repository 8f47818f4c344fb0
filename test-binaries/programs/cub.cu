// CUB's block and warp primitives, and the device-wide algorithms that Thrust does not reach.
#include "check.h"

#include <cub/block/block_load.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>
#include <cub/warp/warp_merge_sort.cuh>
#include <cub/warp/warp_reduce.cuh>
#ifdef EVERYTHING
#include <cub/device/device_histogram.cuh>
#include <cub/device/device_run_length_encode.cuh>
#include <cub/device/device_segmented_reduce.cuh>
#include <cub/device/device_segmented_sort.cuh>
#endif

#include <algorithm>
#include <numeric>

__global__ void sort_and_scan_tiles(u32 *keys, u32 *sums, u64 *totals) {
    using Load = cub::BlockLoad<u32, 128, 4, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
    using Store = cub::BlockStore<u32, 128, 4, cub::BLOCK_STORE_VECTORIZE>;
    using Sort = cub::BlockRadixSort<u32, 128, 4>;
    using Scan = cub::BlockScan<u32, 128>;
    using Reduce = cub::BlockReduce<u64, 128>;
    u32 mine[4], first = blockIdx.x * 512;
    Load().Load(keys + first, mine);
    Sort().Sort(mine);
    Store().Store(keys + first, mine);
    u64 total = Reduce().Sum(u64(mine[0]) + mine[1] + mine[2] + mine[3]);
    if (threadIdx.x == 0) totals[blockIdx.x] = total;
    Scan().InclusiveSum(mine, mine);
    Store().Store(sums + first, mine);
}

CASE(block_primitives) {
    auto host = tabulate(5 * 512, scramble), host_sums = host;
    Array<u32> keys(host), sums(host.size());
    Array<u64> totals(5);
    sort_and_scan_tiles<<<5, 128>>>(keys, sums, totals);
    for (u32 first = 0; first < host.size(); first += 512) {
        std::sort(&host[first], &host[first] + 512);
        std::partial_sum(&host[first], &host[first] + 512, &host_sums[first]);
    }
    EXPECT_EACH(keys, host[i]);
    EXPECT_EACH(sums, host_sums[i]);
    EXPECT_EACH(totals, std::accumulate(&host[512 * i], &host[512 * i] + 512, 0ull));
}

__global__ void sort_and_sum_by_eight(u32 *keys, u32 *totals) {
    using Sort = cub::WarpMergeSort<u32, 2, 8>;
    using Reduce = cub::WarpReduce<u32, 8>;
    __shared__ Sort::TempStorage sorting[8];
    __shared__ Reduce::TempStorage summing[8];
    u32 t = threadIdx.x, mine[2] = {keys[2 * t], keys[2 * t + 1]};
    Sort(sorting[t / 8]).Sort(mine, [](u32 a, u32 b) { return a < b; });
    keys[2 * t] = mine[0], keys[2 * t + 1] = mine[1];
    u32 total = Reduce(summing[t / 8]).Sum(mine[0] + mine[1]);
    if (t % 8 == 0) totals[t / 8] = total;
}

CASE(warp_primitives) {
    auto host = tabulate(128, scramble);
    Array<u32> keys(host), totals(8);
    sort_and_sum_by_eight<<<1, 64>>>(keys, totals);
    for (u32 first = 0; first < 128; first += 16) std::sort(&host[first], &host[first] + 16);
    EXPECT_EACH(keys, host[i]);
    EXPECT_EACH(totals, std::accumulate(&host[16 * i], &host[16 * i] + 16, 0u));
}

#ifdef EVERYTHING
// CUB's device algorithms are called twice, first to learn the size of their workspace.
#define WITH_WORKSPACE(algorithm, ...)                                                                                 \
    do {                                                                                                               \
        size_t bytes = 0;                                                                                              \
        OK(algorithm(nullptr, bytes, __VA_ARGS__));                                                                    \
        Array<u8> workspace(bytes);                                                                                    \
        OK(algorithm(workspace.pointer, bytes, __VA_ARGS__));                                                          \
        FINISH();                                                                                                      \
    } while (0)

CASE(histogram) {
    auto host = tabulate(100003, [](u32 i) { return u8(scramble(i) % 200); });
    Array<u8> samples(host);
    Array<u32> bins(64);
    WITH_WORKSPACE(cub::DeviceHistogram::HistogramEven, samples.pointer, bins.pointer, 65, 0, 256, int(host.size()));
    EXPECT_EACH(bins, std::count_if(host.begin(), host.end(), [&](u8 sample) { return sample / 4 == i; }));
}

CASE(run_lengths) {
    std::vector<u32> host;
    for (u32 run = 0; run < 3000; run++) host.insert(host.end(), 1 + scramble(run) % 30, 3 * run);
    Array<u32> in(host), values(3000), lengths(3000), count(1);
    WITH_WORKSPACE(cub::DeviceRunLengthEncode::Encode, in.pointer, values.pointer, lengths.pointer, count.pointer,
                   int(host.size()));
    EXPECT_EACH(count, 3000);
    EXPECT_EACH(values, 3 * i);
    EXPECT_EACH(lengths, 1 + scramble(i) % 30);
}

CASE(segments) {
    int end = 0;
    auto starts = tabulate(701, [&](u32 i) { return end += i == 0 ? 0 : scramble(i) % (i % 100 ? 60 : 9000); });
    auto host = tabulate(end, scramble);
    Array<int> offsets(starts);
    Array<u32> in(host), sorted(end), sums(700);
    WITH_WORKSPACE(cub::DeviceSegmentedReduce::Sum, in.pointer, sums.pointer, 700, offsets.pointer,
                   offsets.pointer + 1);
    WITH_WORKSPACE(cub::DeviceSegmentedSort::SortKeys, in.pointer, sorted.pointer, end, 700, offsets.pointer,
                   offsets.pointer + 1);
    for (u32 i = 0; i < 700; i++) std::sort(host.begin() + starts[i], host.begin() + starts[i + 1]);
    EXPECT_EACH(sums, std::accumulate(host.begin() + starts[i], host.begin() + starts[i + 1], 0u));
    EXPECT_EACH(sorted, host[i]);
}
#endif
