//! The compiler's pipeline, and the running of what it makes.

mod executor;
mod groups;
pub mod lir;
mod services;
pub mod site;
mod variant;

pub use executor::{Executor, Frame, NO_SITE, window_address};
pub use variant::{Target, Variant};

use crate::alloc::{self, Saved};
use crate::ir::{self, Annotated, Cfg, Function, Inst, Table, Value};
use crate::passes::{
    calls, combine, expand, flatten, locals, loops, reducible, rounding, simplify::simplify, ssa, tidy,
};
use crate::warp::{flow::Flow, orientation, regroup, walks};
use crate::{Error, ErrorKind, KernelInfo, WARP_SIZE, aarch64, runtime, warp, x64};
use dynasmrt::mmap::{ExecutableBuffer, MutableBuffer};
use serde::{Deserialize, Serialize};
use site::Site;
use std::sync::atomic::{AtomicU64, Ordering};

/// Machine code that can lie at any address, and offsets in it.
#[derive(Serialize, Deserialize)]
pub struct Image {
    pub bytes: Vec<u8>,
    pub entry: usize,
    /// Where a new group, a finished one and the scheduler resume.
    pub start: usize,
    pub finished: usize,
    pub leave: usize,
}

impl Image {
    /// The constants lie just below the code, in which the offsets are.
    pub fn new<'a>(constants: impl Iterator<Item = &'a u32>, code: Vec<u8>, offsets: [usize; 3]) -> Self {
        let mut bytes: Vec<u8> = constants.flat_map(|word| word.to_le_bytes()).collect();
        let entry = bytes.len();
        bytes.extend(code);
        let [start, finished, leave] = offsets.map(|offset| entry + offset);
        Self { bytes, entry, start, finished, leave }
    }
}

/// All that compiling a kernel gives.
#[derive(Serialize, Deserialize)]
pub struct Compiled {
    pub variant: Variant,
    /// The block that the code runs, with any idle threads, and whether its lanes run down its columns.
    pub arrangement: Option<([u32; 3], bool)>,
    /// Local memory for calls, beyond the kernel's own count.
    pub extra_local_bytes: u32,
    image: Image,
    sites: Vec<Site>,
    /// The position in the code of each site that parks.
    positions: Vec<u32>,
    saved: Vec<Saved>,
    parks: bool,
    /// As [`Flow::is_closed`].
    pub is_closed: bool,
    /// As [`warp::may_defer_atomics`].
    pub may_defer_atomics: bool,
    gang_warps: usize,
    frame_size: usize,
    scratch_size: usize,
}

/// A compiled kernel in executable memory.
pub struct Loaded {
    pub compiled: Compiled,
    pub was_cached: bool,
    code: ExecutableBuffer,
    /// No other has had the same.
    id: u64,
}

impl Loaded {
    pub fn new(mut compiled: Compiled, was_cached: bool) -> Result<Self, Error> {
        static COUNT: AtomicU64 = AtomicU64::new(1);
        let bytes = std::mem::take(&mut compiled.image.bytes);
        let publish = || {
            let mut buffer = MutableBuffer::new(bytes.len())?;
            buffer.set_len(bytes.len());
            buffer.copy_from_slice(&bytes);
            dynasmrt::cache_control::synchronize_icache(&buffer);
            buffer.make_exec()
        };
        let code = publish()
            .map_err(|error| Error::new(ErrorKind::Internal, format!("cannot map executable memory: {error}")))?;
        Ok(Self { compiled, code, was_cached, id: COUNT.fetch_add(1, Ordering::Relaxed) })
    }

    pub fn instructions(&self) -> &[u8] {
        &self.code[self.compiled.image.entry..]
    }

    fn address(&self, offset: usize) -> usize {
        self.code.as_ptr() as usize + offset
    }
}

fn run_pass<T>(function: &mut Function, name: &str, pass: impl FnOnce(&mut Function) -> T) -> T {
    let start = std::time::Instant::now();
    let result = pass(function);
    tracing::trace!(target: "ptx_jit::passes", "{name} took {:?}", start.elapsed());
    if cfg!(debug_assertions)
        && let Err(reason) = ir::verify(function)
    {
        panic!("after {name}: {reason}");
    }
    result
}

