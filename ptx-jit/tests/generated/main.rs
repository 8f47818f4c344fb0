//! Compares the JIT with the interpreter on generated race-free kernels. `scripts/fuzz` makes long runs.
//!
//! `SEEDS=FIRST..END` or `SEEDS=N` chooses the kernels. `KEEP_PTX=FOLDER` also writes each one there.

mod arithmetic;
mod control;
mod generator;
mod memory;
mod plan;
mod run;
mod synchronization;
mod tree;

use ptx_jit::Engine;
use run::{Bench, Ending};
use std::ops::Range;
use std::{env, fs};
use tree::Kernel;

const QUICK_SEEDS: Range<u64> = 0..150;
const FAILURES_SHOWN: usize = 3;

fn seeds() -> Range<u64> {
    let Ok(text) = env::var("SEEDS") else { return QUICK_SEEDS };
    let number = |text: &str| text.parse::<u64>().expect("SEEDS is a number, or a range such as 100..200");
    match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&text)..number(&text) + 1,
    }
}

/// How `engine` differs from what the interpreter did.
fn difference(bench: &Bench, kernel: &Kernel, expected: &Ending, engine: Engine) -> Option<String> {
    match (expected, bench.run(kernel, engine)) {
        (Ending::Finished(expected), Ending::Finished(actual)) => run::first_difference(expected, &actual),
        (Ending::Faulted(_), Ending::Faulted(_)) => None,
        (Ending::Faulted(fault), Ending::Finished(_)) => Some(format!("missed a fault: {fault}")),
        (_, other) => Some(other.to_string()),
    }
}

fn interpret(bench: &Bench, kernel: &Kernel) -> Result<Ending, String> {
    match bench.run(kernel, Engine::Interpreter) {
        ending @ Ending::Finished(_) => Ok(ending),
        ending @ Ending::Faulted(_) if kernel.plan.fault.is_some() => Ok(ending),
        other => Err(other.to_string()),
    }
}

/// Shrinks a kernel for as long as it fails in the same way, which the text before the first colon tells.
fn report(seed: u64, engine: Engine, kernel: Kernel, first: String, failure: impl Fn(&Kernel) -> Option<String>) {
    let kind = |failure: &str| failure.split(':').next().map(String::from);
    let small = kernel.shrink(|candidate| failure(candidate).is_some_and(|now| kind(&now) == kind(&first)));
    println!("{}\nSEEDS={seed} on {engine:?}: {}\n", small.text(), failure(&small).unwrap_or(first));
}

fn agrees(seed: u64) -> bool {
    let kernel = generator::generate(seed);
    if let Some(folder) = env::var_os("KEEP_PTX") {
        fs::write(std::path::Path::new(&folder).join(format!("{seed}.ptx")), kernel.text())
            .expect("KEEP_PTX is a folder");
    }
    let bench = Bench::new(seed);
    let expected = match interpret(&bench, &kernel) {
        Ok(ending) => ending,
        Err(failure) => {
            report(seed, Engine::Interpreter, kernel, failure, |candidate| interpret(&bench, candidate).err());
            return false;
        }
    };
    for engine in [Engine::Jit, Engine::Avx2] {
        if let Some(failure) = difference(&bench, &kernel, &expected, engine) {
            report(seed, engine, kernel, failure, |candidate| {
                difference(&bench, candidate, &interpret(&bench, candidate).ok()?, engine)
            });
            return false;
        }
    }
    true
}

#[test]
fn the_jit_agrees_with_the_interpreter() {
    let failed: Vec<_> = seeds().filter(|&seed| !agrees(seed)).take(FAILURES_SHOWN).collect();
    assert!(failed.is_empty(), "the first seeds that fail are {failed:?}");
}
