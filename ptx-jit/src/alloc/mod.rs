//! Register allocation, in one pass and in linear time.
//!
//! It walks the code, and evicts the value whose next use is furthest away (Belady; with loops after Braun and Hack,
//! 2009). A label takes over the registers of its hottest edge, and the other edges get moves to match, so cold code
//! costs the hot path nothing. A value is stored only when it is evicted and memory does not already hold it.

mod edges;
mod intervals;
mod moves;
mod slots;

pub use intervals::remove_dead_code;
pub use moves::sequence;
pub use slots::{Saved, Slots};

use crate::ir::Table;
use crate::jit::lir::*;
use edges::Edge;
use intervals::Liveness;
use smallvec::SmallVec;

/// Registers of all classes have one numbering.
pub const REGISTERS: usize = 64;
pub type Register = u8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    Register(Register),
    /// Until slots have addresses.
    Slot(Vreg),
    Memory(At),
    Home(Home),
    Imm(i64),
}

#[derive(Clone, Copy, Debug)]
pub struct Move {
    pub to: Place,
    pub from: Place,
    pub class: Class,
}

#[derive(Debug)]
pub enum Step {
    Do {
        op: Lop,
        dst: Option<Register>,
        args: SmallVec<[Place; 4]>,
    },
    Move(Move),
    /// As if all at once.
    Moves(Vec<Move>),
}

/// What the allocator needs to know of a target.
pub trait Machine {
    /// The class whose registers hold `class`.
    fn holder(&self, class: Class) -> Class;
    /// A set of register numbers.
    fn allocatable(&self, class: Class) -> u64;
    /// The operands of which any one may stay in a slot or among the constants, as a set.
    fn foldable(&self, op: Lop) -> u8;
    /// The operands that may be anywhere.
    fn unconstrained(&self, op: Lop) -> u8;
    /// Whether it writes its result before it has read all operands.
    fn clobbers_early(&self, op: Lop) -> bool;
}

pub struct Allocation {
    /// Hot code, cold code, and the moves of branches.
    pub streams: [Vec<Step>; 3],
    pub label_count: usize,
    pub slots: Slots,
    /// How many stores and loads the hot code has for want of registers.
    pub spills: usize,
}

impl Allocation {
    pub fn step_count(&self) -> usize {
        self.streams.iter().flatten().map(|step| if let Step::Moves(moves) = step { moves.len() } else { 1 }).sum()
    }
}

#[derive(Clone)]
struct State {
    holds: [Option<Vreg>; REGISTERS],
    used: u64,
    /// Registers whose values are not in memory too.
    dirty: u64,
}

impl State {
    const EMPTY: Self = Self { holds: [None; REGISTERS], used: 0, dirty: 0 };

    fn entries(&self) -> impl Iterator<Item = (Register, Vreg)> {
        registers_of(self.used).filter_map(|register| Some((register, self.holds[usize::from(register)]?)))
    }

    fn find(&self, vreg: Vreg) -> Option<Register> {
        self.entries().find(|&(_, held)| held == vreg).map(|(register, _)| register)
    }

    fn is_dirty(&self, register: Register) -> bool {
        self.dirty >> register & 1 != 0
    }
}

fn registers_of(mut set: u64) -> impl Iterator<Item = Register> {
    std::iter::from_fn(move || {
        let register = (set != 0).then(|| set.trailing_zeros() as Register)?;
        set &= set - 1;
        Some(register)
    })
}

struct Allocator<'a, M> {
    machine: &'a M,
    code: &'a Code,
    live: Liveness,
    state: State,
    /// The register that a value is in, or was in last.
    recent: Table<Vreg, Option<Register>>,
    has_slot: Table<Vreg, bool>,
    position: u32,
    cold_depth: u32,
    streams: [Vec<Step>; 3],
    edges: Table<Label, Vec<Edge>>,
    /// The loops around the current position, with the state at their headers.
    loops: Vec<(u32, u32, State)>,
    label_count: usize,
}

