//! How each value varies over the lanes that run together.
//!
//! Most indices and addresses are a scalar plus a constant for each lane, and then only the scalar is computed. A warp
//! that spans several rows of a narrow block may have a scalar for each row, as in `y * width + x`.

use super::pattern::{Pattern, Patterns, row_start};
use crate::WARP_SIZE;
use crate::ir::*;
use crate::jit::Variant;
use crate::passes::facts::Facts;
use IntOp::*;

pub const SHORTEST_ROW: usize = 8;

fn row_counts(lanes: usize) -> impl Iterator<Item = u8> {
    (0..=(lanes / SHORTEST_ROW).ilog2()).map(|log| 1 << log)
}

/// The value of a row's first lane, its base, plus the lane's offset. That of a row's first lane is 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Affine {
    pub rows: u8,
    pub pattern: Pattern,
    /// Trailing zeros of every base.
    pub zeros: u8,
}

/// A `B64`: the row's base, plus the lane's offset, plus `scale` times a `B32` value, extended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Indexed {
    pub rows: u8,
    pub pattern: Pattern,
    pub index: Value,
    pub signed: bool,
    pub scale: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// Not reached yet.
    Unknown,
    Affine(Affine),
    Indexed(Indexed),
    Varying,
}

impl Indexed {
    /// What is added to the scaled index.
    pub fn rest(self) -> Affine {
        Affine { rows: self.rows, pattern: self.pattern, zeros: 0 }
    }

    fn with(self, rest: Shape) -> Shape {
        rest.affine()
            .map_or(Shape::Varying, |Affine { rows, pattern, .. }| Shape::Indexed(Self { rows, pattern, ..self }))
    }
}

impl Shape {
    fn uniform(zeros: u32) -> Self {
        Self::Affine(Affine { rows: 1, pattern: Pattern::ZERO, zeros: zeros.min(64) as u8 })
    }

    pub fn is_uniform(self) -> bool {
        matches!(self, Self::Affine(Affine { rows: 1, pattern: Pattern::ZERO, .. }))
    }

    /// How many scalars stand for the value.
    pub fn rows(self) -> Option<u8> {
        match self {
            Self::Affine(Affine { rows, .. }) | Self::Indexed(Indexed { rows, .. }) => Some(rows),
            _ => None,
        }
    }

    pub fn affine(self) -> Option<Affine> {
        if let Self::Affine(affine) = self { Some(affine) } else { None }
    }
}

pub struct Shapes<'a> {
    pub function: &'a Function,
    pub cfg: &'a Cfg,
    pub variant: &'a Variant,
    /// Those of the gang.
    pub lanes: usize,
    pub facts: Table<Value, Facts>,
    pub patterns: Patterns,
    pub of: Table<Value, Shape>,
    /// The base of a value that depends on nothing but the lane. It has one row.
    pub fixed: Table<Value, Option<u64>>,
    pub homes: Table<Value, Block>,
}

impl<'a> Shapes<'a> {
    pub(super) fn new(function: &'a Function, cfg: &'a Cfg, variant: &'a Variant, lanes: usize) -> Self {
        let count = function.insts.len();
        Self {
            function,
            cfg,
            variant,
            lanes,
            facts: crate::passes::facts::analyze(function, cfg, variant),
            patterns: Patterns::new(lanes),
            of: Table::filled(count, Shape::Unknown),
            fixed: Table::filled(count, None),
            homes: crate::passes::homes(function),
        }
    }

    /// Lowers the shapes of a block's values to what their operands allow, and says whether that changed a phi's.
    /// Lanes reach a `waiting` block at different times, so its phis vary.
    pub(super) fn update(&mut self, block: Block, waiting: bool) -> bool {
        let mut changed = false;
        for &value in &self.function.blocks[block].insts {
            let (inst, old) = (&self.function.insts[value], self.of[value]);
            if old == Shape::Varying || self.fixed[value].is_some() || old == Shape::Unknown && self.fix(value, inst) {
                continue;
            }
            let mut new = match inst.op {
                Op::Phi if waiting => Shape::Varying,
                Op::Phi => self.phi(block, inst),
                _ => self.transfer(inst).unwrap_or(Shape::Varying),
            };
            if let Shape::Affine(affine) = &mut new {
                affine.zeros = affine.zeros.max(self.facts[value].trailing_zeros() as u8);
            }
            self.of[value] = self.meet(inst.ty, if inst.op == Op::Phi { old } else { Shape::Unknown }, new);
            changed |= inst.op == Op::Phi && self.of[value] != old;
        }
        changed
    }

