//! `libcuda.so.1`: checks and converts the driver API's arguments for the `device` crate. See `docs/driver.md`.
//!
//! To implement a function, add it under `api` with the name and signature that `generated/exports.rs` gives it.

#![expect(non_snake_case, reason = "entry points have CUDA's names")]
#![expect(clippy::too_many_arguments, reason = "entry points have CUDA's signatures")]

mod api;
mod compilers;
mod current;
mod extensions;
mod handles;
mod private;
mod process;

mod exports {
    use crate::{api, process::Library};
    use cuda_abi::{Ptr, driver::*};

    include!("generated/exports.rs");

    #[test]
    fn coverage_page_is_current() {
        cuda_abi::check_coverage_page("Driver", EXPORTS);
    }
}

/// What nearly every module needs.
mod prelude {
    pub(crate) use crate::current::{self, context, machine};
    pub(crate) use crate::handles::{Handles, ensure};
    pub use cuda_abi::{Ptr, driver::*};
    pub use device::{Error, Result};
    pub use parking_lot::Mutex;
    pub use std::sync::Arc;
    pub use std::sync::atomic::Ordering::Relaxed;
}
