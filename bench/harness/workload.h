// A workload makes one kernel's inputs, launches it once and checks the result. The harness then times that launch.
#pragma once

#include "runtime.h"

#include <memory>

// A device array, with the values that it started from.
template <class T> struct Buffer {
    std::vector<T> initial;
    void *handle;

    const T &operator[](size_t i) const { return initial[i]; }
    template <class As> explicit operator As *() const { return static_cast<As *>(handle); }
};

class Run {
    std::vector<std::shared_ptr<void>> argument_values;

    template <class T> void add_argument(T value) {
        argument_values.push_back(std::make_shared<T>(value));
        call.arguments.push_back(argument_values.back().get());
        call.sizes.push_back(sizeof(T));
    }

  public:
    Runtime &runtime;
    bool large;
    Call call;
    double first_launch = 0;

    Run(Runtime &runtime, bool large) : runtime(runtime), large(large) {}

    int size(int if_small, int if_large) const { return large ? if_large : if_small; }

    template <class Element> auto buffer(size_t count, Element element) {
        auto values = tabulate(count, element);
        void *handle = runtime.upload(values.data(), count * sizeof values[0]);
        return Buffer<decltype(element(0))>{std::move(values), handle};
    }
    template <class T> Buffer<T> zeros(size_t count) {
        return buffer(count, [](size_t) { return T(); });
    }
    template <class T = float> Buffer<T> reals(size_t count, float low = -1, float high = 1) {
        return buffer(count, [=](size_t) { return T(random_float(low, high)); });
    }
    template <class T = int> Buffer<T> integers(size_t count, u32 below) {
        return buffer(count, [=](size_t) { return T(u64(random_bits()) * below >> 32); });
    }

    template <class... Parameters, class... Arguments>
    void launch(void (*kernel)(Parameters...), dim3 grid, dim3 block, const Arguments &...arguments) {
        call = {(const void *)kernel, grid, block};
        (add_argument(static_cast<Parameters>(arguments)), ...);
        first_launch = microseconds([&] { repeat(); });
    }

    void repeat() {
        runtime.launch(call);
        runtime.wait();
    }

    template <class T> std::vector<T> read(const Buffer<T> &buffer) {
        std::vector<T> values(buffer.initial.size());
        runtime.download(values.data(), buffer.handle, values.size() * sizeof(T));
        return values;
    }

    // `tolerance` is relative for values above 1, and absolute below.
    template <class T, class Expected> void expect(const Buffer<T> &buffer, double tolerance, Expected expected) {
        expect_values(read(buffer), tolerance, expected);
    }
};

struct Workload {
    const char *name, *file;
    void (*set_up)(Run &);
};
static std::vector<Workload> workloads;

// Follows the kernel of the same name. OpenCL compiles the file up to this line.
#define WORKLOAD(name)                                                                                                 \
    static void set_up_##name(Run &run);                                                                               \
    static bool added_##name = (workloads.push_back({#name, __FILE__, set_up_##name}), true);                          \
    static void set_up_##name(Run &run)

inline int blocks(int count, int block_size) { return (count + block_size - 1) / block_size; }

// The sum of `term(0)` to `term(count - 1)`, for reference results.
template <class Term> double sum(int count, Term term) {
    double total = 0;
    for (int i = 0; i < count; i++) total += term(i);
    return total;
}