    /// What each lane adds to the one before it, if that is the same throughout the first register or row.
    pub fn step(&self, value: Value) -> Option<i64> {
        let (affine, scale) = match self.of[value] {
            Shape::Indexed(Indexed { index, scale, pattern: Pattern::ZERO, .. }) => (self.of[index].affine()?, scale),
            shape => (shape.affine()?, 1),
        };
        let offsets =
            &self.patterns[affine.pattern][..self.variant.target.lanes().min(self.lanes / usize::from(affine.rows))];
        offsets
            .windows(2)
            .all(|pair| pair[1].wrapping_sub(pair[0]) == offsets[1])
            .then(|| offsets[1].wrapping_mul(scale))
    }

    /// The value that `lane` has, of a fixed value.
    pub fn fixed_lane(&self, value: Value, lane: usize) -> Option<u64> {
        let offset = self.patterns[self.of[value].affine()?.pattern][lane];
        Some(self.fixed[value]?.wrapping_add(offset as u64) & self.function.insts[value].ty.mask())
    }

    /// Whether lanes that name each other in this member mask are known to have the same one.
    pub fn forms_teams(&self, members: Value) -> bool {
        let masks = || std::array::from_fn(|lane| self.fixed_lane(members, lane % self.lanes).unwrap_or(0) as u32);
        let all = u32::MAX >> WARP_SIZE.saturating_sub(self.lanes);
        self.of[members].is_uniform()
            || self.fixed[members].is_some() && crate::runtime::collective::assembled(&masks(), all, all) == all
    }

    fn fix(&mut self, value: Value, inst: &Inst) -> bool {
        let lanes: Option<Vec<u64>> = match inst.op {
            Op::Const(bits) => Some(vec![bits]),
            Op::Undef => Some(vec![0]),
            Op::Special(Special::LaneId) => Some((0..self.lanes).map(|lane| (lane % WARP_SIZE) as u64).collect()),
            Op::Special(Special::ThreadId(axis)) => {
                let ids = self.variant.thread_ids(axis).unwrap_or_default();
                ids.get(..self.lanes).filter(|first| ids.chunks(self.lanes).all(|gang| gang == *first)).map(Vec::from)
            }
            op if (1..=3).contains(&inst.args.len())
                && op.effect() == Effect::Pure
                && inst.args.iter().all(|&arg| self.fixed[arg].is_some()) =>
            {
                let from = self.function.insts[inst.args[0]].ty;
                let arg =
                    |index: usize, lane| inst.args.get(index).and_then(|&arg| self.fixed_lane(arg, lane)).unwrap_or(0);
                let lanes = (0..self.lanes)
                    .map(|lane| eval::evaluate(op, inst.ty, from, [0, 1, 2].map(|index| arg(index, lane))));
                lanes.collect()
            }
            // As in `threadIdx.x % 32`. What comes round a loop may yet lose its shape.
            Op::Int(And) if self.cfg.header[self.homes[inst.args[0]]].is_none() => {
                self.low_bits(inst.args[0], inst.args[1])
            }
            _ => None,
        };
        let Some(lanes) = lanes else { return false };
        let pattern = match lanes.iter().all(|&bits| bits == lanes[0]) {
            true => Pattern::ZERO,
            false => self.patterns.intern(inst.ty, |lane| lanes[lane].wrapping_sub(lanes[0]) as i64),
        };
        self.of[value] = Shape::Affine(Affine { rows: 1, pattern, zeros: lanes[0].trailing_zeros() as u8 });
        self.fixed[value] = Some(lanes[0]);
        true
    }

    /// The lanes of `value & mask`, if the mask takes no bit of the base.
    fn low_bits(&self, value: Value, mask: Value) -> Option<Vec<u64>> {
        let (affine, mask) = (self.of[value].affine()?, self.function.constant(mask)?);
        let lanes = self.patterns[affine.pattern].iter().map(|&offset| offset as u64 & mask);
        (mask.unbounded_shr(affine.zeros.into()) == 0).then(|| lanes.collect())
    }

