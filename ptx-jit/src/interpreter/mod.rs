//! Runs the IR just as the front end made it, with a call stack and values for each thread.
//!
//! It shares no pass with the compiler, so it is the oracle for all of them. Of a warp's ready lanes, those at the
//! earliest place step together.

mod step;

use crate::ir::{Block, Cfg, Code, FuncId, Function, Table, Value};
use crate::passes::waits::polling_line;
use crate::runtime::{Context, Executor, Fault, Launch, Stop};
use crate::{Lanes, WARP_SIZE, lanes_of};

/// Code, with what the interpreter works out once.
pub struct Script {
    code: std::sync::Arc<Code>,
    plans: Table<FuncId, Plan>,
}

struct Plan {
    cfg: Cfg,
    /// Where a frame keeps each value. Variables come first; values live only within their block, and share the rest.
    slots: Table<Value, u32>,
    frame_size: usize,
}

impl Script {
    pub fn new(code: std::sync::Arc<Code>) -> Self {
        let plan = |function: &Function| {
            let mut slots = Table::filled(function.insts.len(), 0);
            for block in function.blocks.values() {
                (function.vars.len() as u32..).zip(&block.insts).for_each(|(slot, &value)| slots[value] = slot);
            }
            let longest = function.blocks.values().map(|block| block.insts.len()).max().unwrap_or(0);
            Plan { cfg: Cfg::new(function), slots, frame_size: function.vars.len() + longest }
        };
        Self { plans: code.functions.values().map(plan).collect(), code }
    }
}

/// A place in a function. The order of the fields is the order in which lanes run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    /// Twice the block's position; after a back edge, just short of twice the loop's end.
    rank: u32,
    /// After back edges to nested loops that end together, the inner one goes first.
    inner_first: std::cmp::Reverse<u32>,
    next: u32,
    block: Block,
    function: FuncId,
}

impl Place {
    fn entry(function: FuncId) -> Self {
        Self { rank: 0, inner_first: std::cmp::Reverse(0), next: 0, block: Function::ENTRY, function }
    }
}

#[derive(Default)]
struct Thread {
    /// The call stack. A caller stays at its call until that returns.
    places: Vec<Place>,
    /// The frames, each after its function's arguments.
    values: Vec<u64>,
    /// For each active function, where its arguments and its frame start.
    bases: Vec<(usize, usize)>,
    /// It stopped at an instruction whose results the scheduler will deliver.
    awaits_results: bool,
}

#[derive(Default)]
pub struct Interpreter {
    threads: Vec<Thread>,
}

/// Turns of a loop that polls, with the same lanes, before they yield.
const POLL_BUDGET: u32 = 16;

impl Executor for Interpreter {
    fn start(&mut self, launch: &Launch, context: &mut Context) {
        let frame_size = launch.program.script().plans[Code::KERNEL].frame_size;
        self.threads.resize_with(context.warps() * WARP_SIZE, Thread::default);
        for thread in &mut self.threads[..context.threads()] {
            thread.places.splice(.., [Place::entry(Code::KERNEL)]);
            thread.bases.splice(.., [(0, 0)]);
            thread.values.clear();
            thread.values.resize(frame_size, 0);
            thread.awaits_results = false;
        }
    }

    fn run(
        &mut self,
        launch: &Launch,
        context: &mut Context,
        warp: usize,
        ready: u32,
        results: &[Lanes],
    ) -> Result<Option<Stop>, Fault> {
        let threads = &mut self.threads[warp * WARP_SIZE..][..WARP_SIZE];
        let mut stepper = step::Stepper::new(launch, context, warp, threads);
        stepper.deliver(ready, results);
        let (mut spinning, mut turns) = (0, 0);
        loop {
            let ready = ready & stepper.live();
            let places = |lane: usize| &stepper.threads[lane].places;
            let Some(earliest) = lanes_of(ready).map(places).min() else { return Ok(None) };
            let lanes = lanes_of(ready).filter(|&lane| places(lane) == earliest).fold(0, |all, lane| all | 1 << lane);
            let earliest_place = earliest[earliest.len() - 1];
            let repeats = earliest_place.rank % 2 == 1 && earliest_place.next == 0;
            if repeats && std::mem::take(&mut stepper.polled) {
                turns = if std::mem::replace(&mut spinning, lanes) == lanes { turns + 1 } else { turns };
                if turns > POLL_BUDGET {
                    let (script, Place { function, block, .. }) = (launch.program.script(), earliest_place);
                    let (function, cfg) = (&script.code.functions[function], &script.plans[function].cfg);
                    let line = cfg.is_header(block).then(|| polling_line(function, cfg, block)).flatten();
                    return Ok(Some(Stop { lanes, wait: crate::runtime::Wait::Yield, line: line.unwrap_or(0) }));
                }
            }
            if let Some(stop) = stepper.run_block(lanes)? {
                return Ok(Some(stop));
            }
        }
    }
}
