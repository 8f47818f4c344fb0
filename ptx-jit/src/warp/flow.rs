//! Where lanes part and meet: thread frontiers (Diamos et al. 2011), worked out together with the shapes.
//!
//! The CPU visits blocks in `Cfg` order. Lanes that cannot go to their next block at once, because other lanes need an
//! earlier one, are left in that block's waiting mask; such a block is skipped if its mask is empty. Every other edge
//! stays a plain jump.

use super::shape::Shapes;
use crate::ir::*;
use crate::jit::Variant;
use std::collections::BTreeSet;

#[derive(Clone, Copy, Default)]
pub struct BlockFlow {
    /// Lanes may be left waiting for it.
    pub waiting: bool,
    /// The first later block for which lanes may be waiting while this one runs.
    pub skip_to: Option<Block>,
    /// All live lanes of the warp are here.
    pub alone: bool,
    /// The block at whose end the same lanes were active, if that is known.
    pub same_lanes_as: Option<Block>,
    /// For a header: lanes may park inside its loop.
    pub loop_parks: bool,
    /// The latch of a loop that strides by the grid's size. The block's other gangs, which touch the neighbouring
    /// memory, go round it before this one does again.
    pub takes_turns: bool,
}

pub struct Flow<'a> {
    pub shapes: Shapes<'a>,
    pub blocks: Table<Block, BlockFlow>,
    /// Lanes wait for nothing but the whole block, and with all of their gang. So the code never needs the scheduler.
    pub is_closed: bool,
}

/// Lanes that branch to such a block leave at once.
pub fn is_bare_exit(function: &Function, block: Block) -> bool {
    block != Function::ENTRY
        && function.blocks[block].insts.is_empty()
        && function.blocks[block].terminator == Terminator::Exit
}

pub fn is_whole_block(function: &Function, inst: &Inst) -> bool {
    inst.op == Op::Barrier(BarrierKind::Wait) && inst.args.iter().all(|&arg| function.constant(arg) == Some(0))
}

pub fn may_park(op: Op) -> bool {
    matches!(op, Op::Barrier(_) | Op::Yield | Op::Collective(_))
}

impl<'a> Flow<'a> {
    /// Needs normalized loops. A gang of several warps needs a function that is closed for single ones.
    pub fn new(function: &'a Function, cfg: &'a Cfg, variant: &'a Variant, lanes: usize) -> Self {
        let count = function.blocks.len();
        let mut flow = Self {
            shapes: Shapes::new(function, cfg, variant, lanes),
            blocks: Table::filled(count, BlockFlow::default()),
            is_closed: false,
        };
        let mut pending = BTreeSet::new();
        // For each header, the blocks outside its loop for which lanes may wait during any turn.
        let mut left_for = Table::filled(count, BTreeSet::new());
        let mut position = 0;
        while let Some(&first) = cfg.order.get(position) {
            if !cfg.is_header(first) {
                flow.visit(first, &mut pending, &mut left_for);
                position += 1;
                continue;
            }
            let before = pending.clone();
            while cfg
                .loop_blocks(first)
                .iter()
                .fold(false, |changed, &block| flow.visit(block, &mut pending, &mut left_for) | changed)
            {
                pending.clone_from(&before);
            }
            position = cfg.loop_end[first] as usize;
        }
        let splits = flow.find_splits();
        flow.find_equal_masks(&splits);
        let needs_scheduler = |inst: &Inst| match inst.op {
            // The checker asks which lanes have exited.
            Op::Helper(crate::helper::Helper::Probe(_)) => true,
            op => matches!(op, Op::Yield | Op::Barrier(_)) && !is_whole_block(function, inst),
        };
        flow.is_closed = !splits.values().any(|&splits| splits) && !function.placed().any(needs_scheduler);
        if flow.is_closed && variant.threads().is_some_and(|threads| threads > lanes) {
            flow.find_grid_strides();
        }
        flow
    }

    pub fn diverges(&self, block: Block) -> bool {
        matches!(self.shapes.function.blocks[block].terminator, Terminator::Branch(condition, ..) if !self.shapes.of[condition].is_uniform())
    }

    /// `pending` holds the positions of the blocks for which lanes may be waiting. Says whether loops must be revisited.
    fn visit(&mut self, block: Block, pending: &mut BTreeSet<u32>, left_for: &mut Table<Block, BTreeSet<u32>>) -> bool {
        let (function, cfg) = (self.shapes.function, self.shapes.cfg);
        pending.remove(&cfg.position[block]);
        pending.extend(&left_for[block]);
        let first_pending = pending.first().copied();
        self.blocks[block].skip_to = first_pending.map(|position| cfg.order[position as usize]);
        let mut changed = self.shapes.update(block, self.blocks[block].waiting);
        for target in function.blocks[block].terminator.successors() {
            let position = cfg.position[target];
            let overtakes = first_pending.is_some_and(|first| first < position);
            if (self.diverges(block) || overtakes) && !is_bare_exit(function, target) {
                self.blocks[target].waiting = true;
                pending.insert(position);
                if let Some(header) = cfg.outermost_loop_without(block, target) {
                    changed |= left_for[header].insert(position);
                }
            }
        }
        changed
    }

