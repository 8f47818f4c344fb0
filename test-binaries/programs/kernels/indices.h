// Launch shapes, and indices at the limits of 32 bits.
#include "../check.h"

BOTH u32 linear(uint3 at, dim3 size) { return (at.z * size.y + at.y) * size.x + at.x; }

__global__ void record_place(u32 *out) {
    u32 lane, threads = blockDim.x * blockDim.y * blockDim.z;
    asm("mov.u32 %0, %%laneid;" : "=r"(lane));
    u32 *mine = out + 3 * (linear(blockIdx, gridDim) * threads + linear(threadIdx, blockDim));
    mine[0] += threadIdx.x | threadIdx.y << 11 | threadIdx.z << 22;
    mine[1] += blockIdx.x | blockIdx.y << 11 | blockIdx.z << 22;
    mine[2] += lane | gridDim.z << 8 | __popc(__ballot_sync(all_lanes, true)) << 16;
}

CASE(any_grid_and_block) {
    auto packed = [](u32 n, dim3 size) { return n % size.x | n / size.x % size.y << 11 | n / size.x / size.y << 22; };
    for (dim3 block : {dim3(1), dim3(31), dim3(33), dim3(100), dim3(1024), dim3(16, 16), dim3(8, 8, 4), dim3(3, 5, 7),
                       dim3(1, 1024), dim3(1, 1, 64), dim3(48, 3), dim3(64, 2, 2), dim3(2, 17), dim3(32, 32)})
        for (dim3 grid : {dim3(1), dim3(5, 3, 2)}) {
            u32 threads = block.x * block.y * block.z;
            Array<u32> out(3 * threads * grid.x * grid.y * grid.z);
            record_place<<<grid, block>>>(out);
            auto expected = [&](u32 t, u32 b, u32 word) {
                u32 in_warp = threads - t / 32 * 32 < 32 ? threads % 32 : 32;
                return word == 0   ? packed(t, block)
                       : word == 1 ? packed(b, grid)
                                   : t % 32 | grid.z << 8 | in_warp << 16;
            };
            EXPECT_EACH(out, expected(i / 3 % threads, i / 3 / threads, i % 3));
        }
}

__global__ void mark_block(u8 *out) { out[linear(blockIdx, gridDim)]++; }

CASE(long_grids) {
    for (dim3 grid : {dim3(200001), dim3(1, 65535), dim3(2, 1, 65535)}) {
        Array<u8> out(grid.x * grid.y * grid.z);
        mark_block<<<grid, 1>>>(out);
        EXPECT_EACH(out, 1);
    }
}

template <class Index> __global__ void store_at(u8 *base, Index first, Index step, u32 *out) {
    // The sum is unsigned so that wrapping is defined.
    Index index = Index(std::make_unsigned_t<Index>(first) + threadIdx.x * std::make_unsigned_t<Index>(step));
    out[threadIdx.x] = base[index];
    base[index] = threadIdx.x + 101;
}

template <class Index> void check_indices(u8 *base, Index first, Index step) {
    auto place = [&](u32 t) { return base + Index(u64(first) + t * u64(step)); };
    for (u32 t = 0; t < 64; t++) OK(cudaMemset(place(t), t + 1, 1));
    Array<u32> out(64);
    store_at<<<1, 64>>>(base, first, step, out.pointer);
    EXPECT_EACH(out, i + 1);
    for (u32 t = 0; t < 64; t++) {
        u8 value;
        OK(cudaMemcpy(&value, place(t), 1, cudaMemcpyDeviceToHost));
        EXPECT_EQ(value, t + 101);
    }
}

__global__ void copy_wrapping(float *values, u32 first) {
    values[first + threadIdx.x + 64] = values[first + threadIdx.x];
}

__global__ void gather_words(const u32 *values, const u32 *places, u32 *out) {
    out[threadIdx.x] = values[places[threadIdx.x]];
}

// Only a few pages of the buffer are touched.
CASE(indices_in_a_buffer_past_4_gib) {
    u8 *buffer;
    OK(cudaMalloc(&buffer, (4ull << 30) + (2 << 20)));
    check_indices<u32>(buffer, 0xffffffff - 10, 1);
    check_indices<u32>(buffer, 0x7fffffff - 10, 1);
    check_indices<u32>(buffer, 10, -1);
    check_indices<u32>(buffer, 5, 0x40000001);
    check_indices<s32>(buffer + (2ull << 30), 0x7fffffff - 10, 1);
    check_indices<s32>(buffer + (2ull << 30), -10, 1);
    check_indices<u64>(buffer, 0xffffffff - 10, 1);
    check_indices<u16>(buffer, 0xffff - 10, 1);

    // These indices fit 32 bits, but their offsets in bytes do not.
    auto places = tabulate(32, [](u32 t) { return (t % 5 << 28) + t; });
    for (u32 t = 0; t < 32; t++) OK(cudaMemcpy((u32 *)buffer + places[t], &t, 4, cudaMemcpyHostToDevice));
    Array<u32> out(32);
    gather_words<<<1, 32>>>((u32 *)buffer, Array<u32>(places), out);
    EXPECT_EACH(out, i);

    const u32 first = (1 << 30) - 70;
    auto values = tabulate(32, [](u32 t) { return t + 0.5f; });
    OK(cudaMemcpy((float *)buffer + first, values.data(), 128, cudaMemcpyHostToDevice));
    copy_wrapping<<<1, 32>>>((float *)buffer, first);
    Array<float> copied(32);
    OK(cudaMemcpy(copied, (float *)buffer + first + 64, 128, cudaMemcpyDeviceToDevice));
    EXPECT_EACH(copied, values[i]);
    OK(cudaFree(buffer));
}

__global__ void compare_wrapping(u32 first, u32 limit, u32 *out) {
    u32 index = first + threadIdx.x;
    if (index < limit) out[threadIdx.x] += 1;
    if (s32(index) < s32(limit)) out[threadIdx.x] += 2;
}

CASE(comparisons_of_indices_that_wrap) {
    for (u32 first : {0xfffffff0u, 0x7ffffff0u, 0xffffffd5u, 0u})
        for (u32 limit : {0u, 7u, 0x7ffffff8u, 0x80000004u, 0xfffffff8u}) {
            Array<u32> out(96);
            compare_wrapping<<<1, 96>>>(first, limit, out);
            EXPECT_EACH(out, (first + i < limit) + 2 * (s32(first + i) < s32(limit)));
        }
}

__global__ void guarded_increment(const u32 *in, u32 *out, int count) {
    for (int i = global_index(); i < count; i += gridDim.x * blockDim.x) out[i] += in[i];
}

CASE(every_length_of_tail) {
    Array<u32> in(tabulate(700, scramble));
    for (int count : {0, 1, 15, 16, 17, 31, 33, 63, 191, 192, 193, 500}) {
        Array<u32> out(700);
        guarded_increment<<<2, 96>>>(in, out, count);
        EXPECT_EACH(out, i < count ? scramble(i) : 0);
    }
}
