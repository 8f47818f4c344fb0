// Global atomics whose results go unused, which may take effect late. No correct program must be able to tell.
#include "../check.h"

__global__ void count_in_bins(u32 n, const u32 *keys, u32 *bins, u64 *sums, s32 *largest) {
    for (u32 i = global_index(); i < n; i += gridDim.x * blockDim.x) {
        atomicAdd(&bins[keys[i] % 100], 1);
        if (keys[i] & 256) atomicAdd(&sums[keys[i] % 7], u64(keys[i]) << 9);
        atomicMax(largest, s32(keys[i]));
    }
}

// Tickets need each atomic's result at once.
__global__ void draw_from_bins(u32 *bins, u32 *tickets) {
    tickets[global_index()] = atomicAdd(&bins[scramble(global_index()) % 100], 1);
}

CASE(reductions_beside_another_stream) {
    const u32 n = 300000, drawn = 256 * 200;
    Array<u32> keys(tabulate(n, scramble)), bins(100), tickets(drawn);
    Array<u64> sums(7);
    Array<s32> largest(1);
    cudaStream_t streams[2];
    for (cudaStream_t &stream : streams) OK(cudaStreamCreate(&stream));
    count_in_bins<<<40, 128, 0, streams[0]>>>(n, keys, bins, sums, largest);
    draw_from_bins<<<drawn / 256, 256, 0, streams[1]>>>(bins, tickets);
    count_in_bins<<<3, 96, 0, streams[0]>>>(n, keys, bins, sums, largest);

    u64 counts[100] = {}, totals[7] = {};
    s32 most = 0;
    for (u32 i = 0; i < n; i++) {
        u32 key = scramble(i);
        counts[key % 100] += 2 + (i < drawn);
        if (key & 256) totals[key % 7] += u64(key) << 10;
        if (s32(key) > most) most = key;
    }
    EXPECT_EACH(bins, counts[i]);
    EXPECT_EACH(sums, totals[i]);
    EXPECT_EACH(largest, most);
}

// Only from block `first` on does anything read what the block has just added.
__global__ void add_and_read_back(u32 *counters, u32 *seen, u32 first) {
    atomicAdd(&counters[blockIdx.x], threadIdx.x);
    __syncthreads();
    if (blockIdx.x >= first) seen[global_index()] = counters[blockIdx.x];
}

__global__ void add_and_overwrite(u32 *own, u32 *same, u32 first) {
    atomicAdd(&own[global_index()], 5);
    if (blockIdx.x >= first) same[global_index()] = 70;
    atomicAdd(&own[global_index()], 2);
}

CASE(reductions_before_other_accesses) {
    for (u32 first : {0, 20, 45}) {
        Array<u32> counters(50), seen(50 * 128), own(50 * 128);
        add_and_read_back<<<50, 128>>>(counters, seen, first);
        EXPECT_EACH(seen, i / 128 >= first ? 127 * 64 : 0);
        add_and_overwrite<<<50, 128>>>(own, own, first);
        EXPECT_EACH(own, i / 128 >= first ? 72 : 7);
    }
}

__global__ void add_terms(float *totals, u32 turns, float first, float rest) {
    for (u32 turn = 0; turn < turns; turn++) atomicAdd(&totals[threadIdx.x], turn ? rest : first);
}

// Terms that were summed apart would not be rounded away.
CASE(reductions_round_each_term) {
    Array<float> own(64), tiny(64), common(std::vector<float>{0x1p24f});
    add_terms<<<1, 64>>>(own, 500, 0x1p24f, 1);
    EXPECT_EACH(own, 0x1p24f);
    add_terms<<<300, 1>>>(common, 20, 1, 1);
    EXPECT_EACH(common, 0x1p24f);
    add_terms<<<1, 64>>>(tiny, 500, 0x1p-126f, 0x1p-127f);
    EXPECT_EACH(tiny, 0x1p-126f);
}

static void add_to_one_total() {
    Array<float> total(1);
    for (int launch = 0; launch < 3; launch++) add_terms<<<1, 1>>>(total, 20, 1, 1), FINISH();
    EXPECT_EACH(total, 60);
}

// By then the thread that waits, and so runs the blocks, has lost its thread-local variables.
CASE(reductions_in_an_exit_handler) {
    add_to_one_total();
    atexit([] {
        add_to_one_total();
        if (failures) _exit(1);
    });
}
