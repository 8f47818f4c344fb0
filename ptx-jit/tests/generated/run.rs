//! Runs a kernel in a child process, so that a crash or a hang is a result like any other and can be shrunk.

use crate::generator::EDGE_WORDS;
use crate::plan::{INPUT_BYTES, pick};
use crate::tree::Kernel;
use memmap2::{MmapMut, MmapOptions};
use ptx_jit::{BlockRunner, Engine, FaultKind, Host, Launch, Module, Options, Progress, Region};
use std::io::{Read, Write};
use std::sync::Arc;
use std::{fmt, io, panic};

const SECONDS_ALLOWED: u32 = 20;
const GUARD_BYTES: usize = ptx_jit::MARGIN;
/// The kernel's only scalar argument.
const ARGUMENT: u32 = 19;

/// The scratch buffer and the output.
pub type Memory = [Vec<u8>; 2];

pub enum Ending {
    Finished(Memory),
    Faulted(String),
    /// The text starts with the kind of failure and a colon.
    Failed(String),
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Finished(_) => write!(f, "finished"),
            Self::Faulted(fault) => write!(f, "faulted: {fault}"),
            Self::Failed(reason) => write!(f, "{reason}"),
        }
    }
}

pub fn first_difference(expected: &Memory, actual: &Memory) -> Option<String> {
    (0..2).filter(|&buffer| expected[buffer] != actual[buffer]).find_map(|buffer| {
        let words =
            |memory: &Memory| memory[buffer].as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect();
        let (expected, actual): (Vec<_>, Vec<_>) = (words(expected), words(actual));
        let mut wrong = (0..expected.len()).filter(|&word| expected[word] != actual[word]);
        let word = wrong.next()?;
        let (name, more) = (["scratch", "output"][buffer], wrong.count());
        let values = format!("{:#018x}, not {:#018x}", actual[word], expected[word]);
        Some(format!("wrong result: the 8 bytes at {name}+{} are {values}, and {more} more words differ", 8 * word))
    })
}

/// Memory between two ranges that crash the process when written, and perhaps when read.
struct Buffer {
    mapping: MmapMut,
    size: usize,
}

impl Buffer {
    fn new(size: u32, readable: bool) -> Self {
        let (size, padded) = (size as usize, (size as usize).next_multiple_of(GUARD_BYTES));
        let mut mapping = MmapOptions::new().len(padded + 2 * GUARD_BYTES).map_anon().expect("there is memory");
        for guard in [0, GUARD_BYTES + padded] {
            // SAFETY: the range is whole pages of our own mapping, which `bytes` never covers.
            let status = unsafe {
                libc::mprotect(
                    mapping.as_mut_ptr().add(guard).cast(),
                    GUARD_BYTES,
                    if readable { libc::PROT_READ } else { libc::PROT_NONE },
                )
            };
            assert_eq!(status, 0);
        }
        Self { mapping, size }
    }

    fn bytes(&mut self) -> &mut [u8] {
        &mut self.mapping[GUARD_BYTES..][..self.size]
    }

    fn region(&mut self, writable: bool) -> Region {
        let start = self.bytes().as_mut_ptr() as u64;
        Region { start, end: start + self.size as u64, writable }
    }
}

struct Regions([Region; 3]);

// SAFETY: `Bench::launch` keeps the buffers mapped until its only launch has ended.
unsafe impl Host for Regions {
    fn region(&self, address: u64) -> Option<Region> {
        self.0.into_iter().find(|region| region.holds(address))
    }

    fn epoch(&self) -> u64 {
        1
    }

    fn small_private_allocation(&self, address: u64) -> Option<std::ops::Range<u64>> {
        // Pieces, so that other accesses pass between hidden ones.
        const PIECE: u64 = 256;
        Some(address / PIECE * PIECE..(address / PIECE + 1) * PIECE)
    }

    fn print(&self, _: &[u8]) {}

    fn heap_allocate(&self, _: u64) -> u64 {
        0
    }

    fn heap_free(&self, _: u64) -> bool {
        false
    }
}

/// The input that one seed's kernels read.
pub struct Bench {
    input: Vec<u8>,
}

impl Bench {
    pub fn new(seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(!seed);
        let mut word = || match rng.u32(..6) {
            0 => pick(&mut rng, EDGE_WORDS),
            1 => rng.u32(..40),
            2 | 3 => ((rng.f32() - 0.5) * 10.0).to_bits(),
            _ => rng.u32(..),
        };
        Self { input: (0..INPUT_BYTES / 4).flat_map(|_| word().to_le_bytes()).collect() }
    }

