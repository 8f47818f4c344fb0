//! The front end and the helpers, on PTX written by hand. Every kernel runs on every engine.

mod approx;
mod asynchronous;
mod cache;
mod forms;
mod fuzz;
mod library;
mod link;
mod machine;
mod matrix;
#[cfg(target_arch = "aarch64")]
mod ordering;
mod refusals;
mod texture;
mod tools;
mod traps;
