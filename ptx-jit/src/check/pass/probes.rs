//! Rebuilds one function with bounds checks, probes and shadows.

use super::contests::{Contests, Places, Survey, split_offset};
use super::flow::{Doubt, Facts};
use super::shadows::{self, Shadow, either, or_zero};
use super::waits::may_end;
use crate::check::watch::Probe;
use crate::check::written::PATTERN;
use crate::check::{Board, Checked, Site, bounds};
use crate::helper::Helper;
use crate::ir::*;
use crate::runtime::Context;
use crate::runtime::access::row_count;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use std::mem::offset_of;

const BOARD_WORD: Access = Access { space: Space::Checked, size: 4, count: 1, align: 4, order: Order::Weak };

/// What is known of the whole kernel.
#[derive(Clone, Copy)]
pub struct Plan<'a> {
    pub survey: Survey<'a>,
    pub contests: &'a Contests,
    pub barriers_hold_everyone: bool,
    /// Threads could go round a place where others wait for them.
    pub notes_branches: bool,
}

#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub id: FuncId,
    pub function: &'a Function,
    /// The site that calls it.
    pub caller: u32,
}

type Shadows = SmallVec<[Shadow; 4]>;

/// An instruction, with its operands as they are in the new function.
pub(super) struct Step<'a> {
    value: Value,
    pub inst: &'a Inst,
    pub args: Args,
    pub shadows: Shadows,
    /// Of its results.
    types: SmallVec<[Type; 4]>,
}

pub(super) struct Prober<'a> {
    subject: Subject<'a>,
    pub plan: Plan<'a>,
    facts: &'a Facts,
    pub checked: &'a mut Checked,
    pub out: Builder,
    var_shadows: Table<Var, Option<Var>>,
    /// [`Board::wanted`], if nothing that could change it has come since it was read.
    wanted: Option<Value>,
    /// The shadows whose use this block has reported.
    used: Vec<Value>,
    load_sites: FxHashMap<Value, u32>,
}

pub fn instrument(
    subject: Subject,
    plan: Plan,
    checked: &mut Checked,
    call_sites: &mut FxHashMap<(FuncId, Value), u32>,
) -> Function {
    let (Subject { id, function, .. }, mut out) = (subject, Builder::new(&subject.function.name));
    let facts = plan.survey.facts;
    out.function.vars = function.vars.clone();
    function.blocks.keys().skip(1).for_each(|_| _ = out.new_block());
    let zero = out.constant(Type::B32, 0);
    let mut new_shadow = || Some(out.new_var(Type::B32)).inspect(|&var| out.set(var, zero));
    let var_shadows = function.vars.keys().map(|var| facts.is_doubtful_var(id, var).then(&mut new_shadow)?).collect();
    let (wanted, used, load_sites) = Default::default();
    let mut prober = Prober { subject, plan, facts, checked, out, var_shadows, wanted, used, load_sites };

    let mut known = Table::<Value, (Value, Shadow)>::filled(function.insts.len(), (zero, None));
    let look_up = |known: &Table<Value, (Value, Shadow)>, args: &[Value]| -> (Args, Shadows) {
        args.iter().map(|&arg| known[arg]).unzip()
    };
    for (block, data) in function.blocks.iter() {
        prober.out.switch_to(block);
        (prober.wanted, prober.used) = Default::default();
        let mut loads = FxHashMap::<Value, u32>::default();
        data.insts
            .iter()
            .filter_map(|&value| pointer_of_load(function, value))
            .for_each(|pointer| *loads.entry(pointer).or_default() += 1);
        for group in data.insts.chunk_by(|_, &next| matches!(function.insts[next].op, Op::Result(_))) {
            let (value, inst) = (group[0], &function.insts[group[0]]);
            let results = &group[usize::from(inst.ty == Type::Void)..];
            prober.begin_site(value, inst.op, inst.line);
            if pointer_of_load(function, value).is_some_and(|pointer| loads[&pointer] > 1) {
                prober.site().has_siblings = true;
            }
            if let Op::Call(_) = inst.op {
                call_sites.insert((id, value), prober.out.line);
            }
            let (args, shadows) = look_up(&known, &inst.args);
            let types = results.iter().map(|&result| function.insts[result].ty).collect();
            let (values, shadows) = prober.step(&Step { value, inst, args, shadows, types });
            if inst.op.effect() >= Effect::Writes && !matches!(inst.op, Op::SetVar(_)) {
                prober.wanted = None;
            }
            for (index, &result) in results.iter().enumerate() {
                let is_doubtful = facts.doubt(id, result) != Doubt::None;
                known[result] = (values[index], shadows.get(index).copied().flatten().filter(|_| is_doubtful));
            }
        }
        let (args, shadows) = look_up(&known, data.terminator.args());
        prober.terminate(data.terminator.clone(), args, &shadows);
    }
    prober.out.function
}

