// Built with machine code only, so that Softwarp has nothing to run.
#include "capture.h"

__global__ void set(u32 *value) { *value = 1; }

CASE(launch_says_how_to_rebuild) {
    Array<u32> value(1);
    std::string text = capture(STDERR_FILENO, [&] {
        for (int launch = 0; launch < 2; launch++) {
            set<<<1, 1>>>(value);
            EXPECT_STATUS(cudaGetLastError(), cudaErrorNoKernelImageForDevice);
        }
    });
    expect_one_message(text, {"PTX", "compute_"});
    EXPECT_EACH(value, 0);
}
