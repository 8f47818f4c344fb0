// Usage: libraries [NAME]
// Times cuBLAS beside OpenBLAS and cuFFT beside FFTW, each on all cores. With no argument, lists the names.
#include <cblas.h>
#include <cublas_v2.h>
#include <cufft.h>
#include <fftw3.h>
#include <unistd.h>

#include <functional>

#include "measure.h"

using Work = std::function<void()>;
static std::string row;
static cublasHandle_t handle;

// The same values on the host and on the device.
template <class T> struct Twin {
    std::vector<T> host;
    T *device;

    explicit Twin(size_t count, T scale = 1) : host(count) {
        for (T &value : host) value = T(int(random_bits() % 17) - 8) / 8 * scale;
        REQUIRE(cudaMalloc(&device, count * sizeof(T)));
        REQUIRE(cudaMemcpy(device, host.data(), count * sizeof(T), cudaMemcpyHostToDevice));
    }

    void expect_same(double tolerance) {
        std::vector<T> values(host.size());
        REQUIRE(cudaMemcpy(values.data(), device, values.size() * sizeof(T), cudaMemcpyDeviceToHost));
        expect_values(values, tolerance, [&](size_t i) { return host[i]; });
    }
};

// Short calls are timed in runs, as programs queue them. The two sides take turns, and their threads get time to sleep.
static void compare(double operations, Work ours, Work peer) {
    int calls = std::clamp(2e8 / operations, 1.0, 1000.0);
    auto time = [&](const char *column, Work work) {
        double best = best_microseconds([&] {
            for (int call = 0; call < calls; call++) work();
            REQUIRE(cudaDeviceSynchronize());
        });
        report(row, column, best / calls);
        usleep(150000);
    };
    for (int turn = 0; turn < 2; turn++) time("softwarp", ours), time("peer", peer);
}

struct Product {
    int m, n, k;
    bool transposed = false;
    int batches = 1;

    int leading() const { return transposed ? k : m; }
    double operations() const { return 2.0 * m * n * k * batches; }
    cublasOperation_t op() const { return transposed ? CUBLAS_OP_T : CUBLAS_OP_N; }

    template <class T, class Gemm> void on_host(Gemm gemm, Twin<T> &a, Twin<T> &b, Twin<T> &c) const {
        for (size_t i = 0; i < batches; i++)
            gemm(CblasColMajor, transposed ? CblasTrans : CblasNoTrans, CblasNoTrans, m, n, k, 1, &a.host[i * m * k],
                 leading(), &b.host[i * k * n], k, 0, &c.host[i * m * n], m);
    }
};

template <class T, class Ours, class Peer> Work gemm(Ours ours, Peer peer, Product p) {
    return [=] {
        Twin<T> a(p.m * p.k * p.batches), b(p.k * p.n * p.batches), c(p.m * p.n * p.batches);
        const T one = 1, zero = 0;
        auto on_device = [&] {
            REQUIRE(ours(handle, p.op(), CUBLAS_OP_N, p.m, p.n, p.k, &one, a.device, p.leading(), p.m * p.k, b.device,
                         p.k, p.k * p.n, &zero, c.device, p.m, p.m * p.n, p.batches));
        };
        compare(p.operations(), on_device, [&] { p.on_host(peer, a, b, c); });
        c.expect_same(1e-5);
    };
}

static Work sgemm(Product p) { return gemm<float>(cublasSgemmStridedBatched, cblas_sgemm, p); }
static Work dgemm(Product p) { return gemm<double>(cublasDgemmStridedBatched, cblas_dgemm, p); }

// OpenBLAS multiplies the same values as floats.
template <class Half> Work half_gemm(cudaDataType type, Product p) {
    return [=] {
        Twin<float> a(p.m * p.k), b(p.k * p.n), c(p.m * p.n);
        for (Twin<float> *factor : {&a, &b}) {
            std::vector<Half> halves(factor->host.begin(), factor->host.end());
            REQUIRE(cudaMemcpy(factor->device, halves.data(), 2 * halves.size(), cudaMemcpyHostToDevice));
        }
        const float one = 1, zero = 0;
        auto on_device = [&] {
            REQUIRE(cublasGemmEx(handle, p.op(), CUBLAS_OP_N, p.m, p.n, p.k, &one, a.device, type, p.leading(),
                                 b.device, type, p.k, &zero, c.device, CUDA_R_32F, p.m, CUBLAS_COMPUTE_32F,
                                 CUBLAS_GEMM_DEFAULT));
        };
        compare(p.operations(), on_device, [&] { p.on_host(cblas_sgemm, a, b, c); });
        c.expect_same(1e-5);
    };
}

