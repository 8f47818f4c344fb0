//! General matrix products, in every mix of types.

use crate::argument::data_type;
use crate::prelude::*;

/// The type of the scalars, and of the sums but for halves, which are summed in f32.
pub(crate) fn scale_type(compute: u32, operands: Type) -> Result<Type> {
    let of_width = |real, complex| if operands.is_complex() { complex } else { real };
    Ok(match compute {
        CUBLAS_COMPUTE_16F | CUBLAS_COMPUTE_16F_PEDANTIC => Type::F16,
        CUBLAS_COMPUTE_32I | CUBLAS_COMPUTE_32I_PEDANTIC => Type::I32,
        CUBLAS_COMPUTE_64F | CUBLAS_COMPUTE_64F_PEDANTIC | CUBLAS_COMPUTE_64F_EMULATED_FIXEDPOINT => {
            of_width(Type::F64, Type::C64)
        }
        CUBLAS_COMPUTE_32F
        | CUBLAS_COMPUTE_32F_PEDANTIC
        | CUBLAS_COMPUTE_32F_FAST_16F..=CUBLAS_COMPUTE_32F_EMULATED_16BFX9 => of_width(Type::F32, Type::C32),
        // Before version 11 the argument was a data type, and callers still pass those.
        ..CUBLAS_COMPUTE_16F => data_type(compute)?,
        _ => return Err(Error::NotSupported),
    })
}

/// The mixes that a GPU accepts.
pub(crate) fn check_types(compute: Type, [a, b, c]: [Type; 3]) -> Result {
    use Type::*;
    let mixed =
        matches!((compute, a, c), (I32, I8, I32) | (F32, F16 | BF16 | I8, F32) | (F32, F16, F16) | (F32, BF16, BF16));
    supported(a == b && (mixed || [a, c] == [compute; 2] && matches!(compute, F16 | F32 | F64 | C32 | C64)))
}

/// Nothing, if the result is empty.
#[inline(always)]
fn product(call: &Call, ops: [u32; 2], size: [i64; 3], [alpha, a, b, beta, c]: [Arg; 5]) -> Result<Option<Product>> {
    let [rows, columns, depth] = sizes(size)?;
    let aligned = [a, b].iter().all(|operand| (operand.address() | operand.spacing() as u64).is_multiple_of(4));
    let a = a.matrix_after(Op::new(ops[0])?, [rows, depth])?;
    let b = b.matrix_after(Op::new(ops[1])?, [depth, columns])?;
    let c = c.matrix([rows, columns])?;
    let compute = call.compute.map_or_else(|| Ok(alpha.ty()), |code| scale_type(code, a.ty))?;
    check_types(compute, [a.ty, b.ty, c.ty])?;
    supported(compute != Type::I32 || aligned)?;
    if c.is_empty() || call.batches == 0 {
        return Ok(None);
    }
    let (alpha, beta) = (call.scalar(alpha.or(compute))?, call.scalar(beta.or(compute))?);
    Ok(Some(Product { compute, ..Product::new(alpha, a, b, beta, c) }))
}

pub fn gemm(call: Call, ops: [u32; 2], size: [i64; 3], alpha: Arg, a: Arg, b: Arg, beta: Arg, c: Arg) -> Result {
    product(&call, ops, size, [alpha, a, b, beta, c])?.map_or(Ok(()), |product| call.multiply(product))
}

/// Every group is checked before any starts.
pub fn gemm_grouped(
    call: Call,
    ops_of_a: Arg,
    ops_of_b: Arg,
    rows: Arg,
    columns: Arg,
    depths: Arg,
    alphas: Arg,
    a: Arg,
    steps_of_a: Arg,
    b: Arg,
    steps_of_b: Arg,
    betas: Arg,
    c: Arg,
    steps_of_c: Arg,
    groups: i64,
    group_sizes: Arg,
) -> Result {
    supported(call.scalars_are_on_host())?;
    let scale = call.compute.map_or_else(|| Ok(alphas.ty()), |code| scale_type(code, a.ty()))?;
    let (mut products, mut first) = (Vec::new(), 0);
    for group in 0..sizes([groups])?[0] {
        let op = |array: Arg| array.host::<u32>().offset(group as u64).read();
        let number = |array: Arg| array.skip(group).read_integer();
        let operand = |array: Arg, steps: Arg| number(steps).map(|step| array.skip(first).step(step));
        let [alpha, beta] = [alphas, betas].map(|array| array.or(scale).skip(group));
        let arguments = [alpha, operand(a, steps_of_a)?, operand(b, steps_of_b)?, beta, operand(c, steps_of_c)?];
        let (call, size) = (call.batches(number(group_sizes)?)?, [number(rows)?, number(columns)?, number(depths)?]);
        products.extend(product(&call, [op(ops_of_a)?, op(ops_of_b)?], size, arguments)?.map(|found| (call, found)));
        first += call.batches;
    }
    products.into_iter().try_for_each(|(call, product)| call.multiply(product))
}
