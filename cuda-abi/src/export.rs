//! Gives entry points their symbol, panic guard, trace and status.

use std::cell::Cell;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

/// What differs between the libraries.
pub trait Api {
    const NOT_SUPPORTED: u32;
    const INTERNAL_ERROR: u32;

    /// Runs before every call; an error is the call's result.
    fn admit(_function: &'static str) -> Result<(), u32> {
        Ok(())
    }

    /// Runs after every call that fails.
    fn failed(_function: &'static str, _status: u32) {}
}

/// One exported symbol.
pub struct Export {
    pub symbol: &'static str,
    /// The symbol without its suffixes.
    pub function: &'static str,
    /// The CUDA version that introduced this signature.
    pub since: u32,
    /// Stream 0 means the calling thread's stream.
    pub per_thread: bool,
    pub implemented: bool,
    pub address: *const (),
}

// SAFETY: the pointer is a function's address.
unsafe impl Sync for Export {}

/// What a function without an implementation returns.
pub struct Missing;

pub trait Outcome {
    const IMPLEMENTED: bool;
    fn status(self) -> u32;
}

impl Outcome for Missing {
    const IMPLEMENTED: bool = false;
    fn status(self) -> u32 {
        0
    }
}

impl<E: Into<u32>> Outcome for Result<(), E> {
    const IMPLEMENTED: bool = true;
    fn status(self) -> u32 {
        self.map_or_else(Into::into, |()| 0)
    }
}

/// Whether the function that `call` stands for is implemented.
pub const fn returns_status<A, O: Outcome>(_call: fn(A) -> O) -> bool {
    O::IMPLEMENTED
}

thread_local!(static PER_THREAD: Cell<bool> = const { Cell::new(false) });

/// Whether the call in progress came through a `_ptsz` or `_ptds` symbol.
pub fn per_thread_default_stream() -> bool {
    PER_THREAD.get()
}

/// Runs an entry point's body. No panic leaves it.
#[inline]
pub fn guard<A: Api, O: Outcome>(function: &'static str, per_thread: bool, body: impl FnOnce() -> O) -> u32 {
    if !O::IMPLEMENTED {
        return refuse::<A>(function);
    }
    let mut body = Some(body);
    run::<A>(function, per_thread, &mut || body.take().map_or(0, |body| body().status()))
}

#[inline(never)]
fn run<A: Api>(function: &'static str, per_thread: bool, body: &mut dyn FnMut() -> u32) -> u32 {
    let outer = PER_THREAD.replace(per_thread);
    let status = catch_unwind(AssertUnwindSafe(|| A::admit(function).err().unwrap_or_else(body)));
    PER_THREAD.set(outer);
    let status = status.unwrap_or(A::INTERNAL_ERROR);
    tracing::trace!(target: "api", "{function} = {status}");
    if status != 0 {
        A::failed(function, status);
    }
    status
}

#[cold]
fn refuse<A: Api>(function: &'static str) -> u32 {
    static REPORTED: Mutex<Vec<&str>> = Mutex::new(Vec::new());
    if let Ok(mut reported) = REPORTED.lock()
        && !reported.contains(&function)
    {
        reported.push(function);
        let line =
            format!("softwarp: {function} is not supported; docs/coverage.md and docs/libraries.md say what is\n");
        let _ = std::io::stderr().write_all(line.as_bytes());
    }
    A::failed(function, A::NOT_SUPPORTED);
    A::NOT_SUPPORTED
}

/// Exports a list of `symbol, function, since, per_thread, implementation(arguments);` and describes it in `EXPORTS`.
///
/// The module that calls it has `api`, a module of implementations, and `Library`, an [`Api`], in scope. Each symbol
/// calls the function of `api` with the implementation's name, so the compiler checks it against the C signature.
/// Where there is none, the glob import shadows nothing, and the local stand-in makes the symbol "not supported".
#[macro_export]
macro_rules! exports {
    ($($symbol:ident, $function:ident, $since:literal, $per_thread:literal,
        $implementation:ident($($argument:ident: $type:ty),*);)*) => {
        $(
            #[unsafe(no_mangle)]
            pub extern "C" fn $symbol($($argument: $type),*) -> u32 {
                let status = $crate::guard::<Library, _>(stringify!($implementation), $per_thread, || {
                    $crate::exports!(@call $implementation($($argument: $type),*))
                });
                if $crate::trace::is_on() {
                    let arguments = [$((&raw const $argument).cast()),*];
                    $crate::trace::print(stringify!($symbol), stringify!($implementation), &arguments, status);
                }
                status
            }
        )*

        #[allow(dead_code)]
        pub static EXPORTS: &[$crate::Export] = &[$($crate::Export {
            symbol: stringify!($symbol),
            function: stringify!($function),
            since: $since,
            per_thread: $per_thread,
            implemented: $crate::returns_status(|($($argument,)*): ($($type,)*)| {
                $crate::exports!(@call $implementation($($argument: $type),*))
            }),
            address: $symbol as *const (),
        }),*];
    };
    (@call $implementation:ident($($argument:ident: $type:ty),*)) => {{
        #[allow(dead_code)]
        fn $implementation($(_: $type),*) -> $crate::Missing {
            $crate::Missing
        }
        {
            #[allow(unused_imports)]
            use api::*;
            $implementation($($argument),*)
        }
    }};
}
