// The kernel of old_runtime.cpp.
__global__ void increment(unsigned *values) { ++*values; }

void launch_increment(unsigned *values, cudaStream_t stream) { increment<<<1, 1, 0, stream>>>(values); }
