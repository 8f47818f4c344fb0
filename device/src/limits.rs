//! The limits of the GPU that a device presents itself as.

pub const MAX_THREADS_PER_BLOCK: u32 = 1024;
pub const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
pub const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65535, 65535];
/// Static and dynamic shared memory together, unless the kernel opts in to more.
pub const SHARED_PER_BLOCK: u32 = 48 << 10;
pub const CONSTANT_MEMORY: u32 = 64 << 10;
pub const REGISTERS_PER_MULTIPROCESSOR: u32 = 64 << 10;
/// Kernels have no GPU registers to count. This many never limit a block's size or the occupancy.
pub const REGISTERS_PER_THREAD: u32 = 32;
pub const MAX_STACK_BYTES: u64 = 512 << 10;
pub const MAX_PITCH: u64 = i32::MAX as u64;

/// What depends on the compute capability.
#[derive(Clone, Copy, Debug)]
pub struct Multiprocessor {
    pub threads: u32,
    pub blocks: u32,
    pub shared_bytes: u32,
    /// The part of `shared_bytes` that each block loses to the system.
    pub reserved_shared_bytes: u32,
}

impl Multiprocessor {
    pub(crate) fn of(architecture: u32) -> Self {
        let (threads, blocks, shared_kib) = match architecture {
            52 | 61 | 70 | 72 => (2048, 32, 96),
            75 => (1024, 16, 64),
            ..80 => (2048, 32, 64),
            80 => (2048, 32, 164),
            87 => (1536, 16, 164),
            86 => (1536, 16, 100),
            90 | 100 => (2048, 32, 228),
            _ => (1536, 24, 100),
        };
        let reserved_shared_bytes = if architecture >= 80 { 1024 } else { 0 };
        Self { threads, blocks, shared_bytes: shared_kib << 10, reserved_shared_bytes }
    }

    /// The most shared memory that a kernel can opt in to.
    pub fn shared_per_block(&self) -> u32 {
        self.shared_bytes - self.reserved_shared_bytes
    }

    /// How many such blocks it holds at once.
    pub fn resident_blocks(&self, threads: u32, shared_bytes: u64) -> u32 {
        let shared_bytes = shared_bytes.min(u32::MAX.into()).next_multiple_of(128) + self.reserved_shared_bytes as u64;
        let by_shared = (self.shared_bytes as u64).checked_div(shared_bytes).unwrap_or(u32::MAX.into()) as u32;
        (self.threads / threads.max(1).next_multiple_of(32)).min(by_shared).min(self.blocks)
    }
}