    /// The same value, described with at least `rows` rows.
    fn split(&mut self, ty: Type, affine: Affine, rows: u8) -> Affine {
        if rows <= affine.rows || affine.pattern == Pattern::ZERO {
            return Affine { rows: rows.max(affine.rows), ..affine };
        }
        let (offsets, lanes) = (self.patterns[affine.pattern].clone(), self.lanes);
        let starts = (0..lanes).fold(0, |all, lane| all | offsets[row_start(lane, lanes, rows)]);
        let pattern =
            self.patterns.intern(ty, |lane| offsets[lane].wrapping_sub(offsets[row_start(lane, lanes, rows)]));
        Affine { rows, pattern, zeros: affine.zeros.min(starts.trailing_zeros() as u8) }
    }

    /// A description in which all lanes of a row are equal.
    fn by_rows(&mut self, value: Value) -> Option<Affine> {
        let (affine, ty) = (self.of[value].affine()?, self.function.insts[value].ty);
        let offsets = &self.patterns[affine.pattern];
        let is_level = |&rows: &u8| {
            affine.pattern == Pattern::ZERO
                || (0..self.lanes).all(|lane| offsets[lane] == offsets[row_start(lane, self.lanes, rows)])
        };
        let rows = row_counts(self.lanes).find(is_level)?;
        Some(self.split(ty, affine, rows))
    }

    fn meet(&mut self, ty: Type, a: Shape, b: Shape) -> Shape {
        match (a, b) {
            (Shape::Unknown, other) | (other, Shape::Unknown) if ty != Type::B1 || other.is_uniform() => other,
            (Shape::Affine(a), Shape::Affine(b)) => {
                let (a, b) = (self.split(ty, a, b.rows), self.split(ty, b, a.rows));
                let met = Shape::Affine(Affine { zeros: a.zeros.min(b.zeros), ..a });
                if a.pattern == b.pattern && (ty != Type::B1 || met.is_uniform()) { met } else { Shape::Varying }
            }
            (Shape::Indexed(a), Shape::Indexed(b)) if a == Indexed { rows: a.rows, pattern: a.pattern, ..b } => {
                a.with(self.meet(ty, Shape::Affine(a.rest()), Shape::Affine(b.rest())))
            }
            _ => Shape::Varying,
        }
    }

    fn phi(&mut self, block: Block, inst: &Inst) -> Shape {
        let known = inst.args.iter().filter(|&&arg| self.function.insts[arg].op != Op::Undef).map(|&arg| self.of[arg]);
        let known: Vec<_> = known.filter(|&shape| shape != Shape::Unknown).collect();
        match known.into_iter().fold(Shape::Unknown, |all, shape| self.meet(inst.ty, all, shape)) {
            Shape::Unknown => Shape::uniform(0),
            Shape::Indexed(Indexed { index, .. })
                if self.homes[index] == block || !self.cfg.dominates(self.homes[index], block) =>
            {
                Shape::Varying
            }
            shape => shape,
        }
    }

    fn thread_id(&mut self, axis: u8) -> Option<Shape> {
        let (ids, lanes) = (self.variant.thread_ids(axis)?, self.lanes);
        row_counts(lanes).find_map(|rows| {
            let offset = |thread: usize| ids[thread] as i64 - ids[row_start(thread, lanes, rows)] as i64;
            let agree = (0..ids.len()).all(|thread| offset(thread) == offset(thread % lanes));
            let bases = ids.iter().step_by(lanes / usize::from(rows));
            let zeros = bases.fold(0, |all, base| all | base).trailing_zeros() as u8;
            agree.then(|| Shape::Affine(Affine { rows, pattern: self.patterns.intern(Type::B32, offset), zeros }))
        })
    }

