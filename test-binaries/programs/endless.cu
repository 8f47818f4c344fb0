// Starts a kernel that never ends, and interrupts itself as Ctrl-C would.
#include <csignal>
#include <unistd.h>

__global__ void spin(volatile int *flag) {
    while (!*flag) {
    }
}

int main() {
    int *flag;
    if (cudaMalloc(&flag, 4) || cudaMemset(flag, 0, 4)) return 1;
    spin<<<64, 64>>>(flag);
    // The handler must run on this thread, and `exit` must not wait for the kernel.
    signal(SIGINT, [](int) { exit(gettid() == getpid() ? 130 : 2); });
    signal(SIGALRM, [](int) { kill(getpid(), SIGINT); });
    ualarm(200000, 0);
    cudaDeviceSynchronize();
    return 3;
}
