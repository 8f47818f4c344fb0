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

/// NVIDIA's library also exports these, for its own tools. They are all refused.
mod undocumented {
    use crate::{api, process::Library};

    cuda_abi::exports! {
        cuDriverGetGpuCodeIsaVersion, cuDriverGetGpuCodeIsaVersion, 0, false, cuDriverGetGpuCodeIsaVersion();
        cudbgApiAttach, cudbgApiAttach, 0, false, cudbgApiAttach();
        cudbgApiDetach, cudbgApiDetach, 0, false, cudbgApiDetach();
        cudbgApiInit, cudbgApiInit, 0, false, cudbgApiInit();
        cudbgGetAPI, cudbgGetAPI, 0, false, cudbgGetAPI();
        cudbgGetAPIVersion, cudbgGetAPIVersion, 0, false, cudbgGetAPIVersion();
        cudbgPreInit, cudbgPreInit, 0, false, cudbgPreInit();
        cudbgReportAttachProcedureFinished, cudbgReportAttachProcedureFinished, 0, false, cudbgReportAttachProcedureFinished();
        cudbgReportDriverApiError, cudbgReportDriverApiError, 0, false, cudbgReportDriverApiError();
        cudbgReportDriverInternalError, cudbgReportDriverInternalError, 0, false, cudbgReportDriverInternalError();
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
