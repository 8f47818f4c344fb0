//! The stream and event functions that differ from the driver's.

use crate::prelude::*;

pub fn cudaStreamCreate(stream: Ptr<u64>) -> Result {
    driver::cuStreamCreate(stream, cudaStreamDefault)
}

pub fn cudaEventCreate(event: Ptr<u64>) -> Result {
    driver::cuEventCreate(event, cudaEventDefault)
}

pub fn cudaExecutionCtxStreamCreate(stream: Ptr<u64>, context: u64, flags: u32, priority: i32) -> Result {
    driver::cuCtxPushCurrent(context)?;
    let created = driver::cuStreamCreateWithPriority(stream, flags, priority);
    driver::cuCtxPopCurrent(Ptr::NULL).and(created)
}

pub fn cudaStreamGetCaptureInfo(
    stream: u64,
    status: Ptr<u32>,
    id: Ptr<u64>,
    graph: Ptr<u64>,
    dependencies: Ptr<Ptr<u64>>,
    data: Ptr<Ptr<cudaGraphEdgeData>>,
    count: Ptr<u64>,
) -> Result {
    driver::cuStreamGetCaptureInfo(stream, status, id, graph, dependencies, data.same_layout(), count)
}
