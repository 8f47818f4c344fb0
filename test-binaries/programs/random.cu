// cuRAND's device API gives the numbers that the same header gives on the host, and that our host API gives.
#include "check.h"

#define QUALIFIERS static __forceinline__ __host__ __device__
#include <curand_kernel.h>
#include <dlfcn.h>

struct Draws {
    u32 bits;
    float uniform, normal;
    double precise;
};

template <class State> BOTH Draws draw(u32 thread) {
    State state;
    curand_init(1234, thread, 3 * thread, &state);
    return {curand(&state), curand_uniform(&state), curand_normal(&state), curand_normal_double(&state)};
}

template <class State> __global__ void draw_each(Draws *out) { out[global_index()] = draw<State>(global_index()); }

template <class State> void check_generator() {
    Array<Draws> out(80);
    draw_each<State><<<2, 40>>>(out);
    FINISH();
    auto draws = out.read();
    for (u32 t = 0; t < 80; t++) {
        Draws expected = draw<State>(t);
        EXPECT_EQ(draws[t].bits, expected.bits);
        // The device fuses multiplications and approximates sines, which the host does not.
        EXPECT(fabsf(draws[t].uniform - expected.uniform) <= 0x1p-23f);
        EXPECT(fabsf(draws[t].normal - expected.normal) < 1e-4f);
        EXPECT(fabs(draws[t].precise - expected.precise) < 1e-12);
    }
}

CASE(xorwow) { check_generator<curandStateXORWOW>(); }
CASE(philox) { check_generator<curandStatePhilox4_32_10>(); }
CASE(mrg32k3a) { check_generator<curandStateMRG32k3a>(); }

#define HOST_API(name, ...)                                                                                            \
    EXPECT_EQ(((decltype(name) *)dlsym(dlopen("libcurand.so.10", RTLD_LAZY), #name))(__VA_ARGS__), 0)

__global__ void draw_discrete(u32 *out, curandDiscreteDistribution_t distribution) {
    curandStateXORWOW state;
    curand_init(0, global_index(), 0, &state);
    out[global_index()] = curand_discrete(&state, distribution);
}

CASE(poisson_numbers_of_both_apis) {
    curandDiscreteDistribution_t distribution;
    curandGenerator_t generator;
    Array<u32> from_kernel(40), from_library(40);
    HOST_API(curandCreatePoissonDistribution, 900, &distribution);
    HOST_API(curandCreateGenerator, &generator, CURAND_RNG_PSEUDO_XORWOW);
    HOST_API(curandGeneratePoisson, generator, from_library, 40, 900);
    draw_discrete<<<1, 40>>>(from_kernel, distribution);
    FINISH();
    auto expected = from_kernel.read();
    EXPECT_EACH(from_library, expected[i]);
    HOST_API(curandDestroyGenerator, generator);
    HOST_API(curandDestroyDistribution, distribution);
}
