//! Stream capture.

use super::own;
use crate::prelude::*;
use device::graph::{Action, CaptureMode, Graph, exchange_capture_mode};

/// The new graphs of captures in progress, which become the program's at the end.
static NEW_GRAPHS: Mutex<Vec<std::sync::Weak<Graph>>> = Mutex::new(Vec::new());
/// Captured edges all have the default data.
static DEFAULT_EDGES: [u64; 4096] = [0; 4096];

fn capture_mode(mode: u32) -> Result<CaptureMode> {
    [CaptureMode::Global, CaptureMode::ThreadLocal, CaptureMode::Relaxed]
        .get(mode as usize)
        .copied()
        .ok_or(Error::InvalidValue)
}

pub fn cuStreamBeginCapture(stream: u64, mode: u32) -> Result {
    let graph = Graph::new();
    current::stream(stream)?.begin_capture(capture_mode(mode)?, graph.clone(), Vec::new(), None)?;
    NEW_GRAPHS.lock().push(Arc::downgrade(&graph));
    Ok(())
}

pub fn cuStreamBeginCapture_v1(stream: u64) -> Result {
    cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL)
}

pub fn cuStreamBeginCaptureToGraph(
    stream: u64,
    graph: u64,
    dependencies: Ptr<u64>,
    _data: Ptr<CUgraphEdgeData>,
    count: u64,
    mode: u32,
) -> Result {
    current::stream(stream)?.begin_capture(
        capture_mode(mode)?,
        Graph::find(graph)?,
        dependencies.slice(count)?.to_vec(),
        None,
    )
}

type RecaptureCallback = extern "C" fn(u64, u64, Ptr<CUgraphNodeParams>, Ptr<CUgraphNodeParams>, u32) -> u32;

pub fn cuStreamBeginRecaptureToGraph(
    stream: u64,
    mode: u32,
    graph: u64,
    callback: Option<RecaptureCallback>,
    argument: u64,
) -> Result {
    let listener = move |node, old: &Action, new: &Action| {
        let [mut old, mut new] = [old, new].map(|action| super::describe(action).unwrap_or_default());
        let status = CU_GRAPH_RECAPTURE_ELIGIBLE_FOR_UPDATE;
        callback.is_none_or(|callback| {
            callback(argument, node, Ptr::to(&mut old), Ptr::to(&mut new), status) == CUDA_SUCCESS
        })
    };
    let graph = Graph::find(graph)?;
    current::stream(stream)?.begin_capture(capture_mode(mode)?, graph.clone(), Vec::new(), Some(Box::new(listener)))?;
    let _released = std::mem::take(&mut graph.contents().user_objects);
    Ok(())
}

pub fn cuStreamEndCapture(stream: u64, handle: Ptr<u64>) -> Result {
    handle.write_if_wanted(0);
    let (graph, mut new_graphs) = (current::stream(stream)?.end_capture()?, NEW_GRAPHS.lock());
    let is_new = new_graphs.extract_if(.., |other| other.as_ptr() == Arc::as_ptr(&graph)).count() > 0;
    new_graphs.retain(|other| other.strong_count() > 0);
    handle.write_if_wanted(if is_new && !handle.is_null() { own(graph) } else { graph.id });
    Ok(())
}

pub fn cuThreadExchangeStreamCaptureMode(mode: Ptr<u32>) -> Result {
    mode.write(exchange_capture_mode(capture_mode(mode.read()?)?) as u32)
}

pub fn cuStreamGetCaptureInfo(
    stream: u64,
    status: Ptr<u32>,
    id: Ptr<u64>,
    graph: Ptr<u64>,
    dependencies: Ptr<Ptr<u64>>,
    data: Ptr<Ptr<CUgraphEdgeData>>,
    count: Ptr<u64>,
) -> Result {
    let Some(info) = current::stream(stream)?.capture_info()? else {
        return status.write(CU_STREAM_CAPTURE_STATUS_NONE);
    };
    Error::LossyQuery.unless(data.is_null() || info.dependencies.1 <= DEFAULT_EDGES.len() as u64)?;
    id.write_if_wanted(info.id);
    graph.write_if_wanted(info.graph);
    dependencies.same_layout().write_if_wanted(info.dependencies.0);
    data.write_if_wanted(Ptr::of(&DEFAULT_EDGES).same_layout());
    count.write_if_wanted(info.dependencies.1);
    status.write(if info.invalidated { CU_STREAM_CAPTURE_STATUS_INVALIDATED } else { CU_STREAM_CAPTURE_STATUS_ACTIVE })
}

pub fn cuStreamGetCaptureInfo_v2(
    stream: u64,
    status: Ptr<u32>,
    id: Ptr<u64>,
    graph: Ptr<u64>,
    dependencies: Ptr<Ptr<u64>>,
    count: Ptr<u64>,
) -> Result {
    cuStreamGetCaptureInfo(stream, status, id, graph, dependencies, Ptr::NULL, count)
}

pub fn cuStreamGetCaptureInfo_v1(stream: u64, status: Ptr<u32>, id: Ptr<u64>) -> Result {
    cuStreamGetCaptureInfo_v2(stream, status, id, Ptr::NULL, Ptr::NULL, Ptr::NULL)
}

pub fn cuStreamIsCapturing(stream: u64, status: Ptr<u32>) -> Result {
    cuStreamGetCaptureInfo_v1(stream, status, Ptr::NULL)
}

pub fn cuStreamUpdateCaptureDependencies_v1(stream: u64, nodes: Ptr<u64>, count: u64, flags: u32) -> Result {
    ensure(flags <= CU_STREAM_SET_CAPTURE_DEPENDENCIES)?;
    current::stream(stream)?.update_capture_dependencies(nodes.slice(count)?.to_vec(), flags != 0)
}

pub fn cuStreamUpdateCaptureDependencies(
    stream: u64,
    nodes: Ptr<u64>,
    _data: Ptr<CUgraphEdgeData>,
    count: u64,
    flags: u32,
) -> Result {
    cuStreamUpdateCaptureDependencies_v1(stream, nodes, count, flags)
}
