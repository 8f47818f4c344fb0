//! Appends warp-form instructions. Pure ones are computed once, and outside the loops that do not change them.

use super::flow::Flow;
use crate::WARP_SIZE;
use crate::ir::{Block, Cond, Function, IntOp, Table, Type, eval};
use crate::jit::Target;
use crate::jit::lir::*;
use crate::jit::site::{Service, Site};
use rustc_hash::FxHashMap;

pub struct Builder<'a> {
    pub flow: &'a Flow<'a>,
    pub target: Target,
    /// The lanes of the gang, and the type of a scalar with a bit for each.
    pub lanes: usize,
    pub bits: Type,
    pub code: Code,
    pub block: Block,
    pub line: u32,
    /// The code of each block. A preheader's ends with its jump.
    blocks: Table<Block, Vec<Ins>>,
    defined_in: Table<Vreg, Block>,
    known: FxHashMap<(Lop, Operands), Vreg>,
    homed: FxHashMap<(Home, Class), Vreg>,
    /// The halves that masks were joined from.
    pub mask_halves: FxHashMap<Operand, [Operand; 2]>,
    constants: FxHashMap<Constant, u32>,
    /// How many branches within the block lead around the current place.
    pub conditional_depth: u32,
}

/// A comparison of two scalars.
#[derive(Clone, Copy)]
pub struct Test(pub Cond, pub Type, pub Operand, pub Operand);

impl Test {
    pub fn negated(self) -> Self {
        Self(self.0.negated(), self.1, self.2, self.3)
    }
}

impl<'a> Builder<'a> {
    pub fn new(flow: &'a Flow<'a>) -> Self {
        let count = flow.blocks.len();
        Self {
            flow,
            target: flow.shapes.variant.target,
            lanes: flow.shapes.lanes,
            bits: if flow.shapes.lanes > 32 { Type::B64 } else { Type::B32 },
            // Each block has the label with its own number.
            code: Code { label_count: count, ..Code::default() },
            block: Function::ENTRY,
            line: 0,
            blocks: Table::filled(count, Vec::new()),
            defined_in: Table::default(),
            known: FxHashMap::default(),
            homed: FxHashMap::default(),
            mask_halves: FxHashMap::default(),
            constants: FxHashMap::default(),
            conditional_depth: 0,
        }
    }

    pub fn finish(mut self) -> Code {
        self.flow.shapes.cfg.order.iter().for_each(|&block| self.code.insts.append(&mut self.blocks[block]));
        self.code
    }

    pub fn new_label(&mut self) -> Label {
        self.code.label_count += 1;
        Label(self.code.label_count as u32 - 1)
    }

    pub fn new_vreg(&mut self, class: Class) -> Vreg {
        self.defined_in.push(self.block);
        self.code.vregs.push(VregInfo { class, meaning: None, home: None })
    }

    /// For a register that was made earlier, and gets its final value here.
    pub fn define_here(&mut self, vreg: Vreg) {
        self.defined_in[vreg] = self.block;
    }

    /// A register that has two meanings can merge only if it is equal.
    pub fn mean(&mut self, vreg: Vreg, meaning: Meaning) {
        let old = &mut self.code.vregs[vreg].meaning;
        *old = Some(if old.is_none_or(|old| old == meaning) { meaning } else { Meaning::Common });
    }

    pub fn site(&mut self, service: Service) -> SiteId {
        self.code.sites.push(Site { line: self.line, service })
    }

    pub fn act(&mut self, op: Lop, args: &[Operand]) {
        self.blocks[self.block].push(Ins { op, dst: None, args: args.into() });
    }

    pub fn write(&mut self, dst: Vreg, op: Lop, args: &[Operand]) {
        self.blocks[self.block].push(Ins { op, dst: Some(dst), args: args.into() });
    }

    /// Stays where it is, and gives a register of its own.
    pub fn here(&mut self, class: Class, op: Lop, args: &[Operand]) -> Vreg {
        let dst = self.new_vreg(class);
        self.write(dst, op, args);
        dst
    }

