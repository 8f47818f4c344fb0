// Graphs: built, captured, cloned and updated, with memory and conditional nodes.
#pragma once

#include "common.h"

inline cudaGraph_t new_graph() {
    cudaGraph_t graph;
    OK(cudaGraphCreate(&graph, 0));
    return graph;
}

inline cudaGraphExec_t instantiate(cudaGraph_t graph, u64 flags = 0) {
    cudaGraphExec_t executable;
    OK(cudaGraphInstantiate(&executable, graph, flags));
    return executable;
}

// Captures what `work` puts on its stream, into `graph` if there is one.
template <class Work> cudaGraph_t captured(Work work, cudaGraph_t graph = nullptr) {
    cudaStream_t stream = new_stream();
    OK(graph ? cudaStreamBeginCaptureToGraph(stream, graph, nullptr, nullptr, 0, cudaStreamCaptureModeGlobal)
             : cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    work(stream);
    OK(cudaStreamEndCapture(stream, &graph));
    return graph;
}

CASE(graphs_built_by_hand_run_in_order) {
    Array<u32> values(8);
    u32 factor = 2, addend = 1, seen[2] = {};
    void *arguments[] = {&values.pointer, &factor, &addend};
    cudaGraph_t graph = new_graph(), clone;
    cudaGraphNode_t fill, kernel, to_table, from_table, host, twin;
    cudaKernelNodeParams launch = {(void *)step, 1, 8, 0, arguments};
    cudaMemsetParams fives = {values, 0, 5, 4, 8, 1};
    cudaHostNodeParams call = {[](void *pair) { ((u32 *)pair)[1] += ((u32 *)pair)[0]; }, seen};
    OK(cudaGraphAddKernelNode(&kernel, graph, nullptr, 0, &launch));
    OK(cudaGraphAddMemsetNode(&fill, graph, nullptr, 0, &fives));
    OK(cudaGraphAddDependencies(graph, &fill, &kernel, nullptr, 1));
    OK(cudaGraphAddMemcpyNodeToSymbol(&to_table, graph, &kernel, 1, table, values, 8, 4, cudaMemcpyDeviceToDevice));
    OK(cudaGraphAddMemcpyNodeFromSymbol(&from_table, graph, &to_table, 1, seen, table, 4, 8, cudaMemcpyDeviceToHost));
    OK(cudaGraphAddHostNode(&host, graph, &from_table, 1, &call));
    OK(cudaGraphClone(&clone, graph));
    OK(cudaGraphNodeFindInClone(&twin, kernel, clone));
    addend = 100;
    OK(cudaGraphKernelNodeSetParams(twin, &launch));
    cudaGraphExec_t executable = instantiate(graph);
    OK(cudaGraphLaunch(executable, 0));
    OK(cudaGraphLaunch(instantiate(clone), 0));
    EXPECT_EACH(values, 110);
    EXPECT_EQ(seen[1], 121);

    OK(cudaGraphNodeSetEnabled(executable, fill, 0));
    factor = 1;
    OK(cudaGraphExecKernelNodeSetParams(executable, kernel, &launch));
    OK(cudaGraphLaunch(executable, 0));
    OK(cudaGraphExecDestroy(executable));
    EXPECT_EACH(values, 210);

    cudaKernelNodeParams read;
    cudaMemcpy3DParms copy;
    size_t edges, roots;
    OK(cudaGraphKernelNodeGetParams(kernel, &read));
    EXPECT(read.func == (void *)step && read.blockDim.x == 8 && *(u32 *)read.kernelParams[2] == 1);
    OK(cudaGraphMemcpyNodeGetParams(from_table, &copy));
    EXPECT(copy.dstPtr.ptr == seen && copy.extent.width == 4 && copy.kind == cudaMemcpyDeviceToHost);
    OK(cudaGraphDestroyNode(to_table));
    OK(cudaGraphGetEdges(graph, nullptr, nullptr, nullptr, &edges));
    OK(cudaGraphGetRootNodes(graph, nullptr, &roots));
    EXPECT(edges == 2 && roots == 2);
    OK(cudaGraphAddDependencies(graph, &kernel, &fill, nullptr, 1));
    REFUSED(cudaErrorInvalidValue, cudaGraphInstantiate(&executable, graph, 0));
}

CASE(graphs_capture_forks_and_take_updates) {
    Array<u32> values(2);
    cudaStream_t side = new_stream();
    cudaEvent_t fork = new_event(), join = new_event();
    auto with_addend = [&](u32 addend) {
        return captured([&](cudaStream_t stream) {
            OK(cudaEventRecord(fork, stream));
            OK(cudaStreamWaitEvent(side, fork));
            step<<<1, 1, 0, side>>>(values + 1, 1, addend);
            step<<<1, 1, 0, stream>>>(values, 1, addend + 1);
            OK(cudaEventRecord(join, side));
            OK(cudaStreamWaitEvent(stream, join));
            step<<<1, 2, 0, stream>>>(values, 2, 0);
        });
    };
    cudaGraphExec_t executable = instantiate(with_addend(1));
    EXPECT_EACH(values, 0);
    OK(cudaGraphLaunch(executable, side));
    cudaGraphExecUpdateResultInfo info;
    OK(cudaGraphExecUpdate(executable, with_addend(10), &info));
    OK(cudaGraphLaunch(executable, side));
    EXPECT_EACH(values, i ? 24 : 30);
    REFUSED(cudaErrorGraphExecUpdateFailure, cudaGraphExecUpdate(executable, new_graph(), &info));
    EXPECT_EQ(int(info.result), cudaGraphExecUpdateErrorTopologyChanged);

    cudaGraph_t outer = new_graph();
    cudaGraphNode_t child;
    OK(cudaGraphAddChildGraphNode(&child, outer, nullptr, 0, with_addend(0)));
    OK(cudaGraphLaunch(instantiate(outer), side));
    EXPECT_EACH(values, i ? 48 : 62);
}

CASE(graphs_captures_refuse_what_they_cannot_record) {
    cudaStream_t stream = new_stream(0), side = new_stream();
    cudaEvent_t event = new_event();
    cudaGraph_t graph;
    void *pointer;
    REFUSED(cudaErrorStreamCaptureUnsupported, cudaStreamBeginCapture(cudaStreamLegacy, cudaStreamCaptureModeGlobal));
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    REFUSED(cudaErrorStreamCaptureUnsupported, cudaMalloc(&pointer, 4));
    REFUSED(cudaErrorStreamCaptureInvalidated, cudaStreamEndCapture(stream, &graph));
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
    REFUSED(cudaErrorStreamCaptureUnsupported, cudaFree(nullptr));
    REFUSED(cudaErrorStreamCaptureInvalidated, cudaStreamEndCapture(stream, &graph));
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
    OK(cudaMalloc(&pointer, 4));
    OK(cudaEventRecord(event, stream));
    OK(cudaStreamWaitEvent(side, event));
    OK(cudaMemsetAsync(pointer, 0, 4, side));
    REFUSED(cudaErrorStreamCaptureUnjoined, cudaStreamEndCapture(stream, &graph));
    REFUSED(cudaErrorIllegalState, cudaStreamEndCapture(stream, &graph));
    OK(cudaStreamSynchronize(side));
}

CASE(graphs_allocate_and_free) {
    Array<u32> result(1);
    u32 *scratch, *kept;
    cudaGraphExec_t executable = instantiate(captured([&](cudaStream_t stream) {
        OK(cudaMallocAsync(&scratch, 4, stream));
        OK(cudaMallocAsync(&kept, 4, stream));
        step<<<1, 1, 0, stream>>>(scratch, 0, 8);
        for (u32 *target : {kept, result.pointer}) OK(cudaMemcpyAsync(target, scratch, 4, cudaMemcpyDefault, stream));
        OK(cudaFreeAsync(scratch, stream));
    }));
    for (int round = 0; round < 2; round++) {
        OK(cudaGraphLaunch(executable, 0));
        EXPECT_EACH(result, 8);
        EXPECT_EQ(word_at(kept), 8);
        OK(cudaFree(kept));
    }
}

__global__ void count_down(u32 *counter, cudaGraphConditionalHandle handle) {
    cudaGraphSetConditional(handle, --*counter);
}

CASE(graphs_branch_and_loop) {
    Array<u32> values(std::vector<u32>{4, 0, 0});
    cudaGraph_t graph = new_graph();
    cudaGraphConditionalHandle handle;
    auto bodies = [&](cudaGraphConditionalNodeType type, u32 count, u32 start) {
        OK(cudaGraphConditionalHandleCreate(&handle, graph, start, cudaGraphCondAssignDefault));
        cudaGraphNodeParams node = {cudaGraphNodeTypeConditional};
        node.conditional.handle = handle, node.conditional.type = type, node.conditional.size = count;
        cudaGraphNode_t added;
        OK(cudaGraphAddNode(&added, graph, nullptr, nullptr, 0, &node));
        return node.conditional.phGraph_out;
    };
    cudaGraph_t body = bodies(cudaGraphCondTypeWhile, 1, 1)[0];
    auto iteration = [&](cudaStream_t stream) {
        step<<<1, 1, 0, stream>>>(values + 1, 1, 10);
        count_down<<<1, 1, 0, stream>>>(values, handle);
    };
    captured(iteration, body);
    cudaGraph_t *choices = bodies(cudaGraphCondTypeSwitch, 3, 2);
    for (u32 i = 0; i < 3; i++)
        captured([&](cudaStream_t s) { step<<<1, 1, 0, s>>>(values + 2, 1, 1 << i); }, choices[i]);
    OK(cudaGraphLaunch(instantiate(graph), 0));
    EXPECT_EACH(values, i == 0 ? 0 : i == 1 ? 40 : 4);
}

CASE(graphs_keep_user_objects_alive) {
    static std::atomic<int> destroyed;
    cudaUserObject_t object;
    // An event that was recorded in its capture does not keep a graph.
    cudaEvent_t event = new_event();
    cudaGraph_t graph = captured([&](cudaStream_t stream) { OK(cudaEventRecord(event, stream)); });
    OK(cudaUserObjectCreate(&object, &destroyed, [](void *) { destroyed++; }, 1, cudaUserObjectNoDestructorSync));
    OK(cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove));
    cudaGraphExec_t executable = instantiate(graph);
    OK(cudaGraphDestroy(graph));
    EXPECT_EQ(destroyed.load(), 0);
    OK(cudaGraphExecDestroy(executable));
    while (!destroyed) usleep(100);
}
