//! What Rust does for generated code.

use super::Frame;
use super::site::{Action, Index, Service, SpanCheck, Window, WindowForm};
use crate::helper::{Helper, HelperCall};
use crate::ir::{Access, AtomicOp, Op, Space, Type, eval};
use crate::runtime::access::{self, Operand};
use crate::runtime::update::Batch;
use crate::runtime::{
    BlockMemory, Context, Fault, FaultKind, GANG_ROWS, LaneFault, Launch, ScalarOperands, TABLE_ROWS, collective,
};
use crate::{Lanes, MARGIN, Region, WARP_SIZE, lanes_of};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicU8;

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
    let outcome = catch_unwind(AssertUnwindSafe(|| match &site.service {
        Service::Check(check) => {
            let operands = context.operands;
            let pointer =
                check_span(&mut BlockMemory::new(launch, context, warp).0, check, operands, window, &mut line)?;
            context.operands.base = pointer;
            Ok(())
        }
        &Service::Update(update, wants_results) => {
            let tables = context.args.as_flattened();
            let [indices, operands, replacements] = [0, 1, 2].map(|table| &tables[table * TABLE_ROWS * WARP_SIZE..]);
            let ScalarOperands { base, lanes, .. } = context.operands;
            let lanes = lanes & (u64::MAX >> (64 - launch.program.loaded().compiled.gang_warps * WARP_SIZE));
            let batch = Batch { update, base, lanes, indices, operands, replacements };
            // SAFETY: the runner keeps its backlog while blocks run. The code has checked the addresses against the
            // site's window, which is forgotten when deferring starts.
            unsafe { (*context.backlog).update(batch, wants_results.then_some(context.results.as_flattened_mut())) };
            Ok(())
        }
        // The checker makes these often enough for a short cut, and never in a gang.
        &Service::Helper(Helper::Probe(probe), rows) => {
            let mask = context.operands.lanes as u32;
            let (mut memory, args, results) = BlockMemory::new(launch, context, warp);
            memory.line = line;
            let (args, results) = (&args[..rows.into()], &mut results[..probe.result_count()]);
            probe.run(HelperCall { mask, args, results, memory: &mut memory })
        }
        service => (0..launch.program.loaded().compiled.gang_warps).try_for_each(|member| {
            let in_gang = |fault: LaneFault| LaneFault { lane: fault.lane + member * WARP_SIZE, ..fault };
            perform(service, launch, context, (warp + member, member), window, site.line).map_err(in_gang)
        }),
    }));
    // SAFETY: as above; `window` is no longer in use.
    unsafe {
        if std::mem::take(&mut (*context.backlog).outdates_windows) {
            windows(context).write_bytes(0, launch.program.loaded().compiled.sites.len());
        }
    }
    let outcome =
        outcome.unwrap_or_else(|panic| Err(FaultKind::Internal(crate::error::panic_text(&panic).into()).in_lane(0)));
    outcome.map_err(|fault| session.fault = Some(Box::new(fault.locate(context, warp, line)))).is_ok()
}