/// A load's address without its constant offset.
fn pointer_of_load(function: &Function, value: Value) -> Option<Value> {
    let Inst { op: Op::Load(_), args, .. } = &function.insts[value] else { return None };
    Some(split_offset(function, args[0]).0)
}

impl Prober<'_> {
    /// Pure operations share the site before them, unless that is on another line.
    fn begin_site(&mut self, value: Value, op: Op, line: u32) {
        let is_plain = op.effect() == Effect::Pure || matches!(op, Op::GetVar(_) | Op::SetVar(_));
        if is_plain && self.checked.site(self.out.line).line == line {
            return;
        }
        let Subject { id: function, caller, .. } = self.subject;
        let traits = (self.plan.survey.traits)(function, value);
        self.out.line = self.checked.sites.len() as u32;
        if let Op::Load(_) = op {
            self.load_sites.insert(value, self.out.line);
        }
        self.checked.sites.push(Site {
            absorbed_read: self.plan.contests.absorbed.get(&(function, value)).map_or(0, |load| self.load_sites[load]),
            observes: op.access().is_some() && self.facts.is_used(function, value),
            races: self.plan.contests.reasons.get(&(function, value)).copied().unwrap_or(0),
            ..Site::new(line, caller, (function, self.out.current_block()), op, traits)
        });
    }

    pub fn site(&mut self) -> &mut Site {
        &mut self.checked.sites[self.out.line as usize]
    }

    pub fn repeat(&mut self, step: &Step) -> Args {
        match step.inst.ty {
            Type::Void => self.out.emit_many(step.inst.op, &step.types, &step.args),
            ty => smallvec![self.out.emit(step.inst.op, ty, &step.args)],
        }
    }

    pub fn probe(&mut self, probe: Probe, args: &[Value]) -> Args {
        let mut words = Args::new();
        for &arg in args {
            match self.out.ty(arg) {
                Type::B64 => words.extend(crate::passes::expand::split_words(&mut self.out, arg)),
                _ => words.push(arg),
            }
        }
        self.out.helper(Helper::Probe(probe), &words)
    }

    /// The address of the word at this offset in the block's [`Board`].
    pub fn board_address(&mut self, offset: usize) -> Value {
        let shared = self.out.special(Special::SharedBase);
        let distance = (offset_of!(Context, board) + offset).wrapping_sub(offset_of!(Context, shared));
        self.out.int_imm(IntOp::Add, shared, distance as u64)
    }

    pub fn read_board(&mut self, address: Value) -> Value {
        self.out.load(BOARD_WORD, address)[0]
    }

    pub fn write_board(&mut self, address: Value, word: Value) {
        self.out.store(BOARD_WORD, address, &[word]);
    }

    /// A guard that holds if any of these bits of [`Board::wanted`] is set.
    fn is_wanted(&mut self, reasons: u32) -> Value {
        if reasons == 0 || reasons & Board::RACES != 0 {
            return self.out.constant(Type::B1, (reasons != 0).into());
        }
        let wanted = self.wanted.unwrap_or_else(|| {
            let address = self.board_address(offset_of!(Board, wanted));
            self.read_board(address)
        });
        self.wanted = Some(wanted);
        let bits = self.out.int_imm(IntOp::And, wanted, reasons.into());
        self.out.compare_imm(Cond::Ne, bits, 0)
    }

    fn note_use(&mut self, shadows: &[Shadow]) {
        let new: Shadows =
            shadows.iter().copied().filter(|shadow| shadow.is_some_and(|it| !self.used.contains(&it))).collect();
        self.used.extend(new.iter().flatten());
        if let Some(shadow) = either(&mut self.out, new) {
            let is_marked = self.out.compare_imm(Cond::Ne, shadow, 0);
            self.probe(Probe::Used, &[shadow, is_marked]);
        }
    }

    fn with_shadows(&mut self, values: &[Value], shadows: &[Shadow]) -> Args {
        let follows = self.checked.tools.follows_values();
        let shadows = shadows.iter().filter(|_| follows).map(|&shadow| or_zero(&mut self.out, shadow));
        values.iter().copied().chain(shadows).collect()
    }

    fn terminate(&mut self, mut terminator: Terminator, args: Args, shadows: &[Shadow]) {
        match &mut terminator {
            Terminator::Branch(condition, yes, no) => {
                let function = self.subject.function;
                if self.plan.notes_branches && (may_end(function, *yes) || may_end(function, *no)) {
                    self.begin_site(Value(u32::MAX), Op::Fence, self.checked.site(self.out.line).line);
                    self.note_branch();
                }
                *condition = args[0];
                self.note_use(shadows);
            }
            Terminator::Return(results) => *results = self.with_shadows(&args, shadows),
            Terminator::Trap(_, line) => {
                self.begin_site(Value(u32::MAX), Op::Fence, *line);
                *line = self.out.line;
            }
            Terminator::Jump(_) | Terminator::Exit => {}
        }
        self.out.terminate(terminator);
    }

    /// Gives the instruction's results and their shadows.
    fn step(&mut self, step: &Step) -> (Args, Shadows) {
        let (Step { args, shadows, types, .. }, site, tools) = (step, self.out.line, self.checked.tools);
        let mut own = Shadows::new();
        match step.inst.op {
            Op::GetVar(var) => own.push(self.var_shadows[var].map(|shadow| self.out.get(shadow))),
            Op::SetVar(var) => {
                if let Some(var) = self.var_shadows[var] {
                    let shadow = or_zero(&mut self.out, shadows[0]);
                    self.out.set(var, shadow);
                }
            }
            Op::Arg(index) if tools.follows_values() => {
                let index = self.facts.argument_counts[self.subject.id] + index;
                own.push(Some(self.out.emit(Op::Arg(index), Type::B32, &[])));
            }
            op @ Op::Call(_) if tools.follows_values() => {
                let args = self.with_shadows(args, shadows);
                let results = self.out.emit_many(op, &[&types[..], &vec![Type::B32; types.len()]].concat(), &args);
                return (results[..types.len()].into(), results[types.len()..].iter().copied().map(Some).collect());
            }
            Op::Load(access) | Op::Store(access) | Op::Atomic(_, access) if access.space != Space::Param => {
                return self.access(step, access);
            }
            Op::Fence if tools.race => _ = self.probe(Probe::Fence(site), &[]),
            Op::Barrier(_) => {
                self.note_use(shadows);
                if tools.race || tools.sync {
                    return (self.barrier(step), own);
                }
            }
            Op::Collective(collective) => {
                if let Collective::Helper(helper @ (Helper::LoadTiles { .. } | Helper::StoreTiles)) = collective {
                    self.tiles(step, helper);
                }
                if matches!(collective, Collective::Ballot | Collective::Helper(Helper::Match | Helper::Reduce(_))) {
                    self.note_use(shadows);
                }
                own.push(self.collective(step, collective));
            }
            Op::Helper(helper) => return (self.helper(step, helper), own),
            op if op.effect() == Effect::Pure => own.push(shadows::propagate(&mut self.out, op, args, shadows)),
            _ => {}
        }
        (self.repeat(step), own)
    }

    /// Keeps a shared or local access within the variable that its address comes from, or else within some variable.
    fn check_bounds(&mut self, access: Access, original: Value, address: Value) {
        let object = self.facts.object(self.subject.id, original);
        let space = object.map_or(Space::Shared, |object| self.checked.objects[object as usize].space);
        let offset = match access.space {
            _ if !self.checked.tools.memory => return,
            Space::Generic if object.is_some() => {
                let base =
                    self.out.special(if space == Space::Local { Special::LocalBase } else { Special::SharedBase });
                let offset = self.out.int(IntOp::Sub, address, base);
                self.out.emit(Op::Trunc, Type::B32, &[offset])
            }
            own if own == space => address,
            _ => return,
        };
        // Scattered addresses are quick to check only from a base that lies in their region.
        let start = object.map_or(0, |object| self.checked.objects[object as usize].start.into());
        let offset = self.out.int_imm(IntOp::Sub, offset, start);
        let offset = self.out.emit(Op::Zext, Type::B64, &[offset]);
        let address = self.out.int_imm(IntOp::Add, offset, bounds::stretch(object) + start);
        let size = access.bytes().min(8) as u8;
        let whole = Access { space: Space::Generic, size, count: access.bytes() as u8 / size, ..access };
        self.out.emit(Op::Check(Access { order: Order::Weak, ..whole }), Type::Void, &[address]);
        self.site().has_object = true;
    }

    fn access(&mut self, step: &Step, access: Access) -> (Args, Shadows) {
        let (tools, function, op) = (self.checked.tools, self.subject.id, step.inst.op);
        self.check_bounds(access, step.inst.args[0], step.args[0]);
        let places = self.plan.survey.places(function, step.value, access.space, step.inst.args[0]);
        let is_private = places.shared == 0 && places.global.is_none();
        if !tools.has_probes() || is_private && !tools.follows_values() {
            return (self.repeat(step), Shadows::new());
        }
        let stored = if let Op::Store(_) = op { step.args.len() - 1 } else { 0 };
        self.note_use(&step.shadows[..step.args.len() - stored]);
        if is_private && !places.local {
            return (self.repeat(step), Shadows::new());
        }
        // A plain read of the value that a compare-and-swap then expects may be stale without harm.
        let is_guess = matches!(op, Op::Load(_)) && self.facts.is_expected(function, step.value);
        if is_guess && access.order != Order::Ordered {
            let site = self.site();
            (site.op, site.observes) = (Op::Load(Access { order: Order::Ordered, ..access }), false);
        }
        let is_strong = is_guess || access.order == Order::Ordered;
        self.checked.has_block_scope |=
            is_strong && access.space == Space::Generic && self.site().traits.is_block_scoped;

        let mut args = step.args.clone();
        for index in (1..=stored).filter(|_| tools.follows_values()) {
            let mut shadow = or_zero(&mut self.out, step.shadows[index]);
            if self.facts.doubt(function, step.inst.args[index]) == Doubt::Computed {
                let is_no_padding = self.out.int_imm(IntOp::MinU, shadow, 1);
                shadow = self.out.int(IntOp::Or, shadow, is_no_padding);
            }
            args.push(shadow);
        }
        let words = if is_strong { step.types.len() * row_count(access.element_type()) } else { 0 };
        let marks = if tools.follows_values() && matches!(op, Op::Load(_)) { step.types.len() } else { 0 };
        let (site, polls) = (self.out.line, op.effect() == Effect::Polls);
        let probe = Probe::Access { site, results: (words + marks) as u8, polls };
        let (values, results) = if is_strong {
            let results = self.probe(probe, &args);
            let join = |pair: &[Value]| crate::passes::expand::join_words(&mut self.out, pair[0], pair[1]);
            (
                if access.size < 8 { results[..words].into() } else { results[..words].chunks(2).map(join).collect() },
                results,
            )
        } else if stored == 0 {
            let values = self.repeat(step);
            args.extend(self.load_guards(access, places, &values));
            (values, self.probe_joined(probe, &args))
        } else {
            args.extend(self.store_guards(step, is_private));
            let results = self.probe_joined(probe, &args);
            (self.repeat(step), results)
        };
        (values, results[words..].iter().copied().map(Some).collect())
    }

    fn load_guards(&mut self, access: Access, places: Places, elements: &[Value]) -> Args {
        let (tools, pattern) = (self.checked.tools, u64::from_ne_bytes([PATTERN; 8]) >> (64 - 8 * access.size));
        let mut looks_unwritten = self.out.constant(Type::B1, 0);
        for &element in elements.iter().filter(|_| tools.init && (places.shared != 0 || places.global.is_some())) {
            let is_pattern = self.out.compare_imm(Cond::Eq, element, pattern);
            looks_unwritten = self.out.int(IntOp::Or, looks_unwritten, is_pattern);
        }
        let marks = [(places.shared != 0, Board::SHARED_MARKS), (places.local, Board::LOCAL_MARKS)];
        let marks = marks.into_iter().filter(|&(may_go_there, _)| may_go_there && tools.follows_values());
        let copying = if tools.race && places.shared != 0 { Board::COPYING } else { 0 };
        let reasons = marks.fold(self.site().races | copying, |all, (_, bit)| all | bit);
        smallvec![looks_unwritten, self.is_wanted(reasons)]
    }

    /// Local memory matters only once it holds a mark.
    fn store_guards(&mut self, step: &Step, is_local: bool) -> Args {
        if !is_local {
            return Args::new();
        }
        let shadow = either(&mut self.out, step.shadows[1..].iter().copied());
        let is_marked = shadow.map(|shadow| self.out.compare_imm(Cond::Ne, shadow, 0));
        is_marked.into_iter().chain([self.is_wanted(Board::LOCAL_MARKS)]).collect()
    }

    /// If the warp makes the access as one, its lanes meet before it and after it.
    fn probe_joined(&mut self, probe: Probe, args: &[Value]) -> Args {
        let joins = self.checked.tools.race && self.site().traits.joins_warp;
        joins.then(|| self.note_meeting(true, None));
        let results = self.probe(probe, args);
        joins.then(|| self.note_meeting(true, None));
        results
    }

    /// Each lane that gives the address of a tile's row stands for the access to that row.
    fn tiles(&mut self, step: &Step, helper: Helper) {
        let access = Access { space: Space::Shared, size: 4, count: 4, align: 16, order: Order::Weak };
        let (op, tiles) = match helper {
            Helper::LoadTiles { count, .. } => (Op::Load(access), count.into()),
            _ => (Op::Store(access), step.args.len() as u32 - 2),
        };
        let site = self.site();
        (site.op, site.lanes) = (op, u32::MAX >> (32 - 8 * tiles));
        let lane = self.out.special(Special::LaneId);
        let row = self.out.int_imm(IntOp::And, lane, u64::from(8 * tiles - 1));
        let address = self.out.emit(Op::Collective(Collective::Shuffle), Type::B32, &[step.args[0], step.args[1], row]);
        self.check_bounds(access, step.inst.args[1], address);
        if self.checked.tools.has_probes() {
            let mut args = vec![address];
            if let Op::Store(_) = op {
                args.extend([[lane; 4], [self.out.constant(Type::B32, 0); 4]].concat());
            } else {
                let reasons = self.site().races | Board::COPYING;
                args.push(self.is_wanted(reasons));
            }
            self.probe_joined(Probe::Access { site: self.out.line, results: 0, polls: false }, &args);
        }
    }

    fn helper(&mut self, step: &Step, helper: Helper) -> Args {
        let (site, tools) = (self.out.line, self.checked.tools);
        if helper.effect() >= Effect::Writes {
            self.note_use(&step.shadows);
        }
        match helper {
            Helper::Copy { .. } if tools.has_probes() => _ = self.probe(Probe::Copy(site), &step.args[..6]),
            Helper::Arrive if tools.race => _ = self.probe(Probe::Arrive, &step.args[..1]),
            Helper::WideAtomic(_) if tools.has_probes() => _ = self.probe(Probe::WideAtomic(site), &step.args[..2]),
            _ => {}
        }
        let results = self.repeat(step);
        match helper {
            Helper::Allocate if tools.race => _ = self.probe(Probe::Allocated, &[&results[..], &step.args].concat()),
            Helper::WideAtomic(_) if tools.race => _ = self.probe(Probe::WideAtomic(site), &step.args[..2]),
            _ => {}
        }
        results
    }
}
