//! cuBLAS and cuBLASLt: checks arguments and turns each call into jobs of the `blas` crate. See `docs/libraries.md`.
//!
//! The packages under `libraries` export these functions, one for each soname.

#![expect(clippy::too_many_arguments, reason = "routines have cuBLAS's signatures")]

pub mod api;
mod argument;
mod call;
mod exports;
pub mod legacy;
pub mod lt;
mod status;

#[allow(dead_code, non_upper_case_globals)]
mod constants {
    include!("generated/constants.rs");
}

/// What the export lists need.
pub mod exported {
    pub use crate::exports::{Library, Version};
    pub use crate::{argument::Arg, call::Call, status::status_text};
    pub use blas::Type::*;
    pub use cuda_abi::{Missing, guard, trace_plain};
}

/// What nearly every module needs.
mod prelude {
    pub(crate) use crate::argument::{Arg, Op, is_left, sizes};
    pub(crate) use crate::call::Call;
    pub(crate) use crate::constants::*;
    pub(crate) use crate::status::{Error, Result, ensure, supported};
    pub use blas::{Batch, Matrix, Product, Scalar, Type, Value};
}