    pub fn pure(&mut self, class: Class, op: Lop, args: &[Operand]) -> Vreg {
        let (cfg, key) = (self.flow.shapes.cfg, (op, Operands::from(args)));
        // The last turn of a loop may have skipped the block, so nothing from inside one is of use after it.
        let reaches = |from: Block| {
            cfg.dominates(from, self.block) && cfg.header[from].is_none_or(|header| cfg.loop_holds(header, self.block))
        };
        if let Some(&known) = self.known.get(&key).filter(|&&known| reaches(self.defined_in[known])) {
            return known;
        }
        let leaves = |&header: &Block| {
            let outside = |vreg: Vreg| !cfg.loop_holds(header, self.defined_in[vreg]);
            !self.flow.blocks[header].loop_parks && args.iter().filter_map(|arg| arg.reg()).all(outside)
        };
        let hoisted = cfg.loops_around(self.block).take_while(leaves).last().filter(|_| self.conditional_depth == 0);
        let dst = self.new_vreg(class);
        if let Some(header) = hoisted {
            let code = &mut self.blocks[cfg.parent[header]];
            code.insert(code.len() - 1, Ins { op, dst: Some(dst), args: args.into() });
            self.defined_in[dst] = cfg.parent[header];
        } else {
            self.write(dst, op, args);
        }
        if self.conditional_depth == 0 {
            self.known.insert(key, dst);
        }
        dst
    }

    /// After a park it is cheaper to compute a value again than to save it, and a merge need not know its meaning.
    pub fn forget(&mut self) {
        self.known = FxHashMap::default();
        self.mask_halves.clear();
    }

    pub fn vector(&mut self, op: Lop, args: &[Operand]) -> Operand {
        self.pure(Class::Vector, op, args).into()
    }

    pub fn mask(&mut self, op: Lop, args: &[Operand]) -> Operand {
        self.pure(Class::Mask, op, args).into()
    }

    pub fn scalar(&mut self, op: Lop, args: &[Operand]) -> Operand {
        self.pure(Class::Scalar, op, args).into()
    }

    pub fn int(&mut self, op: IntOp, ty: Type, a: Operand, b: Operand) -> Operand {
        use IntOp::*;
        use Operand::Imm;
        match (op, a, b) {
            (_, Imm(a), Imm(b)) => Imm(ty.signed(eval::integer(op, ty, a as u64 & ty.mask(), b as u64 & ty.mask()))),
            (_, Imm(_), _) if op.commutes() => self.int(op, ty, b, a),
            (Add | Sub | Or | Xor | Shl | ShrU | ShrS, _, Imm(0)) | (And, _, Imm(-1)) | (Mul, _, Imm(1)) => a,
            (And | Mul, _, Imm(0)) => b,
            _ => self.scalar(Lop::Int(op, ty), &[a, b]),
        }
    }

    pub fn homed(&mut self, class: Class, home: Home) -> Operand {
        let make = || {
            self.defined_in.push(Function::ENTRY);
            self.code.vregs.push(VregInfo { class, meaning: None, home: Some(home) })
        };
        (*self.homed.entry((home, class)).or_insert_with(make)).into()
    }

    pub fn constant(&mut self, ty: Type, element: impl Fn(usize) -> u64) -> Operand {
        let word = |index: usize| if ty == Type::B64 { element(index / 2) >> (index % 2 * 32) } else { element(index) };
        let constant = std::array::from_fn(|index| word(index % self.target.lanes()) as u32);
        let index = *self.constants.entry(constant).or_insert_with(|| {
            self.code.constants.push(constant);
            self.code.constants.len() as u32 - 1
        });
        self.homed(Class::Vector, Home::Constant(index))
    }

    pub fn splat(&mut self, ty: Type, scalar: Operand) -> Operand {
        match scalar {
            Operand::Imm(bits) => self.constant(ty, |_| bits as u64),
            Operand::Reg(vreg) => match self.code.vregs[vreg].home {
                Some(home @ Home::Element(_, size)) if u32::from(size) * 8 == ty.bits() => {
                    self.homed(Class::Vector, home)
                }
                _ => self.vector(Lop::Splat(ty), &[scalar]),
            },
        }
    }

