//! Converts between a node's action and the C struct that describes it.

use super::*;
use crate::prelude::*;
use device::graph::{Action, ConditionalKind, Graph, GraphAllocation};
use device::{Endpoint, Fill, HostFunction, LaunchShape, Operation};

/// In the order of their numbers.
const CONDITIONAL_KINDS: [ConditionalKind; 3] = [ConditionalKind::If, ConditionalKind::While, ConditionalKind::Switch];
const MAX_SWITCH_BODIES: u32 = 1 << 16;

pub fn node_type(action: &Action) -> u32 {
    match action {
        Action::Run(Operation::Kernel(_) | Operation::Native(_)) => CU_GRAPH_NODE_TYPE_KERNEL,
        Action::Run(Operation::Copy(_)) => CU_GRAPH_NODE_TYPE_MEMCPY,
        Action::Run(Operation::Fill(_)) => CU_GRAPH_NODE_TYPE_MEMSET,
        Action::Run(Operation::Host(_)) => CU_GRAPH_NODE_TYPE_HOST,
        Action::Run(Operation::Empty) => CU_GRAPH_NODE_TYPE_EMPTY,
        Action::Run(Operation::Wait(_)) => CU_GRAPH_NODE_TYPE_WAIT_EVENT,
        Action::Run(Operation::Record(_)) => CU_GRAPH_NODE_TYPE_EVENT_RECORD,
        Action::Run(Operation::Values(..)) => CU_GRAPH_NODE_TYPE_BATCH_MEM_OP,
        Action::Child(_) => CU_GRAPH_NODE_TYPE_GRAPH,
        Action::Conditional(..) => CU_GRAPH_NODE_TYPE_CONDITIONAL,
        Action::Allocate(_) => CU_GRAPH_NODE_TYPE_MEM_ALLOC,
        Action::Free(_) => CU_GRAPH_NODE_TYPE_MEM_FREE,
    }
}

/// `graph` is the graph that will hold the node, or 0 for an existing node.
pub fn to_action(CUgraphNodeParams { kind, variant, .. }: CUgraphNodeParams, graph: u64) -> Result<Action> {
    Ok(Action::Run(match kind {
        CU_GRAPH_NODE_TYPE_KERNEL => {
            let k = variant.kernel();
            let (grid, block) = ([k.gridDimX, k.gridDimY, k.gridDimZ], [k.blockDimX, k.blockDimY, k.blockDimZ]);
            let shape = LaunchShape { grid, block, dynamic_shared_bytes: k.sharedMemBytes, cooperative: false };
            let (handle, context) = if k.func == 0 { (k.kern, k.ctx) } else { (k.func, 0) };
            let arguments = Arguments { each: k.kernelParams, extra: k.extra };
            Operation::Kernel(kernel_launch(&current::context_or_current(context)?, handle, shape, arguments)?)
        }
        CU_GRAPH_NODE_TYPE_MEMCPY => Operation::Copy(Arc::new(copy_3d(variant.memcpy().copyParams)?)),
        CU_GRAPH_NODE_TYPE_MEMSET => {
            let m = variant.memset();
            let fill =
                Fill::new(&machine().memory, [m.dst, m.pitch], m.value, m.elementSize.into(), [m.width, m.height]);
            Operation::Fill(Arc::new(fill?))
        }
        CU_GRAPH_NODE_TYPE_HOST => host_operation(variant.host().function, variant.host().userData)?,
        CU_GRAPH_NODE_TYPE_EMPTY => Operation::Empty,
        CU_GRAPH_NODE_TYPE_WAIT_EVENT => Operation::Wait(EVENTS.get(variant.eventWait().event)?),
        CU_GRAPH_NODE_TYPE_EVENT_RECORD => Operation::Record(EVENTS.get(variant.eventRecord().event)?),
        CU_GRAPH_NODE_TYPE_BATCH_MEM_OP => {
            let batch = variant.memOp();
            batch_operation(&*current::context_or_current(batch.ctx)?, batch.paramArray, batch.count, batch.flags)?
        }
        CU_GRAPH_NODE_TYPE_GRAPH => {
            let child = variant.graph();
            let moved = child.ownership == CU_GRAPH_CHILD_GRAPH_OWNERSHIP_MOVE;
            ensure(child.graph != graph)?;
            return if moved { OWNED_GRAPHS.remove(child.graph) } else { Graph::find(child.graph)?.duplicate() }
                .map(Action::Child);
        }
        CU_GRAPH_NODE_TYPE_MEM_ALLOC if graph != 0 => {
            let allocation = variant.alloc();
            let device = location_device(allocation.poolProps.location)?.filter(|_| allocation.bytesize > 0);
            let device = device.ok_or(Error::InvalidValue)?;
            grant_access(device, allocation.accessDescs.slice(allocation.accessDescCount)?)?;
            return GraphAllocation::new(machine(), device, allocation.bytesize).map(Action::Allocate);
        }
        CU_GRAPH_NODE_TYPE_MEM_FREE if graph != 0 && GraphAllocation::exists(variant.free().dptr) => {
            return Ok(Action::Free(variant.free().dptr));
        }
        CU_GRAPH_NODE_TYPE_CONDITIONAL if graph != 0 => return conditional(variant.conditional()),
        CU_GRAPH_NODE_TYPE_EXT_SEMAS_SIGNAL | CU_GRAPH_NODE_TYPE_EXT_SEMAS_WAIT | CU_GRAPH_NODE_TYPE_MEMCPY_BATCH => {
            return Err(Error::NotSupported.because(format!("graph nodes of type {kind} are not supported")));
        }
        _ => return Err(Error::InvalidValue),
    }))
}

