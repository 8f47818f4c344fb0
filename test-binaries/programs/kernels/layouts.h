// Accesses and divisions for which the compiler has a special form, on either side of each form's limits.
#include "../check.h"

__global__ void rows_by_x(u32 n, const u32 *in, u32 *out) {
    u32 row = blockIdx.x * blockDim.x + threadIdx.x, column = blockIdx.y * blockDim.y + threadIdx.y;
    if (row < n && column < n)
        out[(threadIdx.z * n + row) * n + column] = in[row * n + column] + threadIdx.x + 100 * threadIdx.y;
}

CASE(layouts_rows_by_x) {
    const u32 n = 45;
    Array<u32> in(tabulate(n * n, scramble));
    for (dim3 block : {dim3(16, 16), dim3(4, 8, 2), dim3(3, 32), dim3(32, 24), dim3(5, 8)}) {
        Array<u32> out(block.z * n * n);
        rows_by_x<<<dim3(n / block.x + 1, n / block.y + 1), block>>>(n, in, out);
        EXPECT_EACH(out, scramble(i % (n * n)) + i / n % n % block.x + 100 * (i % n % block.y));
    }
}

template <class T, u32 stride> __global__ void one_channel(const T *in, T *out, u32 skipped) {
    u32 i = global_index();
    if (scramble(i) % 4 >= skipped) out[stride * i + 1] = in[stride * i] + 3 * in[stride * i + 1];
}

template <class T, u32 stride> void check_channel() {
    auto pixel = [](u32 i) { return T(scramble(i)); };
    Array<T> in(tabulate(stride * 384, pixel));
    for (u32 skipped : {0, 1}) {
        Array<T> out(stride * 384, 0xff);
        one_channel<T, stride><<<3, 128>>>(in, out, skipped);
        EXPECT_EACH(out, i % stride == 1 && scramble(i / stride) % 4 >= skipped ? pixel(i - 1) + 3 * pixel(i) : -1);
    }
}

CASE(layouts_channels) {
    check_channel<u8, 2>(), check_channel<u8, 3>(), check_channel<u8, 7>(), check_channel<u8, 20>();
    check_channel<u16, 2>(), check_channel<u16, 3>(), check_channel<u16, 5>();
}

template <class T, u32 size> __global__ void look_up(const T *table, u32 *out) {
    __shared__ T copy[size];
    for (u32 i = threadIdx.x; i < size; i += blockDim.x) copy[i] = table[i];
    __syncthreads();
    u32 key = scramble(global_index());
    if (key & 1 << 30) out[global_index()] = table[key % size] + 3 * copy[(key >> 12) % size];
}

template <class T, u32 size> void check_table() {
    auto entry = [](u32 i) { return T(scramble(i % size + 77)); };
    Array<T> table(tabulate(size, entry));
    Array<u32> out(512);
    look_up<T, size><<<4, 128>>>(table, out);
    EXPECT_EACH(out, scramble(i) & 1 << 30 ? entry(scramble(i)) + 3 * entry(scramble(i) >> 12) : 0);
}

CASE(layouts_tables) {
    check_table<u8, 64>(), check_table<u8, 256>(), check_table<u16, 512>();
    check_table<u32, 8>(), check_table<u32, 32>(), check_table<u32, 256>(), check_table<u32, 512>();
}

template <class T> __global__ void sum_records(const T *records, u32 *out) {
    u32 key = scramble(global_index());
    const T *record = records + key % 500;
    if (key & 1 << 30) out[global_index()] = record[0] + 3 * record[1] + 5 * record[3] + 7 * record[4] + 11 * record[5];
}

template <class T> void check_records() {
    Array<T> records(tabulate(505, [](u32 i) { return T(i * i); }));
    Array<u32> out(512);
    sum_records<T><<<4, 128>>>(records, out);
    auto field = [](u32 i, u32 skip) { return (scramble(i) % 500 + skip) * (scramble(i) % 500 + skip); };
    EXPECT_EACH(out, scramble(i) & 1 << 30
                         ? field(i, 0) + 3 * field(i, 1) + 5 * field(i, 3) + 7 * field(i, 4) + 11 * field(i, 5)
                         : 0);
}

CASE(layouts_records) { check_records<float>(), check_records<double>(); }

