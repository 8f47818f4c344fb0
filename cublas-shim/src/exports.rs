//! Gives routines their symbols, and a library its version.

use crate::prelude::*;

pub struct Library;

impl cuda_abi::Api for Library {
    const NOT_SUPPORTED: u32 = CUBLAS_STATUS_NOT_SUPPORTED;
    const INTERNAL_ERROR: u32 = CUBLAS_STATUS_INTERNAL_ERROR;
}

/// Major, minor and patch.
pub struct Version([i32; 3]);

impl Version {
    /// The newest release of a major version whose symbols are all exported.
    pub const fn of(major: &str) -> Self {
        Self(if matches!(major.as_bytes(), b"12") { [12, 9, 1] } else { [13, 3, 0] })
    }

    pub fn number(&self) -> i32 {
        self.0[0] * 10000 + self.0[1] * 100 + self.0[2]
    }

    pub fn runtime_number(&self) -> usize {
        (self.0[0] * 1000 + self.0[1] * 10) as usize
    }

    pub fn write_number(&self, number: Arg) -> Result {
        number.host().write(self.number())
    }

    pub fn write_property(&self, property: u32, value: Arg) -> Result {
        value.host().write(*self.0.get(property as usize).ok_or(Error::InvalidValue)?)
    }
}

/// Exports a list of `symbol(arguments) = expression;`. The caller has [`crate::exported`] in scope.
#[macro_export]
macro_rules! exports {
    ($($symbol:ident($($argument:ident: $type:ty),*) = $body:expr;)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe, unused_variables, clippy::macro_metavars_in_unsafe)]
        pub extern "C" fn $symbol($($argument: $type),*) -> u32 {
            // SAFETY: the body makes an `Arg` of each pointer, for which the C caller vouches.
            let status = guard::<Library, _>(stringify!($symbol), false, || unsafe { $body });
            trace_plain!($symbol($($argument),*) = status)
        }
    )*};
}

/// Defines `VERSION`, and exports the functions that both libraries have under different names.
#[macro_export]
macro_rules! version_exports {
    ($property:ident, $runtime_version:ident, $status_name:ident, $status_description:ident) => {
        const VERSION: Version = Version::of(env!("MAJOR_VERSION"));

        $crate::exports! {
            $property(property: u32, value: u64) = VERSION.write_property(property, Arg::at(value, None));
        }

        #[unsafe(no_mangle)]
        pub extern "C" fn $runtime_version() -> usize {
            VERSION.runtime_number()
        }

        #[unsafe(no_mangle)]
        pub extern "C" fn $status_name(status: u32) -> *const std::ffi::c_char {
            status_text(status)[0].as_ptr()
        }

        #[unsafe(no_mangle)]
        pub extern "C" fn $status_description(status: u32) -> *const std::ffi::c_char {
            status_text(status)[1].as_ptr()
        }
    };
}
