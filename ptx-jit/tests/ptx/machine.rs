//! A device of one buffer.

use memmap2::MmapMut;
use parking_lot::Mutex;
use ptx_jit::{BlockRunner, Engine, Error, Fault, Host, Launch, Module, Options, Progress, Region};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

pub const HEADER: &str = ".version 9.0\n.target sm_90\n.address_size 64\n";

/// The data comes first, then the heap, then the module's variables.
const PART_BYTES: usize = 1 << 20;

/// A module whose kernel `test` has the registers `%p`, `%h`, `%r`, `%d` and `%q` of 1 to 128 bits, with the data's
/// address in `%data`, the thread's number in `%id`, and the address of the word with that number in `%mine`.
pub fn module(declarations: &str, body: &str) -> String {
    format!(
        "{HEADER}{declarations}
        .visible .entry test(.param .u64 data) {{
            .reg .pred %p<8>; .reg .b16 %h<8>; .reg .b32 %r<64>, %id; .reg .b64 %d<16>, %data, %mine; .reg .b128 %q<4>;
            ld.param.u64 %data, [data];
            mov.u32 %id, %tid.x;
            mad.wide.u32 %mine, %id, 4, %data;
            {body}
        }}"
    )
}

pub fn refusal(text: &str) -> Error {
    Module::new(vec![text.into()]).and_then(|module| module.kernel("test")).err().expect("the PTX is refused")
}

/// Runs `body` and gives the data.
pub fn run(body: &str, threads: u32, data: &[u32]) -> Vec<u32> {
    Machine::new().run(&[module("", body)], threads, data).unwrap()
}

/// The value that one thread's `body` leaves in `%r0`.
pub fn evaluate(body: &str) -> u32 {
    run(&format!("{body}\nst.global.u32 [%data], %r0;"), 1, &[0])[0]
}

struct Services {
    region: Region,
    epoch: u64,
    printed: Mutex<Vec<u8>>,
    allocations: Mutex<Vec<bool>>,
}

const ALLOCATION_BYTES: u64 = 256;

// SAFETY: a `Machine` keeps its memory mapped for longer than its launches run.
unsafe impl Host for Services {
    fn region(&self, address: u64) -> Option<Region> {
        self.region.holds(address).then_some(self.region)
    }

    fn epoch(&self) -> u64 {
        self.epoch
    }

    fn print(&self, text: &[u8]) {
        self.printed.lock().extend(text);
    }

    fn heap_allocate(&self, size: u64) -> u64 {
        let mut allocations = self.allocations.lock();
        allocations.push(size <= ALLOCATION_BYTES);
        u64::from(size <= ALLOCATION_BYTES) * (self.heap() + (allocations.len() as u64 - 1) * ALLOCATION_BYTES)
    }

    fn heap_free(&self, address: u64) -> bool {
        let index = address.wrapping_sub(self.heap()) / ALLOCATION_BYTES;
        self.allocations.lock().get_mut(index as usize).is_some_and(std::mem::take)
    }
}

impl Services {
    fn heap(&self) -> u64 {
        self.region.start + PART_BYTES as u64
    }
}

pub struct Machine {
    memory: MmapMut,
    pub printed: String,
    /// What the host does to the data whenever the kernel waits for it.
    pub while_parked: fn(&mut [u32]),
}

impl Machine {
    pub fn new() -> Self {
        Self { memory: MmapMut::map_anon(3 * PART_BYTES).unwrap(), printed: String::new(), while_parked: |_| {} }
    }

    /// Of the data.
    pub fn address(&self) -> u64 {
        self.memory.as_ptr() as u64
    }

    fn load_variables(&mut self, module: &Module) -> Arc<[u64]> {
        let (start, mut end) = (self.address(), 2 * PART_BYTES as u64);
        let place = |variable: &ptx_jit::Variable| {
            end = end.next_multiple_of(variable.align.into()) + variable.size;
            start + end - variable.size
        };
        let addresses: Arc<[u64]> = module.variables().iter().map(place).collect();
        for (index, variable) in module.variables().iter().enumerate() {
            let contents = &mut self.memory[(addresses[index] - start) as usize..][..variable.size as usize];
            contents.fill(0);
            module.initialize(index, &addresses, contents).unwrap();
        }
        addresses
    }

    /// Runs one block of the kernel `test` on one engine.
    pub fn run_on(&mut self, engine: Engine, module: &Module, threads: u32, data: &[u32]) -> Result<Vec<u32>, Fault> {
        static EPOCH: AtomicU64 = AtomicU64::new(1);
        let (start, block, size) = (self.address(), [threads, 1, 1], size_of_val(data));
        self.memory[..size].copy_from_slice(bytemuck::cast_slice(data));
        let services = Arc::new(Services {
            region: Region { start, end: start + self.memory.len() as u64, writable: true },
            epoch: EPOCH.fetch_add(1, Ordering::Relaxed),
            printed: Mutex::default(),
            allocations: Mutex::default(),
        });
        let options = Options { engine, block, largest_buffer: self.memory.len() as u64, has_margins: false };
        let launch = Launch {
            watch: Default::default(),
            program: module.kernel("test").unwrap().prepare(&options).unwrap(),
            grid: [1; 3],
            block,
            dynamic_shared_bytes: 256,
            stack_limit: 4096,
            parameters: start.to_le_bytes().into(),
            symbols: self.load_variables(module),
            environment: [0; 4],
            outgrows_cache: false,
            host: services.clone(),
        };
        let (mut runner, mut blocks) = (BlockRunner::default(), 0..1);
        for _ in 0..1000 {
            if runner.run(&launch, &mut blocks)? == Progress::Done {
                self.printed = String::from_utf8(services.printed.lock().clone()).unwrap();
                return Ok(bytemuck::cast_slice(&self.memory[..size]).to_vec());
            }
            (self.while_parked)(bytemuck::cast_slice_mut(&mut self.memory[..size]));
        }
        panic!("the kernel never ends on {engine:?}");
    }

    /// Runs it on every engine, and checks that they agree.
    pub fn run(&mut self, units: &[String], threads: u32, data: &[u32]) -> Result<Vec<u32>, Fault> {
        let module = Module::new(units.to_vec()).unwrap();
        let expected = self.run_on(Engine::Interpreter, &module, threads, data);
        for engine in [Engine::Jit, Engine::Avx2] {
            // Engines may notice a stack overflow at different lines.
            let found = self.run_on(engine, &module, threads, data).map_err(|fault| fault.kind);
            assert_eq!(found, expected.clone().map_err(|fault| fault.kind), "{engine:?} and the interpreter differ");
        }
        expected
    }
}
