// Shuffles, votes and matches, under full and partial masks.
#include "../check.h"

__global__ void shuffle_each_way(u32 *out, int distance, int width) {
    u32 t = threadIdx.x;
    out[t] = __shfl_sync(all_lanes, t, distance + t / 2, width) | __shfl_up_sync(all_lanes, t, distance, width) << 8 |
             __shfl_down_sync(all_lanes, t, distance, width) << 16 |
             u32(__shfl_xor_sync(all_lanes, t * 0x1p40, distance % width, width) * 0x1p-40) << 24;
}

CASE(shuffles) {
    for (u32 width : {32, 8, 2})
        for (u32 d : {0, 1, 5, 16, 31}) {
            Array<u32> out(64);
            shuffle_each_way<<<1, 64>>>(out, d, width);
            EXPECT_EACH(out, (i / width * width + (d + i / 2) % width) | (i % width >= d ? i - d : i) << 8 |
                                 (i % width + d < width ? i + d : i) << 16 | (i ^ d % width) << 24);
        }
}

template <class Test> u32 lanes_where(u32 thread, Test test) {
    u32 mask = 0;
    for (u32 lane = 0; lane < 32; lane++) mask |= u32(test(thread / 32 * 32 + lane)) << lane;
    return mask;
}

__global__ void vote_in_a_branch(u32 *out) {
    u32 t = threadIdx.x, members = __ballot_sync(all_lanes, t % 3);
    if (t % 3 == 0) return;
    out[3 * t] = __ballot_sync(members, t & 4);
    out[3 * t + 1] = __all_sync(members, t % 3) + 2 * __any_sync(members, t == 40) + 4 * __uni_sync(members, t < 48) +
                     8 * __shfl_sync(members, t, __ffs(members) - 1);
    out[3 * t + 2] = __match_any_sync(members, u64(t % 5) << 40);
}

CASE(votes_under_a_partial_mask) {
    Array<u32> out(3 * 64);
    vote_in_a_branch<<<1, 64>>>(out);
    auto expected = [](u32 t, u32 word) -> u32 {
        if (t % 3 == 0) return 0;
        if (word == 1) return t < 32 ? 1 + 4 + 8 * 1 : 1 + 2 + 8 * 32;
        return lanes_where(t, [&](u32 other) { return other % 3 && (word == 0 ? other & 4 : other % 5 == t % 5); });
    };
    EXPECT_EACH(out, expected(i / 3, i % 3));
}

__global__ void vote_until_done(u32 *out) {
    u32 t = threadIdx.x, members = all_lanes, seen = 0;
    for (u32 round = 0; members = __ballot_sync(members, round < t % 6), round < t % 6; round++)
        seen += __popc(members);
    out[t] = seen;
}

CASE(votes_in_a_divergent_loop) {
    Array<u32> out(45);
    vote_until_done<<<1, 45>>>(out);
    auto expected = [](u32 t) {
        u32 seen = 0;
        for (u32 round = 0; round < t % 6; round++)
            seen += __builtin_popcount(lanes_where(t, [&](u32 other) { return other < 45 && round < other % 6; }));
        return seen;
    };
    EXPECT_EACH(out, expected(i));
}

__device__ __noinline__ u32 sum_over(u32 members, u32 value, int width) {
    for (int offset = width / 2; offset > 0; offset /= 2) value += __shfl_xor_sync(members, value, offset);
    return value;
}

__global__ void sum_in_groups(u32 *out) {
    u32 t = threadIdx.x, group = 0xff << (t & 24), total = t;
    // Each group of eight lanes goes round a different number of times, and the callee is reached from two places.
    for (u32 round = 0; round < t / 8 % 3; round++)
        total = t & 1 ? sum_over(group, total, 8) : sum_over(group, total, 8) + 1;
    out[t] = total;
}

CASE(shuffles_in_a_callee_with_masks_that_differ) {
    Array<u32> out(64);
    sum_in_groups<<<1, 64>>>(out);
    auto sum = [](u32 t) { return t / 8 * 64 + 28; };
    EXPECT_EACH(out, i / 8 % 3 == 0 ? i : (i / 8 % 3 == 1 ? sum(i) : 8 * sum(i) + 4) + !(i & 1));
}

__global__ void aggregate_increments(u32 *counter, u32 *taken) {
    if (scramble(global_index()) % 3) return;
    u32 members = __activemask(), lane = threadIdx.x % 32, leader = __ffs(members) - 1, first = 0;
    if (lane == leader) first = atomicAdd(counter, __popc(members));
    taken[__shfl_sync(members, first, leader) + __popc(members & ((1u << lane) - 1))]++;
}

CASE(warp_aggregated_atomics) {
    Array<u32> counter(1), taken(2000);
    aggregate_increments<<<20, 100>>>(counter, taken);
    u32 count = 0;
    for (u32 t = 0; t < 2000; t++) count += scramble(t) % 3 == 0;
    EXPECT_EACH(counter, count);
    EXPECT_EACH(taken, i < count);
}

__global__ void exchange_between_arms(u32 *out) {
    __shared__ u32 mailbox[64];
    u32 t = threadIdx.x;
    if (t & 1) {
        mailbox[t] = scramble(t);
        __syncwarp();
        out[t] = mailbox[t - 1];
    } else {
        for (u32 k = 0; k <= t % 5; k++) mailbox[t] = k * 1000 + t;
        __syncwarp();
        out[t] = ~mailbox[t + 1];
    }
}

CASE(syncwarp_in_both_arms) {
    Array<u32> out(64);
    exchange_between_arms<<<1, 64>>>(out);
    EXPECT_EACH(out, i & 1 ? (i - 1) % 5 * 1000 + i - 1 : ~scramble(i + 1));
}