static Work sgemv(int n, bool transposed) {
    return [=] {
        Twin<float> a(n * n), x(n), y(n);
        const float one = 1, zero = 0;
        auto on_device = [&] {
            REQUIRE(cublasSgemv(handle, cublasOperation_t(transposed), n, n, &one, a.device, n, x.device, 1, &zero,
                                y.device, 1));
        };
        compare(16.0 * n * n, on_device, [&] {
            cblas_sgemv(CblasColMajor, transposed ? CblasTrans : CblasNoTrans, n, n, 1, a.host.data(), n, x.host.data(),
                        1, 0, y.host.data(), 1);
        });
        y.expect_same(1e-5);
    };
}

// Adds a vector and takes it away again.
static Work saxpy(int n) {
    return [=] {
        Twin<float> x(n), y(n);
        const float factors[] = {1, -1};
        auto on_device = [&] {
            for (const float &factor : factors) REQUIRE(cublasSaxpy(handle, n, &factor, x.device, 1, y.device, 1));
        };
        compare(100.0 * n, on_device, [&] {
            for (float factor : factors) cblas_saxpy(n, factor, x.host.data(), 1, y.host.data(), 1);
        });
        y.expect_same(0);
    };
}

static Work ddot(int n) {
    return [=] {
        Twin<double> x(n), y(n);
        double ours, peer;
        compare(
            100.0 * n, [&] { REQUIRE(cublasDdot(handle, n, x.device, 1, y.device, 1, &ours)); },
            [&] { peer = cblas_ddot(n, x.host.data(), 1, y.host.data(), 1); });
        REQUIRE(ours != peer);
    };
}

static Work dsyrk(int n) {
    return [=] {
        Twin<double> a(n * n), c(n * n);
        const double one = 1, zero = 0;
        auto on_device = [&] {
            REQUIRE(
                cublasDsyrk(handle, CUBLAS_FILL_MODE_LOWER, CUBLAS_OP_N, n, n, &one, a.device, n, &zero, c.device, n));
        };
        compare(1.0 * n * n * n, on_device, [&] {
            cblas_dsyrk(CblasColMajor, CblasLower, CblasNoTrans, n, n, 1, a.host.data(), n, 0, c.host.data(), n);
        });
        c.expect_same(0);
    };
}

// A product with a triangle, and the solve that undoes it.
static Work dtrmm_dtrsm(int n) {
    return [=] {
        Twin<double> a(n * n, 1.0 / n), b(n * n);
        const double one = 1;
        auto on_device = [&] {
            auto call = [&](auto routine, auto... result) {
                REQUIRE(routine(handle, CUBLAS_SIDE_LEFT, CUBLAS_FILL_MODE_LOWER, CUBLAS_OP_N, CUBLAS_DIAG_UNIT, n, n,
                                &one, a.device, n, b.device, n, result...));
            };
            call(cublasDtrmm, b.device, n), call(cublasDtrsm);
        };
        compare(2.0 * n * n * n, on_device, [&] {
            for (auto routine : {cblas_dtrmm, cblas_dtrsm})
                routine(CblasColMajor, CblasLeft, CblasLower, CblasNoTrans, CblasUnit, n, n, 1, a.host.data(), n,
                        b.host.data(), n);
        });
        b.expect_same(1e-9);
    };
}

