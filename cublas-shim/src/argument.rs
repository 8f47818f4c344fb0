//! Checks arguments, and turns them into the `blas` crate's descriptions.

use crate::prelude::*;
use blas::Triangle;
use cuda_abi::Ptr;

pub fn sizes<const N: usize>(sizes: [i64; N]) -> Result<[usize; N]> {
    ensure(sizes.iter().all(|&size| size >= 0)).map(|()| sizes.map(|size| size as usize))
}

pub fn triangle(fill: u32) -> Result<Triangle> {
    ensure(fill <= CUBLAS_FILL_MODE_UPPER)?;
    Ok(if fill == CUBLAS_FILL_MODE_LOWER { Triangle::Lower } else { Triangle::Upper })
}

pub fn is_left(side: u32) -> Result<bool> {
    ensure(side <= CUBLAS_SIDE_RIGHT).map(|()| side == CUBLAS_SIDE_LEFT)
}

pub fn data_type(code: u32) -> Result<Type> {
    Ok(match code {
        CUDA_R_16F => Type::F16,
        CUDA_R_16BF => Type::BF16,
        CUDA_R_32F => Type::F32,
        CUDA_R_64F => Type::F64,
        CUDA_C_32F => Type::C32,
        CUDA_C_64F => Type::C64,
        CUDA_R_8I => Type::I8,
        CUDA_R_32I => Type::I32,
        _ => return Err(Error::missing(&format!("data type {code}"))),
    })
}

/// What is done to a matrix before use.
#[derive(Clone, Copy, Default)]
pub struct Op {
    pub transposes: bool,
    pub conjugates: bool,
}

impl Op {
    pub fn new(code: u32) -> Result<Self> {
        ensure(code <= CUBLAS_OP_C).map(|()| Self { transposes: code != CUBLAS_OP_N, conjugates: code == CUBLAS_OP_C })
    }

    pub fn apply(self, matrix: Matrix) -> Matrix {
        if self.transposes { matrix.transposed() } else { matrix }.conjugated_if(self.conjugates)
    }
}

/// A pointer argument, with the arguments that describe what it points to.
#[derive(Clone, Copy)]
pub struct Arg {
    address: u64,
    ty: Option<Type>,
    /// The leading dimension or the increment.
    step: i64,
    batch: Batch,
}

impl Arg {
    /// # Safety
    /// If the function's documentation has it point to host memory, `address` is null or does so.
    pub unsafe fn at(address: u64, ty: Option<Type>) -> Self {
        Self { address, ty, step: 1, batch: Batch::Strided(0) }
    }

    pub fn of(self, code: u32) -> Result<Self> {
        Ok(Self { ty: Some(data_type(code)?), ..self })
    }

    /// Gives a `void *` its type.
    pub(crate) fn or(self, ty: Type) -> Self {
        Self { ty: self.ty.or(Some(ty)), ..self }
    }

    pub fn step(self, step: i64) -> Self {
        Self { step, ..self }
    }

    pub fn stride(self, stride: i64) -> Self {
        Self { batch: Batch::Strided(stride), ..self }
    }

    pub fn listed(self) -> Self {
        Self { batch: Batch::Listed, ..self }
    }

    pub(crate) fn address(self) -> u64 {
        self.address
    }

    pub(crate) fn spacing(self) -> i64 {
        self.step
    }

    pub(crate) fn if_given(self) -> Option<Self> {
        (self.address != 0).then_some(self)
    }

    pub(crate) fn ty(self) -> Type {
        self.ty.expect("every operand's type is declared or passed")
    }

    pub(crate) fn host<T>(self) -> Ptr<T> {
        // SAFETY: routines use this where the documentation has host memory, which `at` was promised.
        unsafe { Ptr::at(self.address) }
    }

    pub(crate) fn read_integer(self) -> Result<i64> {
        Ok(if self.ty() == Type::I64 { self.host().read()? } else { self.host::<i32>().read()?.into() })
    }

    /// The same array from a later element on.
    pub(crate) fn skip(self, count: usize) -> Self {
        let bytes = if let Batch::Listed = self.batch { size_of::<u64>() } else { self.ty().bytes() };
        Self { address: self.if_given().map_or(0, |_| self.address.wrapping_add((count * bytes) as u64)), ..self }
    }

    pub(crate) fn vector(self, length: usize) -> Matrix {
        Matrix::vector(self.ty(), self.address, length, self.step).batched(self.batch)
    }

    /// Above level 1, an increment may not be zero.
    pub(crate) fn checked_vector(self, length: usize) -> Result<Matrix> {
        ensure(self.step != 0).map(|()| self.vector(length))
    }

    #[inline(always)]
    pub(crate) fn matrix(self, size: [usize; 2]) -> Result<Matrix> {
        ensure(self.step >= (size[0] as i64).max(1))?;
        Ok(Matrix::new(self.ty(), self.address, size, [1, self.step]).batched(self.batch))
    }

    /// The matrix that has this size after `op`.
    #[inline(always)]
    pub(crate) fn matrix_after(self, op: Op, [rows, columns]: [usize; 2]) -> Result<Matrix> {
        Ok(op.apply(self.matrix(if op.transposes { [columns, rows] } else { [rows, columns] })?))
    }

    pub(crate) fn triangle(self, fill: u32, size: i64) -> Result<Matrix> {
        Ok(self.matrix(sizes([size; 2])?)?.triangle(triangle(fill)?))
    }

    pub(crate) fn banded(self, size: [usize; 2], band: [usize; 2]) -> Result<Matrix> {
        ensure(self.step > 0 && self.step as usize > band[0] + band[1])?;
        Ok(Matrix::banded(self.ty(), self.address, size, self.step, band))
    }

    pub(crate) fn banded_triangle(self, fill: u32, size_and_band: [i64; 2]) -> Result<Matrix> {
        let [size, band] = sizes(size_and_band)?;
        self.banded([size; 2], if triangle(fill)? == Triangle::Lower { [band, 0] } else { [0, band] })
    }

    pub(crate) fn packed(self, fill: u32, size: i64) -> Result<Matrix> {
        Ok(Matrix::packed(self.ty(), self.address, sizes([size])?[0], triangle(fill)?))
    }
}

/// Completes a triangular matrix with the arguments that say how to read it.
pub fn triangular(matrix: Matrix, op: u32, diagonal: u32) -> Result<Matrix> {
    ensure(diagonal <= CUBLAS_DIAG_UNIT)?;
    Ok(Op::new(op)?.apply(matrix.unit_diagonal_if(diagonal == CUBLAS_DIAG_UNIT)))
}
