// What the self-checking programs share: named cases, checks and device arrays.
//
// With no argument a program runs each case in a process of its own, and prints only failures. Arguments select the
// cases whose names start with them; a single selected case runs in the main process, which suits a debugger.
#pragma once

#include <cuda_runtime.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <type_traits>
#include <vector>

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = unsigned long long;
using s8 = int8_t;
using s16 = int16_t;
using s32 = int32_t;
using s64 = long long;

#define BOTH __host__ __device__ inline
constexpr u32 all_lanes = 0xffffffff;

struct Case {
    const char *name;
    void (*run)();
};
static std::vector<Case> cases;
static const char *current_case;
static int failures;

#define CASE(name)                                                                                                     \
    static void case_##name();                                                                                         \
    static bool added_##name = (cases.push_back({#name, case_##name}), true);                                          \
    static void case_##name()

__attribute__((format(printf, 1, 2))) inline void fail(const char *format, ...) {
    if (++failures > 40) return;
    va_list arguments;
    va_start(arguments, format);
    printf("FAIL %s: ", current_case);
    vprintf(format, arguments);
    puts("");
    fflush(stdout);
    va_end(arguments);
}

template <class A, class B> bool expect_equal(A actual, B expected, const char *what, int line, long index = -1) {
    if (actual == A(expected)) return true;
    char at[32] = "";
    if (index >= 0) snprintf(at, sizeof at, "[%ld]", index);
    if (std::is_floating_point<A>::value)
        fail("line %d: %s%s is %.17g, not %.17g", line, what, at, double(actual), double(A(expected)));
    else fail("line %d: %s%s is %#llx, not %#llx", line, what, at, u64(actual), u64(A(expected)));
    return false;
}

// Later checks would only repeat an unexpected status, so it ends the case.
inline void expect_status(int actual, int expected, const char *what, int line) {
    if (actual == expected) return;
    fail("line %d: %s gave status %d, not %d", line, what, actual, expected);
    exit(1);
}

#define EXPECT(...) ((__VA_ARGS__) ? (void)0 : fail("line %d: %s is false", __LINE__, #__VA_ARGS__))
#define EXPECT_EQ(actual, ...) expect_equal(actual, (__VA_ARGS__), #actual, __LINE__)
#define EXPECT_STATUS(call, status) expect_status(call, status, #call, __LINE__)
#define OK(...) expect_status((__VA_ARGS__), 0, #__VA_ARGS__, __LINE__)
// Checks the latest launch and waits for it.
#define FINISH() (OK(cudaGetLastError()), OK(cudaDeviceSynchronize()))

// Compares each element of a device array with an expression in its index, `i`.
#define EXPECT_EACH(array, ...)                                                                                        \
    do {                                                                                                               \
        FINISH();                                                                                                      \
        auto values_ = (array).read();                                                                                 \
        for (u32 i = 0; i < values_.size(); i++)                                                                       \
            if (!expect_equal(values_[i], (__VA_ARGS__), #array, __LINE__, i)) break;                                  \
    } while (0)

// Device memory in which every byte starts as `fill`.
template <class T> struct Array {
    T *pointer;
    size_t size;

    explicit Array(size_t size, int fill = 0) : size(size) {
        OK(cudaMalloc(&pointer, size * sizeof(T)));
        OK(cudaMemset(pointer, fill, size * sizeof(T)));
    }
    Array(const std::vector<T> &values) : Array(values.size()) {
        OK(cudaMemcpy(pointer, values.data(), size * sizeof(T), cudaMemcpyHostToDevice));
    }
    Array(const Array &) = delete;
    ~Array() { cudaFree(pointer); }
    operator T *() const { return pointer; }

    std::vector<T> read() const {
        std::vector<T> values(size);
        OK(cudaMemcpy(values.data(), pointer, size * sizeof(T), cudaMemcpyDeviceToHost));
        return values;
    }
};

// A fixed pseudo-random function of its argument.
BOTH u32 scramble(u32 x) {
    x = (x + 0x9e3779b9) * 0x85ebca6b;
    x = (x ^ x >> 15) * 0xc2b2ae35;
    return x ^ x >> 13;
}

template <class F> auto tabulate(size_t size, F element) {
    std::vector<decltype(element(0u))> values(size);
    for (u32 i = 0; i < size; i++) values[i] = element(i);
    return values;
}

#ifdef __CUDACC__
inline __device__ u32 global_index() { return blockIdx.x * blockDim.x + threadIdx.x; }
#endif

static int run_case(const Case &chosen) {
    current_case = chosen.name;
    alarm(300);
    chosen.run();
    return failures != 0;
}

int main(int argc, char **argv) {
    std::vector<Case> chosen;
    for (const Case &each : cases) {
        bool wanted = argc == 1;
        for (int i = 1; i < argc; i++) wanted |= !strncmp(each.name, argv[i], strlen(argv[i]));
        if (wanted) chosen.push_back(each);
    }
    if (chosen.size() == 1) return run_case(chosen[0]);
    if (chosen.empty()) {
        puts("No case has such a name. There are:");
        for (const Case &each : cases) puts(each.name);
        return 2;
    }
    int failed = 0;
    for (const Case &each : chosen) {
        pid_t child = fork();
        if (child == 0) return run_case(each);
        int status = -1;
        waitpid(child, &status, 0);
        if (WIFSIGNALED(status)) printf("FAIL %s: %s\n", each.name, strsignal(WTERMSIG(status)));
        fflush(stdout);
        failed |= status != 0;
    }
    return failed;
}
