//! Adding nodes, and getting and setting their parameters. Each typed function goes through the generic form.

use super::{EXECUTABLES, check_launch_attribute, describe, edge_data, to_action, with_node};
use crate::prelude::*;
use device::graph::{Action, Graph};
use device::{KernelLaunch, LaunchShape, Operation};

pub fn add_node(
    node: Ptr<u64>,
    graph: u64,
    dependencies: Ptr<u64>,
    data: Ptr<CUgraphEdgeData>,
    count: u64,
    action: impl FnOnce() -> Result<Action>,
) -> Result {
    let dependencies = dependencies.slice(count)?.iter().copied().zip(edge_data(data, count)).collect();
    node.write_with(|| Graph::find(graph)?.add(action()?, dependencies))
}

pub fn cuGraphAddNode(
    node: Ptr<u64>,
    graph: u64,
    dependencies: Ptr<u64>,
    data: Ptr<CUgraphEdgeData>,
    count: u64,
    parameters: Ptr<CUgraphNodeParams>,
) -> Result {
    let mut given = parameters.read()?;
    add_node(node, graph, dependencies, data, count, || to_action(given, graph))?;
    let made = || with_node(node.read()?, |node| describe(&node.action)).map(|made| made.variant);
    match given.kind {
        CU_GRAPH_NODE_TYPE_MEM_ALLOC => given.variant.alloc.dptr = made()?.alloc().dptr,
        CU_GRAPH_NODE_TYPE_CONDITIONAL => given.variant.conditional.phGraph_out = made()?.conditional().phGraph_out,
        _ => return Ok(()),
    }
    parameters.write(given)
}

pub fn cuGraphAddNode_v1(
    node: Ptr<u64>,
    graph: u64,
    dependencies: Ptr<u64>,
    count: u64,
    parameters: Ptr<CUgraphNodeParams>,
) -> Result {
    cuGraphAddNode(node, graph, dependencies, Ptr::NULL, count, parameters)
}

pub fn cuGraphNodeGetParams(node: u64, parameters: Ptr<CUgraphNodeParams>) -> Result {
    parameters.write(with_node(node, |node| describe(&node.action))?)
}

fn with_cooperation(launch: &KernelLaunch, cooperative: bool) -> Result<Action> {
    let shape = LaunchShape { cooperative, ..launch.shape() };
    KernelLaunch::new(launch.function.clone(), shape, launch.parameters().to_vec())
        .map(Operation::Kernel)
        .map(Action::Run)
}

fn kernel_of(node: u64) -> Result<Arc<KernelLaunch>> {
    with_node(node, |node| match &node.action {
        Action::Run(Operation::Kernel(launch)) => Ok(launch.clone()),
        _ => Err(Error::InvalidValue),
    })
}

/// New parameters leave a kernel node cooperative.
fn replacement(node: u64, parameters: Ptr<CUgraphNodeParams>) -> Result<Action> {
    match to_action(parameters.read()?, 0)? {
        Action::Run(Operation::Kernel(new)) if kernel_of(node).is_ok_and(|old| old.shape().cooperative) => {
            with_cooperation(&new, true)
        }
        action => Ok(action),
    }
}

pub fn cuGraphNodeSetParams(node: u64, parameters: Ptr<CUgraphNodeParams>) -> Result {
    Graph::of_node(node)?.set_action(node, replacement(node, parameters)?)
}

pub fn cuGraphExecNodeSetParams(executable: u64, node: u64, parameters: Ptr<CUgraphNodeParams>) -> Result {
    EXECUTABLES.get(executable)?.set_action(node, &replacement(node, parameters)?)
}

/// Every typed struct, and every bare handle, is the start of its generic variant.
fn generic<T: Copy>(kind: u32, typed: T) -> CUgraphNodeParams {
    CUgraphNodeParams { kind, variant: cuda_abi::resized(typed), ..Default::default() }
}

fn typed<T: Copy + Default>(kind: u32, node: u64, parameters: Ptr<T>) -> Result {
    let generic = with_node(node, |node| describe(&node.action))?;
    ensure(generic.kind == kind)?;
    parameters.write(cuda_abi::resized(generic.variant))
}

