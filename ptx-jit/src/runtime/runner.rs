//! Runs a range of a launch's blocks on one engine.

use super::{BlockStorage, DefaultFloatMode, Fault, Launch, Scheduler};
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
    parked: bool,
}

impl BlockRunner {
    /// Runs blocks, numbered with x fastest, and takes each from `blocks` as it ends. After a fault the runner is free.
    /// The caller's floating-point mode is kept.
    pub fn run(&mut self, launch: &Launch, blocks: &mut Range<u64>) -> Result<Progress, Fault> {
        let _mode = DefaultFloatMode::enter();
        let mut started = std::mem::take(&mut self.parked);
        if !started {
            let prepared = self.storage.prepare(launch, 0);
            prepared.map_err(|kind| Fault { kind, block: [0; 3], thread: [0; 3], line: 0 })?;
            self.storage.context().set_block(blocks.start);
            self.scheduler.reset();
        }
        let context = self.storage.context();
        while !blocks.is_empty() {
            if !std::mem::take(&mut started) {
                (0..context.warps()).for_each(|warp| context.live[warp] = context.lanes(warp));
                self.interpreter.start(launch, context);
            }
            if self.scheduler.run(&mut self.interpreter, launch, context)? == Progress::Parked {
                self.parked = true;
                return Ok(Progress::Parked);
            }
            blocks.start += 1;
            context.next_block();
        }
        Ok(Progress::Done)
    }

    /// Forgets a parked block.
    pub fn abandon(&mut self) {
        self.parked = false;
    }
}
