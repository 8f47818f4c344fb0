// The API's hot calls, with no other allocation live and with 100,000.
#include "measure.h"

__global__ void nothing() {}

int main() {
    const int repeats = 1000;
    cudaStream_t stream;
    cudaEvent_t event;
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    void *block, *kept;
    u32 sent = 0, received;
    REQUIRE(cudaStreamCreate(&stream));
    REQUIRE(cudaEventCreate(&event));
    REQUIRE(cudaMalloc(&kept, 256));
    REQUIRE(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    for (int node = 0; node < 10; node++) nothing<<<1, 32, 0, stream>>>();
    REQUIRE(cudaStreamEndCapture(stream, &graph));
    REQUIRE(cudaGraphInstantiate(&executable, graph, 0));

    for (const char *column : {"few", "many"}) {
        auto time = [&](const char *row, auto call) {
            auto batch = [&] {
                for (int i = 0; i < repeats; i++) call();
                REQUIRE(cudaDeviceSynchronize());
            };
            report(row, column, best_microseconds(batch) * 1000 / repeats);
        };
        time("allocate and free", [&] { REQUIRE(cudaMalloc(&block, 4096)), REQUIRE(cudaFree(block)); });
        time("allocate and free 16 MiB", [&] { REQUIRE(cudaMalloc(&block, 16 << 20)), REQUIRE(cudaFree(block)); });
        time("allocate and free in a stream",
             [&] { REQUIRE(cudaMallocAsync(&block, 4096, stream)), REQUIRE(cudaFreeAsync(block, stream)); });
        time("copy 4 bytes in and out", [&] {
            REQUIRE(cudaMemcpy(kept, &++sent, 4, cudaMemcpyHostToDevice));
            REQUIRE(cudaMemcpy(&received, kept, 4, cudaMemcpyDeviceToHost));
            REQUIRE(received != sent);
        });
        time("record an event and wait",
             [&] { REQUIRE(cudaEventRecord(event, stream)), REQUIRE(cudaEventSynchronize(event)); });
        time("launch and wait", [&] { nothing<<<1, 32, 0, stream>>>(), REQUIRE(cudaStreamSynchronize(stream)); });
        time("launch a graph of 10 kernels and wait",
             [&] { REQUIRE(cudaGraphLaunch(executable, stream)), REQUIRE(cudaStreamSynchronize(stream)); });

        // Freeing every other one leaves as many holes as allocations.
        auto blocks =
            tabulate(200000, [&](size_t) { return REQUIRE(cudaMalloc(&block, 1 + random_bits() % 8192)), block; });
        for (size_t i = 0; i < blocks.size(); i += 2) REQUIRE(cudaFree(blocks[i]));
    }
}