static Work fft(cufftType type, std::vector<int> sizes, int batches) {
    return [=]() mutable {
        int rank = sizes.size(), count = 1;
        for (int size : sizes) count *= size;
        int results = type == CUFFT_R2C ? count / sizes.back() * (sizes.back() / 2 + 1) : count;
        Twin<float> in(2 * count * batches), out(2 * results * batches);
        auto [from, to] = std::pair((fftwf_complex *)in.host.data(), (fftwf_complex *)out.host.data());
        const auto values = in.host;
        fftwf_plan peer = type == CUFFT_R2C
                              ? fftwf_plan_many_dft_r2c(rank, sizes.data(), batches, in.host.data(), nullptr, 1, count,
                                                        to, nullptr, 1, results, FFTW_MEASURE)
                              : fftwf_plan_many_dft(rank, sizes.data(), batches, from, nullptr, 1, count, to, nullptr,
                                                    1, count, FFTW_FORWARD, FFTW_MEASURE);
        std::copy(values.begin(), values.end(), in.host.begin());
        cufftHandle plan;
        REQUIRE(cufftPlanMany(&plan, rank, sizes.data(), nullptr, 0, 0, nullptr, 0, 0, type, batches));
        auto on_device = [&] {
            auto result = (cufftComplex *)out.device;
            REQUIRE(type == CUFFT_R2C ? cufftExecR2C(plan, in.device, result)
                                      : cufftExecC2C(plan, (cufftComplex *)in.device, result, CUFFT_FORWARD));
        };
        compare(100.0 * count * batches, on_device, [&] { fftwf_execute(peer); });
        out.expect_same(1e-5 * sqrt(count));
    };
}

int main(int argc, char **argv) {
    const std::pair<const char *, Work> rows[] = {
        {"sgemm_1024", sgemm({1024, 1024, 1024})},
        {"sgemm_2048", sgemm({2048, 2048, 2048})},
        {"sgemm_3001_transposed", sgemm({3001, 3001, 3001, true})},
        {"dgemm_1024", dgemm({1024, 1024, 1024})},
        {"dgemm_2048", dgemm({2048, 2048, 2048})},
        {"dgemm_1500_transposed", dgemm({1500, 1500, 1500, true})},
        {"sgemm_32", sgemm({32, 32, 32})},
        {"sgemm_64", sgemm({64, 64, 64})},
        {"sgemm_200", sgemm({200, 200, 200})},
        {"sgemm_4096x8x1024", sgemm({4096, 8, 1024})},
        {"sgemm_4096x8x1024_transposed", sgemm({4096, 8, 1024, true})},
        {"sgemm_16x16x100000", sgemm({16, 16, 100000})},
        {"sgemm_8_batch_of_4000", sgemm({8, 8, 8, false, 4000})},
        {"sgemm_48_batch_of_500", sgemm({48, 48, 48, false, 500})},
        {"gemm_f16_1024", half_gemm<__half>(CUDA_R_16F, {1024, 1024, 1024, true})},
        {"gemm_f16_4096x16x1024", half_gemm<__half>(CUDA_R_16F, {4096, 16, 1024, true})},
        {"gemm_bf16_1024", half_gemm<__nv_bfloat16>(CUDA_R_16BF, {1024, 1024, 1024, true})},
        {"sgemv_256", sgemv(256, false)},
        {"sgemv_256_transposed", sgemv(256, true)},
        {"sgemv_4096", sgemv(4096, false)},
        {"sgemv_4096_transposed", sgemv(4096, true)},
        {"saxpy_1000000_twice", saxpy(1000000)},
        {"ddot_1000000", ddot(1000000)},
        {"dsyrk_1024", dsyrk(1024)},
        {"dtrmm_dtrsm_1024", dtrmm_dtrsm(1024)},
        {"fft_4096", fft(CUFFT_C2C, {4096}, 1)},
        {"fft_262144", fft(CUFFT_C2C, {262144}, 1)},
        {"fft_1000_batch_of_500", fft(CUFFT_C2C, {1000}, 500)},
        {"fft_1024x1024", fft(CUFFT_C2C, {1024, 1024}, 1)},
        {"fft_real_512_batch_of_1000", fft(CUFFT_R2C, {512}, 1000)},
        {"fft_real_60x60x60", fft(CUFFT_R2C, {60, 60, 60}, 1)},
    };
    alarm(300);
    for (auto &[name, measure] : rows) {
        row = name;
        if (argc == 1) puts(name);
        if (argc == 1 || row != argv[1]) continue;
        REQUIRE(cublasCreate(&handle));
        fftwf_init_threads();
        fftwf_plan_with_nthreads(openblas_get_num_threads());
        measure();
    }
}
