//! cuBLASLt's functions. There is one algorithm, and it needs no workspace.

mod algorithm;
mod descriptors;
mod matmul;

pub use crate::api::{create, destroy};
pub use {algorithm::*, descriptors::*, matmul::*};
