//! Where each virtual register lives, as one range of positions in the code.
//!
//! Definitions come before uses and loops are contiguous, so a range runs from the definition to the last use, or to
//! the end of the outermost loop that holds a use but not the definition.

use crate::ir::Table;
use crate::jit::lir::*;

#[derive(Clone, Copy, Default)]
pub struct Interval {
    pub start: u32,
    pub end: u32,
    /// The position of its last definition.
    pub last_write: u32,
    /// The register that it is passed to or from along an edge, and should share a place with.
    pub partner: Option<Vreg>,
    /// For a loop's parameter, the end of that loop.
    pub reserved_until: u32,
}

pub struct Liveness {
    pub intervals: Table<Vreg, Interval>,
    /// The position of each label, and of the last jump back to it or 0.
    pub labels: Table<Label, (u32, u32)>,
    /// The positions of all uses, sorted by register and then position.
    uses: Vec<u32>,
    first_use: Vec<u32>,
}

/// Drops the instructions whose results nothing reads.
pub fn remove_dead_code(code: &mut Code) {
    let mut used = Table::filled(code.vregs.len(), false);
    let mut keep = vec![true; code.insts.len()];
    for (ins, keep) in code.insts.iter().zip(&mut keep).rev() {
        *keep = ins.dst.is_none_or(|dst| used[dst]) || matches!(ins.op, Lop::Check(_));
        if *keep && !matches!(ins.op, Lop::Label(_)) {
            ins.args.iter().filter_map(|arg| arg.reg()).for_each(|vreg| used[vreg] = true);
        }
    }
    let mut keep = keep.into_iter();
    code.insts.retain(|_| keep.next() == Some(true));
}

impl Liveness {
    pub fn new(code: &Code) -> Self {
        let mut labels = Table::filled(code.label_count, (u32::MAX, 0));
        for (position, ins) in (0..).zip(&code.insts) {
            match ins.op {
                Lop::Label(label) => labels[label].0 = position,
                Lop::Jump(label) if labels[label].0 < position => labels[label].1 = position,
                _ => {}
            }
        }
        let unseen =
            |info: &VregInfo| Interval { start: if info.home.is_some() { 0 } else { u32::MAX }, ..Interval::default() };
        let mut intervals: Table<Vreg, Interval> = code.vregs.values().map(unseen).collect();
        let mut loops: Vec<(u32, u32)> = Vec::new();
        let mut mentions = Vec::new();
        for (position, ins) in (0..).zip(&code.insts) {
            while loops.last().is_some_and(|&(_, end)| end < position) {
                loops.pop();
            }
            let is_label = matches!(ins.op, Lop::Label(_));
            let operands = ins.args.iter().filter_map(|arg| arg.reg());
            for (vreg, defines) in operands.map(|vreg| (vreg, is_label)).chain(ins.dst.map(|dst| (dst, true))) {
                let interval = &mut intervals[vreg];
                debug_assert!(defines || interval.start <= position, "{vreg:?} is used before it is defined");
                interval.start = interval.start.min(position);
                let around = loops.iter().find(|&&(header, _)| header > interval.start);
                interval.end = interval.end.max(around.map_or(position, |&(_, end)| end));
                if defines { interval.last_write = position } else { mentions.push((vreg, position)) }
            }
            match ins.op {
                Lop::Label(label) if labels[label].1 != 0 => loops.push(labels[label]),
                Lop::Jump(label) => {
                    let (at, loop_end) = labels[label];
                    for (argument, parameter) in ins.args.iter().zip(&code.insts[at as usize].args) {
                        let (Some(argument), Some(parameter)) = (argument.reg(), parameter.reg()) else { continue };
                        intervals[argument].partner = Some(parameter);
                        intervals[parameter].partner.get_or_insert(argument);
                        intervals[parameter].reserved_until = loop_end;
                    }
                }
                _ => {}
            }
        }
        let mut first_use = vec![0; code.vregs.len() + 2];
        mentions.iter().for_each(|&(vreg, _)| first_use[vreg.0 as usize + 2] += 1);
        (2..first_use.len()).for_each(|index| first_use[index] += first_use[index - 1]);
        let mut uses = vec![0; mentions.len()];
        for (vreg, position) in mentions {
            let next = &mut first_use[vreg.0 as usize + 1];
            uses[*next as usize] = position;
            *next += 1;
        }
        Self { intervals, labels, uses, first_use }
    }

    /// The first use at or after `position`.
    pub fn next_use(&self, vreg: Vreg, position: u32) -> Option<u32> {
        let uses = &self.uses[self.first_use[vreg.0 as usize] as usize..self.first_use[vreg.0 as usize + 1] as usize];
        uses.get(uses.partition_point(|&used| used < position)).copied()
    }
}
