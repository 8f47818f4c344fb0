// Divergent control flow and arithmetic of every width.
#include "same_on_host.h"

SAME_ON_HOST(nested_divergent_loops) {
    u32 total = 0, last = 0;
    for (u32 a = 0; a < i % 7; a++) {
        if (scramble(i + a) % 5 == 0) continue;
        for (last = a; last < 20; last += 1 + i % 3) {
            if (scramble(total) % 16 == 0) break;
            if (scramble(last + i) % 64 == 0) return ~total;
            total = total * 3 + last;
        }
    }
    return u64(total) << 32 | last;
}

SAME_ON_HOST(irreducible_loop) {
    u32 state = i, steps = 0;
    if (i & 1) goto second;
first:
    state = state * 5 + 1;
    if (++steps > 30 || state % 11 == 0) return state;
second:
    state ^= state >> 3;
    if (state & 4) goto first;
    state += ++steps;
    if (steps < 30) goto second;
    return u64(steps) << 32 | state;
}

SAME_ON_HOST(switch_in_a_loop) {
    u32 value = i;
    for (int step = 0; step < 9; step++) switch (scramble(value) % 12) {
        case 0: value += 17; break;
        case 1: value *= 3; // Falls through.
        case 2: value ^= 0x55; break;
        case 3: value = value >> 1 | 1; break;
        case 4: value -= step; continue;
        case 5: value = value / 3 + 99; break;
        case 6: step++; break;
        case 7: return value;
        case 9: value = ~value; break;
        default: value += 2 * step + 1;
        }
    return u64(value) + (1ull << 40);
}

SAME_ON_HOST(narrow_integers) {
    s8 a = scramble(i);
    u8 b = scramble(i + 1) | 1;
    s16 c = scramble(i + 2);
    u16 d = scramble(i + 3) | 1;
    for (u32 k = 0; k < i % 4; k++) a = a * 3 >> 1, b = (b + a) | 1, c = c / b - a, d = (d % b * 259) | 1;
    return u64(u8(a)) | u64(b) << 8 | u64(u16(c < a ? c : -c)) << 16 | u64(d) << 32 | u64(u16(s16(d) >> 3)) << 48;
}

SAME_ON_HOST(wide_integers) {
    u64 a = u64(scramble(i)) << 32 | scramble(~i), b = (a * 0x9e3779b97f4a7c15) >> i % 60 | 1;
    unsigned __int128 product = (unsigned __int128)a * b + i;
    return a / b + (s64(a) % s64(b)) + (s64(a) >> i % 64) + u64(product >> 64) + u64(product % (b + 2)) + a % 1000003;
}

SAME_ON_HOST(exact_floating_point) {
    float x = s32(scramble(i)) * 0x1p-20f, y = fmaf(x, x, 1.5f) / (i + 1);
    double z = fma(double(x), 1e-3, sqrt(double(y)));
    return s64(floor(z * 4096)) + (u64(u32(sqrtf(y))) << 32) + s32(rintf(x)) + u64(fabs(z) * 1e9) + (float(z) < y);
}

SAME_ON_HOST(many_live_values) {
    u32 values[48];
#pragma unroll
    for (int k = 0; k < 48; k++) values[k] = scramble(i + k);
    for (u32 round = 0; round < 1 + i % 3; round++) {
#pragma unroll
        for (int k = 0; k < 48; k++) values[k] += values[(k + 7) % 48] >> 3 ^ values[(k + 29) % 48];
    }
    u64 total = 0;
#pragma unroll
    for (int k = 0; k < 48; k++) total = total * 31 + values[k];
    return total;
}