/// Serves one warp, which is number `member` in its gang.
fn perform(
    service: &Service,
    launch: &Launch,
    context: &mut Context,
    (warp, member): (usize, usize),
    window: &mut Window,
    line: u32,
) -> Result<(), LaneFault> {
    let operands = context.operands;
    let (lanes, live) = ((operands.lanes >> (member * WARP_SIZE)) as u32, context.live[warp]);
    if lanes == 0 {
        return Ok(());
    }
    let (mut memory, args, results) = BlockMemory::new(launch, context, warp);
    let (memory, args, results) = (&mut memory, &mut args[member * GANG_ROWS..], &mut results[member * GANG_ROWS..]);
    memory.line = line;
    match *service {
        Service::Memory { action, access, index, window: form } => {
            if let Some(index) = index {
                expand_addresses(args, operands.base, index);
            }
            let (target, rest) = match action {
                Action::Atomic(op) if access.space == Space::Generic => defer(memory, op, access, lanes, args),
                _ => (None, lanes),
            };
            match action {
                Action::Load => access::load(memory, access, lanes, args, results)?,
                Action::Store => access::store(memory, access, lanes, args)?,
                Action::Atomic(op) => access::atomic(memory, op, access, rest, args, results)?,
                Action::Check => access::check(memory, access, lanes, args)?,
            }
            if let Some(form) = form {
                let address =
                    Operand::take(&mut &args[..], access.space.address_type()).get(lanes.trailing_zeros() as usize);
                let region = target.unwrap_or_else(|| memory.region(access.space, address));
                let is_usable = matches!(action, Action::Load | Action::Check) || region.writable;
                let centre = if index.is_some() { operands.base } else { address };
                *window =
                    if is_usable { vector_window(region, access, form, address, centre) } else { Window::default() };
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
        Service::Park { .. } | Service::Check(_) | Service::Update(..) => {
            unreachable!("{service:?} is not served by warp")
        }
    }
    Ok(())
}

/// Gives the first lane's target if it deferred all lanes, and the lanes that it did not.
fn defer(
    memory: &mut BlockMemory,
    op: AtomicOp,
    access: Access,
    lanes: u32,
    mut args: &[Lanes],
) -> (Option<Region>, u32) {
    let (addresses, operands) = (Operand::take(&mut args, Type::B64), Operand::take(&mut args, access.element_type()));
    let (host, mut first) = (&*memory.launch.host, None);
    for lane in lanes_of(lanes) {
        match memory.backlog().adopt(host, op, access.size, addresses.get(lane), operands.get(lane)) {
            Some(target) => first = first.or(Some(target)),
            None => return (None, lanes >> lane << lane),
        }
    }
    (first, 0)
}

/// Turns a row of indices into two rows of addresses.
fn expand_addresses(args: &mut [Lanes], base: u64, index: Index) {
    let [low, high, ..] = args else { unreachable!("there are many rows") };
    for (low, high) in low.iter_mut().zip(high) {
        let address = base.wrapping_add(index.offset(*low));
        (*low, *high) = (address as u32, (address >> 32) as u32);
    }
}

fn evaluate(op: Op, ty: Type, from: Type, lanes: u32, mut args: &[Lanes], results: &mut [Lanes]) {
    let (a, b) = (Operand::take(&mut args, from), Operand::take(&mut args, from));
    for lane in lanes_of(lanes) {
        let result = match op {
            // Wide divisions are common enough to skip the general way.
            Op::Int(op) => eval::integer(op, ty, a.get(lane), b.get(lane)),
            _ => eval::evaluate(op, ty, from, [a.get(lane), b.get(lane), 0]).expect("the operation is pure"),
        };
        access::put(results, ty, 0, lane, result);
    }
}

/// A window that starts `start` or soon after, is in step with `valid`, and leaves `size` bytes before `end`.
fn window_between(start: i128, end: i128, valid: u64, unit: u32, size: i128) -> Window {
    let start = start + (i128::from(valid as i64) - start).rem_euclid(unit.into());
    Window { start: start as u64, count: ((end - size - start).div_euclid(unit.into()) + 1).max(0) as u64 }
}

/// The window around an address that an active lane has just used.
fn vector_window(region: Region, access: Access, form: WindowForm, address: u64, centre: u64) -> Window {
    let reach = form.step.map(|step| i128::from(step) << 30);
    let start = reach.map_or(0, |reach| i128::from(centre) - reach).max(region.start.into());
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
    let (space, align) = (check.space, check.align);
    let mut pointer = None;
    let touches = check
        .accesses
        .iter()
        .flat_map(|access| access.touches(operands.lanes & check.lanes).map(move |touch| (access, touch)));
    for (access, (lane, offset, index_offset)) in touches {
        let mut address = operands.base.wrapping_add(offset as u64);
        if let Some(index) = check.index {
            let exact = index.offset(operands.index.wrapping_add(index_offset as u32));
            address = address.wrapping_sub((index_offset * index.scale) as u64).wrapping_add(exact);
        }
        address &= space.address_type().mask();
        (*line, memory.line) = (access.line, access.line);
        memory.place(lane, space, address, (access.bytes, align), access.write)?;
        let own = address.wrapping_sub(offset as u64);
        if pointer.is_none() {
            let fresh = span_window(check, memory.region(space, address), own);
            *window = fresh.unwrap_or(*window);
            let wraps = check.index.is_some_and(|index| index.wraps(operands.index, check.index_range));
            if !wraps && fresh.is_some_and(|fresh| own.wrapping_sub(fresh.start) / u64::from(align) < fresh.count) {
                return Ok(own);
            }
        }
        if *pointer.get_or_insert(own) != own {
            let (size, write) = (access.bytes, access.write);
            return Err(FaultKind::IllegalAddress { space, address, size, write }.in_lane(lane));
        }
    }
    // No lane of this row may be active, but unmasked loads read all the same.
    static NOTHING: [AtomicU8; 2 * MARGIN] = [const { AtomicU8::new(0) }; _];
    let harmless = if space == Space::Generic { (NOTHING.as_ptr() as usize + MARGIN) as i64 } else { 0 };
    Ok(pointer.unwrap_or((harmless - check.accesses[0].displacement) as u64))
}

/// The pointers, in step with one that is aligned, for which all lanes lie in `region`.
fn span_window(check: &SpanCheck, region: Region, pointer: u64) -> Option<Window> {
    let is_usable = check.is_in_step && (region.writable || !check.accesses.iter().any(|access| access.write));
    let (first, end) = check.extent;
    let [start, limit] = [region.start, region.end].map(|limit| i128::from(limit) - i128::from(first));
    is_usable.then(|| window_between(start, limit, pointer, check.align, (end - first).into()))
}
