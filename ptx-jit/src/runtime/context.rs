//! The memory of one resident block. Generated code addresses all of it from one register.

use super::{FaultKind, Launch, Region};
use crate::ir::SHARED_START;
use crate::{Lanes, MARGIN, WARP_SIZE};
use memmap2::{MmapMut, MmapOptions};

pub const MAX_THREADS: usize = 1024;
pub const MAX_WARPS: usize = MAX_THREADS / WARP_SIZE;
/// The most 32-bit operands, and the most results, of one helper or collective.
pub const ROWS: usize = 64;
pub const MAX_GANG_WARPS: usize = 2;
/// The rows of each warp, where several run in step.
pub const GANG_ROWS: usize = ROWS / MAX_GANG_WARPS;
/// The rows of a table, which has an entry of up to 8 bytes for each lane of a gang.
pub const TABLE_ROWS: usize = 2 * MAX_GANG_WARPS;
const MAX_PARAMETER_BYTES: usize = 32 << 10;
const MAX_SHARED_BYTES: usize = 232 << 10;
/// As on a GPU, an access just past the end of shared memory goes unnoticed.
const SHARED_SLACK: u32 = 1024;
/// Our frames are not a GPU's, so a stack gets this many times the stated limit.
const STACK_GENEROSITY: u32 = 4;

/// Operands or results of a warp's operation.
pub type Rows = [Lanes; ROWS];

/// How generated code finds its way back to Rust.
#[repr(C)]
pub struct Linkage {
    pub session: usize,
    pub service: usize,
    pub stack: usize,
    /// The groups in the ring that have not finished.
    pub running: u32,
    /// The blocks along x to run, counting this one, and for each the size of the ring and its first frame.
    pub blocks: u32,
    pub gangs: u32,
    pub first: usize,
    /// The gangs that wait for their turn in a loop, by their frames' `phase`.
    pub laggards: [u32; 2],
}

/// The operands of a service that are the same for all lanes.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ScalarOperands {
    pub lanes: u64,
    pub index: u32,
    pub base: u64,
}

const _: () = assert!(std::mem::offset_of!(Context, args) % 64 == 0, "vectors should not straddle cache lines");

/// A variable's generic address must be as aligned as its shared one.
#[repr(align(1024))]
struct SharedAlignment;

#[repr(C)]
pub struct Context {
    pub block_id: [u32; 3],
    pub dynamic_shared_bytes: u32,
    pub grid: [u32; 3],
    pub local_size: u32,
    /// With any idle threads that the compiler has added.
    pub block: [u32; 3],
    /// The first shared address that faults.
    pub shared_end: u32,
    pub environment: [u32; 4],
    pub local_base: u64,
    pub symbols: u64,
    /// Its own.
    pub address: u64,
    pub linkage: Linkage,
    pub operands: ScalarOperands,
    /// That of the runner, while it runs.
    pub backlog: *mut super::Backlog,
    /// As the variant's.
    by_columns: bool,
    /// 0 if [`Launch::outgrows_cache`].
    pub uses_cache: u32,
    padding: [u64; 1],
    /// For each warp, the lanes that exist and have not exited.
    pub live: [u32; MAX_WARPS],
    pub parameters: [u8; MAX_PARAMETER_BYTES],
    /// By axis and linear thread number.
    pub thread_ids: [[u32; MAX_THREADS]; 3],
    pub args: Rows,
    pub results: Rows,
    /// The host's latest answers during this run, newest first. Asking it takes a lock that all CPUs share.
    pub regions: [Region; 8],
    pub board: crate::check::Board,
    shared_alignment: [SharedAlignment; 0],
    pub shared: [u8; MAX_SHARED_BYTES],
}

impl Context {
    pub fn threads(&self) -> usize {
        self.block.iter().product::<u32>() as usize
    }

    pub fn warps(&self) -> usize {
        self.threads().div_ceil(WARP_SIZE)
    }

    /// The lanes of `warp` that exist.
    pub fn lanes(&self, warp: usize) -> u32 {
        u32::MAX >> ((warp + 1) * WARP_SIZE).saturating_sub(self.threads())
    }

    pub fn thread_id(&self, warp: usize, lane: usize) -> [u32; 3] {
        [0, 1, 2].map(|axis| self.thread_ids[axis][warp * WARP_SIZE + lane])
    }

    pub fn set_block(&mut self, index: u64) {
        self.block_id = block_id(self.grid, index);
    }

    pub fn next_block(&mut self) {
        for axis in 0..3 {
            self.block_id[axis] += 1;
            if self.block_id[axis] < self.grid[axis] {
                return;
            }
            self.block_id[axis] = 0;
        }
    }
}

/// Zeroed pages that cost nothing until touched, and are replaced when more are needed.
#[derive(Default)]
pub struct Pages(Option<MmapMut>);

impl Pages {
    pub fn reserve(&mut self, bytes: usize) -> Result<(), FaultKind> {
        if self.0.as_ref().map_or(0, |map| map.len()) < bytes {
            let map = MmapOptions::new().len(bytes.next_power_of_two()).no_reserve_swap().map_anon();
            self.0 = Some(map.map_err(|error| FaultKind::Internal(format!("cannot map a block's memory: {error}")))?);
        }
        Ok(())
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        self.0.as_deref_mut().unwrap_or_default()
    }

