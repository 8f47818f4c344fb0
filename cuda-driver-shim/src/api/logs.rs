//! The log of failed calls.

use crate::prelude::*;
use std::collections::VecDeque;

const MAX_ENTRIES: usize = 100;
const TRUNCATED: &str = "[older messages were dropped]\n";

type Callback = extern "C" fn(u64, u32, Ptr<u8>, u64);

struct Log {
    entries: VecDeque<(&'static str, u32)>,
    /// How many there have ever been.
    end: u32,
    /// `(handle, callback, argument)`.
    callbacks: Vec<(u64, Callback, u64)>,
}

static LOG: Mutex<Log> = Mutex::new(Log { entries: VecDeque::new(), end: 0, callbacks: Vec::new() });

fn message((function, status): (&str, u32)) -> String {
    let name = STATUS_NAMES.iter().find(|entry| entry.0 == status).map_or(c"", |entry| entry.1).to_string_lossy();
    format!("Returning {status} ({name}) from {function}")
}

pub fn log_failure(function: &'static str, status: u32) {
    let mut log = LOG.lock();
    if log.entries.len() == MAX_ENTRIES {
        log.entries.pop_front();
    }
    log.entries.push_back((function, status));
    log.end = log.end.wrapping_add(1);
    let callbacks = log.callbacks.clone();
    drop(log);
    for (_, callback, argument) in callbacks {
        let text = message((function, status)) + "\0";
        callback(argument, CU_LOG_LEVEL_ERROR, Ptr::of(text.as_bytes()), text.len() as u64 - 1);
    }
}

pub fn cuLogsRegisterCallback(callback: Option<Callback>, argument: u64, handle: Ptr<u64>) -> Result {
    let id = device::new_id();
    LOG.lock().callbacks.push((id, callback.ok_or(Error::InvalidValue)?, argument));
    handle.write_if_wanted(id);
    Ok(())
}

pub fn cuLogsUnregisterCallback(handle: u64) -> Result {
    ensure(LOG.lock().callbacks.extract_if(.., |entry| entry.0 == handle).count() > 0)
}

pub fn cuLogsCurrent(position: Ptr<u32>, flags: u32) -> Result {
    ensure(flags == 0)?;
    position.write(LOG.lock().end)
}

/// Hands `write` the newest lines from `position` on that fit in `capacity` bytes, and then advances it.
fn dump(position: Ptr<u32>, flags: u32, capacity: usize, write: impl FnOnce(String) -> Result) -> Result {
    ensure(flags == 0)?;
    let (entries, end) = {
        let log = LOG.lock();
        (log.entries.clone(), log.end)
    };
    let wanted = end.wrapping_sub(position.read().unwrap_or(0)) as usize;
    let newest = entries.iter().skip(entries.len().saturating_sub(wanted));
    let mut lines: VecDeque<_> = newest.map(|&entry| format!("[CUDA][E] {}\n", message(entry))).collect();
    let note = |lines: &VecDeque<String>| if lines.len() < wanted { TRUNCATED } else { "" };
    while note(&lines).len() + lines.iter().map(String::len).sum::<usize>() > capacity {
        ensure(lines.len() > 1)?;
        lines.pop_front();
    }
    write(lines.iter().fold(note(&lines).into(), |text, line| text + line))?;
    position.write_if_wanted(end);
    Ok(())
}

pub fn cuLogsDumpToFile(position: Ptr<u32>, path: Ptr<u8>, flags: u32) -> Result {
    dump(position, flags, usize::MAX, |text| std::fs::write(path.path()?, text).map_err(|_| Error::InvalidValue))
}

pub fn cuLogsDumpToMemory(position: Ptr<u32>, buffer: Ptr<u8>, size: Ptr<u64>, flags: u32) -> Result {
    let capacity = size.read()?;
    size.write::<Error>(0)?;
    dump(position, flags, capacity.saturating_sub(1) as usize, |text| size.write(buffer.write_text(capacity, &text)?))
}
