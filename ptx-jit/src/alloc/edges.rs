//! What the registers hold at labels, and the moves that make each edge agree.

use super::{Allocator, Machine, Move, Place, State, Step, registers_of};
use crate::jit::lir::*;

/// A jump or branch to a label that is still to come.
pub(super) struct Edge {
    state: State,
    arguments: Operands,
    position: u32,
    cold_depth: u32,
    /// Its stream, and the step there: the moves before a jump, or the branch itself.
    step: (usize, usize),
}

const CLASSES: [Class; 3] = [Class::Scalar, Class::Vector, Class::Mask];

impl<M: Machine> Allocator<'_, M> {
    fn edge_here(&self, arguments: &[Operand]) -> Edge {
        let step = (self.stream(), self.streams[self.stream()].len());
        Edge {
            state: self.state.clone(),
            arguments: arguments.into(),
            position: self.position,
            cold_depth: self.cold_depth,
            step,
        }
    }

    pub(super) fn branch(&mut self, label: Label, step: Step) {
        let edge = self.edge_here(&[]);
        self.edges[label].push(edge);
        self.push(step);
    }

    pub(super) fn jump(&mut self, label: Label, arguments: &[Operand]) {
        let (edge, (at, loop_end)) = (self.edge_here(arguments), self.live.labels[label]);
        let mut moves = Vec::new();
        if loop_end != 0 && loop_end == self.position {
            let (.., header) = self.loops.pop().expect("its header came first");
            moves = self.reconcile(&edge, &header, at);
        } else {
            self.edges[label].push(edge);
        }
        self.push(Step::Moves(moves));
        self.push(Step::Do { op: Lop::Jump(label), dst: None, args: Default::default() });
    }

    pub(super) fn label(&mut self, label: Label, parameters: &[Operand]) {
        let edges = std::mem::take(&mut self.edges[label]);
        let hottest = edges.iter().rev().min_by_key(|edge| edge.cold_depth);
        self.state = State::EMPTY;
        if let Some(hottest) = hottest {
            self.inherit(hottest, &edges);
            let loop_end = self.live.labels[label].1;
            if loop_end != 0 {
                self.enter_loop(loop_end, hottest, parameters);
            } else {
                self.place_parameters(hottest, parameters, false);
            }
        }
        let state = self.state.clone();
        if self.live.labels[label].1 != 0 {
            self.loops.push((self.position, self.live.labels[label].1, state.clone()));
        }
        for edge in &edges {
            let moves = self.reconcile(edge, &state, self.position);
            match &mut self.streams[edge.step.0][edge.step.1] {
                _ if moves.is_empty() => {}
                Step::Do { op: Lop::Branch(target, ..), .. } => {
                    let detour = Label(self.label_count as u32);
                    (*target, self.label_count) = (detour, self.label_count + 1);
                    let step = |op| Step::Do { op, dst: None, args: Default::default() };
                    self.streams[2].extend([step(Lop::Label(detour)), Step::Moves(moves), step(Lop::Jump(label))]);
                }
                placeholder => *placeholder = Step::Moves(moves),
            }
        }
        self.push(Step::Do { op: Lop::Label(label), dst: None, args: Default::default() });
    }

    /// Keeps what the hottest edge has in registers, unless an edge as hot would have to load it for nothing.
    fn inherit(&mut self, hottest: &Edge, edges: &[Edge]) {
        let hot = || edges.iter().filter(|edge| edge.cold_depth == hottest.cold_depth);
        for (register, vreg) in hottest
            .state
            .entries()
            .filter(|&(_, vreg)| self.live.intervals[vreg].end > self.position)
            .collect::<Vec<_>>()
        {
            let dirty = hot().any(|edge| edge.state.find(vreg).is_some_and(|there| edge.state.is_dirty(there)));
            let is_missing =
                |edge: &Edge| self.live.intervals[vreg].start <= edge.position && edge.state.find(vreg).is_none();
            if hottest.state.is_dirty(register) || !hot().any(is_missing) {
                self.occupy(register, vreg, dirty);
            }
        }
    }

    /// A parameter takes its argument's register if that is free. Otherwise it gets a free one if its argument had
    /// one, or if `eager`.
    fn place_parameters(&mut self, edge: &Edge, parameters: &[Operand], eager: bool) {
        let pairs = || {
            parameters
                .iter()
                .zip(&edge.arguments)
                .filter_map(|(parameter, &argument)| Some((parameter.reg()?, argument)))
        };
        let source = |argument: Operand| argument.reg().and_then(|vreg| edge.state.find(vreg));
        for (parameter, argument) in pairs() {
            if let Some(register) =
                source(argument).filter(|&register| self.state.used >> register & 1 == 0 && !self.dies(parameter))
            {
                self.occupy(register, parameter, true);
            }
        }
        for (parameter, argument) in pairs() {
            let is_in_slot =
                argument.reg().is_some_and(|vreg| self.code.vregs[vreg].home.is_none()) && source(argument).is_none();
            let wanted = self.register(parameter).is_none() && !self.dies(parameter) && (eager || !is_in_slot);
            if let Some(register) = registers_of(self.free(self.class(parameter))).next().filter(|_| wanted) {
                self.occupy(register, parameter, true);
            }
        }
    }

    /// Chooses what the registers hold at the start of every turn.
    fn enter_loop(&mut self, end: u32, edge: &Edge, parameters: &[Operand]) {
        let (header, body) = (self.position, &self.code.insts[self.position as usize..=end as usize]);
        let mut cold_depth = 0;
        let mut loses_registers = false;
        for ins in body {
            match ins.op {
                Lop::Cold(opens) => cold_depth += if opens { 1 } else { -1 },
                Lop::Park(_) | Lop::Pass(_) | Lop::Call(_) => loses_registers |= cold_depth == 0,
                _ => {}
            }
        }
        if loses_registers {
            self.state = State::EMPTY;
            return;
        }
        let mut seen = rustc_hash::FxHashSet::default();
        let operands = body[1..].iter().flat_map(|ins| &ins.args).filter_map(|arg| arg.reg());
        let from_before =
            |vreg: &Vreg| self.live.intervals[*vreg].start < header && self.code.vregs[*vreg].home.is_none();
        let invariants: Vec<Vreg> = operands.filter(from_before).filter(|&vreg| seen.insert(vreg)).collect();
        for class in CLASSES {
            let registers = self.machine.allocatable(class);
            // Two are left for operands that live in memory.
            let mut room = (registers.count_ones() as usize).saturating_sub(self.own_pressure(body, class) + 2);
            let wanted: Vec<_> = invariants.iter().copied().filter(|&vreg| self.class(vreg) == class).collect();
            let is_written = |vreg: Vreg| self.live.intervals[vreg].last_write > header;
            let (written, read): (Vec<_>, Vec<_>) = wanted.iter().partition(|&&vreg| is_written(vreg));
            let kept: Vec<Vreg> = written.into_iter().chain(read).take(room).collect();
            room -= kept.len();
            for (register, vreg) in self.state.clone().entries().filter(|(register, _)| registers >> register & 1 != 0)
            {
                let is_idle = !seen.contains(&vreg) && self.code.vregs[vreg].home.is_none();
                match kept.contains(&vreg) {
                    true => {}
                    false if is_idle && room > 0 => room -= 1,
                    false => self.release(register),
                }
            }
            self.place_parameters(
                edge,
                &parameters.iter().map(|&parameter| self.only(class, parameter)).collect::<Vec<_>>(),
                true,
            );
            for vreg in kept {
                if let Some(register) = self.register(vreg).or(registers_of(self.free(class)).next()) {
                    let is_written = self.live.intervals[vreg].last_write > header;
                    self.occupy(register, vreg, is_written || self.state.is_dirty(register));
                }
            }
        }
    }

    fn only(&self, class: Class, operand: Operand) -> Operand {
        operand.reg().filter(|&vreg| self.class(vreg) == class).map_or(Operand::ZERO, Operand::Reg)
    }

    /// The most values of a class that are defined in a loop and live at once in its hot code.
    fn own_pressure(&self, body: &[Ins], class: Class) -> usize {
        let mut ends = vec![0; body.len()];
        let (mut live, mut most, mut cold_depth) = (0, 0, 0);
        for (offset, ins) in body.iter().enumerate() {
            let parameters = ins.args.iter().filter(|_| matches!(ins.op, Lop::Label(_))).filter_map(|arg| arg.reg());
            for vreg in parameters.chain(ins.dst).filter(|&vreg| self.class(vreg) == class) {
                let interval = self.live.intervals[vreg];
                if interval.start == self.position + offset as u32 {
                    live += 1;
                    ends[((interval.end - self.position) as usize).min(body.len() - 1)] += 1;
                }
            }
            live -= ends[offset];
            if let Lop::Cold(opens) = ins.op {
                cold_depth += if opens { 1 } else { -1 };
            }
            most = if cold_depth == 0 { most.max(live) } else { most };
        }
        most
    }

    /// The moves that turn an edge's state into `wanted`, that of the label at `at`.
    fn reconcile(&mut self, edge: &Edge, wanted: &State, at: u32) -> Vec<Move> {
        let mut moves = Vec::new();
        let source = |this: &mut Self, operand: Operand| match operand {
            Operand::Imm(bits) => Place::Imm(bits),
            Operand::Reg(vreg) => edge.state.find(vreg).map(Place::Register).unwrap_or_else(|| this.memory(vreg)),
        };
        let crosses = |this: &Self, vreg: Vreg| {
            let interval = this.live.intervals[vreg];
            interval.start <= edge.position && interval.start < at && interval.end > at
        };
        for (register, vreg) in edge.state.entries().filter(|&(register, _)| edge.state.is_dirty(register)) {
            if crosses(self, vreg) && wanted.find(vreg).is_none_or(|there| !wanted.is_dirty(there)) {
                moves.push(Move { to: self.memory(vreg), from: Place::Register(register), class: self.class(vreg) });
            }
        }
        for (register, vreg) in wanted.entries() {
            if edge.state.holds[usize::from(register)] != Some(vreg) && crosses(self, vreg) {
                moves.push(Move {
                    to: Place::Register(register),
                    from: source(self, vreg.into()),
                    class: self.class(vreg),
                });
            }
        }
        for (parameter, &argument) in self.code.insts[at as usize].args.iter().zip(&edge.arguments) {
            let Some(vreg) = parameter.reg().filter(|&vreg| self.live.intervals[vreg].end > at) else { continue };
            let to = wanted.find(vreg).map(Place::Register).unwrap_or_else(|| self.memory(vreg));
            moves.push(Move { to, from: source(self, argument), class: self.class(vreg) });
        }
        moves.retain(|step| step.to != step.from);
        moves
    }
}
