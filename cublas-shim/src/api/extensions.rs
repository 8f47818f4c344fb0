//! What cuBLAS adds to BLAS: sums, diagonal products, packing, and batched factorisations.

use crate::prelude::*;
use blas::{Elementwise, Lu, LuSteps, Operation, Qr, QrSteps};

/// The largest matrix that `matinv` takes.
const MATINV_LIMIT: i64 = 32;

fn apply(call: Call, operation: Operation, x: Matrix, y: Matrix) -> Result {
    call.launch(Elementwise::new(operation, x, y))
}

pub fn geam(call: Call, ops: [u32; 2], size: [i64; 2], alpha: Arg, a: Arg, beta: Arg, b: Arg, c: Arg) -> Result {
    let size = sizes(size)?;
    let term = |matrix: Arg, op: u32| {
        ensure(matrix.address() != c.address() || op == CUBLAS_OP_N && matrix.spacing() == c.spacing())?;
        matrix.matrix_after(Op::new(op)?, size)
    };
    let (a, b, result) = (term(a, ops[0])?, term(b, ops[1])?, c.matrix(size)?);
    apply(call, Operation::Sum { alpha: call.scalar(alpha)?, beta: call.scalar(beta)?, result }, a, b)
}

pub fn dgmm(call: Call, side: u32, size: [i64; 2], a: Arg, x: Arg, c: Arg) -> Result {
    let size @ [rows, columns] = sizes(size)?;
    let factors = match is_left(side)? {
        true => x.vector(rows).repeated(columns),
        false => x.vector(columns).repeated(rows).transposed(),
    };
    apply(call, Operation::Multiply(c.matrix(size)?), a.matrix(size)?, factors)
}

pub fn tpttr(call: Call, fill: u32, size: i64, packed: Arg, full: Arg) -> Result {
    apply(call, Operation::Scale(Scalar::ONE), packed.packed(fill, size)?, full.triangle(fill, size)?)
}

pub fn trttp(call: Call, fill: u32, size: i64, full: Arg, packed: Arg) -> Result {
    apply(call, Operation::Scale(Scalar::ONE), full.triangle(fill, size)?, packed.packed(fill, size)?)
}

/// `length` numbers for each member of the batch, if the array is given.
fn numbers(array: Arg, length: usize) -> Option<Matrix> {
    array.if_given().map(|array| array.stride(length as i64).vector(length))
}

fn square(matrix: Arg, size: i64) -> Result<Matrix> {
    matrix.matrix(sizes([size; 2])?)
}

fn lu(call: Call, steps: LuSteps, a: Matrix, pivots: Option<Arg>, singularity: Option<Arg>) -> Result {
    let pivots = pivots.and_then(|pivots| numbers(pivots, a.rows));
    let singularity = singularity.and_then(|singularity| numbers(singularity, 1));
    call.launch(Lu { steps, a, pivots, singularity, batches: if a.is_empty() { 0 } else { call.batches } })
}

/// Writes 0 to `info`, or else minus the number of the first parameter that is not valid.
fn check_parameters(info: Arg, checks: &[(i32, bool)]) -> Result {
    let first_bad = checks.iter().find(|(_, valid)| !valid).map_or(0, |&(number, _)| number);
    info.host().write::<Error>(-first_bad)?;
    ensure(first_bad == 0)
}

pub fn getrf(call: Call, size: i64, a: Arg, pivots: Arg, info: Arg) -> Result {
    lu(call, LuSteps::Factor, square(a, size)?, Some(pivots), Some(info))
}

pub fn getri(call: Call, size: i64, a: Arg, pivots: Arg, inverse: Arg, info: Arg) -> Result {
    lu(call, LuSteps::Invert(square(inverse, size)?), square(a, size)?, Some(pivots), Some(info))
}

pub fn matinv(call: Call, size: i64, a: Arg, inverse: Arg, info: Arg) -> Result {
    ensure(size <= MATINV_LIMIT)?;
    lu(call, LuSteps::FactorAndInvert(square(inverse, size)?), square(a, size)?, None, Some(info))
}

pub fn getrs(call: Call, op: u32, [size, sides]: [i64; 2], a: Arg, pivots: Arg, b: Arg, info: Arg) -> Result {
    let fits = |matrix: Arg| matrix.spacing() >= size.max(1);
    check_parameters(info, &[(1, Op::new(op).is_ok()), (2, size >= 0), (3, sides >= 0), (5, fits(a)), (8, fits(b))])?;
    let (op, b) = (Op::new(op)?, b.matrix(sizes([size, sides])?)?);
    let steps = LuSteps::Solve { b, transposed: op.transposes, conjugated: op.conjugates };
    lu(call, steps, square(a, size)?, Some(pivots), None)
}

fn qr(call: Call, steps: QrSteps, a: Matrix) -> Result {
    call.launch(Qr { steps, a, batches: if a.is_empty() { 0 } else { call.batches } })
}

pub fn geqrf(call: Call, size @ [rows, columns]: [i64; 2], a: Arg, factors: Arg, info: Arg) -> Result {
    check_parameters(info, &[(1, rows >= 0), (2, columns >= 0), (4, a.spacing() >= rows.max(1))])?;
    qr(call, QrSteps::Factor(factors.vector(rows.min(columns) as usize)), a.matrix(sizes(size)?)?)
}

pub fn gels(call: Call, op: u32, size: [i64; 3], a: Arg, b: Arg, info: Arg, singularity: Arg) -> Result {
    let [rows, columns, sides] = size;
    let fits = |matrix: Arg| matrix.spacing() >= rows.max(1);
    check_parameters(info, &[(2, rows >= 0), (3, columns >= 0), (4, sides >= 0), (6, fits(a)), (8, fits(b))])?;
    supported(!Op::new(op)?.transposes && rows >= columns)?;
    let steps = QrSteps::Solve { b: b.matrix(sizes([rows, sides])?)?, singularity: numbers(singularity, 1) };
    qr(call, steps, a.matrix(sizes([rows, columns])?)?)
}
