//! Gives a launch a copy of an input that it overwrites, as [`ptx_jit::StaleReads`] explains.

use crate::schedule::{Place, Task, Work};
use crate::{Copy, Endpoint, KernelLaunch};
use ptx_jit::Host;
use std::sync::Arc;

/// As much as a multiprocessor's cache holds.
const MOST_BYTES: u64 = 256 << 10;
/// Both ends are rounded to this, so that no access lies across one or loses its alignment.
const ALIGNMENT: u64 = 32;

/// Starts the kernel between making the copy and freeing it, or does nothing if there can be no copy.
pub(crate) fn spawn(launch: &KernelLaunch, input: u64, place: Place, after: &[Arc<Task>]) -> Option<Arc<Task>> {
    let (context, start) = (&launch.function.module.context, input / ALIGNMENT * ALIGNMENT);
    let (memory, allocation) = (&context.machine.memory, context.machine.memory.find(start)?);
    let size = (allocation.range().end.min(context.host.region(start)?.end) - start).min(MOST_BYTES);
    let (rounded, buffer) = (size.next_multiple_of(ALIGNMENT), context.buffer(MOST_BYTES, ALIGNMENT).ok()?);
    let [to, from] = [buffer.address, start].map(|address| Endpoint::linear(address, true));
    // SAFETY: neither end is in pageable memory.
    let copy = unsafe { Copy::new(memory, to, from, [size, 1, 1]) }.ok()?;
    let redirected = launch.with_snapshot([start, rounded, buffer.address.wrapping_sub(start)]).ok()?;
    let copied = context.spawn(Work::Pieces(Arc::new(copy)), place, after);
    let grid = context.spawn(Work::Kernel(redirected), place, &[copied]);
    Some(context.spawn(Work::once(move || drop(buffer)), place, &[grid]))
}
