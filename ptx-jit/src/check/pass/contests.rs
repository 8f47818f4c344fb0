//! Decides when each access has to be checked for races. Most reads never do.

use super::flow::Facts;
use super::intervals::{Traffic, neighbouring_traffic};
use crate::check::reach::{Bases, Use};
use crate::check::watch::Probe;
use crate::check::{Board, Object, Traits};
use crate::helper::Helper;
use crate::ir::*;
use rustc_hash::FxHashMap;

/// Where an instruction's accesses may go.
#[derive(Clone, Copy, Default)]
pub struct Places {
    /// A set of variables.
    pub shared: u32,
    pub local: bool,
    pub global: Option<Bases>,
}

#[derive(Clone, Copy)]
pub struct Survey<'a> {
    pub code: &'a Code,
    pub facts: &'a Facts,
    pub objects: &'a [Object],
    pub traits: &'a dyn Fn(FuncId, Value) -> Traits,
}

#[derive(Default)]
pub struct Contests {
    pub uses: Vec<Use>,
    /// As [`crate::check::Checked::atomics_matter`].
    pub atomics_matter: bool,
    /// For each access, the bits of [`Board::wanted`] that call for a check.
    pub reasons: FxHashMap<(FuncId, Value), u32>,
    /// For a store, a load of the same bytes before it, with nothing between them that gives order.
    pub absorbed: FxHashMap<(FuncId, Value), Value>,
}

