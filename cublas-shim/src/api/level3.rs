//! Matrix routines with a symmetric or triangular operand. One on the right is one on the left with all transposed.

use crate::argument::triangular;
use crate::prelude::*;

/// `A`'s size, and what turns an operand so that `A` is on its left.
fn side(side: u32, [rows, columns]: [i64; 2]) -> Result<(i64, Op)> {
    let left = is_left(side)?;
    Ok((if left { rows } else { columns }, Op { transposes: !left, conjugates: false }))
}

macro_rules! symmetric_products {
    ($($name:ident: $storage:ident, $hermitian:literal;)*) => {$(
        pub fn $name(call: Call, form: [u32; 2], size: [i64; 2], alpha: Arg, a: Arg, b: Arg, beta: Arg, c: Arg) -> Result {
            let ((order, turn), size) = (side(form[0], size)?, sizes(size)?);
            let a = a.$storage(form[1], order)?.mirrored().hermitian_if($hermitian);
            call.update(alpha, turn.apply(a), turn.apply(b.matrix(size)?), beta, turn.apply(c.matrix(size)?))
        }
    )*};
}

symmetric_products! {
    symm: triangle, false;
    hemm: triangle, true;
    spmm: packed, false;
}

fn triangular_operands(form: [u32; 4], size: [i64; 2], a: Arg, b: Arg, c: Arg) -> Result<[Matrix; 3]> {
    let [a_side, fill, op, diagonal] = form;
    let ((order, turn), size) = (side(a_side, size)?, sizes(size)?);
    let a = triangular(a.triangle(fill, order)?, op, diagonal)?;
    Ok([a, b.matrix(size)?, c.matrix(size)?].map(|matrix| turn.apply(matrix)))
}

pub fn trmm(call: Call, form: [u32; 4], size: [i64; 2], alpha: Arg, a: Arg, b: Arg, c: Arg) -> Result {
    let may_overwrite_b = b.address() == c.address();
    let [a, b, c] = triangular_operands(form, size, a, b, c)?;
    call.multiply(Product { may_overwrite_b, ..Product::new(call.scalar(alpha)?, a, b, Scalar::ZERO, c) })
}

pub fn trsm(call: Call, form: [u32; 4], size: [i64; 2], alpha: Arg, a: Arg, b: Arg) -> Result {
    let [a, b, _] = triangular_operands(form, size, a, b, b)?;
    call.solve(call.scalar(alpha)?, a, b)
}

/// `c = alpha * a * b' + beta * c`, plus, if `both`, the first term's own transpose.
pub(super) fn update_by_products(
    call: Call,
    alpha: Scalar,
    [a, b]: [Matrix; 2],
    beta: Scalar,
    c: Matrix,
    conjugate: bool,
    both: bool,
) -> Result {
    let adjoint = Op { transposes: true, conjugates: conjugate };
    call.multiply(Product::new(alpha, a, adjoint.apply(b), beta, c))?;
    if both {
        call.multiply(Product::new(alpha.conjugated_if(conjugate), b, adjoint.apply(a), Scalar::ONE, c))?;
    }
    Ok(())
}

fn rank_update(call: Call, [fill, op]: [u32; 2], size: [i64; 2], arguments: [Arg; 5], kind: (bool, bool)) -> Result {
    let ([alpha, a, b, beta, c], (hermitian, both), op) = (arguments, kind, Op::new(op)?);
    ensure(!op.transposes || !c.ty().is_complex() || op.conjugates == hermitian)?;
    let c = c.triangle(fill, size[0])?.hermitian_if(hermitian);
    supported(a.ty() == c.ty)?;
    let factors = [a.matrix_after(op, sizes(size)?)?, b.matrix_after(op, sizes(size)?)?];
    update_by_products(call, call.scalar(alpha)?, factors, call.scalar(beta)?, c, hermitian, both)
}

macro_rules! rank_updates {
    ($($of_one:ident, $of_two:ident, $of_both:ident: $hermitian:literal;)*) => {$(
        pub fn $of_one(call: Call, form: [u32; 2], size: [i64; 2], alpha: Arg, a: Arg, beta: Arg, c: Arg) -> Result {
            $of_two(call, form, size, alpha, a, a, beta, c)
        }

        rank_updates!($of_two, ($hermitian, false));
        rank_updates!($of_both, ($hermitian, true));
    )*};
    ($name:ident, $kind:expr) => {
        pub fn $name(call: Call, form: [u32; 2], size: [i64; 2], alpha: Arg, a: Arg, b: Arg, beta: Arg, c: Arg) -> Result {
            rank_update(call, form, size, [alpha, a, b, beta, c], $kind)
        }
    };
}

rank_updates! {
    syrk, syrkx, syr2k: false;
    herk, herkx, her2k: true;
}