fn copy_node(copy: Ptr<CUDA_MEMCPY3D>) -> Result<CUDA_MEMCPY_NODE_PARAMS> {
    Ok(CUDA_MEMCPY_NODE_PARAMS { copyParams: copy.read()?, ..Default::default() })
}

/// `[add, set, set in an executable]` for one type of node, from the C argument and how to read it.
macro_rules! typed_nodes {
    ($($kind:ident: $argument:ty, $read:expr $(, $context:ident)? => $add:ident, $($set:ident)?, $update:ident;)*) => {$(
        pub fn $add(node: Ptr<u64>, graph: u64, dependencies: Ptr<u64>, count: u64, given: $argument $(, $context: u64)?) -> Result {
            cuGraphAddNode_v1(node, graph, dependencies, count, Ptr::to(&mut generic($kind, $read(given)?)))
        }

        $(pub fn $set(node: u64, given: $argument) -> Result {
            cuGraphNodeSetParams(node, Ptr::to(&mut generic($kind, $read(given)?)))
        })?

        pub fn $update(executable: u64, node: u64, given: $argument $(, $context: u64)?) -> Result {
            cuGraphExecNodeSetParams(executable, node, Ptr::to(&mut generic($kind, $read(given)?)))
        }
    )*};
}

typed_nodes! {
    CU_GRAPH_NODE_TYPE_KERNEL: Ptr<CUDA_KERNEL_NODE_PARAMS_v2>, Ptr::read
        => cuGraphAddKernelNode, cuGraphKernelNodeSetParams, cuGraphExecKernelNodeSetParams;
    CU_GRAPH_NODE_TYPE_KERNEL: Ptr<CUDA_KERNEL_NODE_PARAMS>, Ptr::read
        => cuGraphAddKernelNode_v1, cuGraphKernelNodeSetParams_v1, cuGraphExecKernelNodeSetParams_v1;
    CU_GRAPH_NODE_TYPE_MEMCPY: Ptr<CUDA_MEMCPY3D>, copy_node, _context
        => cuGraphAddMemcpyNode, cuGraphMemcpyNodeSetParams, cuGraphExecMemcpyNodeSetParams;
    CU_GRAPH_NODE_TYPE_MEMSET: Ptr<CUDA_MEMSET_NODE_PARAMS>, Ptr::read, _context
        => cuGraphAddMemsetNode, cuGraphMemsetNodeSetParams, cuGraphExecMemsetNodeSetParams;
    CU_GRAPH_NODE_TYPE_HOST: Ptr<CUDA_HOST_NODE_PARAMS>, Ptr::read
        => cuGraphAddHostNode, cuGraphHostNodeSetParams, cuGraphExecHostNodeSetParams;
    CU_GRAPH_NODE_TYPE_BATCH_MEM_OP: Ptr<CUDA_BATCH_MEM_OP_NODE_PARAMS_v1>, Ptr::read
        => cuGraphAddBatchMemOpNode, cuGraphBatchMemOpNodeSetParams, cuGraphExecBatchMemOpNodeSetParams;
    CU_GRAPH_NODE_TYPE_EVENT_RECORD: u64, Result::Ok
        => cuGraphAddEventRecordNode, cuGraphEventRecordNodeSetEvent, cuGraphExecEventRecordNodeSetEvent;
    CU_GRAPH_NODE_TYPE_WAIT_EVENT: u64, Result::Ok
        => cuGraphAddEventWaitNode, cuGraphEventWaitNodeSetEvent, cuGraphExecEventWaitNodeSetEvent;
    CU_GRAPH_NODE_TYPE_GRAPH: u64, Result::Ok => cuGraphAddChildGraphNode, , cuGraphExecChildGraphNodeSetParams;
}

macro_rules! typed_getters {
    ($($get:ident: $kind:ident, $type:ty;)*) => {$(
        pub fn $get(node: u64, parameters: Ptr<$type>) -> Result {
            typed($kind, node, parameters)
        }
    )*};
}

