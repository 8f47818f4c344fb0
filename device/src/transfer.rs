//! Copies and fills of up to three dimensions.

use crate::check::{checking, note_refused_transfer};
use crate::memory::{Kind, Memory};
use crate::profile::{self, Label};
use crate::schedule::Pieces;
use crate::{Error, Id, Operation, Result, Stream};
use ptx_jit::CheckKind;
use std::ops::Range;
use std::sync::Arc;

/// Transfers are shared among threads in pieces of this size.
const PIECE_BYTES: u64 = 256 << 10;
/// A pageable source up to this size is copied aside, so that the call need not wait for its stream.
const MAX_STAGED_BYTES: u64 = 1 << 20;

/// One side of a copy, as the program described it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Endpoint {
    pub base: u64,
    /// Bytes, rows and layers from `base`.
    pub offset: [u64; 3],
    pub pitch: u64,
    pub rows_per_layer: u64,
    /// The address must lie in an allocation. Otherwise it may be pageable host memory too.
    pub on_device: bool,
    /// The array that `base` belongs to, or 0.
    pub array: Id,
}

impl Endpoint {
    pub fn linear(base: u64, on_device: bool) -> Self {
        Self { base, on_device, ..Self::default() }
    }

    fn row(&self, y: u64, z: u64) -> Option<u64> {
        let [x, first_y, first_z] = self.offset;
        let rows = first_z.checked_add(z)?.checked_mul(self.rows_per_layer)?.checked_add(first_y)?.checked_add(y)?;
        rows.checked_mul(self.pitch)?.checked_add(x)?.checked_add(self.base)
    }

    /// The kind of memory that holds the box, or `None` for pageable memory.
    fn check(&self, memory: &Memory, [width, height, depth]: [u64; 3]) -> Result<Option<Kind>> {
        let fits = |start: u64, length, room| start.checked_add(length).is_some_and(|end| end <= room);
        Error::InvalidValue.unless(height == 1 && depth == 1 || width <= self.pitch)?;
        Error::InvalidValue.unless(depth == 1 || fits(self.offset[1], height, self.rows_per_layer))?;
        let span = || Some(self.row(0, 0)?..self.row(height - 1, depth - 1)?.checked_add(width)?);
        let span = span().filter(|_| self.base != 0).ok_or(Error::InvalidValue)?;
        match memory.kind_of(&span).inspect_err(|_| note_refused_transfer(&span))? {
            None if self.on_device => Err(Error::InvalidValue),
            kind => Ok(kind),
        }
    }
}

/// Calls `run(y, z, bytes)` for each part of a row that the pieces cover.
fn for_each_row([width, height, depth]: [u64; 3], pieces: Range<u64>, run: impl Fn(u64, u64, Range<u64>)) {
    let (mut position, end) = (pieces.start * PIECE_BYTES, (pieces.end * PIECE_BYTES).min(width * height * depth));
    while position < end {
        let (row, x) = (position / width, position % width);
        let length = (width - x).min(end - position);
        run(row % height, row / height, x..x + length);
        position += length;
    }
}

pub struct Copy {
    source: Endpoint,
    destination: Endpoint,
    /// Bytes, rows and layers.
    extent: [u64; 3],
    /// Of the source and the destination.
    kinds: [Option<Kind>; 2],
    overlaps: bool,
    /// Holds the source, if it was copied aside.
    _staging: Vec<u8>,
}

impl Copy {
    /// # Safety
    /// An endpoint in pageable memory is valid for the extent whenever the copy runs.
    pub unsafe fn new(memory: &Memory, destination: Endpoint, source: Endpoint, extent: [u64; 3]) -> Result<Self> {
        let mut copy = Self { source, destination, extent, kinds: [None; 2], overlaps: false, _staging: Vec::new() };
        if !extent.contains(&0) {
            copy.kinds = [source.check(memory, extent)?, destination.check(memory, extent)?];
            let distance = source.row(0, 0).zip(destination.row(0, 0)).map(|(from, to)| from.abs_diff(to));
            copy.overlaps = extent[1..] == [1, 1] && distance < Some(extent[0]);
        }
        Ok(copy)
    }

    /// The destination, the source and the extent.
    pub fn description(&self) -> (Endpoint, Endpoint, [u64; 3]) {
        (self.destination, self.source, self.extent)
    }

    fn bytes(&self) -> u64 {
        if self.extent.contains(&0) { 0 } else { self.extent.iter().product() }
    }

    fn staged(self) -> Self {
        let mut staging = vec![0; self.bytes() as usize];
        let [pitch, rows_per_layer, _] = self.extent;
        let packed = Endpoint { base: staging.as_mut_ptr() as u64, pitch, rows_per_layer, ..Endpoint::default() };
        Self { destination: packed, _staging: Vec::new(), ..self }.run(0..self.count(), 0);
        Self { source: packed, _staging: staging, ..self }
    }
}

impl Pieces for Copy {
    fn label(&self) -> Label {
        let [from, to] =
            self.kinds.map(|kind| if matches!(kind, Some(Kind::Device | Kind::Managed)) { "device" } else { "host" });
        Label {
            category: "copy",
            name: format!("copy {from} to {to}"),
            details: serde_json::json!({ "bytes": self.bytes() }),
        }
    }

    fn count(&self) -> u64 {
        if self.overlaps { 1 } else { self.bytes().div_ceil(PIECE_BYTES) }
    }