    pub fn vector_int(&mut self, op: IntOp, ty: Type, a: Operand, b: Operand) -> Operand {
        let b = match b {
            Operand::Imm(0) if op.is_shift() || op == IntOp::Add => return a,
            Operand::Imm(_) if !op.is_shift() => self.splat(ty, b),
            _ => b,
        };
        self.vector(Lop::VectorInt(op, ty), &[a, b])
    }

    pub fn slices(&self) -> usize {
        self.lanes / self.target.lanes()
    }

    /// The set of all the gang's lanes.
    pub fn full(&self) -> Operand {
        if self.lanes < WARP_SIZE { Operand::Imm((1 << self.lanes) - 1) } else { Operand::ALL }
    }

    /// Whether a set of lanes has any.
    pub fn any(&self, lanes: Operand) -> Test {
        Test(Cond::Ne, self.bits, lanes, Operand::ZERO)
    }

    /// All lanes, or none.
    pub fn all_if(&mut self, Test(cond, ty, a, b): Test) -> Operand {
        self.scalar(Lop::SetIf(cond, ty, self.bits), &[a, b])
    }

    /// Combines two sets of lanes.
    pub fn sets(&mut self, op: IntOp, a: Operand, b: Operand) -> Operand {
        self.int(op, self.bits, a, b)
    }

    /// The elements of type `ty` in a register.
    pub fn width(&self, ty: Type) -> usize {
        self.target.lanes() / if ty == Type::B64 { 2 } else { 1 }
    }

    /// The mask for the register of `ty` that starts at lane `first`, from a scalar with a bit for each lane.
    pub fn mask_from_bits(&mut self, bits: Operand, first: usize, ty: Type) -> Operand {
        match bits {
            Operand::Imm(bits) => self.constant_mask(bits >> first, ty),
            _ if first >= 32 && !self.target.has_masks() => {
                let upper = self.int(IntOp::ShrU, Type::B64, bits, Operand::Imm(32));
                self.mask_from_bits(upper, first - 32, ty)
            }
            _ => self.mask(Lop::MaskFromBits(first as u8, ty), &[bits]),
        }
    }

    pub fn constant_mask(&self, bits: i64, ty: Type) -> Operand {
        let all = (1 << self.width(ty)) - 1;
        if bits & all == all { Operand::ALL } else { Operand::Imm(bits & all) }
    }

    pub fn mask_int(&mut self, op: IntOp, ty: Type, a: Operand, b: Operand) -> Operand {
        match (op, a, b) {
            (_, Operand::Imm(a), Operand::Imm(b)) => {
                self.constant_mask(eval::integer(op, Type::B64, a as u64, b as u64) as i64, ty)
            }
            (_, Operand::Imm(_), _) => self.mask_int(op, ty, b, a),
            (IntOp::And, _, Operand::ALL) | (IntOp::Or | IntOp::Xor, _, Operand::ZERO) => a,
            _ => self.mask(Lop::MaskInt(op, ty), &[a, b]),
        }
    }

    pub fn select(&mut self, ty: Type, mask: Operand, yes: Operand, no: Operand) -> Operand {
        match mask {
            Operand::ALL => yes,
            Operand::ZERO => no,
            _ => self.vector(Lop::VectorSelect(ty), &[mask, yes, no]),
        }
    }

    pub fn load(&mut self, at: At, size: u8, pointer: Operand) -> Operand {
        self.here(Class::Scalar, Lop::Load(Elements { at, size }), &[pointer]).into()
    }

    pub fn store(&mut self, at: At, size: u8, pointer: Operand, value: Operand) {
        self.act(Lop::Store(Elements { at, size }), &[pointer, value]);
    }

    pub fn branch(&mut self, Test(cond, ty, a, b): Test, target: Label) {
        self.act(Lop::Branch(target, cond, ty), &[a, b]);
    }
}
