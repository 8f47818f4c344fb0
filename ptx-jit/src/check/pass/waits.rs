//! Probes at barriers and warp collectives. Where all threads take part, the board stands in for most calls.

use super::probes::{Prober, Step};
use super::shadows::{Shadow, or_zero};
use crate::WARP_SIZE;
use crate::check::Board;
use crate::check::watch::{Meeting, Probe};
use crate::helper::Helper;
use crate::ir::*;
use smallvec::smallvec;
use std::mem::offset_of;

/// Whether the function may end after `block`, with no further branch.
pub fn may_end(function: &Function, block: Block) -> bool {
    /// A debug build leaves chains of jumps.
    const MOST_JUMPS: usize = 16;
    let next =
        |&block: &Block| if let Terminator::Jump(next) = function.blocks[block].terminator { Some(next) } else { None };
    let mut path = std::iter::successors(Some(block), next).take(MOST_JUMPS);
    path.any(|block| function.blocks[block].terminator.successors().is_empty())
}

impl Prober<'_> {
    /// Gives the barrier's results.
    pub fn barrier(&mut self, step: &Step) -> Args {
        let (site, count) = (self.out.line, self.board_address(offset_of!(Board, barriers)));
        if !self.plan.barriers_hold_everyone {
            self.probe(Probe::Barrier(site), &step.args[..2]);
            let results = self.repeat(step);
            // Any probe shows that the lanes have gone on.
            let no_mark = self.out.constant(Type::B32, 0);
            self.probe(Probe::Used, &[no_mark]);
            return results;
        }
        let arrival = [0, 4, 8].map(|offset| self.board_address(offset_of!(Board, arrival) + offset));
        let other = self.read_board(arrival[0]);
        let [is_second, differs] = [0, site].map(|site| self.out.compare_imm(Cond::Ne, other, site.into()));
        let is_elsewhere = self.out.int(IntOp::And, is_second, differs);
        self.probe(Probe::Elsewhere(site), &[is_elsewhere]);
        let own = [
            self.out.constant(Type::B32, site.into()),
            self.out.special(Special::WarpId),
            self.out.emit(Op::ActiveMask, Type::B32, &[]),
        ];
        arrival.into_iter().zip(own).for_each(|(address, word)| self.write_board(address, word));

        let before = self.read_board(count);
        let results = self.repeat(step);
        let after = self.read_board(count);
        let is_first = self.out.compare(Cond::Eq, before, after);
        self.probe(Probe::Depart, &[before, is_first]);
        results
    }

    /// Puts on the board that the thread has come to the current site.
    pub fn note_branch(&mut self) {
        let (warp, lane) = (self.out.special(Special::WarpId), self.out.special(Special::LaneId));
        let first = self.out.int_imm(IntOp::Mul, warp, WARP_SIZE as u64);
        let thread = self.out.int(IntOp::Add, first, lane);
        let address = self.board_element(offset_of!(Board, last_branches), thread, size_of::<u32>());
        let site = self.out.constant(Type::B32, self.out.line.into());
        self.write_board(address, site);
    }

    fn board_element(&mut self, start: usize, index: Value, size: usize) -> Value {
        let (first, offset) = (self.board_address(start), self.out.int_imm(IntOp::Mul, index, size as u64));
        let offset = self.out.emit(Op::Zext, Type::B64, &[offset]);
        self.out.int(IntOp::Add, first, offset)
    }

    /// Puts on the board that the whole warp has met, unless it `is_partial`.
    pub fn note_meeting(&mut self, is_sync: bool, is_partial: Option<Value>) {
        let (start, warp) = (offset_of!(Board, meetings) + 4 * usize::from(is_sync), self.out.special(Special::WarpId));
        let (address, mut has_met) =
            (self.board_element(start, warp, size_of::<[u32; 2]>()), self.out.constant(Type::B32, 1));
        if let Some(is_partial) = is_partial {
            let before = self.read_board(address);
            has_met = self.out.select(is_partial, before, has_met);
        }
        self.write_board(address, has_met);
    }

    /// Comes before the collective. Gives the shadow of a shuffle.
    pub fn collective(&mut self, step: &Step, collective: Collective) -> Shadow {
        let (tools, members) = (self.checked.tools, step.args[0]);
        let meeting = match collective {
            Collective::Shuffle if tools.follows_values() => Meeting::Shuffle,
            _ if !(tools.race || tools.sync) => return None,
            Collective::Sync => Meeting::Sync,
            _ => Meeting::Other,
        };
        let active = self.out.emit(Op::ActiveMask, Type::B32, &[]);
        let present = self.out.int(IntOp::And, members, active);
        let is_partial = self.out.compare_imm(Cond::Ne, present, u32::MAX.into());
        if tools.race {
            self.note_meeting(meeting == Meeting::Sync, Some(is_partial));
        }
        let mut args: Args = smallvec![members, members, self.out.constant(Type::B32, self.out.line.into())];
        args.extend((meeting == Meeting::Shuffle).then(|| step.args[2]).into_iter().chain([is_partial]));
        let probe = Helper::Probe(Probe::Meet(meeting));
        let types = vec![Type::B32; probe.result_count()];
        let absence = *self.out.emit_many(Op::Collective(Collective::Helper(probe)), &types, &args).first()?;
        let shadow = or_zero(&mut self.out, step.shadows[1]);
        let shuffled = self.out.emit(Op::Collective(Collective::Shuffle), Type::B32, &[members, shadow, step.args[2]]);
        let is_absent = self.out.compare_imm(Cond::Ne, absence, 0);
        Some(self.out.select(is_absent, absence, shuffled))
    }
}
