//! Dynamic parallelism. A grid's requests are collected while it runs, and start when its last block has ended.
//!
//! CUDA allows that order, since a grid cannot wait for its children. The launch is done when they are.

use crate::memory::Buffer;
use crate::schedule::{Place, Task, Tasks, Work};
use crate::{Context, Copy, Endpoint, Error, Fill, Function, KernelLaunch, LaunchShape, Module, Operation, Result};
use crate::{attributes, limits, new_id};
use cuda_abi::runtime13::{CUDART_VERSION, STATUS_NAMES, cudaErrorInvalidConfiguration};
use parking_lot::Mutex;
use ptx_jit::{Host, Region, RuntimeCall};
use rustc_hash::FxHashMap;
use std::sync::Arc;

const TAIL_STREAM: u64 = 3;
const FIRE_AND_FORGET_STREAM: u64 = 4;
const MAX_PARAMETER_BYTES: u64 = 4096;

/// A stream's handle, with the block if it is one of a block's default streams.
type StreamKey = (u64, [u32; 3]);
/// A kernel's address and the shape to launch it with.
type Target = (u64, LaunchShape);

#[derive(Default)]
struct Requests {
    ordinary: Vec<(StreamKey, Operation)>,
    tail: Vec<Operation>,
    /// A stream waits for an event. The order of the requests then honours all such waits.
    serial: bool,
    /// By address: parameters that a thread is filling in, their size, and their target if it has named one.
    buffers: FxHashMap<u64, (Buffer, u64, Option<Target>)>,
    /// By block and thread.
    last_errors: FxHashMap<[[u32; 3]; 2], u32>,
}

/// The host of one run of a kernel that calls the device runtime.
pub(crate) struct Parent {
    module: Arc<Module>,
    requests: Mutex<Requests>,
}

/// Starts the kernel, and gives the task that ends with the last of its descendants.
pub(crate) fn spawn(launch: &KernelLaunch, place: Place, after: &[Arc<Task>]) -> Arc<Task> {
    let context = &launch.function.module.context;
    let parent = Arc::new(Parent { module: launch.function.module.clone(), requests: Mutex::default() });
    let grid = context.spawn(Work::Kernel(launch.with_host(parent.clone())), place, after);
    context.spawn(Work::Step(Box::new(move || parent.start_children(place))), place, &[grid])
}

fn shape(size: &[u64]) -> LaunchShape {
    let [grid, block] = [0, 3].map(|first| std::array::from_fn(|axis| size[first + axis] as u32));
    LaunchShape { grid, block, dynamic_shared_bytes: size[6] as u32, cooperative: false }
}

impl Parent {
    fn context(&self) -> &Arc<Context> {
        &self.module.context
    }

    fn start_children(&self, place: Place) -> Option<Arc<Task>> {
        let (Requests { ordinary, tail, serial, .. }, context) =
            (std::mem::take(&mut *self.requests.lock()), self.context());
        if ordinary.is_empty() && tail.is_empty() || context.fault().is_err() {
            return None;
        }
        let mut ends = FxHashMap::<StreamKey, Arc<Task>>::default();
        for (stream, operation) in ordinary {
            let stream = if serial { StreamKey::default() } else { stream };
            let task = operation.spawn(context, place, ends.remove(&stream).as_slice());
            ends.insert(stream, task);
        }
        let joined = context.spawn(Work::Marker, place, &ends.into_values().collect::<Tasks>());
        Some(tail.into_iter().fold(joined, |last, operation| operation.spawn(context, place, &[last])))
    }

    fn enqueue(&self, call: &RuntimeCall, stream: u64, operation: Operation) {
        let mut requests = self.requests.lock();
        match stream {
            TAIL_STREAM => requests.tail.push(operation),
            FIRE_AND_FORGET_STREAM => requests.ordinary.push(((new_id(), [0; 3]), operation)),
            ..TAIL_STREAM => requests.ordinary.push(((0, call.block), operation)),
            _ => requests.ordinary.push(((stream, [0; 3]), operation)),
        }
    }