fn conditional(node: CUDA_CONDITIONAL_NODE_PARAMS) -> Result<Action> {
    let kind = *CONDITIONAL_KINDS.get(node.kind as usize).ok_or(Error::InvalidValue)?;
    ensure((1..=[2, 1, MAX_SWITCH_BODIES][node.kind as usize]).contains(&node.size))?;
    let condition = device::graph::Condition::find(node.handle).ok_or(Error::InvalidValue)?;
    Ok(Action::Conditional(condition, kind, device::graph::Bodies::new(node.size)))
}

/// The memory type, the address and the array.
fn place(side: Endpoint) -> (u32, u64, u64) {
    match (side.array, side.on_device, machine().memory.find(side.base).is_some_and(|found| !found.is_host())) {
        (0, false, false) => (CU_MEMORYTYPE_HOST, side.base, 0),
        (0, ..) => (CU_MEMORYTYPE_DEVICE, side.base, 0),
        (array, ..) => (CU_MEMORYTYPE_ARRAY, 0, array),
    }
}

fn describe_copy(copy: &device::Copy) -> CUDA_MEMCPY3D {
    let ((to, from, extent), mut c) = (copy.description(), CUDA_MEMCPY3D::default());
    (c.srcMemoryType, c.srcDevice, c.srcArray) = place(from);
    (c.dstMemoryType, c.dstDevice, c.dstArray) = place(to);
    ([c.srcXInBytes, c.srcY, c.srcZ], c.srcHost, c.srcPitch, c.srcHeight) =
        (from.offset, c.srcDevice, from.pitch, from.rows_per_layer);
    ([c.dstXInBytes, c.dstY, c.dstZ], c.dstHost, c.dstPitch, c.dstHeight) =
        (to.offset, c.dstDevice, to.pitch, to.rows_per_layer);
    [c.WidthInBytes, c.Height, c.Depth] = extent;
    c
}

/// Pointers in the result stay valid until the node changes.
pub fn describe(action: &Action) -> Result<CUgraphNodeParams> {
    let (mut variant, ctx) = (CUgraphNodeParams_variant::default(), current::handle());
    match action {
        Action::Run(Operation::Kernel(launch)) => {
            let (shape, function, mut k) = (launch.shape(), &launch.function, CUDA_KERNEL_NODE_PARAMS_v3::default());
            ([k.gridDimX, k.gridDimY, k.gridDimZ], [k.blockDimX, k.blockDimY, k.blockDimZ]) = (shape.grid, shape.block);
            (k.sharedMemBytes, k.kernelParams) = (shape.dynamic_shared_bytes, Ptr::of(launch.argument_addresses()));
            (k.func, k.ctx) = (function_handle(function.clone()), function.module.context.id);
            k.kern = KERNELS.with(function.kernel.id, |kernel| kernel.id).unwrap_or(0);
            variant.kernel = k;
        }
        Action::Run(Operation::Copy(copy)) => {
            variant.memcpy =
                CUDA_MEMCPY_NODE_PARAMS { copyCtx: ctx, copyParams: describe_copy(copy), ..Default::default() };
        }
        Action::Run(Operation::Fill(fill)) => {
            let ([dst, pitch], value, element_bytes, [width, height]) = fill.description();
            variant.memset =
                CUDA_MEMSET_NODE_PARAMS_v2 { dst, pitch, value, elementSize: element_bytes as u32, width, height, ctx };
        }
        &Action::Run(Operation::Host(HostFunction::Plain(function, userData))) => {
            variant.host = CUDA_HOST_NODE_PARAMS_v2 { function: Some(function), userData, ..Default::default() };
        }
        Action::Run(Operation::Wait(event) | Operation::Record(event)) => {
            variant.eventWait = CUDA_EVENT_WAIT_NODE_PARAMS { event: event.id };
        }
        Action::Run(Operation::Empty) => {}
        Action::Child(child) => variant.graph = CUDA_CHILD_GRAPH_NODE_PARAMS { graph: child.id, ownership: 0 },
        Action::Conditional(condition, kind, bodies) => {
            let (handle, size, phGraph_out) = (condition.handle(), bodies.ids.len() as u32, Ptr::of(&bodies.ids));
            variant.conditional = CUDA_CONDITIONAL_NODE_PARAMS { handle, kind: *kind as u32, size, phGraph_out, ctx };
        }
        Action::Allocate(allocation) => {
            let location = CUmemLocation { kind: CU_MEM_LOCATION_TYPE_DEVICE, id: allocation.device as i32 };
            let poolProps = CUmemPoolProps { allocType: CU_MEM_ALLOCATION_TYPE_PINNED, location, ..Default::default() };
            let (bytesize, dptr) = (allocation.size, allocation.address());
            variant.alloc = CUDA_MEM_ALLOC_NODE_PARAMS_v2 { poolProps, bytesize, dptr, ..Default::default() };
        }
        &Action::Free(dptr) => variant.free = CUDA_MEM_FREE_NODE_PARAMS { dptr },
        // The runtime gives this for a kernel that it does not know, and programs expect it of libraries' nodes.
        Action::Run(Operation::Native(_)) => return Err(Error::InvalidDeviceFunction),
        Action::Run(Operation::Values(_, batch)) => {
            let (count, paramArray) = (batch.len() as u32, Ptr::of(batch).same_layout());
            variant.memOp = CUDA_BATCH_MEM_OP_NODE_PARAMS_v2 { ctx, count, paramArray, flags: 0 };
        }
        // Callbacks cannot be captured.
        Action::Run(Operation::Host(HostFunction::Callback { .. })) => return Err(Error::InvalidValue),
    }
    Ok(CUgraphNodeParams { kind: node_type(action), variant, ..Default::default() })
}
