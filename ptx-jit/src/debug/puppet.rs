//! The code that the puppet runs, and how it gets from one thread's position to the next.
//!
//! A stand-in keeps the address of the real frame below its saved `rbp`. At each line it asks for its next move, in a
//! function without line information, which gdb therefore steps over with a breakpoint on the return address.

use dynasmrt::mmap::{ExecutableBuffer, MutableBuffer};
use std::ops::Range;

const BREAKPOINT: u8 = 0xcc;

/// Calls the address that follows it, and loads the four words of the [`Move`] that this gives.
#[rustfmt::skip]
const ASKER: [u8; 32] = [
    0x55, 0x48, 0x89, 0xe5,             // push rbp; mov rbp, rsp
    0xff, 0x15, 22, 0, 0, 0,            // call [rip + 22]
    0x48, 0x8b, 0x50, 8,                // mov rdx, [rax + 8]
    0x48, 0x8b, 0x48, 16,               // mov rcx, [rax + 16]
    0x48, 0x8b, 0x70, 24,               // mov rsi, [rax + 24]
    0x48, 0x8b, 0x00,                   // mov rax, [rax]
    0x5d, 0xc3, 0x90, 0x90, 0x90, 0x90, 0x90, // pop rbp; ret
];

#[rustfmt::skip]
const PROLOGUE: [u8; 8] = [
    0x55, 0x48, 0x89, 0xe5,             // push rbp; mov rbp, rsp
    0x51, 0x51,                         // push rcx, twice for alignment
    0xff, 0xe6,                         // jmp rsi
];

#[rustfmt::skip]
const LINE: [u8; 17] = [
    0x90,                               // nop: the line's own address
    0xe8, 0, 0, 0, 0,                   // ASK: call the asker
    0xff, 0xe0,                         // ANSWERED: jmp rax
    0xff, 0xd2,                         // CALL: call rdx
    0xeb, 0xf5,                         // RETURNED: jmp ASK
    BREAKPOINT, 0xeb, 0xf2,             // TRAP: int3; jmp ASK
    0xc9, 0xc3,                         // LEAVE: leave; ret
];
const ASK: usize = 1;
const ANSWERED: usize = 6;
const CALL: usize = 8;
const RETURNED: usize = 10;
const TRAP: usize = 12;
const LEAVE: usize = 15;

pub struct StandIns {
    code: ExecutableBuffer,
    /// Of each routine, and then of their end.
    offsets: Vec<usize>,
}

impl StandIns {
    pub fn new(stop_counts: impl Iterator<Item = usize>) -> std::io::Result<Self> {
        if !cfg!(target_arch = "x86_64") {
            return Err(std::io::Error::other("that needs an x86-64 CPU"));
        }
        let mut bytes = [&ASKER[..], &(super::session::next_move as *const () as u64).to_le_bytes()].concat();
        let mut offsets = vec![bytes.len()];
        for count in stop_counts {
            bytes.extend(PROLOGUE);
            for _ in 0..count {
                let start = bytes.len();
                bytes.extend(LINE);
                bytes[start + ASK + 1..][..4].copy_from_slice(&(-((start + ANSWERED) as i32)).to_le_bytes());
            }
            offsets.push(bytes.len());
        }
        let mut buffer = MutableBuffer::new(bytes.len())?;
        buffer.set_len(bytes.len());
        buffer.copy_from_slice(&bytes);
        Ok(Self { code: buffer.make_exec()?, offsets })
    }

    pub fn all(&self) -> Range<u64> {
        self.code.as_ptr() as u64..self.code.as_ptr() as u64 + self.code.len() as u64
    }

    pub fn asker(&self) -> Range<u64> {
        self.all().start..self.routine(0).start
    }

    pub fn routine(&self, routine: usize) -> Range<u64> {
        self.all().start + self.offsets[routine] as u64..self.all().start + self.offsets[routine + 1] as u64
    }

    /// One past the last stop gives the routine's end.
    pub fn line(&self, routine: usize, stop: usize) -> u64 {
        self.routine(routine).start + (PROLOGUE.len() + stop * LINE.len()) as u64
    }
}

/// A call that a thread is in.
#[derive(Clone, Copy)]
pub struct Frame {
    pub code: &'static StandIns,
    pub routine: usize,
    pub stop: usize,
    /// The generic address of its local variables.
    pub base: u64,
}

impl Frame {
    fn address(&self, offset: usize) -> u64 {
        self.code.line(self.routine, self.stop) + offset as u64
    }

    pub fn is_at_end(&self) -> bool {
        self.address(0) == self.code.routine(self.routine).end
    }

    fn is_same_call(&self, other: &Self) -> bool {
        std::ptr::eq(self.code, other.code) && (self.routine, self.base) == (other.routine, other.base)
    }

    fn breaks_at(&self, offset: usize) -> bool {
        let byte = &self.code.code[(self.address(offset) - self.code.all().start) as usize];
        // SAFETY: it comes from a reference. The read is volatile because gdb writes there.
        unsafe { std::ptr::read_volatile(byte) == BREAKPOINT }
    }

    pub fn has_breakpoint(&self) -> bool {
        self.breaks_at(0)
    }

    /// Whether gdb waits for the puppet to come back to this call, as `next`, `step` and `finish` do.
    pub fn is_awaited(&self) -> bool {
        self.breaks_at(ANSWERED) || self.breaks_at(RETURNED)
    }
}

/// Where the puppet jumps to, and for a call the callee, its real frame, and where it goes from its prologue.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Move {
    target: u64,
    callee: u64,
    base: u64,
    entry: u64,
}

impl Move {
    /// One step of the puppet's `frames` towards `goal`, and whether it arrives. It can arrive with a trap.
    pub fn plan(frames: &mut Vec<Frame>, goal: &[Frame], traps: bool) -> (Self, bool) {
        let common = frames.iter().zip(goal).take_while(|(own, wanted)| own.is_same_call(wanted)).count();
        if frames.len() > common {
            let left = frames.remove(frames.len() - 1);
            return (Self { target: left.address(LEAVE), ..Self::default() }, false);
        }
        let depth = goal.len().min(common + 1);
        goal[..depth].clone_into(frames);
        let (top, arrives) = (goal[depth - 1], depth == goal.len());
        let entry = top.address(if !arrives {
            ASK
        } else if traps {
            TRAP
        } else {
            0
        });
        if depth == common {
            return (Self { target: entry, ..Self::default() }, true);
        }
        let target = common.checked_sub(1).map_or(0, |caller| goal[caller].address(CALL));
        (Self { target, callee: top.code.routine(top.routine).start, base: top.base, entry }, arrives)
    }

    /// Makes the outermost call, and returns when the puppet leaves it.
    ///
    /// # Safety
    /// The move was planned for a puppet with no frames.
    pub unsafe fn enter(self) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: such a move is a call.
        unsafe {
            launch(self.callee, self.entry, 0, self.base)
        }
    }
}

/// The outermost frame of gdb's backtraces.
///
/// # Safety
/// The callee is a stand-in, which takes the others from `rsi` and `rcx`, and keeps the registers that C's rules ask.
#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
unsafe extern "C" fn launch(callee: u64, entry: u64, _: u64, base: u64) {
    std::arch::naked_asm!(
        ".cfi_startproc",
        ".cfi_undefined rip",
        "push rax",
        "call rdi",
        "pop rax",
        "ret",
        ".cfi_endproc"
    )
}
