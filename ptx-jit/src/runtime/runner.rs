//! Runs a range of a launch's blocks on one engine.

use super::{Backlog, BlockStorage, Context, DefaultFloatMode, Executor, Fault, Launch, MAX_WARPS, Region, Scheduler};
use crate::check::{shuffle, watch};
use crate::interpreter::Interpreter;
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Done,
    /// A block waits for another block or the host. Run other work, then call again with the same arguments.
    Parked,
}

/// The working memory of one resident block. Keep it for later launches: a new one costs a mapping.
/// It may move to another thread while parked.
#[derive(Default)]
pub struct BlockRunner {
    storage: BlockStorage,
    scheduler: Scheduler,
    interpreter: Interpreter,
    jit: crate::jit::Executor,
    backlog: Backlog,
    parked: bool,
    watched: Option<Box<watch::Block>>,
}

impl BlockRunner {
    /// Runs blocks, numbered with x fastest, and takes each from `blocks` as it ends. After a fault the runner is free.
    /// The caller's floating-point mode is kept.
    pub fn run(&mut self, launch: &Launch, blocks: &mut Range<u64>) -> Result<Progress, Fault> {
        self.run_more(launch, blocks, &mut || None)
    }

    /// The same, and refills `blocks` from `more` whenever they have all ended.
    pub fn run_more(
        &mut self,
        launch: &Launch,
        blocks: &mut Range<u64>,
        more: &mut dyn FnMut() -> Option<Range<u64>>,
    ) -> Result<Progress, Fault> {
        let (_mode, program) = (DefaultFloatMode::enter(), &launch.program);
        if program.writes_atomically {
            self.backlog.begin(program.is_compiled() && program.loaded().compiled.may_defer_atomics);
        }
        let progress = loop {
            let progress = self.run_some(launch, blocks);
            let Some(next) = matches!(progress, Ok(Progress::Done)).then(&mut *more).flatten() else { break progress };
            *blocks = next;
        };
        if program.writes_atomically {
            self.backlog.end();
        }
        progress
    }

    fn run_some(&mut self, launch: &Launch, blocks: &mut Range<u64>) -> Result<Progress, Fault> {
        let instruments = &launch.program.info().instruments;
        if instruments.shuffle.is_none() && instruments.probed().is_none() {
            return self.run_in_order(launch, blocks);
        }
        let (mut watched, first) = (self.watched.take(), blocks.start);
        let progress =
            watch::Block::lend(&mut watched, launch, || (self.run_shuffled(launch, blocks), blocks.start - first));
        self.watched = watched;
        progress
    }

    fn run_shuffled(&mut self, launch: &Launch, blocks: &mut Range<u64>) -> Result<Progress, Fault> {
        if launch.program.info().instruments.shuffle.is_none() {
            return self.run_in_order(launch, blocks);
        }
        while !blocks.is_empty() {
            let index = shuffle::block(launch, blocks.start);
            if self.run_in_order(launch, &mut (index..index + 1))? == Progress::Parked {
                return Ok(Progress::Parked);
            }
            blocks.start += 1;
        }
        Ok(Progress::Done)
    }

    fn run_in_order(&mut self, launch: &Launch, blocks: &mut Range<u64>) -> Result<Progress, Fault> {
        let Self { storage, scheduler, interpreter, jit, backlog, parked, .. } = self;
        let (started, compiled) = (std::mem::take(parked), launch.program.is_compiled());
        if !started {
            let prepared = if compiled { jit.prepare(launch, storage) } else { storage.prepare(launch, 0) };
            prepared.map_err(|kind| Fault { kind, block: [0; 3], thread: [0; 3], line: 0 })?;
            storage.context().set_block(blocks.start);
            scheduler.reset();
        }
        let context = storage.context();
        context.regions.fill(Region::NOWHERE);
        context.backlog = backlog;
        let progress = if compiled {
            jit.refresh(launch, context);
            if launch.program.loaded().compiled.is_closed {
                return jit.run_closed(launch, context, blocks).map(|()| Progress::Done);
            }
            run_blocks(jit, scheduler, launch, context, blocks, started)?
        } else {
            run_blocks(interpreter, scheduler, launch, context, blocks, started)?
        };
        *parked = progress == Progress::Parked;
        Ok(progress)
    }

    /// Forgets a parked block.
    pub fn abandon(&mut self) {
        self.parked = false;
    }
}

fn run_blocks(
    executor: &mut impl Executor,
    scheduler: &mut Scheduler,
    launch: &Launch,
    context: &mut Context,
    blocks: &mut Range<u64>,
    mut started: bool,
) -> Result<Progress, Fault> {
    let mut lanes = [0; MAX_WARPS];
    (0..context.warps()).for_each(|warp| lanes[warp] = context.lanes(warp));
    let is_watched = launch.program.info().instruments.probed().is_some();
    while !blocks.is_empty() {
        if !std::mem::take(&mut started) {
            context.live = lanes;
            executor.start(launch, context);
            is_watched.then(|| watch::Block::begin(launch, context, blocks.start));
        }
        let progress = scheduler.run(executor, launch, context);
        if is_watched && !matches!(progress, Ok(Progress::Parked)) {
            watch::Block::end(launch, context);
        }
        if progress? == Progress::Parked {
            return Ok(Progress::Parked);
        }
        blocks.start += 1;
        context.next_block();
    }
    Ok(Progress::Done)
}
