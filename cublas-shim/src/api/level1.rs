//! Vector routines.

use crate::argument::data_type;
use crate::prelude::*;
use blas::{Elementwise, Operation, Reduction, rotation};
use native_tasks::{Fault, Memory};

/// The two vectors, which must have one type, and one that the call can compute in. A negative length is empty.
fn vectors(call: &Call, length: i64, x: Arg, y: Arg) -> Result<[Matrix; 2]> {
    let compute = call.compute.map_or(Ok(x.ty()), data_type)?;
    supported(x.ty() == y.ty() && x.ty().is_complex() >= compute.is_complex())?;
    supported(x.ty().arithmetic().real() == compute.arithmetic().real())?;
    Ok([x, y].map(|vector| vector.vector(length.max(0) as usize)))
}

/// The routines of one vector treat it as empty unless its increment is positive.
fn single(call: &Call, length: i64, x: Arg) -> Result<Matrix> {
    Ok(vectors(call, if x.spacing() > 0 { length } else { 0 }, x, x)?[0])
}

fn apply(call: Call, [x, y]: [Matrix; 2], operation: impl FnOnce() -> Result<Operation>) -> Result {
    if x.is_empty() { Ok(()) } else { call.launch(Elementwise::new(operation()?, x, y)) }
}

pub fn scal(call: Call, length: i64, alpha: Arg, x: Arg) -> Result {
    apply(call, [single(&call, length, x)?; 2], || Ok(Operation::Scale(call.scalar(alpha)?)))
}

pub fn axpy(call: Call, length: i64, alpha: Arg, x: Arg, y: Arg) -> Result {
    let [x, y] = vectors(&call, length, x, y)?;
    apply(call, [x, y], || Ok(Operation::Sum { alpha: call.scalar(alpha)?, beta: Scalar::ONE, result: y }))
}

pub fn copy(call: Call, length: i64, x: Arg, y: Arg) -> Result {
    apply(call, vectors(&call, length, x, y)?, || Ok(Operation::Scale(Scalar::ONE)))
}

pub fn swap(call: Call, length: i64, x: Arg, y: Arg) -> Result {
    apply(call, vectors(&call, length, x, y)?, || Ok(Operation::Swap))
}

pub fn dot(call: Call, length: i64, x: Arg, y: Arg, result: Arg) -> Result {
    let [x, y] = vectors(&call, length, x, y)?;
    call.reduce(Reduction::Dot(y), x, result)
}

pub use dot as dotu;

pub fn dotc(call: Call, length: i64, x: Arg, y: Arg, result: Arg) -> Result {
    let [x, y] = vectors(&call, length, x, y)?;
    call.reduce(Reduction::Dot(y), x.conjugated_if(true), result)
}

macro_rules! reductions {
    ($($name:ident: $reduction:ident;)*) => {$(
        pub fn $name(call: Call, length: i64, x: Arg, result: Arg) -> Result {
            call.reduce(Reduction::$reduction, single(&call, length, x)?, result)
        }
    )*};
}

reductions! {
    nrm2: Norm;
    asum: SumOfMagnitudes;
    amax: PlaceOfLargest;
    amin: PlaceOfSmallest;
}

pub fn rot(call: Call, length: i64, x: Arg, y: Arg, cosine: Arg, sine: Arg) -> Result {
    apply(call, vectors(&call, length, x, y)?, || {
        let (cosine, sine) = (call.scalar(cosine)?, call.scalar(sine)?);
        Ok(Operation::Rotate(Box::new(move |memory| {
            let (cosine, sine) = (cosine.read(memory)?.re.into(), sine.read(memory)?);
            Ok([cosine, sine, -sine.conj(), cosine])
        })))
    })
}

fn read_reals<const N: usize>(memory: &dyn Memory, scalars: [Scalar; N]) -> std::result::Result<[f64; N], Fault> {
    let mut values = [0.0; N];
    for (value, scalar) in values.iter_mut().zip(scalars) {
        *value = scalar.read(memory)?.re;
    }
    Ok(values)
}

pub fn rotm(call: Call, length: i64, x: Arg, y: Arg, parameters: Arg) -> Result {
    apply(call, vectors(&call, length, x, y)?, || {
        let mut scalars = [Scalar::ZERO; 5];
        for (index, scalar) in scalars.iter_mut().enumerate() {
            *scalar = call.scalar(parameters.skip(index))?;
        }
        let matrix = move |memory: &dyn Memory| Ok(rotation::modified_matrix(read_reals(memory, scalars)?));
        Ok(Operation::Rotate(Box::new(move |memory| matrix(memory).map(|rows| rows.map(Value::from)))))
    })
}

fn write_all(memory: &dyn Memory, places: &[Arg], values: &[Value]) -> std::result::Result<(), Fault> {
    places.iter().zip(values).try_for_each(|(place, &value)| place.vector(1).write(memory, value))
}

fn stored(scalar: Arg) -> Scalar {
    Scalar::Stored(scalar.vector(1))
}

pub fn rotg(call: Call, a: Arg, b: Arg, cosine: Arg, sine: Arg) -> Result {
    let places = [a, b, cosine, sine];
    call.on_scalars(&places, move |memory: &dyn Memory| {
        let (first, second) = (stored(a).read(memory)?, stored(b).read(memory)?);
        match a.ty().is_complex() {
            true => write_all(memory, &places, &rotation::complex_givens(first, second)),
            false => write_all(memory, &places, &rotation::real_givens(first.re, second.re).map(Value::from)),
        }
    })
}

pub fn rotmg(call: Call, d1: Arg, d2: Arg, x: Arg, y: Arg, parameters: Arg) -> Result {
    let places: Vec<_> = [d1, d2, x].into_iter().chain((0..5).map(|index| parameters.skip(index))).collect();
    call.on_scalars(&[d1, d2, x, y, parameters], move |memory: &dyn Memory| {
        let results = rotation::modified_givens(read_reals(memory, [d1, d2, x, y].map(stored))?);
        write_all(memory, &places, &results.map(Value::from))
    })
}
