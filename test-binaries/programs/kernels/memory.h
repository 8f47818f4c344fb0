// State spaces, generic pointers, vectors and parameters.
#include "same_on_host.h"

SAME_ON_HOST(local_array) {
    u16 counts[37] = {};
    for (u32 k = 0; k < 20 + i % 50; k++) counts[scramble(i * k) % 37] += k;
    u64 total = 0;
    for (u32 k = i % 5; k < 37; k++) total = total * 3 + counts[k] + ((u8 *)counts)[2 * k];
    return total;
}

__constant__ u32 constant_table[8] = {10, 11, 12, 13, 14, 15, 16, 17};
__device__ u32 global_table[8] = {20, 21, 22, 23, 24, 25, 26, 27};

struct Table {
    u32 values[8];
};

__device__ __noinline__ u32 read_through(const u32 *pointer) { return pointer[threadIdx.x / 8 % 8]; }
__device__ __noinline__ u32 space_of(const u32 *pointer) { return __isShared(pointer) + 2 * __isLocal(pointer); }

__global__ void read_every_space(const __grid_constant__ Table parameter, u32 *out) {
    __shared__ u32 shared[8];
    u32 local[8];
    for (int k = 0; k < 8; k++) local[k] = 40 + k + 1000 * threadIdx.x;
    if (threadIdx.x < 8) shared[threadIdx.x] = 30 + threadIdx.x;
    __syncthreads();
    const u32 *pointers[] = {constant_table, global_table, shared, local, parameter.values};
    out[threadIdx.x] = read_through(pointers[threadIdx.x % 5]) + 100 * space_of(pointers[threadIdx.x % 5]);
}

CASE(generic_pointers) {
    Array<u32> out(70);
    read_every_space<<<1, 70>>>({{50, 51, 52, 53, 54, 55, 56, 57}}, out);
    EXPECT_EACH(out, 10 + 10 * (i % 5) + i / 8 % 8 + (i % 5 == 2 ? 100 : i % 5 == 3 ? 200 + 1000 * i : 0));
}

struct alignas(16) Arguments {
    s8 small;
    double real;
    s16 table[1000];
    u64 *out;
};

__global__ void use_arguments(bool flag, Arguments arguments, s8 last, float2 pair) {
    arguments.out[threadIdx.x] =
        flag + arguments.small + s64(arguments.real) + arguments.table[threadIdx.x * 15] + last + s64(pair.x * pair.y);
}

CASE(struct_parameters) {
    Array<u64> out(64);
    Arguments arguments{-3, 1e12, {}, out};
    for (int k = 0; k < 1000; k++) arguments.table[k] = -k;
    use_arguments<<<1, 64>>>(true, arguments, -100, {4, 8});
    // A launch has copied its arguments by the time that it returns.
    arguments = {};
    EXPECT_EACH(out, 1000000000000ll - 70 - 15 * i);
}

template <class T> __global__ void move_elements(const T *in, T *out, int stride) {
    __shared__ T staged[96];
    u32 t = threadIdx.x;
    staged[t] = in[t * stride];
    __syncthreads();
    if (t % 7 != 3) out[blockIdx.x + 2 * t] = staged[95 - t];
    if (t % 3) out[192 + blockIdx.x * 96 + t] = staged[t];
}

template <class T> void check_moves() {
    Array<u8> in(tabulate(3 * 96 * sizeof(T), [](u32 i) { return u8(scramble(i)); }));
    for (int stride : {0, 1, 3}) {
        Array<u8> out(384 * sizeof(T), 0xee);
        move_elements<<<2, 96>>>((T *)in.pointer, (T *)out.pointer, stride);
        auto expected = [&](u32 element, u32 byte) -> u8 {
            bool written = element < 192 ? element / 2 % 7 != 3 : element % 3;
            u32 from = element < 192 ? 95 - element / 2 : element % 96;
            return written ? scramble(from * stride * sizeof(T) + byte) : 0xee;
        };
        EXPECT_EACH(out, expected(i / sizeof(T), i % sizeof(T)));
    }
}

CASE(every_access_width) {
    check_moves<u8>(), check_moves<uchar2>(), check_moves<uchar3>(), check_moves<char4>(), check_moves<s16>();
    check_moves<short4>(), check_moves<float>(), check_moves<float2>(), check_moves<float3>(), check_moves<int4>();
    check_moves<double>(), check_moves<ulonglong2>();
}

// Blocks write alternate elements of the same cache lines at the same time.
template <class T> __global__ void write_interleaved(T *out, u32 count) {
    for (u32 i = threadIdx.x; i < count; i += blockDim.x)
        if (i % gridDim.x == blockIdx.x) out[i] += 1;
}

template <class T> void check_interleaved() {
    Array<T> out(4096);
    for (int round = 0; round < 20; round++) write_interleaved<<<7, 64>>>(out.pointer, out.size);
    EXPECT_EACH(out, 20);
}

CASE(inactive_lanes_write_nothing) { check_interleaved<u8>(), check_interleaved<u16>(), check_interleaved<u32>(); }

__global__ void follow_if_set(u32 *const *pointers, u32 *out) {
    u32 *pointer = pointers[threadIdx.x];
    if (u64(pointer) % 4 == 0 && u64(pointer) > 4096) out[threadIdx.x] = (*pointer)++;
}

CASE(inactive_lanes_do_not_fault) {
    Array<u32> first(tabulate(64, scramble)), second(tabulate(64, scramble)), out(64);
    Array<u32 *> pointers(tabulate(64, [&](u32 t) {
        u32 *choices[] = {first + t, nullptr, second + t, (u32 *)0xdeadbeefdeadbeef};
        return choices[t % 4];
    }));
    follow_if_set<<<1, 64>>>(pointers, out);
    EXPECT_EACH(out, i % 2 ? 0 : scramble(i));
    EXPECT_EACH(second, scramble(i) + (i % 4 == 2));
}

__global__ void static_and_dynamic_shared(u32 *out) {
    __shared__ u8 odd_sized[33];
    extern __shared__ double dynamic[];
    dynamic[threadIdx.x] = threadIdx.x + blockIdx.x;
    if (threadIdx.x < 33) odd_sized[threadIdx.x] = threadIdx.x;
    __syncthreads();
    out[global_index()] = dynamic[blockDim.x - 1 - threadIdx.x] * 100 + odd_sized[threadIdx.x % 33];
}

CASE(shared_memory_of_both_kinds) {
    Array<u32> out(500);
    static_and_dynamic_shared<<<5, 100, 800>>>(out);
    EXPECT_EACH(out, (99 - i % 100 + i / 100) * 100 + i % 100 % 33);
}

__global__ void aligned_addresses(u64 *addresses) {
    __shared__ __align__(512) char in_shared[3];
    __align__(256) char in_local[3];
    addresses[2 * threadIdx.x] = u64(in_shared);
    addresses[2 * threadIdx.x + 1] = u64(in_local);
}

CASE(generic_addresses_keep_large_alignments) {
    Array<u64> addresses(2 * 40);
    aligned_addresses<<<1, 40>>>(addresses);
    FINISH();
    auto values = addresses.read();
    for (u32 i = 0; i < values.size(); i++) EXPECT_EQ(values[i] % (i % 2 ? 256 : 512), 0);
}
