//! Decides which thread the puppet stands for. There is one worker, and it waits while the puppet moves.

use super::puppet::{Frame, Move};
use crate::helper::{HelperCall, Outcome};
use crate::ir::Space;
use crate::runtime::{MAX_THREADS, thread_id};
use crate::{WARP_SIZE, lanes_of};
use parking_lot::{Condvar, Mutex};
use rustc_hash::FxHashMap;
use std::cell::{Cell, RefCell};
use std::sync::LazyLock;

/// What gdb reads of the thread that the puppet stands for.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Focus {
    /// `threadIdx`, `blockIdx`, `blockDim` and `gridDim`.
    pub indices: [[u32; 3]; 4],
    /// The generic addresses of address 0 in these spaces.
    pub parameters: u64,
    pub shared: u64,
    /// Of the table of the module's variables.
    pub symbols: u64,
}

pub static FOCUS: LazyLock<Mutex<Focus>> = LazyLock::new(Mutex::default);

#[derive(Default)]
struct Session {
    /// The block that has reported last.
    block: Focus,
    /// For each resident block, by its shared memory, the calls of each thread.
    stacks: FxHashMap<u64, Vec<Vec<Frame>>>,
    /// The block's shared memory and the thread that gdb is stepping.
    followed: Option<(u64, usize)>,
}

static SESSION: LazyLock<Mutex<Session>> = LazyLock::new(Mutex::default);

enum Errand {
    /// Go to these frames, and trap there or not.
    Given(Vec<Frame>, bool),
    /// The puppet has arrived, and gdb may have stopped it.
    Arrived,
    /// With whether gdb is stepping.
    Done(bool),
}

static ERRAND: Mutex<Errand> = Mutex::new(Errand::Done(false));
static CHANGED: Condvar = Condvar::new();

thread_local! {
    static FRAMES: RefCell<Vec<Frame>> = const { RefCell::new(Vec::new()) };
    static MOVE: Cell<Move> = Cell::default();
}

/// Runs on the puppet's thread, and waits if it has nowhere to go.
pub extern "C" fn next_move() -> *const Move {
    let mut errand = ERRAND.lock();
    FRAMES.with_borrow_mut(|frames| {
        loop {
            match &*errand {
                Errand::Given(goal, traps) => {
                    let (step, arrives) = Move::plan(frames, goal, *traps);
                    if arrives {
                        *errand = Errand::Arrived;
                    }
                    return MOVE.set(step);
                }
                Errand::Arrived => *errand = Errand::Done(frames.iter().any(Frame::is_awaited)),
                Errand::Done(_) => {
                    CHANGED.notify_all();
                    CHANGED.wait(&mut errand);
                }
            }
        }
    });
    MOVE.with(|step| step.as_ptr().cast_const())
}

fn run_puppet() {
    loop {
        next_move();
        // SAFETY: outside every stand-in, the puppet has no frames.
        unsafe { MOVE.get().enter() };
    }
}

impl Session {
    /// Returns when gdb has let the puppet go on.
    fn show(&mut self, thread: usize, traps: bool) {
        static STARTED: LazyLock<bool> =
            LazyLock::new(|| std::thread::Builder::new().name("CUDA thread".into()).spawn(run_puppet).is_ok());
        let frames = self.stacks.get(&self.block.shared).and_then(|stacks| stacks.get(thread));
        let Some(frames) = frames.filter(|frames| !frames.is_empty() && *STARTED) else { return };
        self.block.indices[0] = thread_id(self.block.indices[2], thread as u32);
        *FOCUS.lock() = self.block;
        let mut errand = ERRAND.lock();
        *errand = Errand::Given(frames.clone(), traps);
        CHANGED.notify_all();
        CHANGED.wait_while(&mut errand, |errand| !matches!(errand, Errand::Done(_)));
        self.followed = matches!(*errand, Errand::Done(true)).then_some((self.block.shared, thread));
    }
}

/// The operand is the generic address of the function's frame.
pub fn report_line(HelperCall { mask, args, memory, .. }: HelperCall, routine: u32, stop: u32) -> Outcome {
    let (launch, session) = (memory.launch, &mut *SESSION.lock());
    let Some(code) = launch.program.info().instruments.stand_ins else { return Ok(()) };
    let [parameters, shared] = [Space::Param, Space::Shared].map(|space| memory.window(space, 0).start);
    let indices = [[0; 3], memory.block_id, launch.block, launch.grid];
    session.block = Focus { indices, parameters, shared, symbols: launch.symbols.as_ptr() as u64 };

    let first = memory.warp * WARP_SIZE;
    let stacks = session.stacks.entry(shared).or_insert_with(|| vec![Vec::new(); MAX_THREADS]);
    let mut frame = Frame { code, routine: routine as usize, stop: stop as usize, base: 0 };
    for lane in lanes_of(mask) {
        frame.base = u64::from(args[0][lane]) | u64::from(args[1][lane]) << 32;
        // Stacks grow upwards, so a frame at or above this one has ended.
        let stack = &mut stacks[first + lane];
        stack.truncate(if routine == 0 { 0 } else { stack.partition_point(|caller| caller.base < frame.base) });
        stack.extend(Some(frame).filter(|frame| !frame.is_at_end()));
    }
    if session.followed.is_none() && (frame.is_at_end() || !frame.has_breakpoint()) {
        return Ok(());
    }
    for thread in lanes_of(mask).map(|lane| first + lane) {
        let is_followed = session.followed == Some((shared, thread));
        if frame.is_at_end() {
            session.followed.take_if(|_| is_followed);
        } else if is_followed || session.followed.is_none() && frame.has_breakpoint() {
            session.show(thread, false);
        }
    }
    Ok(())
}

/// Whether a debugger is attached to this process.
pub fn is_traced() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    status.lines().any(|line| line.strip_prefix("TracerPid:").is_some_and(|tracer| tracer.trim() != "0"))
}

/// Stops in the debugger, if there is one, at the line of a thread of the block that has just run.
pub fn stop(thread: usize) {
    let session = &mut *SESSION.lock();
    if !session.stacks.is_empty() && is_traced() {
        session.show(thread, true);
    }
}