    fn launch(&self, kernel: &Kernel, engine: Engine) -> Result<Ending, ptx_jit::Error> {
        let plan = &kernel.plan;
        let [mut input, mut scratch, mut output] =
            [INPUT_BYTES, plan.scratch_bytes, plan.output_bytes()].map(|size| Buffer::new(size, plan.has_margins));
        input.bytes().copy_from_slice(&self.input);
        let regions = [input.region(false), scratch.region(true), output.region(true)];
        let options =
            Options { engine, block: plan.block, largest_buffer: plan.largest_buffer, has_margins: plan.has_margins };
        let launch = Launch {
            watch: Default::default(),
            program: Module::new(vec![kernel.text()])?.kernel("generated")?.prepare(&options)?,
            grid: plan.grid,
            block: plan.block,
            dynamic_shared_bytes: if plan.dynamic_shared { plan.shared_bytes } else { 0 },
            stack_limit: 16 << 10,
            parameters: regions
                .iter()
                .flat_map(|region| region.start.to_le_bytes())
                .chain(ARGUMENT.to_le_bytes())
                .collect(),
            symbols: Arc::new([]),
            environment: [0; 4],
            outgrows_cache: self.input[0] & 1 != 0,
            host: Arc::new(Regions(regions)),
        };
        let (mut runner, mut blocks) = (BlockRunner::default(), 0..u64::from(plan.blocks()));
        loop {
            match runner.run(&launch, &mut blocks) {
                Ok(Progress::Parked) => {}
                Ok(Progress::Done) => return Ok(Ending::Finished([scratch.bytes().to_vec(), output.bytes().to_vec()])),
                Err(fault) if matches!(fault.kind, FaultKind::Deadlock(_) | FaultKind::Internal(_)) => {
                    return Ok(Ending::Failed(format!("stopped: {fault}")));
                }
                Err(fault) => return Ok(Ending::Faulted(fault.to_string())),
            }
        }
    }

    /// Writes the ending to `pipe`, as a tag and its contents.
    fn run_as_child(&self, kernel: &Kernel, engine: Engine, pipe: io::PipeWriter) -> ! {
        let send = move |parts: &[&[u8]]| -> ! {
            let sent = parts.iter().try_for_each(|part| (&pipe).write_all(part));
            // SAFETY: it ends the process without running the test harness's exit code.
            unsafe { libc::_exit(sent.is_err().into()) }
        };
        let send = Arc::new(send);
        let on_panic = send.clone();
        panic::set_hook(Box::new(move |info| {
            on_panic(&[b"E", info.to_string().replacen(':', " line ", 1).as_bytes()])
        }));
        // SAFETY: it only sets a timer, whose signal ends the process.
        unsafe { libc::alarm(SECONDS_ALLOWED) };
        match self.launch(kernel, engine) {
            Ok(Ending::Finished([scratch, output])) => send(&[b"M", &scratch, &output]),
            Ok(Ending::Faulted(fault)) => send(&[b"F", fault.as_bytes()]),
            Ok(Ending::Failed(reason)) => send(&[b"E", reason.as_bytes()]),
            Err(error) => send(&[b"E", format!("refused as {:?}: {error}", error.kind).as_bytes()]),
        }
    }

    pub fn run(&self, kernel: &Kernel, engine: Engine) -> Ending {
        let (mut reader, writer) = io::pipe().expect("there are file descriptors left");
        // SAFETY: this binary has one test, so its only other thread is waiting for this one and holds no lock.
        let child = unsafe { libc::fork() };
        assert!(child >= 0, "cannot fork: {}", io::Error::last_os_error());
        if child == 0 {
            self.run_as_child(kernel, engine, writer);
        }
        drop(writer);
        let (mut message, mut status) = (Vec::new(), 0);
        reader.read_to_end(&mut message).expect("a pipe can be read");
        // SAFETY: `status` is a valid place to write to.
        unsafe { libc::waitpid(child, &mut status, 0) };
        match message.split_first() {
            _ if libc::WTERMSIG(status) == libc::SIGALRM => Ending::Failed(format!("hung: for {SECONDS_ALLOWED} s")),
            Some((b'M', memory)) if status == 0 => {
                let (scratch, output) = memory.split_at(kernel.plan.scratch_bytes as usize);
                Ending::Finished([scratch.to_vec(), output.to_vec()])
            }
            Some((b'F', fault)) => Ending::Faulted(String::from_utf8_lossy(fault).into()),
            Some((b'E', reason)) => Ending::Failed(String::from_utf8_lossy(reason).into()),
            _ => Ending::Failed(format!("crashed: signal {}", libc::WTERMSIG(status))),
        }
    }
}
