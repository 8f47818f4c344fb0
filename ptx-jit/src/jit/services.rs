//! What Rust does for generated code.

use super::Frame;
use super::site::{Action, Index, Service, SpanCheck, Window, WindowForm};
use crate::helper::HelperCall;
use crate::ir::{Access, Op, Space, Type, eval};
use crate::runtime::access::{self, Operand};
use crate::runtime::{BlockMemory, Context, Fault, FaultKind, LaneFault, Launch, Rows, ScalarOperands, collective};
use crate::{Lanes, lanes_of};
use std::panic::{AssertUnwindSafe, catch_unwind};

pub struct Session<'a> {
    pub launch: &'a Launch,
    pub context: *mut Context,
    pub fault: Option<Box<Fault>>,
}

/// The first of the sites' windows.
pub fn windows(context: &Context) -> *mut Window {
    (context.address as usize + size_of::<Context>()) as *mut Window
}

/// False after a fault, which ends the block.
///
/// # Safety
/// Only generated code calls this, with its own session and frame, while nothing else uses the context.
pub unsafe extern "C" fn serve(session: &mut Session, site: u32, frame: &Frame) -> bool {
    // SAFETY: the caller's promise; a window follows the context for each site.
    let (context, window) = unsafe { (&mut *session.context, &mut *windows(&*session.context).add(site as usize)) };
    let (launch, warp) = (session.launch, frame.warp as usize);
    let site = &launch.program.loaded().compiled.sites[site as usize];
    let mut line = site.line;
    let outcome = catch_unwind(AssertUnwindSafe(|| perform(&site.service, launch, context, warp, window, &mut line)));
    let outcome =
        outcome.unwrap_or_else(|panic| Err(FaultKind::Internal(crate::error::panic_text(&panic).into()).in_lane(0)));
    outcome.map_err(|fault| session.fault = Some(Box::new(fault.locate(context, warp, line)))).is_ok()
}

fn perform(
    service: &Service,
    launch: &Launch,
    context: &mut Context,
    warp: usize,
    window: &mut Window,
    line: &mut u32,
) -> Result<(), LaneFault> {
    let operands = context.operands;
    let (lanes, live) = (operands.lanes, context.live[warp]);
    let (mut memory, args, results) = BlockMemory::new(launch, context, warp);
    let memory = &mut memory;
    match *service {
        Service::Check(ref check) => context.operands.base = check_span(memory, check, operands, window, line)?,
        Service::Memory { action, access, index, window: form } => {
            if let Some(index) = index {
                expand_addresses(args, operands.base, index);
            }
            match action {
                Action::Load => access::load(memory, access, lanes, args, results)?,
                Action::Store => access::store(memory, access, lanes, args)?,
                Action::Atomic(op) => access::atomic(memory, op, access, lanes, args, results)?,
                Action::Check => lanes_of(lanes).try_for_each(|lane| {
                    memory
                        .place(lane, access.space, args[0][lane].into(), (access.bytes(), access.bytes()), false)
                        .map(drop)
                })?,
            }
            if let Some(form) = form {
                let address =
                    Operand::take(&mut &args[..], access.space.address_type()).get(lanes.trailing_zeros() as usize);
                let is_usable =
                    matches!(action, Action::Load | Action::Check) || memory.region(access.space, address).writable;
                *window = if is_usable {
                    vector_window(memory, access, form, address, operands.base)
                } else {
                    Window::default()
                };
            }
        }
        Service::Helper(helper, rows) => {
            helper.run(HelperCall {
                mask: lanes,
                args: &args[..rows.into()],
                results: &mut results[..helper.result_count()],
                memory,
            })?;
        }
        Service::Collective(kind, rows) => collective::complete(memory, kind, lanes, &args[..rows.into()], results)?,
        Service::Unassembled => context.operands.base = (lanes & !collective::assembled(&args[0], lanes, live)).into(),
        Service::Evaluate { op, ty, from } => evaluate(op, ty, from, lanes, args, results),
        Service::Trap(trap) => return Err(FaultKind::Trap(trap).in_lane(lanes.trailing_zeros() as usize)),
        Service::Park { .. } => unreachable!("a park is no call"),
    }
    Ok(())
}

