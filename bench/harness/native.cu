// Usage: native [NAME]
// Times what OpenCL has no twin for, beside plain C++ on one thread. With no argument, lists the names.
#include <cuda_fp16.h>
#include <mma.h>
#include <unistd.h>

#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <numeric>

#include "runtime.h"

static Cuda device;
static const char *row;

template <class T> T *upload(const std::vector<T> &values) {
    return (T *)device.upload(values.data(), values.size() * sizeof(T));
}

template <class T> std::vector<T> download(T *buffer, size_t count) {
    std::vector<T> values(count);
    device.download(values.data(), buffer, count * sizeof(T));
    return values;
}

template <class OnDevice, class OnHost> void compare(OnDevice on_device, OnHost on_host) {
    report(row, "softwarp", best_microseconds([&] {
               on_device();
               REQUIRE(cudaGetLastError());
               device.wait();
           }));
    report(row, "native", best_microseconds([&] {
               on_host();
               // Keeps the compiler from dropping repeated stores.
               asm volatile("" ::: "memory");
           }));
}

template <class T> void expect_same(T *buffer, const std::vector<T> &expected, double tolerance = 0) {
    expect_values(download(buffer, expected.size()), tolerance, [&](size_t i) { return expected[i]; });
}

static void copy(cudaMemcpyKind kind) {
    const size_t count = 16 << 20, bytes = 4 * count;
    auto source = tabulate(count, [](int) { return random_bits(); });
    std::vector<u32> target(count), copied(count);
    u32 *from = kind == cudaMemcpyHostToDevice ? source.data() : upload(source);
    u32 *to = kind == cudaMemcpyDeviceToHost ? target.data() : upload(target);
    compare([&] { REQUIRE(cudaMemcpy(to, from, bytes, kind)); }, [&] { memcpy(copied.data(), source.data(), bytes); });
    if (kind != cudaMemcpyDeviceToHost) target = download(to, count);
    expect_values(target, 0, [&](size_t i) { return copied[i]; });
}

static void fill() {
    std::vector<u8> bytes(64 << 20);
    u8 *buffer = upload(bytes);
    compare([&] { REQUIRE(cudaMemset(buffer, 7, bytes.size())); }, [&] { memset(bytes.data(), 7, bytes.size()); });
    expect_same(buffer, bytes);
}

static std::vector<half> random_halves(size_t count) {
    return tabulate(count, [](int) { return __float2half(random_float(-1, 1)); });
}

__global__ void half2_fma(int n, const half2 *a, const half2 *b, half2 *c) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) c[i] = __hfma2(a[i], b[i], a[i]);
}

// The baseline works on floats, since plain C++ has no half type.
static void half_arithmetic() {
    const int n = 2 << 20;
    auto a = random_halves(n), b = random_halves(n);
    std::vector<float> x(a.begin(), a.end()), y(b.begin(), b.end()), z(n);
    half *da = upload(a), *db = upload(b), *dc = upload(a);
    compare([&] { half2_fma<<<n / 512, 256>>>(n / 2, (half2 *)da, (half2 *)db, (half2 *)dc); },
            [&] {
                for (int i = 0; i < n; i++) z[i] = x[i] * y[i] + x[i];
            });
    auto c = download(dc, n);
    expect_values(std::vector<float>(c.begin(), c.end()), 1e-3, [&](int i) { return z[i]; });
}

__global__ void wmma_product(int n, const half *a, const half *b, float *c) {
    using namespace nvcuda::wmma;
    int row = (blockIdx.y * blockDim.y + threadIdx.y) * 16, column = blockIdx.x * 16;
    fragment<matrix_a, 16, 16, 16, half, row_major> from_a;
    fragment<matrix_b, 16, 16, 16, half, row_major> from_b;
    fragment<accumulator, 16, 16, 16, float> total;
    fill_fragment(total, 0);
    for (int k = 0; k < n; k += 16) {
        load_matrix_sync(from_a, a + row * n + k, n);
        load_matrix_sync(from_b, b + k * n + column, n);
        mma_sync(total, from_a, from_b, total);
    }
    store_matrix_sync(c + row * n + column, total, n, mem_row_major);
}

