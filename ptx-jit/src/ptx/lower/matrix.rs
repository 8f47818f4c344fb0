//! Matrix products. `helper/matrix.rs` describes the tiles that fragments are made of.
//!
//! The common formats go to a helper. The others are converted to one of them, or multiplied here with shuffles.

use super::half::{self, Tiny};
use super::value::{Emitter, IEEE, Val, Vals};
use super::{Lowerer, integer, sync};
use crate::helper::{Factors, Helper, Product};
use crate::ir::{Cond, FloatMode, IntOp, Op, Rounding, Special, Type};
use crate::ptx::types::Ty;
use crate::ptx::{Result, invalid};

/// The type of a matrix's elements.
#[derive(Clone, Copy, PartialEq)]
pub enum Element {
    Half(Ty),
    Tf32,
    Single,
    Double,
    /// Named by the type of a pair of them.
    Fp8(Ty),
    Integer {
        bits: u32,
        is_signed: bool,
    },
    Bit,
}

impl Element {
    pub fn take(cx: &mut Lowerer) -> Option<Self> {
        let integer = |bits, word: &str| Self::Integer { bits, is_signed: word.starts_with('s') };
        cx.take(|word| {
            Some(match word {
                "f16" => Self::Half(Ty::F16),
                "bf16" => Self::Half(Ty::Bf16),
                "tf32" => Self::Tf32,
                "f32" => Self::Single,
                "f64" => Self::Double,
                "e4m3" => Self::Fp8(Ty::E4m3x2),
                "e5m2" => Self::Fp8(Ty::E5m2x2),
                "s32" => integer(32, word),
                "s8" | "u8" => integer(8, word),
                "s4" | "u4" => integer(4, word),
                "b1" => Self::Bit,
                _ => return None,
            })
        })
    }

    pub fn bits(self) -> u32 {
        match self {
            Self::Half(_) => 16,
            Self::Tf32 | Self::Single => 32,
            Self::Double => 64,
            Self::Fp8(_) => 8,
            Self::Integer { bits, .. } => bits,
            Self::Bit => 1,
        }
    }

    pub fn register(self) -> Ty {
        if self == Self::Double { Ty::B64 } else { Ty::B32 }
    }

    pub fn per_register(self) -> u32 {
        self.register().bits() / self.bits()
    }
}

/// `m` by `k` times `k` by `n`, in elements.
#[derive(Clone, Copy, PartialEq)]
pub struct Shape {
    pub m: u32,
    pub n: u32,
    pub k: u32,
}

impl Shape {
    pub fn take(cx: &mut Lowerer) -> Result<Self> {
        let shape = cx.take(|word| {
            let (m, rest) = word.strip_prefix('m')?.split_once('n')?;
            let (n, k) = rest.split_once('k')?;
            Some(Self { m: m.parse().ok()?, n: n.parse().ok()?, k: k.parse().ok()? })
        });
        let is_known = |shape: &Self| {
            matches!((shape.m, shape.n), (8, 8 | 32) | (16, 8 | 16) | (32, 8))
                && shape.k.is_power_of_two()
                && shape.k <= 256
        };
        shape.filter(is_known).ok_or_else(|| invalid("the matrix shape is missing or unknown"))
    }

    /// The tiles along `k`.
    pub fn depth(self, element: Element) -> Result<usize> {
        let most = if self.m * self.n > 128 { 2 } else { 4 };
        let depth = self.k / (4 * element.per_register());
        if (1..=most).contains(&depth) { Ok(depth as usize) } else { Err(invalid("the shape does not suit the type")) }
    }
}

pub fn whole_warp(ir: Emitter) -> Val {
    ir.word(u32::MAX)
}

pub fn from_lane<'a>(value: Val<'a>, lane: Val<'a>) -> Val<'a> {
    sync::shuffled(whole_warp(value.ir), value, lane)
}

/// Takes `.row` or `.col`, and tells whether it is `.row`.
pub fn is_row_major(cx: &mut Lowerer) -> Result<bool> {
    cx.choice(&[("row", true), ("col", false)])
}

