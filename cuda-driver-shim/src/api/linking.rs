//! The linker, whose "cubin" holds only the PTX of its units, and the options that JIT calls take.

use super::read_file;
use crate::prelude::*;
use device::{Code, Failure};

static LINKS: Handles<Mutex<Link>> = Handles::new(Error::InvalidHandle);

/// Where the caller wants messages. The other options tune NVIDIA's compiler, and mean nothing here.
#[derive(Clone, Copy, Default)]
pub struct JitLog {
    wall_time: Ptr<u64>,
    /// For the information and the errors: the buffer, its capacity, and the option that takes the length.
    logs: [(Ptr<u8>, u64, Ptr<u64>); 2],
    start: Option<std::time::Instant>,
}

impl JitLog {
    pub fn new(count: u32, options: Ptr<u32>, values: Ptr<u64>) -> Result<Self> {
        let mut log = Self { start: Some(std::time::Instant::now()), ..Self::default() };
        for (index, &option) in (0..).zip(options.slice(count)?) {
            let (value, which) = (values.offset(index), usize::from(option >= CU_JIT_ERROR_LOG_BUFFER));
            match option {
                CU_JIT_WALL_TIME => log.wall_time = value,
                CU_JIT_INFO_LOG_BUFFER | CU_JIT_ERROR_LOG_BUFFER => {
                    // SAFETY: the caller provides a buffer of the size that the matching option states.
                    log.logs[which].0 = unsafe { Ptr::at(value.read()?) }
                }
                CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES | CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES => {
                    (log.logs[which].1, log.logs[which].2) = (value.read()? as u32 as u64, value);
                }
                CU_JIT_GLOBAL_SYMBOL_COUNT if value.read()? != 0 => {
                    return Err(
                        Error::NotSupported.because("binding device symbols to host addresses is not supported")
                    );
                }
                _ => ensure(option < CU_JIT_NUM_OPTIONS)?,
            }
        }
        Ok(log)
    }

    pub fn finish<T>(self, result: std::result::Result<T, Failure>) -> Result<T> {
        let milliseconds = self.start.map_or(0.0, |start| start.elapsed().as_secs_f32() * 1e3);
        self.wall_time.write_if_wanted(milliseconds.to_bits().into());
        let texts = ["", result.as_ref().err().map_or("", |failure| &failure.message)];
        for ((buffer, capacity, length), text) in self.logs.into_iter().zip(texts) {
            length.write_if_wanted(buffer.write_text(capacity, text).unwrap_or(0));
        }
        result.map_err(|failure| (&failure).into())
    }
}

#[derive(Default)]
struct Link {
    log: JitLog,
    units: Vec<String>,
    /// Every result stays valid until the link is destroyed.
    outputs: Vec<Vec<u8>>,
}

pub fn cuLinkCreate(count: u32, options: Ptr<u32>, values: Ptr<u64>, handle: Ptr<u64>) -> Result {
    let log = context().and(JitLog::new(count, options, values))?;
    handle.write_with(|| Ok(LINKS.insert(device::new_id(), Mutex::new(Link { log, ..Link::default() }))))
}

/// The input's own header says what it is.
fn add(handle: u64, kind: u32, input: &[u8]) -> Result {
    ensure(kind < CU_JIT_NUM_INPUT_TYPES)?;
    if kind == CU_JIT_INPUT_NVVM {
        return Err(Error::NotSupported.because("NVVM IR cannot be linked; compile it to PTX"));
    }
    let link = LINKS.get(handle)?;
    let mut link = link.lock();
    let unknown = |error| match error {
        fatbin::Error::UnknownFormat if kind == CU_JIT_INPUT_PTX => {
            Failure { error: Error::InvalidPtx, message: "the PTX has no .version directive".into() }
        }
        error => error.into(),
    };
    match fatbin::scan(input).map_err(unknown).and_then(|containers| Code::units(machine(), &containers)) {
        Ok(units) => link.units.extend(units),
        failed => link.log.finish(failed).map(drop)?,
    }
    Ok(())
}

pub fn cuLinkAddData(
    handle: u64,
    kind: u32,
    data: u64,
    size: u64,
    _name: Ptr<u8>,
    _count: u32,
    _options: Ptr<u32>,
    _values: Ptr<u64>,
) -> Result {
    // SAFETY: the caller provides `size` bytes.
    add(handle, kind, unsafe { Ptr::at(data) }.require()?.slice(size)?)
}

pub fn cuLinkAddFile(
    handle: u64,
    kind: u32,
    path: Ptr<u8>,
    _count: u32,
    _options: Ptr<u32>,
    _values: Ptr<u64>,
) -> Result {
    add(handle, kind, &read_file(path)?)
}

pub fn cuLinkComplete(handle: u64, image: Ptr<u64>, size: Ptr<u64>) -> Result {
    let link = LINKS.get(handle)?;
    let mut link = link.lock();
    link.log.finish(Code::link(link.units.clone()).and_then(Code::checked))?;
    let output = fatbin::cubin_holding(&link.units);
    image.write_if_wanted(output.as_ptr() as u64);
    size.write_if_wanted(output.len() as u64);
    link.outputs.push(output);
    Ok(())
}

pub fn cuLinkDestroy(handle: u64) -> Result {
    LINKS.remove(handle).map(drop)
}