pub fn allocate(code: &mut Code, machine: &impl Machine, vector_bytes: usize) -> Allocation {
    remove_dead_code(code);
    code.vregs.values_mut().for_each(|info| info.class = machine.holder(info.class));
    let mut allocator = Allocator {
        machine,
        code,
        live: Liveness::new(code),
        state: State::EMPTY,
        recent: Table::filled(code.vregs.len(), None),
        has_slot: Table::filled(code.vregs.len(), false),
        position: 0,
        cold_depth: 0,
        streams: [Vec::with_capacity(code.insts.len() * 5 / 4), Vec::new(), Vec::new()],
        edges: (0..code.label_count).map(|_| Vec::new()).collect(),
        loops: Vec::new(),
        label_count: code.label_count,
    };
    for (position, ins) in (0..).zip(&code.insts) {
        allocator.position = position;
        allocator.instruction(ins);
    }
    let Allocator { streams, live, has_slot, label_count, .. } = allocator;
    let is_spill =
        |step: &&Step| matches!(step, Step::Move(Move { to: Place::Slot(_), .. } | Move { from: Place::Slot(_), .. }));
    let spills = streams[0].iter().filter(is_spill).count();
    Allocation { streams, label_count, slots: Slots::assign(code, &live.intervals, &has_slot, vector_bytes), spills }
}