    fn function(&self, address: u64) -> Result<Arc<Function>> {
        let library = &self.module.library;
        let name = library.code()?.ptx.kernel_at(address).ok_or(Error::InvalidDeviceFunction)?;
        Ok(self.module.function(&library.kernel(name)?))
    }

    fn parameter_buffer(&self, size: u64, target: Option<Target>) -> Result<u64> {
        let buffer =
            Error::InvalidValue.unless(size <= MAX_PARAMETER_BYTES).and_then(|()| self.context().buffer(size, 1))?;
        let address = buffer.address;
        self.requests.lock().buffers.insert(address, (buffer, size, target));
        Ok(address)
    }

    fn launch(&self, call: &RuntimeCall, buffer: u64, target: Option<Target>, stream: u64) -> Result<u32> {
        let filled = self.requests.lock().buffers.remove(&buffer);
        let (kernel, shape) = target.or_else(|| filled.as_ref()?.2).ok_or(Error::InvalidValue)?;
        let function = self.function(kernel)?;
        let size = function.kernel.info()?.parameter_bytes as usize;
        let mut parameters = filled.map_or_else(Vec::new, |(buffer, size, _)| buffer.read(size));
        parameters.resize(size, 0);
        match KernelLaunch::new(function, shape, parameters) {
            Err(Error::InvalidValue) => return Ok(cudaErrorInvalidConfiguration),
            launch => self.enqueue(call, stream, Operation::Kernel(launch?)),
        }
        Ok(0)
    }

    fn copy(&self, call: &RuntimeCall, sides: [[u64; 2]; 2], [width, height]: [u64; 2], stream: u64) -> Result {
        let [to, from] = sides.map(|[base, pitch]| Endpoint { pitch, ..Endpoint::linear(base, true) });
        // SAFETY: neither side may be pageable memory.
        let copy = unsafe { Copy::new(&self.context().machine.memory, to, from, [width, height, 1]) }?;
        self.enqueue(call, stream, Operation::Copy(Arc::new(copy)));
        Ok(())
    }

    fn fill(&self, call: &RuntimeCall, target: [u64; 2], value: u64, size: [u64; 2], stream: u64) -> Result {
        let fill = Fill::new(&self.context().machine.memory, target, value as u8 as u32, 1, size)?;
        self.enqueue(call, stream, Operation::Fill(Arc::new(fill)));
        Ok(())
    }