typed_getters! {
    cuGraphKernelNodeGetParams: CU_GRAPH_NODE_TYPE_KERNEL, CUDA_KERNEL_NODE_PARAMS_v2;
    cuGraphKernelNodeGetParams_v1: CU_GRAPH_NODE_TYPE_KERNEL, CUDA_KERNEL_NODE_PARAMS;
    cuGraphMemsetNodeGetParams: CU_GRAPH_NODE_TYPE_MEMSET, CUDA_MEMSET_NODE_PARAMS;
    cuGraphBatchMemOpNodeGetParams: CU_GRAPH_NODE_TYPE_BATCH_MEM_OP, CUDA_BATCH_MEM_OP_NODE_PARAMS_v1;
    cuGraphHostNodeGetParams: CU_GRAPH_NODE_TYPE_HOST, CUDA_HOST_NODE_PARAMS;
    cuGraphEventRecordNodeGetEvent: CU_GRAPH_NODE_TYPE_EVENT_RECORD, u64;
    cuGraphEventWaitNodeGetEvent: CU_GRAPH_NODE_TYPE_WAIT_EVENT, u64;
    cuGraphChildGraphNodeGetGraph: CU_GRAPH_NODE_TYPE_GRAPH, u64;
    cuGraphMemAllocNodeGetParams: CU_GRAPH_NODE_TYPE_MEM_ALLOC, CUDA_MEM_ALLOC_NODE_PARAMS_v1;
    cuGraphMemFreeNodeGetParams: CU_GRAPH_NODE_TYPE_MEM_FREE, u64;
}

pub fn cuGraphMemcpyNodeGetParams(node: u64, copy: Ptr<CUDA_MEMCPY3D>) -> Result {
    let mut parameters = CUDA_MEMCPY_NODE_PARAMS::default();
    typed(CU_GRAPH_NODE_TYPE_MEMCPY, node, Ptr::to(&mut parameters))?;
    copy.write(parameters.copyParams)
}

pub fn cuGraphAddMemAllocNode(
    node: Ptr<u64>,
    graph: u64,
    dependencies: Ptr<u64>,
    count: u64,
    given: Ptr<CUDA_MEM_ALLOC_NODE_PARAMS_v1>,
) -> Result {
    let mut parameters = generic(CU_GRAPH_NODE_TYPE_MEM_ALLOC, given.read()?);
    cuGraphAddNode_v1(node, graph, dependencies, count, Ptr::to(&mut parameters))?;
    given.write(cuda_abi::resized(parameters.variant))
}

pub fn cuGraphAddMemFreeNode(node: Ptr<u64>, graph: u64, dependencies: Ptr<u64>, count: u64, address: u64) -> Result {
    cuGraphAddNode_v1(node, graph, dependencies, count, Ptr::to(&mut generic(CU_GRAPH_NODE_TYPE_MEM_FREE, address)))
}

pub fn cuGraphKernelNodeSetAttribute(node: u64, id: u32, value: Ptr<CUlaunchAttributeValue>) -> Result {
    let (launch, value) = (kernel_of(node)?, value.read()?);
    check_launch_attribute(id, &value)?;
    if id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE {
        return Graph::of_node(node)?.set_action(node, with_cooperation(&launch, value.cooperative() != 0)?);
    }
    with_node(node, |node| {
        node.attributes.retain(|&(other, _)| other != id);
        node.attributes.push((id, value.pad()));
        Ok(())
    })
}

pub fn cuGraphKernelNodeGetAttribute(node: u64, id: u32, value: Ptr<CUlaunchAttributeValue>) -> Result {
    let cooperative = i32::from(kernel_of(node)?.shape().cooperative && id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE);
    check_launch_attribute(id, &Default::default())?;
    let stored =
        with_node(node, |node| Ok(node.attributes.iter().find(|&&(other, _)| other == id).map(|&(_, pad)| pad)))?;
    value.write(stored.map_or(cuda_abi::resized(cooperative), |pad| CUlaunchAttributeValue { pad }))
}

pub fn cuGraphKernelNodeCopyAttributes(destination: u64, source: u64) -> Result {
    let mut cooperative = cuda_abi::resized(i32::from(kernel_of(source)?.shape().cooperative));
    cuGraphKernelNodeSetAttribute(destination, CU_LAUNCH_ATTRIBUTE_COOPERATIVE, Ptr::to(&mut cooperative))?;
    let attributes = with_node(source, |node| Ok(node.attributes.clone()))?;
    with_node(destination, |node| {
        node.attributes = attributes;
        Ok(())
    })
}