// Each warp computes 16x8 results. `b` is stored by columns.
__global__ void mma_product(int n, const half *a, const half *b, float *c) {
    int group = threadIdx.x / 4, pair = threadIdx.x % 4 * 2;
    int row = (blockIdx.y * blockDim.y + threadIdx.y) * 16 + group, column = blockIdx.x * 8;
    float total[4] = {};
    for (int k = pair; k < n; k += 16) {
        auto at = [&](const half *matrix, int line, int step) { return *(const u32 *)(matrix + line * n + k + step); };
        asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
            : "+f"(total[0]), "+f"(total[1]), "+f"(total[2]), "+f"(total[3])
            : "r"(at(a, row, 0)), "r"(at(a, row + 8, 0)), "r"(at(a, row, 8)), "r"(at(a, row + 8, 8)),
              "r"(at(b, column + group, 0)), "r"(at(b, column + group, 8)));
    }
    for (int i = 0; i < 4; i++) c[(row + i / 2 * 8) * n + column + pair + i % 2] = total[i];
}

static void matrix_product(bool by_wmma) {
    const int n = 256;
    auto a = random_halves(n * n), b = random_halves(n * n);
    std::vector<float> x(a.begin(), a.end()), y(b.begin(), b.end()), z(n * n);
    half *da = upload(a), *db = upload(by_wmma ? b : tabulate(n * n, [&](int i) { return b[i % n * n + i / n]; }));
    float *dc = upload(z);
    auto kernel = by_wmma ? wmma_product : mma_product;
    compare([&] { kernel<<<dim3(n / (by_wmma ? 16 : 8), n / 64), dim3(32, 4)>>>(n, da, db, dc); },
            [&] {
                std::fill(z.begin(), z.end(), 0);
                for (int i = 0; i < n; i++)
                    for (int k = 0; k < n; k++)
                        for (int j = 0; j < n; j++) z[i * n + j] += x[i * n + k] * y[k * n + j];
            });
    expect_same(dc, z, 1e-3);
}

// `on_device` takes CUB's workspace and its size, then the input and output.
template <class OnDevice, class OnHost> void cub_algorithm(int n, int results, OnDevice on_device, OnHost on_host) {
    auto in = tabulate(n, [](int) { return random_bits(); });
    std::vector<u32> out(results);
    u32 *from = upload(in), *to = upload(out);
    void *workspace = nullptr;
    size_t bytes = 0;
    REQUIRE(on_device(workspace, bytes, from, to, n));
    REQUIRE(cudaMalloc(&workspace, bytes));
    compare([&] { REQUIRE(on_device(workspace, bytes, from, to, n)); }, [&] { on_host(in, out); });
    expect_same(to, out);
}

static void cub_reduce() {
    cub_algorithm(
        4 << 20, 1, [](auto &...arguments) { return cub::DeviceReduce::Sum(arguments...); },
        [](auto &in, auto &out) { out[0] = std::accumulate(in.begin(), in.end(), 0u); });
}

static void cub_scan() {
    cub_algorithm(
        2 << 20, 2 << 20, [](auto &...arguments) { return cub::DeviceScan::InclusiveSum(arguments...); },
        [](auto &in, auto &out) { std::partial_sum(in.begin(), in.end(), out.begin()); });
}

static void cub_sort() {
    cub_algorithm(
        1 << 18, 1 << 18, [](auto &...arguments) { return cub::DeviceRadixSort::SortKeys(arguments...); },
        [](auto &in, auto &out) { out = in, std::sort(out.begin(), out.end()); });
}

int main(int argc, char **argv) {
    const std::pair<const char *, void (*)()> rows[] = {
        {"copy_to_device", [] { copy(cudaMemcpyHostToDevice); }},
        {"copy_to_host", [] { copy(cudaMemcpyDeviceToHost); }},
        {"copy_on_device", [] { copy(cudaMemcpyDeviceToDevice); }},
        {"fill", fill},
        {"half2_fma", half_arithmetic},
        {"wmma_product", [] { matrix_product(true); }},
        {"mma_product", [] { matrix_product(false); }},
        {"cub_reduce", cub_reduce},
        {"cub_scan", cub_scan},
        {"cub_sort", cub_sort},
    };
    alarm(120);
    for (auto [name, measure] : rows) {
        row = name;
        if (argc == 1) puts(name);
        else if (!strcmp(argv[1], name)) measure();
    }
}
