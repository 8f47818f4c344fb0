// cuRAND's device API gives the numbers that the same header gives on the host.
#include "check.h"

#define QUALIFIERS static __forceinline__ __host__ __device__
#include <curand_kernel.h>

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