    /// `None` means varying.
    fn transfer(&mut self, inst: &Inst) -> Option<Shape> {
        let (args, ty) = (&inst.args, inst.ty);
        let uniform_if = |holds: bool| holds.then_some(Shape::uniform(0));
        let is_uniform = |index: usize| self.of[args[index]].is_uniform();
        let by_warp =
            Shape::Affine(Affine { rows: self.lanes.div_ceil(WARP_SIZE) as u8, pattern: Pattern::ZERO, zeros: 0 });
        match inst.op {
            Op::Special(Special::ThreadId(axis)) => self.thread_id(axis),
            Op::Special(Special::WarpId) => {
                let pattern = self.patterns.intern(ty, |lane| (lane / WARP_SIZE) as i64);
                Some(Shape::Affine(Affine { rows: 1, pattern, zeros: self.lanes.div_ceil(WARP_SIZE).ilog2() as u8 }))
            }
            Op::Special(Special::WarpLocalBase) => Some(by_warp),
            Op::Special(_) | Op::Symbol(_) | Op::ActiveMask | Op::FirstActive | Op::Barrier(_) => uniform_if(true),
            Op::Load(access) => uniform_if(is_uniform(0) && !access.needs_service()),
            Op::Result(_) => uniform_if(is_uniform(0)),
            Op::Collective(Collective::Ballot) => is_uniform(0).then_some(by_warp),
            Op::Collective(Collective::Shuffle) => (is_uniform(0) && is_uniform(2)).then_some(by_warp),
            Op::Int(op) => self.integer(op, ty, args[0], args[1]).or_else(|| self.row_by_row(op, args[0], args[1])),
            Op::Sext | Op::Zext => Some(match self.of[args[0]].affine() {
                Some(affine) if self.never_wraps(args[0], affine) => Shape::Affine(affine),
                _ => match self.by_rows(args[0]) {
                    Some(level) => Shape::Affine(level),
                    None => Shape::Indexed(Indexed {
                        rows: 1,
                        pattern: Pattern::ZERO,
                        index: args[0],
                        signed: inst.op == Op::Sext,
                        scale: 1,
                    }),
                },
            }),
            Op::Trunc => {
                let affine = self.of[args[0]].affine()?;
                Some(Shape::Affine(Affine {
                    pattern: self.patterns.map(ty, affine.pattern, |offset| offset),
                    ..affine
                }))
            }
            Op::Select if is_uniform(0) => Some(self.meet(ty, self.of[args[1]], self.of[args[2]])),
            Op::Compare(cond) if !(is_uniform(0) && is_uniform(1)) => uniform_if(
                self.whole_gangs_agree(cond, args[0], args[1])
                    || self.whole_gangs_agree(cond.swapped(), args[1], args[0]),
            ),
            Op::Helper(_) | Op::Dot(_) => None,
            op => uniform_if(op.effect() == Effect::Pure && (0..args.len()).all(is_uniform)),
        }
    }

    /// The number of low bits that hold all offsets, if the bases have none of them set.
    fn offset_bits(&self, affine: Affine) -> Option<u32> {
        let all = self.patterns[affine.pattern].iter().fold(0, |all, offset| all | offset);
        Some(64 - all.leading_zeros()).filter(|&bits| bits <= u32::from(affine.zeros).min(31))
    }

    /// Whether no lane's value lies beyond an end of the range, signed or unsigned, as seen from its base.
    pub fn never_wraps(&self, value: Value, affine: Affine) -> bool {
        affine.pattern == Pattern::ZERO
            || self.offset_bits(affine).is_some()
            || self.facts[value].is_nonnegative(self.function.insts[value].ty)
    }

    /// As in `threadIdx.x < 64`: the bound falls between gangs.
    fn whole_gangs_agree(&self, cond: Cond, a: Value, bound: Value) -> bool {
        let bits = self.of[a].affine().filter(|affine| affine.rows == 1).and_then(|affine| self.offset_bits(affine));
        let zeros = match (cond, self.of[bound].affine()) {
            _ if !self.of[bound].is_uniform() => return false,
            (Cond::LtS | Cond::LtU | Cond::GeS | Cond::GeU, Some(bound)) => bound.zeros.into(),
            (Cond::LeS | Cond::LeU | Cond::GtS | Cond::GtU, _) => self.fixed[bound].map_or(0, u64::trailing_ones),
            _ => return false,
        };
        bits.is_some_and(|bits| bits <= zeros)
    }

