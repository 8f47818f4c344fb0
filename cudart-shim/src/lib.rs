//! CUDA's runtime API, as a thin layer on `libcuda.so.1`. `libraries/` makes one library of it for each major version.
//!
//! To implement a function, add it under `api` with the name and signature that `generated/exports13.rs` gives it. One
//! whose struct has grown between versions is generic, and works on the newest layout.

#![expect(non_snake_case, non_upper_case_globals, reason = "entry points and constants have CUDA's names")]
#![expect(clippy::too_many_arguments, reason = "entry points have CUDA's signatures")]

pub mod api;
mod current;
mod driver;
pub mod launches;
mod registry;
mod status;

pub use status::{Library, Result, Status};

/// What nearly every module needs.
mod prelude {
    pub(crate) use crate::status::{Result, Status, ensure, queried};
    pub(crate) use crate::{current, driver, registry};
    pub use cuda_abi::{Ptr, driver::*, resized, runtime13::*};
}
