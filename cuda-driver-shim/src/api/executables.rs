//! Instantiating, updating and launching graphs.

use crate::prelude::*;
use device::graph::{Executable, Graph, UpdateFailure};

pub static EXECUTABLES: Handles<Executable> = Handles::new(Error::InvalidValue);

pub fn cuGraphInstantiateWithFlags(handle: Ptr<u64>, graph: u64, flags: u64) -> Result {
    ensure(flags < (CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY << 1).into())?;
    let has = |flag: u32| flags & u64::from(flag) != 0;
    if has(CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH) {
        return Err(Error::NotSupported.because("launching graphs from a kernel is not supported"));
    }
    handle.write_with(|| {
        let executable =
            Executable::new(&Graph::find(graph)?, flags, has(CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH))?;
        Ok(EXECUTABLES.insert(executable.id, executable))
    })
}

pub fn cuGraphInstantiate(handle: Ptr<u64>, graph: u64, error_node: Ptr<u64>, log: Ptr<u8>, capacity: u64) -> Result {
    error_node.write_if_wanted(0);
    log.write_all_if_wanted((capacity > 0).then_some(0));
    cuGraphInstantiateWithFlags(handle, graph, 0)
}

pub fn cuGraphInstantiateWithParams(
    handle: Ptr<u64>,
    graph: u64,
    parameters: Ptr<CUDA_GRAPH_INSTANTIATE_PARAMS>,
) -> Result {
    let given = parameters.read()?;
    let result = cuGraphInstantiateWithFlags(handle, graph, given.flags);
    let result_out = if result.is_ok() { CUDA_GRAPH_INSTANTIATE_SUCCESS } else { CUDA_GRAPH_INSTANTIATE_ERROR };
    parameters.write(CUDA_GRAPH_INSTANTIATE_PARAMS { hErrNode_out: 0, result_out, ..given }).and(result)
}

pub fn cuGraphExecDestroy(handle: u64) -> Result {
    EXECUTABLES.remove(handle).map(drop)
}

pub fn cuGraphExecGetFlags(handle: u64, flags: Ptr<u64>) -> Result {
    flags.write(EXECUTABLES.get(handle)?.flags & !u64::from(CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD))
}

pub fn cuGraphExecGetId(handle: u64, id: Ptr<u32>) -> Result {
    id.write(EXECUTABLES.get(handle)?.number)
}

pub fn cuGraphLaunch(handle: u64, stream: u64) -> Result {
    EXECUTABLES.get(handle)?.launch(&current::stream(stream)?)
}

/// An executable is already where it runs.
pub fn cuGraphUpload(handle: u64, stream: u64) -> Result {
    EXECUTABLES.get(handle).and(current::stream(stream)).map(drop)
}

pub fn cuGraphNodeSetEnabled(handle: u64, node: u64, enable: u32) -> Result {
    EXECUTABLES.get(handle)?.enabled(node, Some(enable != 0)).map(drop)
}

pub fn cuGraphNodeGetEnabled(handle: u64, node: u64, enabled: Ptr<u32>) -> Result {
    enabled.write(EXECUTABLES.get(handle)?.enabled(node, None)?.into())
}

pub fn cuGraphExecUpdate_v1(handle: u64, graph: u64, error_node: Ptr<u64>, result: Ptr<u32>) -> Result {
    let (outcome, node) = match EXECUTABLES.get(handle)?.update(&Graph::find(graph)?)? {
        None => (CU_GRAPH_EXEC_UPDATE_SUCCESS, 0),
        Some(UpdateFailure::Topology(node)) => (CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED, node),
        Some(UpdateFailure::NodeType(node)) => (CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED, node),
    };
    error_node.write_if_wanted(node);
    result.write_if_wanted(outcome);
    Error::GraphUpdateFailure.unless(outcome == CU_GRAPH_EXEC_UPDATE_SUCCESS)
}

pub fn cuGraphExecUpdate(handle: u64, graph: u64, info: Ptr<CUgraphExecUpdateResultInfo>) -> Result {
    let mut found = CUgraphExecUpdateResultInfo { result: CU_GRAPH_EXEC_UPDATE_ERROR, ..Default::default() };
    let result = cuGraphExecUpdate_v1(handle, graph, Ptr::to(&mut found.errorNode), Ptr::to(&mut found.result));
    info.write_if_wanted(found);
    result
}