    /// Runs a function that gives a status.
    fn perform(&self, call: &mut RuntimeCall) -> Result<u32> {
        let (context, machine, arguments) = (self.context(), self.context().machine, call.arguments);
        let mut give =
            |value: u64, size| Error::InvalidValue.unless((call.store)(arguments[0], &value.to_le_bytes()[..size]));
        match (call.function, arguments) {
            ("LaunchDevice", &[kernel, buffer, ref size @ .., stream]) => {
                return self.launch(call, buffer, Some((kernel, shape(size))), stream);
            }
            ("LaunchDeviceV2", &[buffer, stream]) => return self.launch(call, buffer, None, stream),
            ("StreamCreateWithFlags" | "EventCreateWithFlags", _) => give(new_id(), 8)?,
            ("StreamWaitEvent", _) => self.requests.lock().serial = true,
            ("StreamDestroy" | "EventDestroy" | "EventRecord" | "EventRecordWithFlags", _) => {}
            ("Malloc", &[_, size]) => match context.host.heap_allocate(size) {
                0 => return Err(Error::OutOfMemory),
                address => give(address, 8)?,
            },
            ("Free", &[address]) => Error::InvalidValue.unless(address == 0 || context.host.heap_free(address))?,
            ("MemcpyAsync", &[to, from, size, _, stream]) => {
                self.copy(call, [[to, 0], [from, 0]], [size, 1], stream)?
            }
            ("Memcpy2DAsync", &[to, to_pitch, from, pitch, width, height, _, stream]) => {
                self.copy(call, [[to, to_pitch], [from, pitch]], [width, height], stream)?
            }
            ("MemsetAsync", &[to, value, size, stream]) => self.fill(call, [to, 0], value, [size, 1], stream)?,
            ("Memset2DAsync", &[to, pitch, value, width, height, stream]) => {
                self.fill(call, [to, pitch], value, [width, height], stream)?
            }
            ("GetDevice", _) => give(context.device as u64, 4)?,
            ("GetDeviceCount", _) => give(machine.devices.len() as u64, 4)?,
            ("RuntimeGetVersion", _) => give(CUDART_VERSION.into(), 4)?,
            ("DeviceGetCacheConfig", _) => {
                give(context.cache_preference.load(std::sync::atomic::Ordering::Relaxed).into(), 4)?
            }
            ("DeviceGetSharedMemConfig", _) => give(cuda_abi::runtime13::cudaSharedMemBankSizeFourByte.into(), 4)?,
            ("DeviceGetLimit", &[_, limit]) => give(context.limit(crate::Limit::numbered(limit as u32)?), 8)?,
            ("DeviceGetAttribute", &[_, which, ordinal]) => {
                give(attributes::attribute(machine, machine.device(ordinal as i32)?, which as u32)?.into(), 4)?
            }
            (name, &[_, kernel, threads, shared_bytes, ..]) if name.starts_with("Occupancy") => {
                Error::InvalidValue.unless((1..=limits::MAX_THREADS_PER_BLOCK.into()).contains(&threads))?;
                give(
                    self.function(kernel)?
                        .kernel
                        .occupancy(machine, context.device, threads as u32, shared_bytes)?
                        .into(),
                    4,
                )?
            }
            _ => return Err(Error::NotSupported),
        }
        Ok(0)
    }

    fn status_text(&self, status: u32, name: bool) -> u64 {
        let index = STATUS_NAMES.iter().position(|&(known, _)| known == status);
        let text = match index {
            Some(index) if name => STATUS_NAMES[index].1.into(),
            Some(index) => cuda_abi::status_texts(&STATUS_NAMES[index..=index]).remove(0),
            None => c"unrecognized error code".into(),
        };
        self.context().host.constant_text(text, |bytes| self.context().upload(bytes))
    }
}

// SAFETY: the regions are those of the context's own host.
unsafe impl Host for Parent {
    fn region(&self, address: u64) -> Option<Region> {
        self.context().host.region(address)
    }

    fn epoch(&self) -> u64 {
        self.context().host.epoch()
    }

    fn print(&self, text: &[u8]) {
        self.context().host.print(text);
    }

    fn heap_allocate(&self, size: u64) -> u64 {
        self.context().host.heap_allocate(size)
    }

    fn heap_free(&self, address: u64) -> bool {
        self.context().host.heap_free(address)
    }

    fn device_runtime(&self, mut call: RuntimeCall) -> u64 {
        let thread = [call.block, call.thread];
        let note = |status: u32| _ = (status != 0).then(|| self.requests.lock().last_errors.insert(thread, status));
        let buffer = |made: Result<u64>| made.inspect_err(|&error| note(error.into())).unwrap_or(0);
        match (call.function, call.arguments) {
            ("GetLastError", _) => self.requests.lock().last_errors.remove(&thread).unwrap_or(0).into(),
            ("PeekAtLastError", _) => self.requests.lock().last_errors.get(&thread).map_or(0, |&status| status.into()),
            ("GetErrorName" | "GetErrorString", &[status]) => {
                self.status_text(status as u32, call.function == "GetErrorName")
            }
            ("GetParameterBuffer", &[_, size]) => buffer(self.parameter_buffer(size, None)),
            ("GetParameterBufferV2", &[kernel, ref size @ ..]) => {
                let bytes = self.function(kernel).and_then(|function| Ok(function.kernel.info()?.parameter_bytes));
                buffer(bytes.and_then(|bytes| self.parameter_buffer(bytes.into(), Some((kernel, shape(size))))))
            }
            _ => {
                let status = self.perform(&mut call).unwrap_or_else(Into::into);
                note(status);
                status.into()
            }
        }
    }
}
