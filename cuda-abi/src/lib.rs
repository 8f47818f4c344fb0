//! CUDA's C types, and the macro that turns Rust functions into exported entry points.
//!
//! Hosts are 64-bit, so handles, `void *`, `size_t` and device pointers are all `u64`. C enums are `u32`: a value from
//! a newer toolkit is then an error code and not undefined behaviour. Other pointers are [`Ptr`].

mod coverage;
mod export;
mod loader;
pub mod native;
mod pointer;
#[macro_use]
mod record;
mod status;
pub mod trace;

pub use coverage::check_coverage_page;
pub use export::{Api, Export, Missing, Outcome, guard, per_thread_default_stream, returns_status};
pub use loader::loaded_files;
pub use pointer::{NullPointer, Ptr, resized};
pub use status::status_texts;

/// For tests: a record's type in C, our size, its fields' names in C (`-` for one without), and our offsets.
pub type Layout = (&'static str, usize, &'static str, &'static [usize]);

macro_rules! generated {
    ($($name:ident = $path:literal),*) => {$(
        #[allow(non_camel_case_types, non_snake_case, non_upper_case_globals, clippy::type_complexity)]
        pub mod $name {
            include!($path);
        }
    )*};
}

generated!(
    driver = "generated/driver.rs",
    runtime11 = "generated/runtime11.rs",
    runtime12 = "generated/runtime12.rs",
    runtime13 = "generated/runtime13.rs"
);