// Operands of all lengths, with dividends at and just below multiples of their divisors.
BOTH u64 quotients(u32 i) {
    u64 bits = u64(scramble(i)) << 32 | scramble(~i),
        divisor = (u64(scramble(3 * i)) << 32 | scramble(5 * i)) >> i % 64 | 1 << i % 3;
    u64 dividend = i & 64 ? bits : bits / divisor * divisor - (i >> 7 & 1);
    s64 negated = i & 256 ? -s64(divisor >> 1) - 2 : s64(divisor >> 1) + 2;
    u32 small = u32(dividend) & 0x1fffff, narrow = u32(divisor) | 1;
    u32 near = (small / narrow * narrow - (i >> 7 & 1)) & 0x1fffff;
    return dividend / divisor + 3 * (bits % divisor) + 5 * u64(s64(dividend) / negated) + 7 * u64(s64(bits) % negated) +
           11 * (near / narrow) + 13 * (small % narrow) + 17 * u32(s32(near) / (s32(negated) | 1));
}

__global__ void divide(u64 *out) { out[global_index()] = quotients(global_index()); }

CASE(layouts_divisions) {
    Array<u64> out(256 * 200);
    divide<<<200, 256>>>(out);
    EXPECT_EACH(out, quotients(i));
}

BOTH u8 mixed_bytes(const u8 *in, u32 i, u8 bound) {
    u8 a = in[i], b = in[i + 1], c = in[i + 70];
    u8 low = a < b ? a : b, high = b > c ? b : c;
    return low > bound ? (high & 15) + (a & 0x70) : high == c ? a ^ c : low;
}

__global__ void mix_bytes(u32 width, const u8 *in, u8 bound, u8 *out, u32 *wide) {
    u32 x = blockIdx.x * blockDim.x + threadIdx.x, i = threadIdx.y * width + x;
    if (x >= width) return;
    u8 mixed = mixed_bytes(in, i, bound);
    out[i] = mixed, wide[i] = mixed * 1000;
}

CASE(layouts_packed_bytes) {
    const u32 width = 301;
    auto pixels = tabulate(9 * width, [](u32 i) { return u8(scramble(i)); });
    Array<u8> in(pixels);
    for (dim3 block : {dim3(128), dim3(96), dim3(32, 4), dim3(16, 8), dim3(8, 8), dim3(16), dim3(20), dim3(100)}) {
        Array<u8> out(8 * width);
        Array<u32> wide(8 * width);
        mix_bytes<<<width / block.x + 1, block>>>(width, in, 130, out, wide);
        EXPECT_EACH(out, i / width < block.y ? mixed_bytes(pixels.data(), i, 130) : 0);
        EXPECT_EACH(wide, i / width < block.y ? mixed_bytes(pixels.data(), i, 130) * 1000 : 0);
    }
}

// Through shared and local memory, which idle lanes must leave alone.
__global__ void mirror_tiles(u32 width, const s16 *in, s32 *out) {
    extern __shared__ s32 tile[];
    u32 x = blockIdx.x * blockDim.x + threadIdx.x, row = threadIdx.z * blockDim.y + threadIdx.y;
    s32 own[5];
    for (u32 k = 0; k < width % 7; k++) own[k] = abs(in[row * width + x + k]);
    tile[row * blockDim.x + threadIdx.x] = own[x % 4];
    __syncthreads();
    out[row * width + x] = tile[row * blockDim.x + blockDim.x - 1 - threadIdx.x] + in[row * width + x];
}

CASE(layouts_odd_rows) {
    const u32 width = 600;
    auto sample = [](u32 i) { return s16(scramble(i)); };
    Array<s16> in(tabulate(30 * width + 5, sample));
    for (dim3 block : {dim3(20, 20), dim3(10, 10), dim3(4, 4, 4), dim3(5, 3), dim3(30, 30), dim3(50, 2), dim3(3, 9)}) {
        Array<s32> out(block.y * block.z * width);
        mirror_tiles<<<width / block.x, block, 4 * block.x * block.y * block.z>>>(width, in, out);
        auto mirrored = [&](u32 i) { return i + block.x - 1 - 2 * (i % block.x); };
        EXPECT_EACH(out, abs(sample(mirrored(i) + mirrored(i) % 4)) + sample(i));
    }
}
