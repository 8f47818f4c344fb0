#pragma once

#include "../check.h"

// A case whose body is a function of a thread's number, `i`, and must give on the device what it gives on the host.
#define SAME_ON_HOST(name)                                                                                             \
    BOTH u64 name(u32 i);                                                                                              \
    __global__ void run_##name(u64 *out) { out[global_index()] = name(global_index()); }                               \
    CASE(name) {                                                                                                       \
        Array<u64> out(600);                                                                                           \
        run_##name<<<3, 200>>>(out);                                                                                   \
        EXPECT_EACH(out, name(i));                                                                                     \
    }                                                                                                                  \
    BOTH u64 name(u32 i)
