//! Checks arguments, and keeps the table of plans.

use crate::callback::{Callback, Source};
use crate::plan::{Embedding, Kind, Plan, Shape};
use crate::{Error, Ptr, Result};
use native_tasks::{Handles, Queue};
use std::sync::Arc;

pub const R2C: u32 = 0x2a;
pub const C2R: u32 = 0x2c;
pub const C2C: u32 = 0x29;
/// Added to those for double precision.
pub const DOUBLE: u32 = 0x40;
const CUDA_R_32F: u32 = 0;
const CUDA_R_64F: u32 = 1;
const CUDA_C_32F: u32 = 4;
const CUDA_C_64F: u32 = 5;
const FORWARD: i32 = -1;
const INVERSE: i32 = 1;

#[derive(Clone)]
struct State {
    queue: Queue,
    plan: Option<Arc<Plan>>,
    /// For the input and the output, until the plan is made.
    callbacks: [Option<Arc<Source>>; 2],
}

static HANDLES: Handles<State> = Handles::starting_at(1);

fn state(handle: u32) -> Result<State> {
    HANDLES.get(handle.into()).ok_or(Error::InvalidPlan)
}

fn change(handle: u32, change: impl FnOnce(&mut State)) -> Result {
    HANDLES.update(handle.into(), change).ok_or(Error::InvalidPlan)
}

/// With the basic layout.
pub fn shape<N: Copy + Into<i64>>(sizes: &[N], code: u32, batches: N) -> Result<Shape> {
    let kind = match code & !DOUBLE {
        R2C => Kind::RealToComplex,
        C2R => Kind::ComplexToReal,
        C2C => Kind::Complex,
        _ => return Err(Error::InvalidType),
    };
    let positive = |size: N| Error::InvalidSize.unless(size.into() > 0).map(|()| size.into() as usize);
    let sizes = sizes.iter().copied().map(positive).collect::<Result<Vec<_>>>()?;
    Shape { kind, double: code & DOUBLE != 0, sizes, batches: positive(batches)?, embeddings: None }.checked()
}

/// Each side gives the sizes of the array that holds it, its stride, and the distance between members of the batch.
pub fn advanced_shape<N: Copy + Into<i64>>(
    rank: i32,
    sizes: Ptr<N>,
    sides: [(Ptr<N>, N, N); 2],
    code: u32,
    batches: N,
) -> Result<Shape> {
    Error::InvalidSize.unless((1..=3).contains(&rank))?;
    let basic = shape(sizes.slice(rank as u32)?, code, batches)?;
    if sides.iter().any(|side| side.0.is_null()) {
        return Ok(basic);
    }
    let count = |number: N, least| Error::InvalidValue.unless(number.into() >= least).map(|()| number.into() as usize);
    let [input, output] = sides.map(|(outer, stride, distance)| -> Result<Embedding> {
        let inner_sizes = outer.slice(rank as u32)?[1..].iter().map(|&size| count(size, 1)).collect::<Result<_>>()?;
        Ok(Embedding { inner_sizes, stride: count(stride, 1)?, distance: count(distance, 0)? })
    });
    Shape { embeddings: Some([input?, output?]), ..basic }.checked()
}

/// The `cufftType` for the types of the input, the output and the arithmetic.
pub fn type_code(types: [u32; 3]) -> Result<u32> {
    Ok(match types {
        [CUDA_R_32F, CUDA_C_32F, CUDA_C_32F | CUDA_R_32F] => R2C,
        [CUDA_C_32F, CUDA_R_32F, CUDA_C_32F | CUDA_R_32F] => C2R,
        [CUDA_C_32F, CUDA_C_32F, CUDA_C_32F | CUDA_R_32F] => C2C,
        [CUDA_R_64F, CUDA_C_64F, CUDA_C_64F | CUDA_R_64F] => R2C | DOUBLE,
        [CUDA_C_64F, CUDA_R_64F, CUDA_C_64F | CUDA_R_64F] => C2R | DOUBLE,
        [CUDA_C_64F, CUDA_C_64F, CUDA_C_64F | CUDA_R_64F] => C2C | DOUBLE,
        _ => {
            native_tasks::report("cuFFT: only transforms wholly in single or in double precision are supported");
            return Err(Error::NotSupported);
        }
    })
}

fn insert(handle: Ptr<u32>, plan: Option<Arc<Plan>>) -> Result {
    handle.write_with(|| {
        let queue = Queue::new().map_err(|_| Error::SetupFailed)?;
        Ok(HANDLES.insert(State { queue, plan, callbacks: Default::default() }) as u32)
    })
}

pub fn create(handle: Ptr<u32>) -> Result {
    insert(handle, None)
}

pub fn plan(handle: Ptr<u32>, shape: Shape) -> Result {
    insert(handle, Some(Arc::new(Plan::new(shape, Default::default()))))
}

pub fn make_plan(handle: u32, shape: Shape, work_bytes: Ptr<u64>) -> Result {
    let State { queue, plan, callbacks } = state(handle)?;
    Error::InvalidPlan.unless(plan.is_none())?;
    let [load, store] = callbacks.map(|source| source.map(|source| Callback::new(&source, &shape, queue)).transpose());
    let plan = Some(Arc::new(Plan::new(shape, [load?, store?])));
    work_bytes.write_if_wanted(0);
    change(handle, |state| (state.plan, state.callbacks) = (plan, Default::default()))
}

pub fn set_callback(handle: u32, name: Ptr<u8>, code: Ptr<u8>, bytes: u64, kind: u32, info: Ptr<u64>) -> Result {
    Error::InvalidPlan.unless(state(handle)?.plan.is_none())?;
    let source = Source::new(kind, name.text().ok().map(String::from), code.slice(bytes)?, info.read().unwrap_or(0))?;
    let side = source.side();
    change(handle, |state| state.callbacks[side] = Some(source.into()))
}

/// No transform needs a work area in device memory.
pub fn estimate(_: Shape, work_bytes: Ptr<u64>) -> Result {
    work_bytes.write(0)
}

/// For the calls that only concern the work area.
pub fn check(handle: u32) -> Result {
    state(handle).map(drop)
}

pub fn set_stream(handle: u32, stream: u64) -> Result {
    change(handle, |state| state.queue.stream = stream)
}

pub fn destroy(handle: u32) -> Result {
    HANDLES.remove(handle.into()).map(drop).ok_or(Error::InvalidPlan)
}

/// `code` is the type that the entry point is for, if it is for one.
pub fn execute(handle: u32, code: Option<u32>, input: u64, output: u64, direction: i32) -> Result {
    let State { queue, plan, .. } = state(handle)?;
    let plan = plan.ok_or(Error::InvalidPlan)?;
    let own = [R2C, C2R, C2C][plan.shape.kind as usize] | if plan.shape.double { DOUBLE } else { 0 };
    Error::InvalidType.unless(code.is_none_or(|code| code == own))?;
    Error::InvalidValue.unless(plan.shape.kind != Kind::Complex || matches!(direction, FORWARD | INVERSE))?;
    let aligned = |address: u64| address != 0 && address.is_multiple_of(2 * plan.shape.real_bytes() as u64);
    Error::InvalidValue.unless(aligned(input) && aligned(output))?;
    plan.execute(queue, input, output, direction == INVERSE)
}

/// Major, minor and patch, for a library's major version.
pub fn version(major: &str) -> [i32; 3] {
    if major == "11" { [11, 4, 1] } else { [12, 2, 0] }
}
