//! Dominators, natural loops, and the order in which a warp visits blocks.
//!
//! The order is a preorder of the dominator tree (Cooper, Harvey and Kennedy) in which a loop's exits hang from its
//! header, after its body. So edges go forward except to loop headers, and loops and subtrees are contiguous.

use super::*;

const UNREACHED: u32 = u32::MAX;

pub struct Cfg {
    /// The reachable blocks.
    pub order: Vec<Block>,
    pub predecessors: Table<Block, SmallVec<[Block; 2]>>,
    /// The immediate dominator, or the header of the outermost loop that lies between.
    pub parent: Table<Block, Block>,
    /// The header of the innermost loop that holds a block. A header names itself.
    pub header: Table<Block, Option<Block>>,
    /// For a header, that of the enclosing loop.
    pub outer: Table<Block, Option<Block>>,
    /// For a header, the position after its loop's last block.
    pub loop_end: Table<Block, u32>,
    pub position: Table<Block, u32>,
    /// The position after a block's last descendant under `parent`.
    pub subtree_end: Table<Block, u32>,
    pub idom: Table<Block, Block>,
    /// Whether every cycle is entered through one block only.
    pub reducible: bool,
    /// Each block's range of preorder numbers in the true dominator tree.
    dominance: Table<Block, (u32, u32)>,
}

impl Cfg {
    pub fn new(function: &Function) -> Self {
        let count = function.blocks.len();
        let forward = reverse_postorder(function);
        let mut predecessors = Table::filled(count, SmallVec::new());
        let mut rank = Table::filled(count, UNREACHED);
        for (index, &block) in forward.iter().enumerate() {
            rank[block] = index as u32;
            for successor in function.blocks[block].terminator.successors() {
                predecessors[successor].push(block);
            }
        }
        let idom = dominators(&forward, &rank, &predecessors);
        let mut cfg = Self {
            order: Vec::new(),
            predecessors,
            parent: idom.clone(),
            header: Table::filled(count, None),
            outer: Table::filled(count, None),
            loop_end: Table::filled(count, 0),
            position: Table::filled(count, UNREACHED),
            subtree_end: Table::filled(count, 0),
            dominance: preorder_ranges(&forward, &idom),
            idom,
            reducible: true,
        };
        cfg.find_loops(&forward, &rank);
        cfg.lay_out(&forward);
        cfg
    }

    pub fn is_reachable(&self, block: Block) -> bool {
        self.position[block] != UNREACHED
    }

    pub fn dominates(&self, a: Block, b: Block) -> bool {
        (self.dominance[a].0..self.dominance[a].1).contains(&self.dominance[b].0)
    }

    /// The reachable blocks in a preorder of the true dominator tree.
    pub fn dominator_order(&self) -> Vec<Block> {
        let mut order = self.order.clone();
        order.sort_unstable_by_key(|&block| self.dominance[block].0);
        order
    }

    pub fn is_header(&self, block: Block) -> bool {
        self.header[block] == Some(block)
    }

    pub fn loop_holds(&self, header: Block, block: Block) -> bool {
        (self.position[header]..self.loop_end[header]).contains(&self.position[block])
    }

    pub fn loop_blocks(&self, header: Block) -> &[Block] {
        &self.order[self.position[header] as usize..self.loop_end[header] as usize]
    }

    /// The headers of the loops around `block`, innermost first.
    pub fn loops_around(&self, block: Block) -> impl Iterator<Item = Block> {
        std::iter::successors(self.header[block], |&header| self.outer[header])
    }

    /// The outermost loop that holds `inside` but not `outside`.
    pub fn outermost_loop_without(&self, inside: Block, outside: Block) -> Option<Block> {
        self.loops_around(inside).take_while(|&header| !self.loop_holds(header, outside)).last()
    }

    /// Inner loops first, walking backwards from each back edge.
    fn find_loops(&mut self, forward: &[Block], rank: &Table<Block, u32>) {
        for &header in forward.iter().rev() {
            let mut work = Vec::new();
            for &source in self.predecessors[header].iter().filter(|&&source| rank[source] >= rank[header]) {
                if self.dominates(header, source) { work.push(source) } else { self.reducible = false }
            }
            if !work.is_empty() {
                self.header[header] = Some(header);
            }
            while let Some(block) = work.pop() {
                let outermost = self.loops_around(block).last();
                match outermost {
                    None => self.header[block] = Some(header),
                    Some(inner) if inner != header => self.outer[inner] = Some(header),
                    Some(_) => continue,
                }
                work.extend(&self.predecessors[outermost.unwrap_or(block)]);
            }
        }
    }

