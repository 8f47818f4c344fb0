//! What is decided once for a whole kernel: its launch, its habits and the layout of its memory.

use fastrand::Rng;

pub const INPUT_BYTES: u32 = 1 << 17;

/// Offsets that shared memory and the scratch buffer have in common. All start as zeros.
pub const COUNTERS: u32 = 0;
pub const COUNTER_KINDS: u32 = 10;
/// Each kind of counter has eight of eight bytes.
pub const COUNTER_KIND_BYTES: u32 = 64;
pub const LOCKS: u32 = COUNTERS + COUNTER_KINDS * COUNTER_KIND_BYTES;
pub const LOCKED_TOTALS: u32 = LOCKS + 16;
pub const TICKETS: u32 = LOCKED_TOTALS + 16;
/// Three arrays of a word for each thread follow: see [`Mailbox`].
pub const MAILBOXES: u32 = TICKETS + 16;

#[derive(Clone, Copy)]
pub enum Mailbox {
    Block,
    Warp,
    Flag,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Space {
    Global,
    Shared,
    Local,
}

/// Where a thread's first element lies in an arena.
#[derive(Clone, Copy)]
pub enum Layout {
    Consecutive,
    Reversed,
    Permuted(u32),
    /// A thread's elements are adjacent, and threads this many elements apart.
    Records(u32),
    /// Each row of the block is followed by this many unused elements.
    Padded(u32),
    Transposed,
}

/// An array in which each thread owns `slots` elements, so that it can read and write them at any time.
#[derive(Clone, Copy)]
pub struct Arena {
    pub space: Space,
    pub offset: u32,
    pub element: u32,
    pub layout: Layout,
    pub slots: u32,
    /// Elements from one of a thread's slots to the next.
    pub slot_step: u32,
}

#[derive(Clone)]
pub struct Plan {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub largest_buffer: u64,
    pub has_margins: bool,
    /// Threads wait only where the whole block does, so that warps may run in gangs.
    pub is_closed: bool,
    /// Nor do they make any use of their warp, so that the compiler may arrange them in lanes as it likes.
    pub ignores_warps: bool,
    pub dynamic_shared: bool,
    pub shared_bytes: u32,
    pub scratch_bytes: u32,
    pub arenas: Vec<Arena>,
    /// Registers of each type that may vary by thread.
    pub registers: u32,
    pub threads_exit: bool,
    /// Barriers may be anywhere. Warp collectives would then deadlock, so there are none.
    pub divergent_barriers: bool,
    /// The one kind of fault that the kernel may commit.
    pub fault: Option<usize>,
}

#[rustfmt::skip]
const BLOCKS: &[[u32; 3]] = &[
    [1, 1, 1], [7, 1, 1], [16, 1, 1], [4, 4, 1], [3, 2, 2], [20, 1, 1], [8, 1, 1], [16, 5, 1], [10, 10, 1],
    [32, 1, 1], [32, 1, 1], [33, 1, 1], [48, 1, 1], [64, 1, 1], [64, 1, 1], [96, 1, 1],
    [100, 1, 1], [128, 1, 1], [128, 1, 1], [256, 1, 1], [1024, 1, 1], [16, 16, 1], [16, 4, 1], [16, 3, 1], [8, 8, 1],
    [8, 8, 4], [4, 4, 4], [32, 4, 1], [64, 2, 1], [2, 32, 1], [1, 64, 1], [1, 1, 40], [5, 7, 3], [24, 4, 1], [8, 2, 6],
];
const GRIDS: &[[u32; 3]] = &[[1, 1, 1], [2, 1, 1], [3, 1, 1], [1, 2, 1], [2, 1, 2]];

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

impl Plan {
    pub fn new(rng: &mut Rng) -> Self {
        let (mut block, is_closed) = (pick(rng, BLOCKS), rng.u32(..5) < 2);
        let ignores_warps = is_closed && rng.bool();
        while is_closed && !ignores_warps && block.iter().product::<u32>() % 64 != 0 {
            block = pick(rng, BLOCKS);
        }
        let mut plan = Self {
            grid: if block[0] == 1024 { [1; 3] } else { pick(rng, GRIDS) },
            block,
            largest_buffer: pick(rng, &[1 << 24, 1 << 24, 3 << 30, 1 << 40]),
            has_margins: rng.u32(..3) != 0,
            is_closed,
            ignores_warps,
            dynamic_shared: rng.u32(..4) == 0,
            shared_bytes: 0,
            scratch_bytes: 0,
            arenas: Vec::new(),
            registers: pick(rng, &[4, 4, 6, 10, if is_closed { 4 } else { 40 }]),
            threads_exit: rng.u32(..3) == 0,
            divergent_barriers: !is_closed && rng.u32(..6) == 0,
            fault: (rng.u32(..12) == 0).then(|| rng.usize(..)),
        };
        plan.shared_bytes = plan.add_arenas(rng, Space::Shared, 16 << 10);
        plan.scratch_bytes = plan.add_arenas(rng, Space::Global, 1 << 20);
        plan
    }

    /// Gives the size of the space.
    fn add_arenas(&mut self, rng: &mut Rng, space: Space, largest: u32) -> u32 {
        let owners = self.owners(space);
        let mut offset = (MAILBOXES + 3 * 4 * owners).next_multiple_of(16);
        for _ in 0..3 {
            let slots = pick(rng, &[1, 2, 4]);
            let (layout, span) = match rng.u32(..9) {
                0..3 => (Layout::Consecutive, owners),
                3 => (Layout::Reversed, owners),
                4 => (Layout::Permuted(rng.u32(1..32)), owners.next_multiple_of(32)),
                5 | 6 => (Layout::Records(slots + rng.u32(..3)), 1),
                7 => {
                    let padding = pick(rng, &[1, 4, 16]);
                    (Layout::Padded(padding), owners / self.block[0] * (self.block[0] + padding))
                }
                _ => (Layout::Transposed, owners),
            };
            let element = pick(rng, &[1, 2, 4, 4, 4, 8, 8, 16]);
            let bytes = element * if let Layout::Records(stride) = layout { stride * owners } else { span * slots };
            if bytes <= largest && (space == Space::Global || offset + bytes <= 48 << 10) {
                self.arenas.push(Arena { space, offset, element, layout, slots, slot_step: span });
                offset = (offset + bytes).next_multiple_of(16);
            }
        }
        offset
    }

    pub fn threads(&self) -> u32 {
        self.block.iter().product()
    }

    pub fn blocks(&self) -> u32 {
        self.grid.iter().product()
    }

    /// The number of threads that share a space.
    pub fn owners(&self, space: Space) -> u32 {
        self.threads() * if space == Space::Global { self.blocks() } else { 1 }
    }

    pub fn mailbox(&self, space: Space, mailbox: Mailbox) -> u32 {
        MAILBOXES + mailbox as u32 * 4 * self.owners(space)
    }

    /// Room for every register of every thread.
    pub fn output_bytes(&self) -> u32 {
        8 * self.owners(Space::Global) * 8 * (self.registers + 4)
    }

    pub fn header(&self) -> String {
        let Self { grid, block, largest_buffer, shared_bytes, .. } = self;
        let shared = match self.dynamic_shared {
            true => ".extern .shared .align 16 .b8 smem[];".into(),
            false => format!(".shared .align 16 .b8 smem[{shared_bytes}];"),
        };
        let launch = format!("grid {grid:?}, block {block:?}, largest buffer {largest_buffer:#x}");
        format!("// {launch}\n.version 8.0\n.target sm_80\n.address_size 64\n{shared}\n")
    }
}