impl Survey<'_> {
    fn instructions(&self) -> impl Iterator<Item = (FuncId, Value, &Inst)> {
        let functions = self.code.functions.iter();
        functions.flat_map(|(id, function)| function.insts.iter().map(move |(value, inst)| (id, value, inst)))
    }

    /// Whether each barrier plainly waits for the whole block.
    pub fn barriers_hold_everyone(&self) -> bool {
        let mut barriers = self.instructions().filter(|(.., inst)| matches!(inst.op, Op::Barrier(_)));
        barriers.all(|(id, _, inst)| {
            inst.op != Op::Barrier(BarrierKind::Arrive) && self.code.functions[id].constant(inst.args[1]) == Some(0)
        })
    }

    /// As [`crate::check::Checked::has_flags`].
    pub fn has_flags(&self) -> bool {
        let is_flag = |function, value, inst: &Inst, access: Access| {
            access.order == Order::Ordered && self.places(function, value, access.space, inst.args[0]).global.is_some()
        };
        self.instructions().any(|(id, value, inst)| matches!(inst.op, Op::Load(it) if is_flag(id, value, inst, it)))
            && self
                .instructions()
                .any(|(id, value, inst)| matches!(inst.op, Op::Store(it) if is_flag(id, value, inst, it)))
    }

    pub fn places(&self, function: FuncId, value: Value, space: Space, address: Value) -> Places {
        let (object, traits) = (self.facts.object(function, address), (self.traits)(function, value));
        let object = object.map(|object| &self.objects[object as usize]);
        // All dynamic arrays are one.
        let variables = object.filter(|object| object.is_shared()).map_or(u32::MAX, |object| {
            let first = self.objects.iter().position(|other| other.is_shared() && other.start == object.start);
            1 << (first.unwrap_or(0) % u32::BITS as usize)
        });
        let global = Some(self.facts.bases(function, address));
        match (space, object) {
            (Space::Generic, _) if traits.is_constant => Places::default(),
            (Space::Generic, _) if traits.is_global => Places { global, ..Places::default() },
            (Space::Generic, None) => Places { shared: variables, local: true, global },
            (Space::Local, _) | (Space::Generic, Some(Object { space: Space::Local, .. })) => {
                Places { local: true, ..Places::default() }
            }
            (Space::Shared | Space::Generic, _) => Places { shared: variables, ..Places::default() },
            _ => Places::default(),
        }
    }

    /// Where it goes, whether it writes shared memory and global memory there, and whether it is strong.
    fn describe(&self, function: FuncId, value: Value) -> Option<(Places, [bool; 2], bool)> {
        let inst = &self.code.functions[function].insts[value];
        let anywhere = Places { shared: u32::MAX, local: true, global: Some(Bases::NONE) };
        let tiles = || self.places(function, value, Space::Shared, inst.args[1]);
        Some(match inst.op {
            Op::Load(access) | Op::Store(access) | Op::Atomic(_, access) => {
                let (places, reads) = (self.places(function, value, access.space, inst.args[0]), inst.args.len() == 1);
                let is_strong = access.order == Order::Ordered || reads && self.facts.is_expected(function, value);
                (places, [!reads; 2], is_strong)
            }
            Op::Collective(Collective::Helper(Helper::LoadTiles { .. })) => (tiles(), [false; 2], false),
            Op::Collective(Collective::Helper(Helper::StoreTiles)) => (tiles(), [true; 2], false),
            Op::Helper(Helper::Copy { .. }) => (anywhere, [true, !(self.traits)(function, value).fills_shared], false),
            Op::Helper(Helper::Probe(Probe::Await(_))) => {
                (Places { shared: u32::MAX, ..Places::default() }, [true; 2], false)
            }
            _ => return None,
        })
    }

    pub fn contests(&self) -> Contests {
        let traffic_of = |function, value| {
            self.describe(function, value).map_or_else(
                Traffic::default,
                |(Places { shared, .. }, writes, is_strong)| Traffic {
                    written: if writes[0] { shared } else { 0 },
                    plain: if is_strong { 0 } else { shared },
                },
            )
        };
        let neighbours = neighbouring_traffic(self.code, self.barriers_hold_everyone(), traffic_of);
        let atomics_matter = self.instructions().any(|(id, value, inst)| {
            let traits = (self.traits)(id, value);
            inst.op == Op::Fence || traits.releases || inst.op.access().is_some() && traits.is_block_scoped
        });
        let (mut contests, mut numbers) = (Contests { atomics_matter, ..Contests::default() }, FxHashMap::default());
        for (id, value, inst) in self.instructions() {
            let Some((places, writes, is_strong)) = self.describe(id, value) else { continue };
            let around = neighbours.get(&(id, value)).copied().unwrap_or_default();
            let mut reasons = match places.shared {
                0 => 0,
                own if own & if is_strong { around.plain } else { around.written } == 0 => Board::SCATTERED,
                _ => Board::RACES,
            };
            if let Some(bases) = places.global {
                let number = numbers.entry(Use { bases, writes: writes[1], is_strong }).or_insert_with_key(|&new| {
                    contests.uses.push(new);
                    contests.uses.len() - 1
                });
                reasons |= Board::bit_of_use(*number);
            }
            let can_do_without =
                if is_strong { matches!(inst.op, Op::Atomic(..)) && !atomics_matter } else { !writes[0] };
            contests.reasons.insert((id, value), if can_do_without || reasons == 0 { reasons } else { Board::RACES });
        }
        for (id, function) in self.code.functions.iter() {
            function.blocks.values().for_each(|block| self.absorb_reads(id, block, &mut contests));
        }
        contests
    }

    /// Whatever races with such a load also meets the store, so that one check serves both.
    fn absorb_reads(&self, id: FuncId, block: &BlockData, contests: &mut Contests) {
        let (function, mut loads) = (&self.code.functions[id], FxHashMap::default());
        for &value in &block.insts {
            let inst = &function.insts[value];
            let is_plain = self.describe(id, value).is_some_and(|(.., is_strong)| !is_strong);
            let bytes = |access: Access| (access.space, access.bytes(), split_offset(function, inst.args[0]));
            match inst.op {
                _ if (self.traits)(id, value).joins_warp => loads.clear(),
                Op::Load(access) if is_plain => _ = loads.entry(bytes(access)).or_insert(value),
                Op::Store(access) if is_plain => {
                    if let Some(load) = loads.remove(&bytes(access)) {
                        contests.reasons.insert((id, load), 0);
                        contests.absorbed.insert((id, value), load);
                    }
                }
                Op::SetVar(_) => {}
                op if op.effect() >= Effect::Writes || op.access().is_some() => loads.clear(),
                _ => {}
            }
        }
    }
}

/// An address without its constant offset, and that offset.
pub fn split_offset(function: &Function, address: Value) -> (Value, u64) {
    match &function.insts[address] {
        Inst { op: Op::Trunc, args, .. } => split_offset(function, args[0]),
        Inst { op: Op::Int(IntOp::Add), args, .. } => {
            function.constant(args[1]).map_or((address, 0), |offset| (args[0], offset))
        }
        _ => (address, 0),
    }
}
