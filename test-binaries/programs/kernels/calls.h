// Calls that the compiler does not inline, and the stack.
#include "same_on_host.h"

#include <alloca.h>

struct Mixed {
    u8 tag;
    double weight;
    s16 parts[3];
    u32 count;
};

__host__ __device__ __noinline__ Mixed advance(Mixed value, u32 *calls) {
    value.parts[++*calls % 3] -= value.tag++;
    value.weight += value.count;
    return value;
}

SAME_ON_HOST(structs_by_value) {
    Mixed value{u8(i), 0.5, {1, -2, 3}, i};
    u32 calls = i;
    for (u32 k = 0; k < i % 4; k++) value = advance(value, &calls);
    return u64(value.weight * 2) << 40 | u64(u16(value.parts[0] + 3 * value.parts[1] + 5 * value.parts[2])) << 24 |
           value.tag << 16 | calls;
}

__host__ __device__ __noinline__ u32 fibonacci(u32 n) { return n < 2 ? n : fibonacci(n - 1) + 3 * fibonacci(n - 2); }
__host__ __device__ __noinline__ u32 descend(u32 depth, const u32 *above);
__host__ __device__ __noinline__ u32 relay(u32 depth, const u32 *above) { return descend(depth, above) ^ above[1]; }
__host__ __device__ __noinline__ u32 descend(u32 depth, const u32 *above) {
    u32 here[2] = {above[depth & 1] * 7 + depth, above[0] + 1};
    return depth ? relay(depth - 1, here) + here[0] : here[0];
}

SAME_ON_HOST(recursion) {
    u32 start[2] = {i, 5};
    return u64(fibonacci(i % 7)) << 32 | descend(i % 4, start);
}

BOTH u32 twice(u32 x) { return 2 * x; }
BOTH u32 square(u32 x) { return x * x; }

SAME_ON_HOST(function_pointers) {
    u32 (*const table[])(u32) = {twice, square, scramble};
    u32 value = i;
    for (u32 k = 0; k < 4; k++) value = table[scramble(i + k) % 3](value);
    return value;
}

struct Shape {
    __host__ __device__ virtual u32 area() const = 0;
};
struct Rectangle : Shape {
    u32 width, height;
    __host__ __device__ Rectangle(u32 width, u32 height) : width(width), height(height) {}
    __host__ __device__ u32 area() const override { return width * height; }
};
struct Triangle : Rectangle {
    using Rectangle::Rectangle;
    __host__ __device__ u32 area() const override { return width * height / 2; }
};

SAME_ON_HOST(virtual_calls_and_the_heap) {
    Rectangle *shape = i % 3 ? new Rectangle(i, 7) : new Triangle(i, 9);
    u32 area = shape->area();
    delete shape;
    return area;
}

SAME_ON_HOST(stack_allocation) {
    u32 count = 1 + i % 9, *values = (u32 *)alloca(count * sizeof(u32));
    for (u32 k = 0; k < count; k++) values[k] = scramble(i + k);
    return u64(values[i % count]) + values[count - 1];
}

__device__ u32 (*chosen_function)(u32) = square;
__global__ void apply(u32 (*function)(u32), u32 *out) { out[threadIdx.x] = function(threadIdx.x); }

CASE(function_pointer_through_the_host) {
    u32 (*function)(u32);
    OK(cudaMemcpyFromSymbol(&function, chosen_function, sizeof function));
    Array<u32> out(40);
    apply<<<1, 40>>>(function, out);
    EXPECT_EACH(out, i * i);
}

__global__ void descend_far(u32 *out) {
    u32 start[2] = {threadIdx.x, 5};
    out[threadIdx.x] = descend(100 + threadIdx.x, start);
}

CASE(deep_recursion_with_a_raised_limit) {
    OK(cudaDeviceSetLimit(cudaLimitStackSize, 64 << 10));
    Array<u32> out(40);
    descend_far<<<1, 40>>>(out);
    auto expected = [](u32 t) {
        u32 start[2] = {t, 5};
        return descend(100 + t, start);
    };
    EXPECT_EACH(out, expected(i));
}

__global__ void allocate_lists(u32 **lists) {
    u32 *list = lists[global_index()] = (u32 *)malloc(4 * (1 + threadIdx.x));
    for (u32 k = 0; k <= threadIdx.x; k++) list[k] = k + blockIdx.x;
}

__global__ void sum_and_free_lists(u32 **lists, u32 *out) {
    for (u32 k = 0; k <= threadIdx.x; k++) out[global_index()] += lists[global_index()][k];
    free(lists[global_index()]);
    if (global_index() == 0) out[0] += malloc(1ull << 33) != nullptr;
}

CASE(heap_outlives_a_kernel) {
    Array<u32 *> lists(150);
    Array<u32> out(150);
    allocate_lists<<<3, 50>>>(lists);
    sum_and_free_lists<<<3, 50>>>(lists, out);
    EXPECT_EACH(out, (i % 50 + 1) * (i % 50) / 2 + (i % 50 + 1) * (i / 50));
}
