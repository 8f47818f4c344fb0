//! cuBLAS's routines, each for all its element types and batched forms. `generate_exports.py` says how they are named.

mod extensions;
mod gemm;
mod handles;
mod level1;
mod level2;
mod level3;
mod xt;

pub use {extensions::*, gemm::*, handles::*, level1::*, level2::*, level3::*, xt::*};