    fn run(&self, pieces: Range<u64>, _slot: u32) {
        let pieces = if self.overlaps { 0..self.bytes().div_ceil(PIECE_BYTES) } else { pieces };
        for_each_row(self.extent, pieces, |y, z, bytes| {
            let Some((from, to)) = self.source.row(y, z).zip(self.destination.row(y, z)) else { return };
            let (from, to) = ((from + bytes.start) as *const u8, (to + bytes.start) as *mut u8);
            if let Some(checker) = checking(CheckKind::Init) {
                checker.note_write(to as u64, bytes.end - bytes.start, Some(from as u64));
            }
            // SAFETY: each side was checked to lie in an allocation, or was vouched for by the caller of `new`.
            unsafe { std::ptr::copy(from, to, (bytes.end - bytes.start) as usize) }
        });
    }
}

#[derive(Clone, Copy)]
pub struct Fill {
    target: Endpoint,
    extent: [u64; 3],
    value: u32,
    element_bytes: u64,
    kind: Option<Kind>,
}

impl Fill {
    /// Sets `height` rows of `width` elements of 1, 2 or 4 bytes.
    pub fn new(memory: &Memory, target: [u64; 2], value: u32, element_bytes: u64, size: [u64; 2]) -> Result<Self> {
        let ([base, pitch], [width, height]) = (target, size);
        let aligned = |offset: u64| offset.is_multiple_of(element_bytes);
        Error::InvalidValue
            .unless([1, 2, 4].contains(&element_bytes) && aligned(base) && (height < 2 || aligned(pitch)))?;
        let extent = [width.checked_mul(element_bytes).ok_or(Error::InvalidValue)?, height, 1];
        let target = Endpoint { pitch, ..Endpoint::linear(base, true) };
        let kind = if extent.contains(&0) { None } else { target.check(memory, extent)? };
        Ok(Self { target, extent, value, element_bytes, kind })
    }

    /// The arguments of [`Fill::new`].
    pub fn description(&self) -> ([u64; 2], u32, u64, [u64; 2]) {
        let size = [self.extent[0] / self.element_bytes, self.extent[1]];
        ([self.target.base, self.target.pitch], self.value, self.element_bytes, size)
    }
}

impl Pieces for Fill {
    fn label(&self) -> Label {
        let details = serde_json::json!({ "bytes": self.extent[0] * self.extent[1] });
        Label { category: "fill", name: "fill".into(), details }
    }

    fn count(&self) -> u64 {
        (self.extent[0] * self.extent[1]).div_ceil(PIECE_BYTES)
    }

    fn run(&self, pieces: Range<u64>, _slot: u32) {
        let bytes = self.value.to_le_bytes();
        let same_bytes = bytes[..self.element_bytes as usize].iter().all(|&byte| byte == bytes[0]);
        for_each_row(self.extent, pieces, |y, _, part| {
            let start = self.target.base + y * self.target.pitch + part.start;
            let length = (part.end - part.start) as usize;
            if let Some(checker) = checking(CheckKind::Init) {
                checker.note_write(start, length as u64, None);
            }
            // SAFETY: the rows were checked to lie in an allocation, and to be aligned for the element.
            unsafe {
                match self.element_bytes {
                    _ if same_bytes => (start as *mut u8).write_bytes(bytes[0], length),
                    2 => std::slice::from_raw_parts_mut(start as *mut u16, length / 2).fill(self.value as u16),
                    _ => std::slice::from_raw_parts_mut(start as *mut u32, length / 4).fill(self.value),
                }
            }
        });
    }
}

impl Stream {
    fn run_now(&self, transfer: &impl Pieces) -> Result {
        let _pages_stay = self.context.machine.memory.remapping.read();
        profile::record(self.id, || transfer.label(), || transfer.run(0..transfer.count(), 0));
        Ok(())
    }

    /// Follows CUDA's rules for when a copy is done with pageable memory, and when a synchronous one returns early.
    pub fn copy(&self, copy: Copy, asynchronous: bool) -> Result {
        if asynchronous && self.is_capturing()? {
            return self.enqueue(Operation::Copy(Arc::new(copy)));
        }
        self.refuse_capture()?;
        let on_device = copy.kinds.map(|kind| kind == Some(Kind::Device));
        let pageable = copy.kinds.map(|kind| kind.is_none());

        // The program cannot tell that such a copy ran ahead of its time.
        let unobservable = on_device[1] && (on_device[0] || pageable[0]);
        let returns_early = if asynchronous { !pageable[1] } else { unobservable };
        if copy.count() <= 1 && !returns_early {
            return self.synchronize().and_then(|()| self.run_now(&copy));
        }
        if copy.count() <= 1 && unobservable && self.is_idle() {
            return self.run_now(&copy);
        }
        let stage = returns_early && pageable[0] && copy.bytes() <= MAX_STAGED_BYTES && !self.is_idle();
        self.enqueue(Operation::Copy(Arc::new(if stage { copy.staged() } else { copy })))?;
        if returns_early && (stage || !pageable[0]) { Ok(()) } else { self.synchronize() }
    }

    pub fn fill(&self, fill: Fill, asynchronous: bool) -> Result {
        let on_device = fill.kind == Some(Kind::Device);
        if fill.count() <= 1 && on_device && !self.is_capturing()? && self.is_idle() {
            return self.run_now(&fill);
        }
        self.enqueue(Operation::Fill(Arc::new(fill)))?;
        if asynchronous || on_device { Ok(()) } else { self.synchronize() }
    }
}
