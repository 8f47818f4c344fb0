//! The graph nodes whose parameters differ from the driver's: kernels, copies and fills.

use super::copies::{Side, describe, from_parameters, in_symbol, to_parameters};
use crate::prelude::*;
use parking_lot::Mutex;
use std::collections::BTreeMap;

fn driver_kernel(node: cudaKernelNodeParams, ctx: u64) -> Result<CUDA_KERNEL_NODE_PARAMS_v2> {
    Ok(CUDA_KERNEL_NODE_PARAMS_v2 { func: 0, kern: registry::kernel(node.func)?, ctx, ..resized(node) })
}

/// Programs take this error to mean that the node is a library's.
fn runtime_kernel(node: CUDA_KERNEL_NODE_PARAMS_v2) -> Result<cudaKernelNodeParams> {
    let func = registry::stub(node.kern).ok_or(Status(cudaErrorInvalidDeviceFunction))?;
    Ok(cudaKernelNodeParams { func, ..resized(node) })
}

/// The other kinds of node are laid out as the driver's.
fn driver_node(given: Ptr<cudaGraphNodeParams>) -> Result<CUgraphNodeParams> {
    let given = given.read()?;
    let mut node: CUgraphNodeParams = resized(given);
    match given.kind {
        cudaGraphNodeTypeKernel => {
            node.variant = resized(driver_kernel(resized(given.variant), given.variant.kernel().ctx)?);
        }
        cudaGraphNodeTypeMemcpy => {
            let copyParams = from_parameters(given.variant.memcpy().copyParams)?;
            node.variant = resized(CUDA_MEMCPY_NODE_PARAMS { copyParams, ..Default::default() });
        }
        _ => {}
    }
    Ok(node)
}

pub fn cudaGraphAddNode(
    node: Ptr<u64>,
    graph: u64,
    dependencies: Ptr<u64>,
    data: Ptr<cudaGraphEdgeData>,
    count: u64,
    given: Ptr<cudaGraphNodeParams>,
) -> Result {
    let mut parameters = driver_node(given)?;
    driver::cuGraphAddNode(node, graph, dependencies, data, count, Ptr::to(&mut parameters))?;
    let has_outputs = matches!(parameters.kind, cudaGraphNodeTypeMemAlloc | cudaGraphNodeTypeConditional);
    if has_outputs { given.write(resized(parameters)) } else { Ok(()) }
}

pub fn cudaGraphAddNode_v1(
    node: Ptr<u64>,
    graph: u64,
    dependencies: Ptr<u64>,
    count: u64,
    given: Ptr<cudaGraphNodeParams>,
) -> Result {
    cudaGraphAddNode(node, graph, dependencies, Ptr::NULL, count, given)
}

pub fn cudaGraphNodeSetParams(node: u64, given: Ptr<cudaGraphNodeParams>) -> Result {
    driver::cuGraphNodeSetParams(node, Ptr::to(&mut driver_node(given)?))
}

pub fn cudaGraphExecNodeSetParams(executable: u64, node: u64, given: Ptr<cudaGraphNodeParams>) -> Result {
    driver::cuGraphExecNodeSetParams(executable, node, Ptr::to(&mut driver_node(given)?))
}

fn runtime_node(found: CUgraphNodeParams) -> Result<cudaGraphNodeParams> {
    let mut result: cudaGraphNodeParams = resized(found);
    match found.kind {
        cudaGraphNodeTypeKernel => result.variant = resized(runtime_kernel(resized(found.variant))?),
        cudaGraphNodeTypeMemcpy => {
            let copyParams = to_parameters(found.variant.memcpy().copyParams)?;
            result.variant = resized(cudaMemcpyNodeParams { copyParams, ..Default::default() });
        }
        _ => {}
    }
    Ok(result)
}

pub fn cudaGraphNodeGetParams(node: u64, parameters: Ptr<cudaGraphNodeParams>) -> Result {
    parameters.write(runtime_node(queried(|found| driver::cuGraphNodeGetParams(node, found))?)?)
}

pub fn cudaStreamBeginRecaptureToGraph(
    stream: u64,
    mode: u32,
    graph: u64,
    data: Ptr<cudaGraphRecaptureCallbackData>,
) -> Result {
    /// The latest callback for each stream.
    static CALLBACKS: Mutex<BTreeMap<u64, cudaGraphRecaptureCallbackData>> = Mutex::new(BTreeMap::new());

    extern "C" fn relay(
        id: u64,
        node: u64,
        old: Ptr<CUgraphNodeParams>,
        new: Ptr<CUgraphNodeParams>,
        status: u32,
    ) -> u32 {
        let data = CALLBACKS.lock().get(&id).copied().unwrap_or_default();
        let [mut old, mut new] =
            [old, new].map(|node| runtime_node(node.read().unwrap_or_default()).unwrap_or_default());
        data.callbackFunc
            .map_or(cudaSuccess, |callback| callback(data.userData, node, Ptr::to(&mut old), Ptr::to(&mut new), status))
    }

    let id = queried(|id| driver::cuStreamGetId(stream, id))?;
    CALLBACKS.lock().insert(id, data.read().unwrap_or_default());
    driver::cuStreamBeginRecaptureToGraph(stream, mode, graph, Some(relay as extern "C" fn(_, _, _, _, _) -> _), id)
}

