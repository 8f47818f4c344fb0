//! Builds CUDA programs with stock nvcc and runs them on Softwarp, as a user would. See `docs/testing.md`.
//!
//! This serves tests and the benchmark, so whatever goes wrong is a panic that says what to do.

mod nvcc;
mod run;
mod scripts;

pub use nvcc::{Nvcc, Toolkit};
pub use run::{Engine, Outcome, Run};
pub use scripts::{dist, repository, succeed, toolchain_part};