/// The types of D, A, B and C.
#[derive(Clone, Copy)]
pub struct Types {
    pub d: Element,
    pub a: Element,
    pub b: Element,
    pub c: Element,
}

impl Types {
    /// `wmma` leaves out the types of A and B if they are `.f16`.
    pub fn take(cx: &mut Lowerer) -> Result<Self> {
        use Element::*;
        let (d, a, b, c) = match [(); 4].map(|()| Element::take(cx)) {
            [Some(d), Some(a), Some(b), Some(c)] => (d, a, b, c),
            [Some(d), Some(c), None, None] => (d, Half(Ty::F16), Half(Ty::F16), c),
            _ => return Err(invalid("the matrices' types are missing or not supported")),
        };
        let is_float = |accumulator| matches!(accumulator, Single | Half(Ty::F16));
        let fits = match (a, b) {
            (Half(_) | Tf32, _) if a == b => is_float(c) && is_float(d),
            (Fp8(_), Fp8(_)) => is_float(c) && is_float(d),
            (Double, Double) => c == Double && d == Double,
            (Integer { bits: 4 | 8, .. }, Integer { .. }) | (Bit, Bit) => {
                a.bits() == b.bits() && c == d && matches!(c, Integer { bits: 32, .. })
            }
            _ => false,
        };
        if fits { Ok(Self { d, a, b, c }) } else { Err(invalid("the matrices' types do not go together")) }
    }
}

/// Operand 3, with one value for each accumulator.
fn accumulators<'a>(cx: &mut Lowerer<'a>, element: Element, count: usize) -> Result<Vals<'a>> {
    let registers = cx.vector_source(3, element.register(), count / element.per_register() as usize)?;
    let Element::Half(ty) = element else { return Ok(registers) };
    Ok(registers.iter().flat_map(|pair| [0, 16].map(|from| half::widen(pair.field(from, 16), ty))).collect())
}

fn give_accumulators<'a>(cx: &mut Lowerer<'a>, element: Element, mut values: Vals<'a>) -> Result<()> {
    if let Element::Half(ty) = element {
        let narrow = |pair: &[Val<'a>]| cx.ir.pack(&[0, 1].map(|i| half::narrow(pair[i], ty, Rounding::Nearest)), 16);
        values = values.chunks(2).map(narrow).collect();
    }
    cx.vector_result(element.register(), &values)
}

/// One register as one or two of a format that the helper takes. The order of terms within a tile does not matter as
/// long as A and B agree.
fn promote(element: Element, word: Val) -> Vals {
    match element {
        Element::Tf32 => [word & !0x1fff].into_iter().collect(),
        Element::Fp8(ty) => {
            let halves: Vals = Tiny::of(ty)
                .iter()
                .flat_map(|format| [0, 8, 16, 24].map(|from| format.to_half(word.field(from, 8))))
                .collect();
            halves.chunks(2).map(|pair| word.ir.pack(pair, 16)).collect()
        }
        Element::Integer { bits: 4, is_signed } => [word, word >> 4]
            .into_iter()
            .map(|x| if is_signed { (x & 0x0f0f_0f0f) | ((x & 0x0808_0808) * 0x1e) } else { x & 0x0f0f_0f0f })
            .collect(),
        _ => [word].into_iter().collect(),
    }
}

