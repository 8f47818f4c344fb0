// Half, bfloat16 and fp8 types against the host versions in CUDA's headers, and wmma against plain loops.
#include "check.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <mma.h>

template <class T> BOTH u32 bits_of(T value) {
    u32 bits = 0;
    memcpy(&bits, &value, sizeof value);
    return float(value) != float(value) ? ~0u : bits;
}

// Arithmetic and conversions on the value whose bits are `code`, and on one other.
template <class T> BOTH u32 exercise(u32 code) {
    u16 codes[] = {u16(code), u16(scramble(code) % 2 ? scramble(code) : code + 77)};
    T a, b;
    memcpy(&a, &codes[0], 2), memcpy(&b, &codes[1], 2);
    float near = float(a) * 1.0004f;
    u32 results[] = {bits_of(a + b),
                     bits_of(a * b),
                     bits_of(__hmax(a, b)),
                     bits_of(-a),
                     bits_of(float(a)),
                     bits_of(T(near)),
                     bits_of(T(double(near) * (1 + 0x1p-30))),
                     bits_of(T(int(code * 3))),
                     a < b,
                     u32(int(a)),
                     bits_of(__nv_fp8_e4m3(near)),
                     bits_of(__nv_fp8_e5m2(a))};
    u32 hash = 0;
    for (u32 result : results) hash = scramble(hash + result);
    return hash;
}

template <class T> __global__ void exercise_each(u32 *out) { out[global_index()] = exercise<T>(global_index()); }

template <class T> void check_every_value() {
    Array<u32> out(65536);
    exercise_each<T><<<256, 256>>>(out);
    EXPECT_EACH(out, exercise<T>(i));
}

CASE(every_half) { check_every_value<half>(); }
CASE(every_bfloat16) { check_every_value<nv_bfloat16>(); }

using namespace nvcuda::wmma;

// Two warps each multiply a tile of A, stored by rows, by a tile of B, stored by columns, and double the result.
template <int m, int n, int k, class Input, class Stored, class Sum>
__global__ void multiply(const Stored *a, const Stored *b, Sum *c) {
    fragment<matrix_a, m, n, k, Input, row_major> from_a;
    fragment<matrix_b, m, n, k, Input, col_major> from_b;
    fragment<accumulator, m, n, k, Sum> total;
    load_matrix_sync(total, c + threadIdx.y * 32 * 32, 32, mem_row_major);
    for (int start = 0; start < 32; start += k) {
        load_matrix_sync(from_a, a + threadIdx.y * 32 * 32 + start, 32);
        load_matrix_sync(from_b, b + start, 32);
        mma_sync(total, from_a, from_b, total);
    }
    for (int i = 0; i < total.num_elements; i++) total.x[i] = total.x[i] + total.x[i];
    store_matrix_sync(c + threadIdx.y * 32 * 32, total, 32, mem_row_major);
}

template <int m, int n, int k, class Input, class Sum, class Stored = Input> void check_product() {
    auto small = [](u32 i) { return int(scramble(i) % 7) - 3; };
    Array<Stored> a(tabulate(2048, [&](u32 i) { return Stored(small(i)); })),
        b(tabulate(1024, [&](u32 i) { return Stored(small(~i)); }));
    Array<Sum> c(tabulate(2048, [&](u32 i) { return Sum(small(5 * i)); }));
    multiply<m, n, k, Input><<<1, dim3(32, 2)>>>(a.pointer, b.pointer, c.pointer);
    FINISH();
    auto results = c.read();
    for (u32 i = 0; i < 2048; i++) {
        int total = small(5 * i);
        for (u32 j = 0; j < 32; j++) total += small(i / 32 * 32 + j) * small(~(i % 32 * 32 + j));
        if (!EXPECT_EQ(double(results[i]), i / 32 % 32 < m && i % 32 < n ? 2 * total : small(5 * i))) break;
    }
}

CASE(wmma) {
    check_product<16, 16, 16, half, float>();
    check_product<32, 8, 16, half, half>();
    check_product<8, 32, 16, nv_bfloat16, float>();
    check_product<16, 16, 8, precision::tf32, float, float>();
    check_product<8, 8, 4, double, double>();
}