/// Turns a row of indices into two rows of addresses.
fn expand_addresses(args: &mut Rows, base: u64, index: Index) {
    let addresses = args[0].map(|own| base.wrapping_add(index.offset(own)));
    args[0] = addresses.map(|address| address as u32);
    args[1] = addresses.map(|address| (address >> 32) as u32);
}

fn evaluate(op: Op, ty: Type, from: Type, lanes: u32, mut args: &[Lanes], results: &mut [Lanes]) {
    let (a, b) = (Operand::take(&mut args, from), Operand::take(&mut args, from));
    for lane in lanes_of(lanes) {
        let result = eval::evaluate(op, ty, from, [a.get(lane), b.get(lane), 0]).expect("the operation is pure");
        access::put(results, ty, 0, lane, result);
    }
}

/// A window that starts `start` or soon after, is in step with `valid`, and leaves `size` bytes before `end`.
fn window_between(start: i128, end: i128, valid: u64, unit: u32, size: i128) -> Window {
    let start = start + (i128::from(valid as i64) - start).rem_euclid(unit.into());
    Window { start: start as u64, count: ((end - size - start).div_euclid(unit.into()) + 1).max(0) as u64 }
}

/// The window around an address that an active lane has just used.
fn vector_window(memory: &mut BlockMemory, access: Access, form: WindowForm, address: u64, base: u64) -> Window {
    let region = memory.region(access.space, address);
    let reach = form.step.map(|step| i128::from(step) << 30);
    let start = reach.map_or(0, |reach| i128::from(base) - reach).max(region.start.into());
    let end = reach.map_or(i128::MAX, |reach| start + 2 * reach - i128::from(form.unit)).min(region.end.into());
    window_between(start, end, address, form.unit, access.bytes().into())
}

/// Checks each active lane, refreshes the window, and gives the pointer that serves those lanes.
fn check_span(
    memory: &mut BlockMemory,
    check: &SpanCheck,
    operands: ScalarOperands,
    window: &mut Window,
    line: &mut u32,
) -> Result<u64, LaneFault> {
    let (space, size) = (check.space, check.size);
    let mut pointer = None;
    let mut region = None;
    for (access, lane, offset, index_offset) in check.touches(operands.lanes) {
        let mut address = operands.base.wrapping_add(offset as u64);
        if let Some(index) = check.index {
            let exact = index.offset(operands.index.wrapping_add(index_offset as u32));
            address = address.wrapping_sub((index_offset * index.scale) as u64).wrapping_add(exact);
        }
        address &= space.address_type().mask();
        *line = access.line;
        // Most lanes lie where the last did.
        let is_known = region
            .is_some_and(|known: crate::Region| known.holds(address) && known.holds(address + u64::from(size) - 1));
        if !is_known || !address.is_multiple_of(size.into()) || access.write {
            memory.place(lane, space, address, (size, size), access.write)?;
            region = Some(memory.region(space, address));
        }
        let own = address.wrapping_sub(offset as u64);
        if *pointer.get_or_insert(own) != own {
            return Err(FaultKind::IllegalAddress { space, address, size, write: access.write }.in_lane(lane));
        }
    }
    let first = check.accesses[0].displacement;
    let (Some(pointer), Some(region)) = (pointer, region) else {
        // No lane of this row is active, but a broadcast reads all the same.
        static NOTHING: [std::sync::atomic::AtomicU8; 3 * SpanCheck::REACH as usize] =
            [const { std::sync::atomic::AtomicU8::new(0) }; _];
        let harmless = if space == Space::Generic { NOTHING.as_ptr() as i64 + SpanCheck::REACH } else { 0 };
        return Ok((harmless - first) as u64);
    };
    let offsets = || check.touches(u32::MAX).map(|(_, _, offset, _)| offset);
    let (least, most) = offsets().fold((first, first), |(least, most), offset| (least.min(offset), most.max(offset)));
    let is_aligned = offsets().all(|offset| pointer.wrapping_add(offset as u64) & u64::from(size - 1) == 0);
    if is_aligned && (region.writable || !check.accesses.iter().any(|access| access.write)) {
        let [start, end] = [region.start, region.end].map(|limit| i128::from(limit) - i128::from(least));
        *window = window_between(start, end, pointer, size, i128::from(most - least) + i128::from(size));
    }
    Ok(pointer)
}