pub fn cudaGraphAddKernelNode(
    node: Ptr<u64>,
    graph: u64,
    dependencies: Ptr<u64>,
    count: u64,
    given: Ptr<cudaKernelNodeParams>,
) -> Result {
    driver::cuGraphAddKernelNode(node, graph, dependencies, count, Ptr::to(&mut driver_kernel(given.read()?, 0)?))
}

pub fn cudaGraphKernelNodeSetParams(node: u64, given: Ptr<cudaKernelNodeParams>) -> Result {
    driver::cuGraphKernelNodeSetParams(node, Ptr::to(&mut driver_kernel(given.read()?, 0)?))
}

pub fn cudaGraphExecKernelNodeSetParams(executable: u64, node: u64, given: Ptr<cudaKernelNodeParams>) -> Result {
    driver::cuGraphExecKernelNodeSetParams(executable, node, Ptr::to(&mut driver_kernel(given.read()?, 0)?))
}

pub fn cudaGraphKernelNodeGetParams(node: u64, parameters: Ptr<cudaKernelNodeParams>) -> Result {
    parameters.write(runtime_kernel(queried(|found| driver::cuGraphKernelNodeGetParams(node, found))?)?)
}

pub fn cudaGraphAddMemsetNode(
    node: Ptr<u64>,
    graph: u64,
    dependencies: Ptr<u64>,
    count: u64,
    given: Ptr<cudaMemsetParams>,
) -> Result {
    driver::cuGraphAddMemsetNode(node, graph, dependencies, count, given, 0)
}

pub fn cudaGraphExecMemsetNodeSetParams(executable: u64, node: u64, given: Ptr<cudaMemsetParams>) -> Result {
    driver::cuGraphExecMemsetNodeSetParams(executable, node, given, 0)
}

pub fn cudaGraphMemFreeNodeGetParams(node: u64, address: u64) -> Result {
    // SAFETY: the caller provides room for a pointer.
    driver::cuGraphMemFreeNodeGetParams(node, unsafe { Ptr::at(address) })
}

pub fn cudaGraphConditionalHandleCreate_v1(handle: Ptr<u64>, graph: u64, default: u32, flags: u32) -> Result {
    driver::cuGraphConditionalHandleCreate(handle, graph, 0, default, flags)
}

pub fn cudaGraphMemcpyNodeGetParams(node: u64, parameters: Ptr<cudaMemcpy3DParms>) -> Result {
    parameters.write(to_parameters(queried(|found| driver::cuGraphMemcpyNodeGetParams(node, found))?)?)
}

fn bytes(to: u64, from: u64, size: u64, direction: u32) -> Result<CUDA_MEMCPY3D> {
    describe(Side::rows(to, size), Side::rows(from, size), [size, 1, 1], direction)
}

/// `add, set, set in an executable` for one way of describing a copy.
macro_rules! copy_nodes {
    ($($add:ident, $set:ident, $update:ident($($argument:ident: $type:ty),*) $copy:block)*) => {$(
        pub fn $add(node: Ptr<u64>, graph: u64, dependencies: Ptr<u64>, count: u64, $($argument: $type),*) -> Result {
            driver::cuGraphAddMemcpyNode(node, graph, dependencies, count, Ptr::to(&mut $copy?), 0)
        }

        pub fn $set(node: u64, $($argument: $type),*) -> Result {
            driver::cuGraphMemcpyNodeSetParams(node, Ptr::to(&mut $copy?))
        }

        pub fn $update(executable: u64, node: u64, $($argument: $type),*) -> Result {
            driver::cuGraphExecMemcpyNodeSetParams(executable, node, Ptr::to(&mut $copy?), 0)
        }
    )*};
}

copy_nodes! {
    cudaGraphAddMemcpyNode, cudaGraphMemcpyNodeSetParams,
    cudaGraphExecMemcpyNodeSetParams(given: Ptr<cudaMemcpy3DParms>) {
        from_parameters(given.read()?)
    }
    cudaGraphAddMemcpyNode1D, cudaGraphMemcpyNodeSetParams1D,
    cudaGraphExecMemcpyNodeSetParams1D(to: u64, from: u64, size: u64, direction: u32) {
        bytes(to, from, size, direction)
    }
    cudaGraphAddMemcpyNodeToSymbol, cudaGraphMemcpyNodeSetParamsToSymbol,
    cudaGraphExecMemcpyNodeSetParamsToSymbol(symbol: u64, from: u64, size: u64, offset: u64, direction: u32) {
        bytes(in_symbol(symbol, offset, size, direction, cudaMemcpyHostToDevice)?, from, size, direction)
    }
    cudaGraphAddMemcpyNodeFromSymbol, cudaGraphMemcpyNodeSetParamsFromSymbol,
    cudaGraphExecMemcpyNodeSetParamsFromSymbol(to: u64, symbol: u64, size: u64, offset: u64, direction: u32) {
        bytes(to, in_symbol(symbol, offset, size, direction, cudaMemcpyDeviceToHost)?, size, direction)
    }
}