    /// Null before any were reserved.
    pub fn start(&mut self) -> *mut u8 {
        self.0.as_mut().map_or(std::ptr::null_mut(), |map| map.as_mut_ptr())
    }
}

#[derive(Default)]
pub struct BlockStorage {
    context: Pages,
    local: Pages,
}

impl BlockStorage {
    /// Sets the context up for `launch`, with `extra` bytes before and after it for the engine.
    pub fn prepare(&mut self, launch: &Launch, extra: usize) -> Result<(), FaultKind> {
        let info = launch.program.info();
        let (block, by_columns) = launch.program.arrangement().unwrap_or((launch.block, false));
        let threads: usize = block.iter().map(|&size| (size as usize).min(MAX_THREADS + 1)).product();
        let shared = (info.static_shared_bytes + info.instruments.shared_gap_bytes) as usize
            + launch.dynamic_shared_bytes as usize;
        let shared_end = (SHARED_START + SHARED_SLACK) as usize + shared.next_multiple_of(128);
        if !(1..=MAX_THREADS).contains(&threads)
            || launch.grid.contains(&0)
            || shared_end > MAX_SHARED_BYTES
            || launch.parameters.len() > MAX_PARAMETER_BYTES
            || launch.symbols.len() < launch.program.symbol_count
            || !launch.program.accepts(launch.block)
        {
            return Err(FaultKind::Internal("the launch does not fit its program or the device's limits".into()));
        }
        let local_size = local_size(info, launch.program.extra_local_bytes(), launch.stack_limit);
        let margin = MARGIN.next_multiple_of(local_alignment(info) as usize);
        if local_size > 0 {
            self.local.reserve(threads.next_multiple_of(WARP_SIZE) * local_size as usize + 2 * margin)?;
        }
        self.context.reserve(2 * (size_of::<Context>() + extra))?;
        let local_base = (self.local.start() as usize + margin) as u64;
        let context = self.context();
        if (context.block, context.by_columns) != (block, by_columns) {
            for thread in 0..threads.next_multiple_of(WARP_SIZE) as u32 {
                for (axis, id) in lane_id(block, thread, by_columns).into_iter().enumerate() {
                    context.thread_ids[axis][thread as usize] = id;
                }
            }
        }
        context.address = (&raw mut *context).expose_provenance() as u64;
        (context.block, context.by_columns) = (block, by_columns);
        context.grid = launch.grid;
        context.dynamic_shared_bytes = launch.dynamic_shared_bytes;
        context.shared_end = shared_end as u32;
        context.uses_cache = (!launch.outgrows_cache).into();
        context.environment = launch.environment;
        context.local_size = local_size;
        context.local_base = local_base;
        context.symbols = launch.symbols.as_ptr() as u64;
        context.parameters[..launch.parameters.len()].copy_from_slice(&launch.parameters);
        Ok(())
    }

    pub fn context(&mut self) -> &mut Context {
        // SAFETY: the second half of the pages is aligned and, once there, large enough; zeros make a valid `Context`.
        unsafe { self.context.start().add(self.context.bytes().len() / 2).cast::<Context>().as_mut() }
            .expect("the storage was prepared")
    }
}

pub fn block_id(grid: [u32; 3], index: u64) -> [u32; 3] {
    let [x, y, _] = grid.map(u64::from);
    [index % x, index / x % y, index / (x * y)].map(|id| id as u32)
}

/// Lanes past the block's end go on along its last axis.
pub fn thread_id([x, y, z]: [u32; 3], thread: u32) -> [u32; 3] {
    match (y, z) {
        (1, 1) => [thread, 0, 0],
        (_, 1) => [thread % x, thread / x, 0],
        _ => [thread % x, thread / x % y, thread / (x * y)],
    }
}

/// The id of the thread that has a lane of the block.
pub fn lane_id([x, y, z]: [u32; 3], lane: u32, by_columns: bool) -> [u32; 3] {
    let [first, second, third] = thread_id(if by_columns { [y, x, z] } else { [x, y, z] }, lane);
    if by_columns { [second, first, third] } else { [first, second, third] }
}

fn local_alignment(info: &crate::KernelInfo) -> u32 {
    const PAGE: u32 = 4096;
    info.local_alignment.clamp(32, PAGE)
}

/// The local memory of one thread: an odd multiple of its alignment, so that threads spread over the cache's sets.
pub fn local_size(info: &crate::KernelInfo, extra: u32, stack_limit: u32) -> u32 {
    const MOST: u32 = 1 << 20;
    let stack = if info.unbounded_stack { stack_limit.max(1024).saturating_mul(STACK_GENEROSITY) } else { 0 };
    match info.local_bytes.saturating_add(extra).saturating_add(stack).min(MOST) {
        0 => 0,
        bytes => bytes.next_multiple_of(local_alignment(info)) | local_alignment(info),
    }
}
