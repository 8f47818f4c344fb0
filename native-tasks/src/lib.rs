//! What our compute libraries share: handles, and parallel work that runs in stream order. See `docs/libraries.md`.

mod driver;
mod handles;
mod job;

pub use driver::{DriverError, Module, Queue, widest_vector_bits};
pub use handles::Handles;
pub use job::{CallerMemory, Fault, Job, Memory};

/// Prints one line that says why a call was refused, unless it has been printed before.
pub fn report(message: &str) {
    use std::io::Write;
    static PRINTED: parking_lot::Mutex<Vec<String>> = parking_lot::Mutex::new(Vec::new());
    let (line, mut printed) = (format!("softwarp: {message}\n"), PRINTED.lock());
    if !printed.contains(&line) {
        // A closed standard error must not change the result.
        let _ = std::io::stderr().write_all(line.as_bytes());
        printed.push(line);
    }
}
