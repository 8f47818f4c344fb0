//! The types that elements are stored in, and the four that arithmetic is done in.

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};
use num_complex::{Complex32, Complex64};

/// Holds any element exactly, but for the largest 64-bit integers.
pub type Value = Complex64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    F16,
    BF16,
    F32,
    F64,
    C32,
    C64,
    I8,
    I32,
    I64,
}

/// Evaluates `$body` with `$element` as the Rust type that a [`Type`] is stored in.
macro_rules! with_element {
    ($type:expr, $element:ident => $body:expr) => {
        $crate::number::with_element!($type, $element => $body; F16 half::f16, BF16 half::bf16, F32 f32, F64 f64,
            C32 num_complex::Complex32, C64 $crate::Value, I8 i8, I32 i32, I64 i64)
    };
    ($type:expr, $element:ident => $body:expr; $($name:ident $rust:ty),*) => {
        match $type {$(
            $crate::Type::$name => {
                type $element = $rust;
                $body
            }
        )*}
    };
}

/// Evaluates `$body` with `$number` as the [`Number`] that a [`Type`] computes in.
macro_rules! with_number {
    ($type:expr, $number:ident => $body:expr) => {
        $crate::number::with_number!($type, $number => $body; F16 | BF16 | F32 => f32, F64 | I8 | I32 | I64 => f64,
            C32 => num_complex::Complex32, C64 => $crate::Value)
    };
    ($type:expr, $number:ident => $body:expr; $($($name:ident)|* => $rust:ty),*) => {
        match $type {$(
            $($crate::Type::$name)|* => {
                type $number = $rust;
                $body
            }
        )*}
    };
}
pub(crate) use {with_element, with_number};

impl Type {
    pub fn bytes(self) -> usize {
        with_element!(self, E => size_of::<E>())
    }

    pub fn is_complex(self) -> bool {
        self != self.real()
    }

    /// The type that it is computed in.
    pub fn arithmetic(self) -> Self {
        with_number!(self, T => T::TYPE)
    }

    /// The type of its real part.
    pub fn real(self) -> Self {
        match self {
            Self::C32 => Self::F32,
            Self::C64 => Self::F64,
            other => other,
        }
    }

    /// # Safety
    /// `address` is valid for a read of one element.
    pub unsafe fn read(self, address: u64) -> Value {
        // SAFETY: the caller's promise.
        with_element!(self, E => unsafe { (address as *const E).read_unaligned() }.value())
    }

    /// # Safety
    /// `address` is valid for a write of one element.
    pub unsafe fn write(self, address: u64, value: Value) {
        // SAFETY: the caller's promise.
        with_element!(self, E => unsafe { (address as *mut E).write_unaligned(E::from_value(value)) })
    }
}

/// Plain data, for which any bits are valid.
pub trait Element: Copy + Default + 'static {
    const TYPE: Type;
    fn value(self) -> Value;
    /// Real types drop the imaginary part. Integers wrap.
    fn from_value(value: Value) -> Self;

    fn widen_all<T: Number>(from: &[Self], to: &mut [T]) {
        convert_all(from, to);
    }

    fn narrow_all<T: Number>(from: &[T], to: &mut [Self]) {
        convert_all(from, to);
    }
}

/// `values` as the type that they are, if that is `To`.
fn same_type<From: Element, To: Element>(values: &[From]) -> Option<&[To]> {
    // SAFETY: each `Type` belongs to one Rust type, so the two are the same.
    (From::TYPE == To::TYPE).then(|| unsafe { std::slice::from_raw_parts(values.as_ptr().cast(), values.len()) })
}

fn convert_all<From: Element, To: Element>(from: &[From], to: &mut [To]) {
    match same_type(from) {
        Some(same) => to.copy_from_slice(same),
        None => to.iter_mut().zip(from).for_each(|(to, from)| *to = To::from_value(from.value())),
    }
}

macro_rules! elements {
    ($($name:ident $rust:ty: $value:expr, $from:expr $(, { $($more:item)* })?;)*) => {$(
        impl Element for $rust {
            const TYPE: Type = Type::$name;

            #[inline]
            fn value(self) -> Value {
                $value(self)
            }

            #[inline]
            fn from_value(value: Value) -> Self {
                $from(value)
            }

            $($($more)*)?
        }
    )*};
}

// Halves are rounded from f32, which is all that they are ever computed in.
elements! {
    F16 f16: |x: f16| f32::from(x).value(), |x| f16::from_f32(f32::from_value(x)), {
        fn widen_all<T: Number>(from: &[Self], to: &mut [T]) {
            match T::as_singles(to) {
                Ok(singles) => from.convert_to_f32_slice(singles),
                Err(to) => convert_all(from, to),
            }
        }

        fn narrow_all<T: Number>(from: &[T], to: &mut [Self]) {
            match same_type(from) {
                Some(singles) => to.convert_from_f32_slice(singles),
                None => convert_all(from, to),
            }
        }
    };
    BF16 bf16: |x: bf16| f32::from(x).value(), |x| bf16::from_f32(f32::from_value(x));
    F32 f32: |x| Value::from(f64::from(x)), |x: Value| x.re as f32;
    F64 f64: Value::from, |x: Value| x.re;
    C32 Complex32: |x: Complex32| Value::new(x.re.into(), x.im.into()), |x: Value| Complex32::new(x.re as f32, x.im as f32);
    C64 Value: Value::from, Value::from;
    I8 i8: |x| Value::from(f64::from(x)), |x: Value| x.re as i64 as i8;
    I32 i32: |x| Value::from(f64::from(x)), |x: Value| x.re as i64 as i32;
    I64 i64: |x| Value::from(x as f64), |x: Value| x.re as i64;
}

pub trait Number: Element + num_traits::NumAssign + std::ops::Neg<Output = Self> {
    fn conjugate(self) -> Self {
        if Self::TYPE.is_complex() { Self::from_value(self.value().conj()) } else { self }
    }

    /// BLAS's cheap absolute value: the sum of those of the two parts.
    fn magnitude(self) -> f64 {
        if Self::TYPE.is_complex() { self.value().l1_norm() } else { self.value().re.abs() }
    }

    /// Unlike `/` on complex numbers, it does not overflow on the way to a quotient that is in range.
    fn divide(self, divisor: Self) -> Self {
        if !Self::TYPE.is_complex() {
            return self / divisor;
        }
        let scale = divisor.value().re.abs().max(divisor.value().im.abs());
        Self::from_value(self.value() / scale / (divisor.value() / scale))
    }

    fn as_singles(values: &mut [Self]) -> Result<&mut [f32], &mut [Self]> {
        Err(values)
    }
}

impl Number for f32 {
    fn as_singles(values: &mut [Self]) -> Result<&mut [f32], &mut [Self]> {
        Ok(values)
    }
}
impl Number for f64 {}
impl Number for Complex32 {}
impl Number for Value {}