    /// Marks where lanes park, and gives the blocks at whose parks a warp may split into groups, or groups may merge.
    fn find_splits(&mut self) -> Table<Block, bool> {
        let (function, cfg) = (self.shapes.function, self.shapes.cfg);
        let has = |block: Block, wanted: fn(Op) -> bool| {
            function.blocks[block].insts.iter().any(|&value| wanted(function.insts[value].op))
        };
        let is_single = self.shapes.lanes <= crate::WARP_SIZE;
        let may_park =
            |block| if is_single { has(block, may_park) } else { has(block, |op| matches!(op, Op::Barrier(_))) };
        let is_irregular = |&value: &Value| {
            let inst = &function.insts[value];
            is_single && matches!(inst.op, Op::Collective(_)) && !self.shapes.forms_teams(inst.args[0])
        };
        let first = cfg.order.iter().find(|&&block| {
            self.blocks[block].skip_to.is_some() && may_park(block)
                || function.blocks[block].insts.iter().any(is_irregular)
        });
        let split_from = first.map_or(u32::MAX, |&block| cfg.position[cfg.loops_around(block).last().unwrap_or(block)]);
        let mut splits = Table::filled(function.blocks.len(), false);
        for &block in &cfg.order {
            let alone = self.blocks[block].skip_to.is_none() && cfg.position[block] < split_from;
            self.blocks[block].alone = alone;
            splits[block] = !alone && may_park(block);
            if splits[block] || has(block, |op| matches!(op, Op::Barrier(_) | Op::Yield)) {
                cfg.loops_around(block).for_each(|header| self.blocks[header].loop_parks = true);
            }
        }
        splits
    }

    fn find_grid_strides(&mut self) {
        let (function, cfg) = (self.shapes.function, self.shapes.cfg);
        let mut follows_grid = Table::filled(function.insts.len(), false);
        // For each header: whether its loop adds such a value from outside, and whether it touches global memory.
        let mut found = Table::filled(function.blocks.len(), (false, false));
        for &block in &cfg.order {
            for &value in &function.blocks[block].insts {
                let inst = &function.insts[value];
                follows_grid[value] = match inst.op {
                    Op::Special(Special::GridSize(_)) => true,
                    Op::Int(IntOp::Mul | IntOp::Shl) | Op::Sext | Op::Zext => {
                        inst.args.iter().any(|&arg| follows_grid[arg])
                    }
                    _ => false,
                };
                let Some(header) = cfg.header[block] else { continue };
                let is_stride = |&arg: &Value| follows_grid[arg] && !cfg.loop_holds(header, self.shapes.homes[arg]);
                found[header].0 |= inst.op == Op::Int(IntOp::Add) && inst.args.iter().any(is_stride);
                found[header].1 |= inst.op.access().is_some_and(|access| access.space == Space::Generic);
            }
        }
        for (header, _) in found.iter().filter(|&(_, &found)| found == (true, true)) {
            self.blocks[function.blocks[header].predecessors[1]].takes_turns = true;
            cfg.loops_around(header).for_each(|around| self.blocks[around].loop_parks = true);
        }
    }

    pub fn takes_turns(&self) -> bool {
        self.blocks.values().any(|block| block.takes_turns)
    }

    /// The block that runs just before lanes can start waiting for `block`: its dominator, or a preheader.
    pub fn opener(&self, block: Block) -> Block {
        let (cfg, parent) = (self.shapes.cfg, self.shapes.cfg.parent[block]);
        if cfg.is_header(parent) && !cfg.loop_holds(parent, block) { cfg.parent[parent] } else { parent }
    }

    fn find_equal_masks(&mut self, splits: &Table<Block, bool>) {
        let (function, cfg) = (self.shapes.function, self.shapes.cfg);
        // The furthest position that lanes can go to from each block alone, and from its subtree.
        let mut own = Table::filled(function.blocks.len(), 0);
        for &block in cfg.order.iter().filter(|&&block| !is_bare_exit(function, block)) {
            let terminator = &function.blocks[block].terminator;
            let reach = |&target: &Block| if is_bare_exit(function, target) { u32::MAX } else { cfg.position[target] };
            let loses_lanes = splits[block] || *terminator == Terminator::Exit;
            own[block] =
                if loses_lanes { u32::MAX } else { terminator.successors().iter().map(reach).max().unwrap_or(0) };
        }
        let mut subtree = own.clone();
        cfg.order[1..]
            .iter()
            .rev()
            .for_each(|&block| subtree[cfg.parent[block]] = subtree[cfg.parent[block]].max(subtree[block]));
        // The block that made the mask with which each block ends.
        let mut origin: Table<Block, Block> = function.blocks.keys().collect();
        for &block in &cfg.order[1..] {
            let (parent, predecessors) = (cfg.parent[block], &function.blocks[block].predecessors);
            let all_arrive = own[parent] <= cfg.position[block];
            own[parent] = own[parent].max(subtree[block]);
            let agree = predecessors.iter().all(|&from| origin[from] == origin[predecessors[0]]);
            let source = match (cfg.is_header(block), self.blocks[block].waiting) {
                (true, _) => None,
                _ if all_arrive => Some(self.opener(block)),
                (_, false) if agree => Some(predecessors[0]),
                _ => None,
            };
            self.blocks[block].same_lanes_as = source;
            origin[block] = source.filter(|_| !splits[block]).map_or(block, |source| origin[source]);
            if let Terminator::Jump(header) = function.blocks[block].terminator
                && header == origin[block]
                && cfg.position[header] < cfg.position[block]
                && !splits[header]
            {
                self.blocks[header].same_lanes_as = Some(cfg.parent[header]);
            }
        }
    }
}
