// Usage: huge INSTRUCTIONS
// Times the first launch of a generated kernel that keeps 64 values alive through arithmetic, loads and branches.
#include <unistd.h>

#include <array>

#include "runtime.h"

constexpr int live = 64, threads = 64;

// Writes PTX, and does the same work on the host as it goes.
struct Writer {
    std::string text;
    int instructions = 0;
    std::vector<u32> input = tabulate(live * threads, [](int) { return random_bits(); }), values = input;
    std::array<bool, threads> skipping{};

    template <class... Operands> void line(const char *format, Operands... operands) {
        char buffer[128];
        snprintf(buffer, sizeof buffer, format, operands...);
        text += buffer, text += '\n', instructions++;
    }

    template <class Value> void assign(int target, Value value) {
        for (int t = 0; t < threads; t++)
            if (!skipping[t]) values[target * threads + t] = value(t);
    }

    void operation() {
        int d = random_bits() % live, a = random_bits() % live, b = random_bits() % live;
        auto r = [&](int index, int t) { return values[index * threads + t]; };
        switch (random_bits() % 8) {
        case 0:
            line("ld.global.u32 %%t, [%%in+%d];", a * threads * 4);
            line("add.u32 %%r%d, %%r%d, %%t;", d, d);
            return assign(d, [&](int t) { return r(d, t) + input[a * threads + t]; });
        case 1:
        case 2:
            line("shf.l.wrap.b32 %%r%d, %%r%d, %%r%d, 7;", d, d, d);
            return assign(d, [&](int t) { return r(d, t) << 7 | r(d, t) >> 25; });
        case 3:
        case 4:
            line("mad.lo.u32 %%r%d, %%r%d, %%r%d, %%r%d;", d, a, b, d);
            return assign(d, [&](int t) { return r(a, t) * r(b, t) + r(d, t); });
        default:
            a = a == d ? (a + 1) % live : a;
            line("xor.b32 %%r%d, %%r%d, %%r%d;", d, d, a);
            return assign(d, [&](int t) { return r(d, t) ^ r(a, t); });
        }
    }

    void stretch() {
        for (int i = 0; i < 60; i++) operation();
        int tested = random_bits() % live, label = instructions;
        line("setp.lt.s32 %%p, %%r%d, 0;", tested);
        line("@%%p bra L%d;", label);
        for (int t = 0; t < threads; t++) skipping[t] = values[tested * threads + t] >> 31;
        for (int i = 0; i < 20; i++) operation();
        text += "L" + std::to_string(label) + ":\n";
        skipping = {};
    }

    explicit Writer(int size) {
        text = ".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry huge(.param .u64 data) {\n"
               ".reg .b32 %r<64>, %t;\n.reg .b64 %in;\n.reg .pred %p;\n"
               "ld.param.u64 %in, [data];\nmov.u32 %t, %tid.x;\nmad.wide.u32 %in, %t, 4, %in;\n";
        for (int i = 0; i < live; i++) line("ld.global.u32 %%r%d, [%%in+%d];", i, i * threads * 4);
        while (instructions < size) stretch();
        for (int i = 0; i < live; i++) line("st.global.u32 [%%in+%d], %%r%d;", i * threads * 4, i);
        text += "ret;\n}\n";
    }
};

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    alarm(120);
    Writer writer(atoi(argv[1]));
    Cuda device;
    void *data = device.upload(writer.input.data(), live * threads * 4);
    double time = microseconds([&] {
        cudaLibrary_t library;
        cudaKernel_t kernel;
        REQUIRE(cudaLibraryLoadData(&library, writer.text.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0));
        REQUIRE(cudaLibraryGetKernel(&kernel, library, "huge"));
        Call call{kernel, 1, threads, {&data}};
        device.launch(call);
        device.wait();
    });
    device.download(writer.input.data(), data, live * threads * 4);
    expect_values(writer.input, 0, [&](int i) { return writer.values[i]; });
    report(argv[1], "time", time);
    report(argv[1], "megabytes", peak_resident_megabytes());
}
