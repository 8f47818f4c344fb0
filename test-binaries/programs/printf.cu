// Device printf formats as the host's does, and its output arrives whole and in order.
#include "capture.h"

#include <algorithm>
#include <cmath>

#define PRINT_EVERY_FORMAT()                                                                                           \
    printf("plain, 100%%, café\n");                                                                                    \
    printf("%d %i %u %x %X %o %c\n", -1, 2147483647, 4000000000u, 0xbeef, 0xbeef, 8, 'z');                             \
    printf("[%5d] [%-5d] [%05d] [%+d] [% d] [%.3d] [%#x] [%#o]\n", 42, 42, -42, 42, 42, 7, 255, 8);                    \
    printf("%d %lld %hd %llu %ld %lx %hu\n", 1, -9000000000ll, short(-2), ~0ull, 1l << 40, 1ul << 36, 65535);          \
    printf("%f %.2f %10.3f %-8.1f| %e %E %g %G %a\n", 1.5f, 2.675, -3.14159, 0.25, 12345.678, 1e-10, 1e5, 1e-5, 0.75); \
    printf("%f %f %g %.0f %#.0f %.17g\n", double(INFINITY), -0.0, 1e300, 2.5, 3.0, 0.1);                               \
    printf("[%s] [%8s] [%-8s] [%.2s] [%s] %p\n", "text", "right", "left", "cut", "%d%n", (void *)0x1234);              \
    printf("[%*d] [%.*f]\n", 6, 1, 2, 0.126);                                                                          \
    printf("no newline")

__global__ void print_formats() { PRINT_EVERY_FORMAT(); }

template <class Launch> std::string printed_by(Launch launch) {
    cudaError_t status;
    std::string text = capture(STDOUT_FILENO, [&] { launch(), status = cudaDeviceSynchronize(); });
    OK(status);
    return text;
}

void expect_text(const std::string &actual, const std::string &expected) {
    if (actual != expected) fail("printed\n%s\ninstead of\n%s", actual.c_str(), expected.c_str());
}

CASE(formats) {
    expect_text(printed_by([] { print_formats<<<1, 1>>>(); }), capture(STDOUT_FILENO, [] { PRINT_EVERY_FORMAT(); }));
}

__global__ void print_from_some_threads() {
    char name[] = {char('a' + threadIdx.x % 26), 0};
    if (threadIdx.x % 3 == 0)
        printf("block %d thread %d is %s at %.1f\n", blockIdx.x, threadIdx.x, name, threadIdx.x / 2.);
}

CASE(lines_stay_whole) {
    std::string text = printed_by([] { print_from_some_threads<<<20, 50>>>(); });
    EXPECT_EQ(std::count(text.begin(), text.end(), '\n'), 20 * 17);
    for (int t = 0; t < 1000; t++) {
        char line[64];
        snprintf(line, sizeof line, "block %d thread %d is %c at %.1f\n", t / 50, t % 50, 'a' + t % 50 % 26,
                 t % 50 / 2.);
        EXPECT_EQ(contains(text, line), t % 50 % 3 == 0);
    }
}

__global__ void print_number(int number, int *returned) { *returned = printf("%s %d\n", "kernel", number); }

CASE(order_with_the_host) {
    Array<int> returned(1);
    std::string text = printed_by([&] {
        printf("before\n");
        for (int number = 0; number < 3; number++) print_number<<<1, 1>>>(number, returned);
        cudaDeviceSynchronize();
        printf("after\n");
    });
    expect_text(text, "before\nkernel 0\nkernel 1\nkernel 2\nafter\n");
    // Unlike the host's, it returns the number of arguments.
    EXPECT_EACH(returned, 2);
}
