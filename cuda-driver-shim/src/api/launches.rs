//! Kernel launches.

use super::{cuEventRecord, function_in};
use crate::prelude::*;
use cuda_abi::trace;
use device::{Context, KernelInfo, KernelLaunch, LaunchShape, Operation};

const EXTRA_END: u64 = 0;
pub const EXTRA_BUFFER: u64 = 1;
pub const EXTRA_BUFFER_SIZE: u64 = 2;

/// A launch's arguments: a pointer to each, or a list that names one buffer with them all.
#[derive(Clone, Copy)]
pub struct Arguments {
    pub each: Ptr<u64>,
    pub extra: Ptr<u64>,
}

pub fn bytes_at<'a>(address: u64, size: u64) -> Result<&'a [u8]> {
    // SAFETY: the caller of a launch provides arguments of the sizes that the kernel declares or the list states.
    Ok(unsafe { Ptr::at(address) }.slice(size)?)
}

impl Arguments {
    fn pack(self, info: &KernelInfo) -> Result<Vec<u8>> {
        let mut packed = vec![0; info.parameter_bytes as usize];
        if self.extra.is_null() {
            for (&address, parameter) in self.each.slice(info.parameters.len() as u64)?.iter().zip(&info.parameters) {
                let bytes = bytes_at(address, parameter.size.into())?;
                packed[parameter.offset as usize..][..bytes.len()].copy_from_slice(bytes);
            }
            return Ok(packed);
        }
        ensure(self.each.is_null())?;
        let (mut buffer, mut size, mut entry) = (0, 0, self.extra);
        while entry.read()? != EXTRA_END {
            match (entry.read()?, entry.offset(1).read()?) {
                (EXTRA_BUFFER, value) => buffer = value,
                (EXTRA_BUFFER_SIZE, value) => size = super::read_attribute(value)?,
                _ => return Err(Error::InvalidValue),
            }
            entry = entry.offset(2);
        }
        let needed = info.parameters.iter().map(|parameter| parameter.offset + parameter.size).max().unwrap_or(0);
        Error::LaunchOutOfResources.unless(size >= u64::from(needed))?;
        packed[..needed as usize].copy_from_slice(bytes_at(buffer, needed.into())?);
        Ok(packed)
    }
}

pub fn kernel_launch(
    context: &Arc<Context>,
    handle: u64,
    shape: LaunchShape,
    arguments: Arguments,
) -> Result<Arc<KernelLaunch>> {
    let function = function_in(context, handle)?;
    let info = function.kernel.info()?;
    let parameters = arguments.pack(info)?;
    if trace::is_on() {
        let each = info.parameters.iter();
        trace::note_kernel_arguments(
            each.map(|it| (&parameters[it.offset as usize..][..it.size as usize], it.is_float)),
        );
    }
    KernelLaunch::new(function, shape, parameters)
}

pub fn launch(handle: u64, shape: LaunchShape, stream: u64, arguments: Arguments) -> Result {
    let stream = current::stream(stream)?;
    let launch = kernel_launch(&stream.context, handle, shape, arguments)?;
    Error::InvalidHandle.unless(launch.function.module.context.id == stream.context.id)?;
    stream.enqueue(Operation::Kernel(launch))
}

pub fn cuLaunchKernel(
    handle: u64,
    grid_x: u32,
    grid_y: u32,
    grid_z: u32,
    x: u32,
    y: u32,
    z: u32,
    dynamic_shared_bytes: u32,
    stream: u64,
    each: Ptr<u64>,
    extra: Ptr<u64>,
) -> Result {
    let shape =
        LaunchShape { grid: [grid_x, grid_y, grid_z], block: [x, y, z], dynamic_shared_bytes, cooperative: false };
    launch(handle, shape, stream, Arguments { each, extra })
}

pub fn cuLaunchCooperativeKernel(
    handle: u64,
    grid_x: u32,
    grid_y: u32,
    grid_z: u32,
    x: u32,
    y: u32,
    z: u32,
    dynamic_shared_bytes: u32,
    stream: u64,
    each: Ptr<u64>,
) -> Result {
    let shape =
        LaunchShape { grid: [grid_x, grid_y, grid_z], block: [x, y, z], dynamic_shared_bytes, cooperative: true };
    launch(handle, shape, stream, Arguments { each, extra: Ptr::NULL })
}

/// Checks an attribute of a launch or a kernel node. Most are hints, or allow an overlap that never happens here.
pub fn check_launch_attribute(id: u32, value: &CUlaunchAttributeValue) -> Result {
    let cluster = value.clusterDim();
    match id {
        CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION if cluster.x.max(cluster.y).max(cluster.z) > 1 => {
            Err(Error::InvalidClusterSize.because("clusters of several blocks are not supported"))
        }
        CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE if value.deviceUpdatableKernelNode().deviceUpdatable != 0 => {
            Err(Error::NotSupported.because("updating graph nodes from a kernel is not supported"))
        }
        _ => ensure(id <= CU_LAUNCH_ATTRIBUTE_SHARED_MEMORY_MODE),
    }
}

pub fn cuLaunchKernelEx(config: Ptr<CUlaunchConfig>, handle: u64, each: Ptr<u64>, extra: Ptr<u64>) -> Result {
    let config = config.read()?;
    let attributes = config.attrs.slice(config.numAttrs)?;
    attributes.iter().try_for_each(|attribute| check_launch_attribute(attribute.id, &attribute.value))?;
    let with_id = |id| attributes.iter().filter(move |attribute| attribute.id == id).map(|attribute| attribute.value);
    let shape = LaunchShape {
        grid: [config.gridDimX, config.gridDimY, config.gridDimZ],
        block: [config.blockDimX, config.blockDimY, config.blockDimZ],
        dynamic_shared_bytes: config.sharedMemBytes,
        cooperative: with_id(CU_LAUNCH_ATTRIBUTE_COOPERATIVE).any(|value| value.cooperative() != 0),
    };
    launch(handle, shape, config.hStream, Arguments { each, extra })?;
    // These events may fire as late as the kernel's end.
    let mut events =
        with_id(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT).chain(with_id(CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT));
    events.try_for_each(|value| cuEventRecord(value.launchCompletionEvent().event, config.hStream))
}

/// A cluster holds one block.
pub fn cuOccupancyMaxPotentialClusterSize(size: Ptr<i32>, handle: u64, config: Ptr<CUlaunchConfig>) -> Result {
    cuOccupancyMaxActiveClusters(size, handle, config)?;
    size.write(size.read()?.min(1))
}

pub fn cuOccupancyMaxActiveClusters(clusters: Ptr<i32>, handle: u64, config: Ptr<CUlaunchConfig>) -> Result {
    let config = config.read()?;
    config
        .attrs
        .slice(config.numAttrs)?
        .iter()
        .try_for_each(|attribute| check_launch_attribute(attribute.id, &attribute.value))?;
    let threads = config.blockDimX.saturating_mul(config.blockDimY).saturating_mul(config.blockDimZ) as i32;
    super::cuOccupancyMaxActiveBlocksPerMultiprocessor(clusters, handle, threads, config.sharedMemBytes.into())?;
    clusters.write(clusters.read()? * machine().multiprocessors as i32)
}