    fn integer(&mut self, op: IntOp, ty: Type, a: Value, b: Value) -> Option<Shape> {
        let constant = self.function.constant(b);
        let factor = match op {
            Mul => constant.map(|factor| ty.signed(factor)),
            Shl => constant.and_then(|amount| 1i64.checked_shl(amount as u32)),
            _ => None,
        };
        match (self.of[a], self.of[b], factor) {
            _ if ty == Type::B1 => None,
            (Shape::Affine(x), _, Some(factor)) if x.pattern != Pattern::ZERO => {
                let pattern = self.patterns.map(ty, x.pattern, |offset| offset.wrapping_mul(factor));
                Some(Shape::Affine(Affine { pattern, zeros: (x.zeros + factor.trailing_zeros() as u8).min(64), ..x }))
            }
            (Shape::Indexed(x), _, Some(factor)) => {
                let pattern = self.patterns.map(ty, x.pattern, |offset| offset.wrapping_mul(factor));
                Some(Shape::Indexed(Indexed { pattern, scale: x.scale.wrapping_mul(factor), ..x }))
            }
            (Shape::Indexed(x), Shape::Affine(y), _) if matches!(op, Add | Sub) => {
                Some(x.with(self.sum(op, ty, x.rest(), y)))
            }
            (Shape::Affine(x), Shape::Indexed(y), _) if matches!(op, Add | Sub) => {
                let scale = if op == Sub { y.scale.wrapping_neg() } else { y.scale };
                Some(Indexed { scale, ..y }.with(self.sum(op, ty, x, y.rest())))
            }
            (Shape::Affine(x), Shape::Affine(y), _) if x.pattern == Pattern::ZERO && y.pattern == Pattern::ZERO => None,
            (Shape::Affine(x), Shape::Affine(y), _) if matches!(op, Add | Sub) => Some(self.sum(op, ty, x, y)),
            (Shape::Affine(x), Shape::Affine(y), _) => {
                let (x, y) = (self.split(ty, x, y.rows), self.split(ty, y, x.rows));
                let (left, right) = (self.patterns[x.pattern].clone(), self.patterns[y.pattern].clone());
                let apply = |a: i64, b: i64| eval::integer(op, Type::B64, a as u64, b as u64) as i64;
                let (pattern, zeros) = match (op, constant) {
                    // Base and offset have no bit in common, so a bitwise operation treats them apart.
                    (And | Or | Xor | ShrU | ShrS, Some(constant)) => {
                        self.offset_bits(x)?;
                        let pattern = self.patterns.map(ty, x.pattern, |offset| {
                            apply(offset, constant as i64).wrapping_sub(apply(0, constant as i64))
                        });
                        (pattern, result_zeros(op, x.zeros, y.zeros, Some(constant)))
                    }
                    (And | Or | Xor, None)
                        if self.offset_bits(x)?.max(self.offset_bits(y)?) <= x.zeros.min(y.zeros).into() =>
                    {
                        (
                            self.patterns.intern(ty, |lane| apply(left[lane], right[lane])),
                            result_zeros(op, x.zeros, y.zeros, None),
                        )
                    }
                    _ => return None,
                };
                Some(Shape::Affine(Affine { rows: x.rows, pattern, zeros }))
            }
            _ => None,
        }
    }

    /// Or a difference.
    fn sum(&mut self, op: IntOp, ty: Type, x: Affine, y: Affine) -> Shape {
        let (x, y) = (self.split(ty, x, y.rows), self.split(ty, y, x.rows));
        let (left, right) = (self.patterns[x.pattern].clone(), self.patterns[y.pattern].clone());
        let pattern = match y.pattern {
            Pattern::ZERO => x.pattern,
            _ => self
                .patterns
                .intern(ty, |lane| eval::integer(op, Type::B64, left[lane] as u64, right[lane] as u64) as i64),
        };
        Shape::Affine(Affine { rows: x.rows, pattern, zeros: x.zeros.min(y.zeros) })
    }

    fn row_by_row(&mut self, op: IntOp, a: Value, b: Value) -> Option<Shape> {
        let (x, y) = (self.by_rows(a)?, self.by_rows(b)?);
        let zeros = result_zeros(op, x.zeros, y.zeros, self.function.constant(b));
        Some(Shape::Affine(Affine { rows: x.rows.max(y.rows), pattern: Pattern::ZERO, zeros }))
    }
}

fn result_zeros(op: IntOp, a: u8, b: u8, constant: Option<u64>) -> u8 {
    let amount = constant.map(|amount| amount.min(64) as u8);
    match op {
        Add | Sub | Or | Xor | MinS | MinU | MaxS | MaxU => a.min(b),
        Mul => (a + b).min(64),
        And => a.max(b),
        Shl => (a + amount.unwrap_or(0)).min(64),
        ShrU | ShrS => a.saturating_sub(amount.unwrap_or(64)),
        _ => 0,
    }
}

impl Access {
    /// Vector code moves elements one by one, so it leaves to Rust what must move as a whole.
    pub(crate) fn needs_service(self) -> bool {
        self.is_shared_by_cpus() && self.count > 1
    }

    /// Other CPUs may be watching the order of such accesses.
    pub(crate) fn is_shared_by_cpus(self) -> bool {
        self.order == Order::Ordered && self.space == Space::Generic
    }
}
