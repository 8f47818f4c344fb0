//! Matrix-vector routines. Those for full, banded and packed matrices differ only in how they describe `A`.

use crate::argument::triangular;
use crate::prelude::*;

fn multiply(call: Call, alpha: Arg, a: Matrix, x: Arg, beta: Arg, y: Arg) -> Result {
    let (x, y) = (x.checked_vector(a.columns)?, y.checked_vector(a.rows)?);
    // Unlike `gemm`, it leaves `y` alone if `A` has no columns.
    if a.is_empty() { Ok(()) } else { call.update(alpha, a, x, beta, y) }
}

pub fn gemv(call: Call, op: u32, size: [i64; 2], alpha: Arg, a: Arg, x: Arg, beta: Arg, y: Arg) -> Result {
    multiply(call, alpha, Op::new(op)?.apply(a.matrix(sizes(size)?)?), x, beta, y)
}

pub fn gbmv(call: Call, op: u32, size: [i64; 4], alpha: Arg, a: Arg, x: Arg, beta: Arg, y: Arg) -> Result {
    let [rows, columns, below, above] = sizes(size)?;
    multiply(call, alpha, Op::new(op)?.apply(a.banded([rows, columns], [below, above])?), x, beta, y)
}

macro_rules! symmetric_products {
    ($($name:ident: $layout:ident($size:ty), $hermitian:literal;)*) => {$(
        pub fn $name(call: Call, fill: u32, size: $size, alpha: Arg, a: Arg, x: Arg, beta: Arg, y: Arg) -> Result {
            multiply(call, alpha, a.$layout(fill, size)?.mirrored().hermitian_if($hermitian), x, beta, y)
        }
    )*};
}

symmetric_products! {
    symv: triangle(i64), false;
    hemv: triangle(i64), true;
    sbmv: banded_triangle([i64; 2]), false;
    hbmv: banded_triangle([i64; 2]), true;
    spmv: packed(i64), false;
    hpmv: packed(i64), true;
}

macro_rules! triangular_routines {
    ($($product:ident, $solve:ident: $layout:ident($size:ty);)*) => {$(
        pub fn $product(call: Call, [fill, op, diagonal]: [u32; 3], size: $size, a: Arg, x: Arg) -> Result {
            let a = triangular(a.$layout(fill, size)?, op, diagonal)?;
            let x = x.checked_vector(a.rows)?;
            call.multiply(Product { may_overwrite_b: true, ..Product::new(Scalar::ONE, a, x, Scalar::ZERO, x) })
        }

        pub fn $solve(call: Call, [fill, op, diagonal]: [u32; 3], size: $size, a: Arg, x: Arg) -> Result {
            let a = triangular(a.$layout(fill, size)?, op, diagonal)?;
            call.solve(Scalar::ONE, a, x.checked_vector(a.rows)?)
        }
    )*};
}

triangular_routines! {
    trmv, trsv: triangle(i64);
    tbmv, tbsv: banded_triangle([i64; 2]);
    tpmv, tpsv: packed(i64);
}

/// Adds `alpha * x * y'` to `a`, and if `both`, its own transpose too.
fn add_outer_product(call: Call, alpha: Arg, [x, y]: [Arg; 2], a: Matrix, conjugate: bool, both: bool) -> Result {
    let factors = [x.checked_vector(a.rows)?, y.checked_vector(a.columns)?];
    if a.is_empty() {
        return Ok(());
    }
    super::update_by_products(call, call.scalar(alpha)?, factors, Scalar::ONE, a, conjugate, both)
}

pub fn ger(call: Call, size: [i64; 2], alpha: Arg, x: Arg, y: Arg, a: Arg) -> Result {
    add_outer_product(call, alpha, [x, y], a.matrix(sizes(size)?)?, false, false)
}

pub use ger as geru;

pub fn gerc(call: Call, size: [i64; 2], alpha: Arg, x: Arg, y: Arg, a: Arg) -> Result {
    add_outer_product(call, alpha, [x, y], a.matrix(sizes(size)?)?, true, false)
}

macro_rules! symmetric_updates {
    ($($rank_one:ident, $rank_two:ident: $layout:ident, $hermitian:literal;)*) => {$(
        pub fn $rank_one(call: Call, fill: u32, size: i64, alpha: Arg, x: Arg, a: Arg) -> Result {
            add_outer_product(call, alpha, [x, x], a.$layout(fill, size)?.hermitian_if($hermitian), $hermitian, false)
        }

        pub fn $rank_two(call: Call, fill: u32, size: i64, alpha: Arg, x: Arg, y: Arg, a: Arg) -> Result {
            add_outer_product(call, alpha, [x, y], a.$layout(fill, size)?.hermitian_if($hermitian), $hermitian, true)
        }
    )*};
}

symmetric_updates! {
    syr, syr2: triangle, false;
    her, her2: triangle, true;
    spr, spr2: packed, false;
    hpr, hpr2: packed, true;
}