/// The product of tiles with one value in each register, by `step(a, b, sum)`.
fn by_shuffles<'a>(
    rows: usize,
    [a, b, c]: [&[Val<'a>]; 3],
    step: impl Fn(Val<'a>, Val<'a>, Val<'a>) -> Val<'a>,
) -> Vals<'a> {
    let (lane, mut sums) = (c[0].ir.special(Special::LaneId), Vals::from_slice(c));
    let depth = a.len() / rows;
    for (index, &b_tile) in b.iter().enumerate() {
        for quarter in 0..4 {
            let terms = [0, 4].map(|offset| from_lane(b_tile, ((lane & 3) << 3) + (offset + quarter)));
            for row in 0..rows {
                let x = from_lane(a[index % depth * rows + row], (lane & !3) + quarter);
                let tile = 2 * (index / depth * rows + row);
                sums[tile..].iter_mut().zip(terms).for_each(|(sum, y)| *sum = step(x, y, *sum));
            }
        }
    }
    sums
}

/// Multiplies A and B, in dense tiles, adds operand 3 and writes the destination.
pub fn multiply<'a>(cx: &mut Lowerer<'a>, shape: Shape, types: Types, a: &[Val<'a>], b: &[Val<'a>]) -> Result<()> {
    let (rows, columns, ir) = (shape.m as usize / 8, shape.n as usize / 8, cx.ir);
    let c = accumulators(cx, types.c, 2 * rows * columns)?;
    let by_helper = |factors, c: &[Val<'a>]| {
        // The parts of a promoted tile follow each other in depth.
        let mut args = Vals::new();
        for tiles in a.chunks(rows) {
            let promoted: Vec<_> = tiles.iter().map(|&tile| promote(types.a, tile)).collect();
            args.extend((0..promoted[0].len()).flat_map(|part| promoted.iter().map(move |parts| parts[part])));
        }
        let product = Product { factors, rows: rows as u8, columns: columns as u8, depth: (args.len() / rows) as u8 };
        args.extend(b.iter().flat_map(|&tile| promote(types.b, tile)).chain(c.iter().copied()));
        ir.collective(Helper::Product(product), whole_warp(ir), &args)
    };
    let sums = match (types.a, types.b) {
        (Element::Double, _) => {
            let mode = FloatMode { rounding: cx.rounding().unwrap_or_default(), ..IEEE };
            by_shuffles(rows, [a, b, &c], |x, y, sum| x.fma(y, sum, mode))
        }
        (Element::Bit, _) => {
            cx.require("popc")?;
            let op = cx.choice(&[("xor", IntOp::Xor), ("and", IntOp::And)])?;
            by_shuffles(rows, [a, b, &c], |x, y, sum| sum + x.int(op, y).unary(Op::CountOnes, Type::B32))
        }
        (Element::Integer { is_signed: a_signed, .. }, Element::Integer { is_signed: b_signed, .. }) => {
            let factors = Factors::Bytes { a_signed, b_signed };
            if cx.flag("satfinite") {
                let products = by_helper(factors, &vec![ir.word(0); c.len()]);
                products.iter().zip(&c).map(|(&product, &c)| integer::saturating(IntOp::Add, product, c)).collect()
            } else {
                by_helper(factors, &c)
            }
        }
        (Element::Tf32, _) => by_helper(Factors::Single, &c),
        (Element::Half(Ty::Bf16), _) => by_helper(Factors::BrainHalves, &c),
        _ => by_helper(Factors::Halves, &c),
    };
    give_accumulators(cx, types.d, sums)
}

/// Spreads a sparse A of 16 rows over twice as many dense tiles.
///
/// Each stored word covers two dense ones. The metadata of the selected lanes, taken as one string, holds two bits of
/// position for each stored byte or half-word, tile after tile and row by row.
fn expand<'a>(stored: &[Val<'a>], element: Element, metadata: Val<'a>, selector: u64) -> Result<Vals<'a>> {
    let lane = metadata.ir.special(Special::LaneId);
    let (unit_bits, bits_per_tile) = if element.bits() >= 16 { (16, 16) } else { (8, 32) };
    let lanes = (stored.len() as u64 * bits_per_tile).div_ceil(32);
    if selector >= 4 / lanes {
        return Err(invalid("the sparsity selector is out of range"));
    }
    let dense = (0..2 * stored.len()).map(|index| {
        let tile = index / 4 * 2 + index % 2;
        let (quarter, word_in_pair) = (((lane & 3) >> 1) + (index as u64 & 2), lane & 1);
        let mut values = from_lane(stored[tile], (lane & !3) + quarter);
        let first_bit = tile as u64 * bits_per_tile;
        let holder = (lane & !3) + (selector * lanes + first_bit / 32);
        let mut positions = from_lane(metadata, holder) >> (quarter * (bits_per_tile / 4) + first_bit % 32);
        if unit_bits == 8 {
            (values, positions) = (values >> (word_in_pair << 4), positions >> (word_in_pair << 2));
        }
        // A half-word that belongs to the other word of the pair is shifted out.
        let [first, second] = [0, 1].map(|i| {
            let position = positions.field(2 * i, 2) * u64::from(unit_bits);
            values.field(i * unit_bits, unit_bits)
                << if unit_bits == 16 { position - (word_in_pair << 5) } else { position }
        });
        first | second
    });
    Ok(dense.collect())
}

