// Timing and reporting, for every program of the benchmark. A figure is printed as `row<TAB>column<TAB>value`.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <string>
#include <vector>

using u8 = uint8_t;
using u32 = uint32_t;
using u64 = unsigned long long;

inline void require(int status, const char *what) {
    if (status == 0) return;
    fprintf(stderr, "%s gave status %d\n", what, status);
    exit(1);
}
#define REQUIRE(...) require((__VA_ARGS__), #__VA_ARGS__)

inline void report(const std::string &row, const char *column, double value) {
    printf("%s\t%s\t%g\n", row.c_str(), column, value);
    fflush(stdout);
}

template <class Work> double microseconds(Work work) {
    auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
}

// The shortest of as many runs as fit in 80 ms, and of three at least.
template <class Work> double best_microseconds(Work work) {
    double best = INFINITY, spent = 0;
    for (int runs = 0; runs < 3 || spent < 80000; runs++) {
        double time = microseconds(work);
        best = std::min(best, time), spent += time;
    }
    return best;
}

// Ends the program if an element is wrong. Of a long array, about 65,536 evenly spread elements are compared.
template <class T, class Expected>
void expect_values(const std::vector<T> &values, double tolerance, Expected expected) {
    for (size_t i = 0; i < values.size(); i += values.size() / 65537 | 1) {
        T wanted = expected(i);
        if (values[i] == wanted) continue;
        if (tolerance && fabs(double(values[i]) - double(wanted)) <= tolerance * (1 + fabs(double(wanted)))) continue;
        fprintf(stderr, "wrong result: element %zu is %.9g, not %.9g\n", i, double(values[i]), double(wanted));
        exit(1);
    }
}

inline u32 random_bits() {
    static u64 state;
    state = state * 6364136223846793005ull + 1442695040888963407ull;
    return state >> 32;
}

inline float random_float(float low, float high) { return low + (high - low) * (random_bits() >> 8) * 0x1p-24f; }

template <class Element> auto tabulate(size_t count, Element element) {
    std::vector<decltype(element(0))> values(count);
    for (size_t i = 0; i < count; i++) values[i] = element(i);
    return values;
}

inline double peak_resident_megabytes() {
    std::ifstream status("/proc/self/status");
    for (std::string line; getline(status, line);)
        if (line.rfind("VmHWM:", 0) == 0) return atof(line.c_str() + 6) / 1024;
    return NAN;
}