impl<M: Machine> Allocator<'_, M> {
    fn class(&self, vreg: Vreg) -> Class {
        self.code.vregs[vreg].class
    }

    fn stream(&self) -> usize {
        usize::from(self.cold_depth > 0)
    }

    fn push(&mut self, step: Step) {
        self.streams[self.stream()].push(step);
    }

    fn register(&self, vreg: Vreg) -> Option<Register> {
        self.recent[vreg].filter(|&register| self.state.holds[usize::from(register)] == Some(vreg))
    }

    fn memory(&mut self, vreg: Vreg) -> Place {
        self.code.vregs[vreg].home.map(Place::Home).unwrap_or_else(|| {
            self.has_slot[vreg] = true;
            Place::Slot(vreg)
        })
    }

    fn place(&mut self, operand: Operand) -> Place {
        match operand {
            Operand::Imm(bits) => Place::Imm(bits),
            Operand::Reg(vreg) => self.register(vreg).map(Place::Register).unwrap_or_else(|| self.memory(vreg)),
        }
    }

    fn occupy(&mut self, register: Register, vreg: Vreg, dirty: bool) {
        self.state.holds[usize::from(register)] = Some(vreg);
        self.state.used |= 1 << register;
        self.state.dirty = self.state.dirty & !(1 << register) | u64::from(dirty) << register;
        self.recent[vreg] = Some(register);
    }

    fn release(&mut self, register: Register) {
        self.state.holds[usize::from(register)] = None;
        self.state.used &= !(1 << register);
        self.state.dirty &= !(1 << register);
    }

    /// Makes memory hold the register's value too.
    fn clean(&mut self, register: Register) {
        if let Some(vreg) = self.state.holds[usize::from(register)].filter(|_| self.state.is_dirty(register)) {
            let to = self.memory(vreg);
            self.push(Step::Move(Move { to, from: Place::Register(register), class: self.class(vreg) }));
            self.state.dirty &= !(1 << register);
        }
    }

    fn free(&self, class: Class) -> u64 {
        self.machine.allocatable(class) & !self.state.used
    }

    /// How good a victim a value is. One that the loop needs again in its next turn comes before any that it does not.
    fn distance(&self, register: Register, vreg: Vreg) -> u64 {
        let next = self.live.next_use(vreg, self.position);
        let ahead = match (next, self.loops.last()) {
            (Some(next), Some(&(_, end, _))) if next <= end => u64::from(next - self.position),
            (_, Some(&(header, end, _))) => match self.live.next_use(vreg, header).filter(|&again| again <= end) {
                Some(again) => u64::from(end - self.position + again - header),
                None => u64::from(next.unwrap_or(u32::MAX)) + (1 << 32),
            },
            (_, None) => u64::from(next.unwrap_or(u32::MAX) - self.position),
        };
        if self.state.is_dirty(register) { ahead } else { 2 * ahead }
    }

    /// A register for `vreg`, preferably among `preferred`, and none of `locked`.
    fn take(&mut self, vreg: Vreg, preferred: &[Register], locked: u64) -> Register {
        let class = self.class(vreg);
        let free = self.free(class) & !locked;
        let partner = self.live.intervals[vreg].partner.and_then(|partner| self.recent[partner]);
        let mut choices =
            self.recent[vreg].into_iter().chain(partner).chain(preferred.iter().copied()).chain(registers_of(free));
        choices.find(|register| free >> register & 1 != 0).unwrap_or_else(|| {
            let candidates = self
                .state
                .entries()
                .filter(|(register, _)| (self.machine.allocatable(class) & !locked) >> register & 1 != 0);
            let victim = candidates
                .max_by_key(|&(register, held)| self.distance(register, held))
                .expect("operands leave a register")
                .0;
            self.clean(victim);
            self.release(victim);
            victim
        })
    }

    fn reload(&mut self, vreg: Vreg, locked: u64) -> Register {
        let (register, from) = (self.take(vreg, &[], locked), self.memory(vreg));
        self.push(Step::Move(Move { to: Place::Register(register), from, class: self.class(vreg) }));
        self.occupy(register, vreg, false);
        register
    }

    fn dies(&self, vreg: Vreg) -> bool {
        self.live.intervals[vreg].end <= self.position
    }

    /// Whether an operand that is in memory had better stay there.
    fn should_fold(&self, vreg: Vreg) -> bool {
        const SOON: u32 = 8;
        let (next, is_full) = (self.live.next_use(vreg, self.position + 1), self.free(self.class(vreg)) == 0);
        match self.code.vregs[vreg].home {
            Some(Home::Constant(_)) => is_full || next.is_none_or(|next| next > self.position + SOON),
            Some(Home::Element(..)) => false,
            None => next.is_none_or(|next| is_full && next > self.position + SOON),
        }
    }

    fn instruction(&mut self, ins: &Ins) {
        match ins.op {
            Lop::Label(label) => return self.label(label, &ins.args),
            Lop::Jump(label) => return self.jump(label, &ins.args),
            Lop::Cold(true) => return self.cold_depth += 1,
            Lop::Cold(false) => return self.cold_depth -= 1,
            _ => {}
        }
        let mut args = ins.args.clone();
        let in_register = |this: &Self, operand: &Operand| operand.reg().and_then(|vreg| this.register(vreg));
        if ins.op.commutes() && in_register(self, &args[0]).is_none() && in_register(self, &args[1]).is_some() {
            args.swap(0, 1);
        }
        let mut locked =
            args.iter().filter_map(|arg| in_register(self, arg)).fold(0, |set, register| set | 1 << register);
        let (mut foldable, unconstrained) = (self.machine.foldable(ins.op), self.machine.unconstrained(ins.op));
        for (index, vreg) in args.iter().enumerate().rev().filter_map(|(index, arg)| Some((index, arg.reg()?))) {
            if self.register(vreg).is_some() || unconstrained >> index & 1 != 0 {
                continue;
            }
            if foldable >> index & 1 != 0 && self.should_fold(vreg) {
                foldable = 0;
            } else {
                locked |= 1 << self.reload(vreg, locked);
            }
        }
        let places: SmallVec<[Place; 4]> = args.iter().map(|&arg| self.place(arg)).collect();
        // From the last, which is the accumulator of a fused multiply-add and the old value of a blend.
        let dying = args.iter().rev().filter_map(|arg| arg.reg()).filter(|&vreg| self.dies(vreg));
        let dying: SmallVec<[Register; 4]> = dying.filter_map(|vreg| self.register(vreg)).collect();
        let early = self.machine.clobbers_early(ins.op);
        if !early {
            dying.iter().for_each(|&register| self.release(register));
        }
        if matches!(ins.op, Lop::Park(_) | Lop::Pass(_) | Lop::Call(_)) {
            self.evict_all();
        }
        let dst = ins.dst.map(|vreg| {
            // An operand that is evicted for the result is stored first, and can still be read.
            let register =
                self.register(vreg).unwrap_or_else(|| self.take(vreg, &dying, if early { locked } else { 0 }));
            self.occupy(register, vreg, ins.op != Lop::Undef);
            register
        });
        if early {
            dying.iter().for_each(|&register| self.release(register));
        }
        match ins.op {
            Lop::Keep | Lop::Undef => {}
            Lop::Copy => {
                let class = self.class(ins.dst.expect("a copy has a result"));
                self.push(Step::Move(Move { to: Place::Register(dst.unwrap_or_default()), from: places[0], class }));
            }
            Lop::Branch(label, ..) => self.branch(label, Step::Do { op: ins.op, dst, args: places }),
            op => self.push(Step::Do { op, dst, args: places }),
        }
        if let (Some(register), true) = (dst, ins.dst.is_some_and(|vreg| self.dies(vreg))) {
            self.release(register);
        }
    }

    fn evict_all(&mut self) {
        for register in registers_of(self.state.used) {
            self.clean(register);
            self.release(register);
        }
    }
}
