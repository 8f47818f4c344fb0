// Dynamic parallelism.
#include "check.h"

__global__ void append_digit(u32 *values, char digit, double scale) {
    values[global_index()] = values[global_index()] * u32(scale) + digit;
}

__global__ void launch_in_order(u32 *values) {
    u32 *own = values + 64 * blockIdx.x;
    cudaStream_t first, second;
    cudaEvent_t event;
    cudaStreamCreateWithFlags(&first, cudaStreamNonBlocking);
    cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking);
    cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
    append_digit<<<2, 32, 0, cudaStreamTailLaunch>>>(own, 4, 10);
    cudaMemsetAsync(own, 0, 256, first);
    append_digit<<<2, 32, 0, first>>>(own, 1, 10);
    append_digit<<<1, 64, 0, first>>>(own, 2, 10);
    cudaEventRecord(event, first);
    cudaStreamWaitEvent(second, event, 0);
    append_digit<<<4, 16, 0, second>>>(own, 3, 10);
    cudaStreamDestroy(first);
    cudaStreamDestroy(second);
}

CASE(children_keep_their_order_and_finish_with_their_parent) {
    Array<u32> values(3 * 64, 9);
    launch_in_order<<<3, 1>>>(values);
    append_digit<<<3, 64>>>(values, 5, 10);
    EXPECT_EACH(values, 12345);
}

__global__ void halve(u32 *leaves, u32 first, u32 count) {
    first += threadIdx.x * count;
    if (count == 1) leaves[first] += first;
    else halve<<<1, 2, 0, cudaStreamFireAndForget>>>(leaves, first, count / 2);
}

CASE(recursion_also_from_a_graph) {
    Array<u32> leaves(256);
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    OK(cudaStreamCreate(&stream));
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    halve<<<1, 1, 0, stream>>>(leaves, 0, 256);
    OK(cudaStreamEndCapture(stream, &graph));
    OK(cudaGraphInstantiate(&executable, graph, 0));
    for (int round = 0; round < 2; round++) OK(cudaGraphLaunch(executable, stream));
    EXPECT_EACH(leaves, 2 * i);
}

__global__ void ask(u32 *answers) {
    if (threadIdx.x == 1) append_digit<<<1, 2000>>>(answers, 1, 1);
    answers[threadIdx.x] = cudaGetLastError();
    if (threadIdx.x == 1) return;
    int warp;
    u32 *heap;
    cudaDeviceGetAttribute(&warp, cudaDevAttrWarpSize, 0);
    cudaMalloc(&heap, 4);
    *heap = 77;
    answers[2] = warp, answers[3] = cudaGetErrorString(cudaErrorMemoryAllocation)[0];
    cudaMemcpyAsync(answers + 4, heap, 4, cudaMemcpyDeviceToDevice, 0);
}

CASE(threads_get_their_own_errors_and_answers) {
    Array<u32> answers(5);
    ask<<<1, 2>>>(answers);
    const u32 expected[] = {cudaSuccess, cudaErrorInvalidConfiguration, 32, 'o', 77};
    EXPECT_EACH(answers, expected[i]);
}
