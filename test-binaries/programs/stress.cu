// Sixteen host threads make a million mixed calls, with no deadlock, no wrong result and no growth in memory.
#include "api/graphs.h"

#include <malloc.h>

#include <thread>

constexpr int threads = 16, calls_per_phase = 250000;

// Gives the number of calls that it made.
int mixed_calls(u32 choice, cudaStream_t stream, u32 *counter, u32 &expected, cudaEvent_t shared) {
    void *block;
    size_t size = 4 + choice / 16 % 100000;
    switch (choice % 16) {
    case 0: return OK(cudaMalloc(&block, size)), OK(cudaMemsetAsync(block, 0, 4, stream)), OK(cudaFree(block)), 3;
    case 1: return OK(cudaMallocHost(&block, size)), OK(cudaFreeHost(block)), 2;
    case 2:
    case 3:
        OK(cudaMallocAsync(&block, size, stream));
        OK(cudaMemcpyAsync(block, counter, 4, cudaMemcpyDefault, stream));
        OK(cudaMemcpyAsync(counter, block, 4, cudaMemcpyDefault, stream));
        return OK(cudaFreeAsync(block, stream)), 4;
    case 4: return OK(cudaEventRecord(shared, stream)), 1;
    case 5: return OK(cudaStreamWaitEvent(stream, shared)), 1;
    case 6: {
        cudaEvent_t event = new_event();
        return OK(cudaEventRecord(event, stream)), OK(cudaEventSynchronize(event)), OK(cudaEventDestroy(event)), 4;
    }
    case 7: {
        cudaStream_t brief = new_stream(choice / 16 % 2);
        return OK(cudaLaunchHostFunc(brief, [](void *) {}, nullptr)), OK(cudaStreamDestroy(brief)), 3;
    }
    case 8: {
        cudaGraph_t graph;
        OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
        step<<<1, 1, 0, stream>>>(counter, 1, 1), expected++;
        OK(cudaStreamEndCapture(stream, &graph));
        cudaGraphExec_t executable = instantiate(graph);
        return OK(cudaGraphLaunch(executable, stream)), OK(cudaGraphExecDestroy(executable)),
               OK(cudaGraphDestroy(graph)), 7;
    }
    case 9: {
        u32 seen;
        OK(cudaMemcpyAsync(&seen, counter, 4, cudaMemcpyDeviceToHost, stream));
        OK(cudaStreamSynchronize(stream));
        return EXPECT_EQ(seen, expected), 2;
    }
    case 10: return REFUSED(cudaErrorInvalidValue, cudaFree(counter + 1)), 2;
    default: return step<<<2, 32, 0, stream>>>(counter, 3, choice), expected = expected * 3 + choice, 1;
    }
}

CASE(sixteen_threads) {
    cudaEvent_t shared = new_event();
    size_t heap[4], device[4], total;
    for (u32 phase = 0; phase < 4; phase++) {
        std::vector<std::thread> running;
        for (u32 index = 0; index < threads; index++)
            running.emplace_back([=] {
                cudaStream_t stream = new_stream();
                u32 *counter, expected = 0;
                OK(cudaMallocAsync(&counter, 256, stream));
                OK(cudaMemsetAsync(counter, 0, 256, stream));
                for (u32 calls = 0; calls < calls_per_phase / threads;)
                    calls += mixed_calls(scramble((phase * threads + index) << 20 | calls), stream, counter, expected,
                                         shared);
                OK(cudaFreeAsync(counter, stream));
                OK(cudaStreamDestroy(stream));
            });
        for (auto &thread : running) thread.join();
        FINISH();
        OK(cudaMemGetInfo(&device[phase], &total));
        heap[phase] = mallinfo2().uordblks + mallinfo2().hblkhd;
    }
    EXPECT_EQ(device[3], device[0]);
    // Tables keep their largest size. A leak of one byte for each call would be more than this.
    if (heap[3] > heap[0] + (512 << 10)) fail("the heap grew from %zu to %zu bytes", heap[0], heap[3]);
}