    fn lay_out(&mut self, forward: &[Block]) {
        let mut children = Table::<Block, Vec<(bool, Block)>>::filled(self.parent.len(), Vec::new());
        for &block in &forward[1..] {
            let left = |&header: &Block| self.loops_around(block).all(|around| around != header);
            let exited = self.loops_around(self.idom[block]).take_while(left).last();
            self.parent[block] = exited.unwrap_or(self.idom[block]);
            children[self.parent[block]].push((exited.is_some(), block));
        }
        let mut stack = vec![Function::ENTRY];
        while let Some(block) = stack.pop() {
            self.position[block] = self.order.len() as u32;
            self.order.push(block);
            children[block].sort_by_key(|&(exits, _)| exits);
            stack.extend(children[block].iter().rev().map(|&(_, child)| child));
        }
        for &block in self.order.iter().rev() {
            let (end, parent) = (self.subtree_end[block].max(self.position[block] + 1), self.parent[block]);
            self.subtree_end[block] = end;
            self.subtree_end[parent] = self.subtree_end[parent].max(end);
            if let Some(header) = self.header[block] {
                self.loop_end[header] = self.loop_end[header].max(self.position[block] + 1);
            }
            if let Some(outer) = self.outer[block] {
                self.loop_end[outer] = self.loop_end[outer].max(self.loop_end[block]);
            }
        }
    }
}

/// Of two successors, the one that was created first comes first, which keeps the source's order.
fn reverse_postorder(function: &Function) -> Vec<Block> {
    let sorted_successors = |block: Block| {
        let mut successors = function.blocks[block].terminator.successors();
        successors.sort();
        successors
    };
    let mut seen = Table::filled(function.blocks.len(), false);
    let mut stack = vec![(Function::ENTRY, sorted_successors(Function::ENTRY))];
    let mut order = Vec::new();
    while let Some((block, successors)) = stack.last_mut() {
        match successors.pop() {
            Some(next) if std::mem::replace(&mut seen[next], true) => {}
            Some(next) => stack.push((next, sorted_successors(next))),
            None => {
                order.push(*block);
                stack.pop();
            }
        }
    }
    order.reverse();
    order
}

fn dominators(
    forward: &[Block],
    rank: &Table<Block, u32>,
    predecessors: &Table<Block, SmallVec<[Block; 2]>>,
) -> Table<Block, Block> {
    let mut idom = Table::filled(rank.len(), None);
    idom[Function::ENTRY] = Some(Function::ENTRY);
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for &block in &forward[1..] {
            let intersect = |mut a: Block, mut b: Block| {
                while a != b {
                    let later = if rank[a] > rank[b] { &mut a } else { &mut b };
                    *later = idom[*later].unwrap_or(Function::ENTRY);
                }
                a
            };
            // From the last predecessor, so that a join of a long chain walks it once.
            let found = predecessors[block].iter().rev().copied().filter(|&p| idom[p].is_some()).reduce(intersect);
            changed |= std::mem::replace(&mut idom[block], found) != found;
        }
    }
    idom.values().map(|parent| parent.unwrap_or(Function::ENTRY)).collect()
}

fn preorder_ranges(forward: &[Block], idom: &Table<Block, Block>) -> Table<Block, (u32, u32)> {
    let mut size = Table::filled(idom.len(), 1);
    for &block in forward[1..].iter().rev() {
        size[idom[block]] += size[block];
    }
    // The end of a range grows as its children take their numbers.
    let mut ranges = Table::filled(idom.len(), (UNREACHED, UNREACHED));
    ranges[Function::ENTRY] = (0, 1);
    for &block in &forward[1..] {
        let start = ranges[idom[block]].1;
        ranges[block] = (start, start + 1);
        ranges[idom[block]].1 += size[block];
    }
    ranges
}
