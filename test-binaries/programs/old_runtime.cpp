// The calls whose form is particular to CUDA 11. g++ builds this against those headers; the kernel is a newer nvcc's.
#include "check.h"

void launch_increment(u32 *values, cudaStream_t stream);

CASE(properties_have_the_old_layout) {
    struct {
        cudaDeviceProp device;
        u32 guard = 7;
    } found;
    int version;
    OK(cudaGetDeviceProperties(&found.device, 0));
    OK(cudaRuntimeGetVersion(&version));
    EXPECT(version == 11080 && found.guard == 7 && found.device.clockRate > 0 && found.device.managedMemory);
    EXPECT_EQ(found.device.reservedSharedMemPerBlock, 1024);
}

CASE(graphs_have_the_old_signatures) {
    Array<u32> values(1);
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    cudaGraphNode_t failed;
    cudaGraphExecUpdateResult result;
    OK(cudaStreamCreate(&stream));
    launch_increment(values, stream);
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    launch_increment(values, stream);
    OK(cudaStreamEndCapture(stream, &graph));
    OK(cudaGraphInstantiate(&executable, graph, &failed, nullptr, 0));
    OK(cudaGraphExecUpdate(executable, graph, &failed, &result));
    OK(cudaGraphLaunch(executable, stream));
    EXPECT_EACH(values, 2);
}

CASE(textures_and_entry_points) {
    Array<float> texels(64);
    cudaResourceDesc resource = {cudaResourceTypeLinear};
    resource.res.linear = {texels, cudaCreateChannelDesc<float>(), 256};
    cudaTextureDesc sampling = {{cudaAddressModeClamp}}, read;
    cudaTextureObject_t texture;
    OK(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
    OK(cudaGetTextureObjectTextureDesc(&read, texture));
    EXPECT(read.addressMode[0] == cudaAddressModeClamp && read.readMode == cudaReadModeElementType);
    int (*get_count)(int *), count;
    OK(cudaGetDriverEntryPoint("cuDeviceGetCount", (void **)&get_count, 0));
    OK(get_count(&count));
    EXPECT_EQ(count, 2);
}