/// Volta's `mma.m8n8k4` on `.f16`: four products, each on four lanes and the four that are 16 further.
fn four_small_products<'a>(cx: &mut Lowerer<'a>, types: Types, [a_by_rows, b_by_rows]: [bool; 2]) -> Result<()> {
    let (a, b, c) = (cx.vector_source(1, Ty::B32, 2)?, cx.vector_source(2, Ty::B32, 2)?, accumulators(cx, types.c, 8)?);
    let (ir, lane) = (cx.ir, cx.ir.special(Special::LaneId));
    let owner = |low: Val<'a>, line: Val<'a>| (lane & 12) | (low & 3) | ((line & 4) << 2);
    // The four terms of a row of A or a column of B. A lane holds either all of them, or one term of four lines.
    let terms = |pair: &[Val<'a>], is_in_one_lane: bool, line: Val<'a>| {
        let whole = is_in_one_lane.then(|| from_lane(ir.pack(pair, 32), owner(line, line)));
        [0, 1, 2, 3].map(|k| {
            let across = || from_lane(ir.pack(pair, 32), owner(ir.word(k), line)) >> ((line & 3) << 4);
            half::widen(whole.map_or_else(|| across().field(0, 16), |whole| whole.field(16 * k, 16)), Ty::F16)
        })
    };
    let (upper, is_single) = ((lane >> 2) & 4, types.d == Element::Single);
    if types.c == Element::Single && !is_single {
        return Err(invalid("the matrices' types do not go together"));
    }
    let row_of = |i: u64| upper | if is_single { (lane & 1) | (i & 2) } else { lane & 3 };
    let column_of = |i: u64| if is_single { (lane & 2) | (i & 5) } else { lane.like(i) };
    let rows = [0, 2].map(|i| terms(&a, a_by_rows, row_of(i)));
    let sums = (0..8).map(|i| {
        let (row, column) = (row_of(i), column_of(i));
        let start = if types.c == types.d {
            c[i as usize]
        } else {
            let [near, far] = [0, 2].map(|offset| from_lane(c[i as usize & 5 | offset], owner(row, row)));
            (lane & 2).is(Cond::Eq, 0).select(near, far)
        };
        rows[i as usize / 2 % 2]
            .iter()
            .zip(terms(&b, !b_by_rows, column))
            .fold(start, |sum, (x, y)| x.fma(y, sum, IEEE))
    });
    let sums = sums.collect();
    give_accumulators(cx, types.d, sums)
}

pub fn mma(cx: &mut Lowerer) -> Result<()> {
    cx.ignore(&["sync", "aligned"]);
    let (is_sparse, shape, types) = (cx.any_of(&["sp", "sp::ordered_metadata"]), Shape::take(cx)?, Types::take(cx)?);
    let layouts = [is_row_major(cx)?, is_row_major(cx)?];
    if shape == (Shape { m: 8, n: 8, k: 4 }) && types.a == Element::Half(Ty::F16) && !is_sparse {
        return four_small_products(cx, types, layouts);
    }
    let (rows, depth, register) = (shape.m as usize / 8, shape.depth(types.a)?, types.a.register());
    let can_be_sparse = rows == 2 && depth > 1 && !matches!(types.a, Element::Double | Element::Bit);
    if layouts != [true, false] || shape.n != 8 || rows > 2 || (is_sparse && !can_be_sparse) {
        return Err(invalid("`mma` does not have this shape with these layouts and types"));
    }
    let mut a = cx.vector_source(1, register, rows * depth / if is_sparse { 2 } else { 1 })?;
    if is_sparse {
        a = expand(&a, types.a, cx.source(4, Ty::B32)?, cx.immediate(5)?)?;
    }
    let b = cx.vector_source(2, register, depth)?;
    multiply(cx, shape, types, &a, &b)
}