pub fn compile(code: &ir::Code, info: &KernelInfo, mut variant: Variant) -> Result<Compiled, Error> {
    let start = std::time::Instant::now();
    let requested = variant;
    let (mut function, extra_local_bytes) = calls::flatten(code);
    let local_size = runtime::local_size(info, extra_local_bytes, 0);
    let f = &mut function;
    run_pass(f, "skipping empty blocks", tidy::skip_empty_blocks);
    run_pass(f, "making loops natural", reducible::make_reducible);
    run_pass(f, "joining blocks", tidy::tidy_blocks);
    run_pass(f, "making SSA", |f| ssa::promote(f, &Cfg::new(f), |_| Vec::new()));
    run_pass(f, "widening accesses", expand::widen_accesses);
    run_pass(f, "simplifying", |f| simplify(f, &variant));
    let mut changed =
        run_pass(f, "laying out locals", |f| locals::lay_out_locals(f, (!info.unbounded_stack).then_some(local_size)));
    changed |= run_pass(f, "avoiding rounding down", |f| rounding::avoid_rounding_down(f, &variant));
    changed |= run_pass(f, "flattening branches", flatten::flatten_branches);
    if changed {
        run_pass(f, "joining blocks again", tidy::tidy_blocks);
    }
    if info.instruments.checked.is_none() {
        variant = run_pass(f, "orienting lanes", |f| orientation::orient(f, variant));
    }
    changed |= run_pass(f, "expanding", |f| expand_for_target(f, &variant));
    if changed {
        run_pass(f, "simplifying again", |f| simplify(f, &variant));
    }

    run_pass(f, "normalizing loops", loops::normalize_loops);
    // The checker reports each access by itself.
    if info.instruments.checks_bounds().is_none() {
        run_pass(f, "combining accesses", |f| combine_scattered(f, &variant));
    }
    // Simplifying would undo this.
    run_pass(f, "regrouping lanes", |f| regroup_lanes(f, &variant));

    let cfg = Cfg::new(f);
    let flow = warp::gang::plan(f, &cfg, &variant);
    tracing::trace!(target: "ptx_jit::ir", "{}", Annotated(f, |value| format!("{:?}", flow.shapes.of[value])));
    let mut warp_form = warp::lower(&flow, warp::Limits { info, local_size });
    tracing::trace!(target: "ptx_jit::passes", "the warp form was ready after {:?}", start.elapsed());
    let mut allocation = match variant.target {
        Target::Neon => alloc::allocate(&mut warp_form, &aarch64::Neon, variant.target.vector_bytes()),
        target => alloc::allocate(&mut warp_form, &x64::X64(target), target.vector_bytes()),
    };
    tracing::trace!(target: "ptx_jit::warp", "{}\n{warp_form}", info.name);
    tracing::trace!(target: "ptx_jit::passes", "registers were allocated after {:?}", start.elapsed());
    let image = match variant.target {
        Target::Neon => aarch64::emit(&warp_form, &mut allocation)?,
        target => x64::emit(&mut warp_form, &mut allocation, target)?,
    };

    let count = |wanted: fn(lir::Lop) -> bool| warp_form.insts.iter().filter(|ins| wanted(ins.op)).count();
    tracing::info!(
        target: "ptx_jit::compile",
        kernel = info.name,
        block = ?variant.block, lanes = flow.shapes.lanes,
        time = ?start.elapsed(),
        bytes = image.bytes.len(),
        spills = allocation.spills,
        gathers = count(|op| matches!(op, lir::Lop::Gather(..))),
        scatters = count(|op| matches!(op, lir::Lop::Scatter(..))),
        "compiled"
    );
    let alloc::Slots { saved, positions, frame_size, scratch_size, .. } = allocation.slots;
    let parks = warp_form.parks();
    let (is_closed, gang_warps) = (flow.is_closed, flow.shapes.lanes.div_ceil(WARP_SIZE));
    let sites = warp_form.sites.into_values();
    Ok(Compiled {
        variant: requested,
        arrangement: variant.block.map(|block| (block, variant.by_columns)),
        extra_local_bytes,
        image,
        sites,
        positions,
        saved,
        parks,
        is_closed,
        may_defer_atomics: warp::may_defer_atomics(&flow, info),
        gang_warps,
        frame_size,
        scratch_size,
    })
}

fn combine_scattered(function: &mut Function, variant: &Variant) {
    if !combine::has_neighbours(function) {
        return;
    }
    let cfg = Cfg::new(function);
    let shapes = Flow::new(function, &cfg, variant, variant.warp_lanes()).shapes;
    let steps: Table<Value, _> = function.insts.keys().map(|value| shapes.step(value)).collect();
    let is_narrow = |inst: &Inst| inst.op.access().is_some_and(|access| access.count > 1 && access.size < 4);
    if combine::combine_accesses(function, |address, size| ![Some(0), Some(size.into())].contains(&steps[address]))
        && function.placed().any(is_narrow)
    {
        expand::widen_accesses(function);
        simplify(function, variant);
        loops::normalize_loops(function);
    }
}

fn regroup_lanes(function: &mut Function, variant: &Variant) {
    let mut cfg = Cfg::new(function);
    if !cfg.order.iter().any(|&block| cfg.is_header(block)) {
        return;
    }
    let mut flow = Flow::new(function, &cfg, variant, variant.warp_lanes());
    let regroupings = regroup::find_regroupings(&flow);
    if !regroupings.is_empty() {
        regroup::regroup(function, &regroupings);
        loops::normalize_loops(function);
        cfg = Cfg::new(function);
        flow = Flow::new(function, &cfg, variant, variant.warp_lanes());
    }
    let walks = walks::find_walks(&flow);
    if !walks.is_empty() {
        walks::walk_lane_by_lane(function, &walks);
        loops::normalize_loops(function);
    }
}

/// What stays scalar needs no expansion, and only the shapes can tell.
fn expand_for_target(function: &mut Function, variant: &Variant) -> bool {
    if !function.placed().any(expand::concerns) {
        return false;
    }
    loops::normalize_loops(function);
    let cfg = Cfg::new(function);
    let shapes = Flow::new(function, &cfg, variant, variant.warp_lanes()).shapes.of;
    expand::expand(function, variant, |value| shapes[value].rows().is_some());
    true
}
