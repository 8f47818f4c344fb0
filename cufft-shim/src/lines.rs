//! Transforms every line along one axis of an array. This holds the crate's raw memory accesses.

use crate::plan::Kind;
use native_tasks::{Fault, Job, Memory};
use parking_lot::Mutex;
use realfft::RealFftPlanner;
use rustfft::num_complex::Complex;
use rustfft::num_traits::Zero;
use rustfft::{FftDirection, FftNum, FftPlanner};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

/// Strided lines are copied this many at a time, so that whole cache lines are used.
const LINES_TOGETHER: usize = 16;
/// A task covers about this many elements, or one line if that is more.
const TASK_ELEMENTS: usize = 1 << 14;

#[derive(Clone, Copy)]
pub struct Axis {
    pub size: usize,
    /// In elements.
    pub step: usize,
}

#[derive(Clone)]
pub struct Array {
    pub address: u64,
    /// In bytes.
    pub element: usize,
    pub axes: Vec<Axis>,
    /// Owns the memory, if it is not the device's.
    pub staging: Option<Arc<Vec<AtomicU64>>>,
}

impl Array {
    fn bytes(&self) -> usize {
        (self.axes.iter().map(|axis| (axis.size - 1) * axis.step).sum::<usize>() + 1) * self.element
    }

    fn check(&self, memory: &dyn Memory, write: bool) -> Result<(), Fault> {
        self.staging.as_ref().map_or_else(|| memory.check(self.address, self.bytes() as u64, 1, write), |_| Ok(()))
    }
}

/// Copies an input that the output would overwrite too early.
pub struct Staging {
    original: Array,
    pub copy: Array,
}

impl Staging {
    pub fn new(original: Array) -> Option<Self> {
        let (mut words, count) = (Vec::new(), original.bytes().div_ceil(8));
        words.try_reserve_exact(count).ok()?;
        let copy = Array { address: words.as_mut_ptr() as u64, staging: Some(Arc::new(words)), ..original.clone() };
        Some(Self { original, copy })
    }
}

impl Job for Staging {
    fn tasks(&self) -> usize {
        1
    }

    fn run(&self, memory: &dyn Memory, _: usize) -> Result<(), Fault> {
        self.original.check(memory, false)?;
        // SAFETY: the original was checked, and the copy's capacity holds as much.
        unsafe { std::ptr::copy(self.original.address as *const u8, self.copy.address as *mut u8, self.copy.bytes()) };
        Ok(())
    }
}

/// A plan's transforms and buffers, which are made when first used, and so only for arrays that exist.
pub struct Planners<T: FftNum> {
    complex: Mutex<FftPlanner<T>>,
    real: Mutex<RealFftPlanner<T>>,
    spare: Mutex<Vec<Buffers<T>>>,
}

impl<T: FftNum> Default for Planners<T> {
    fn default() -> Self {
        Self { complex: FftPlanner::new().into(), real: RealFftPlanner::new().into(), spare: Mutex::default() }
    }
}

struct Buffers<T> {
    reals: Vec<T>,
    lines: Vec<Complex<T>>,
    scratch: Vec<Complex<T>>,
}

fn sized<E: Zero + Clone>(buffer: &mut Vec<E>, length: usize) -> &mut [E] {
    buffer.resize(buffer.len().max(length), E::zero());
    &mut buffer[..length]
}

/// Some lines of a checked array, a constant distance apart. Its element type is the array's.
#[derive(Clone, Copy)]
struct Lines<E> {
    first: *mut E,
    along: Axis,
    across: Axis,
}

impl<E: Copy> Lines<E> {
    fn length(&self) -> usize {
        self.along.size * self.across.size
    }

    /// Calls `visit` with runs of adjacent elements and their offsets in a buffer that holds line after line.
    #[inline(always)]
    fn visit(self, mut visit: impl FnMut(*mut E, usize, usize)) {
        const BLOCK: usize = 8;
        let Self { first, along, across } = self;
        let lines = || (0..across.size).map(|line| (first.wrapping_add(line * across.step), line * along.size));
        if along.step == 1 {
            return lines().for_each(|(line, offset)| visit(line, offset, along.size));
        }
        let whole = along.size - along.size % BLOCK;
        for start in (0..whole).step_by(BLOCK) {
            for (line, offset) in lines() {
                (0..BLOCK).for_each(|at| visit(line.wrapping_add((start + at) * along.step), offset + start + at, 1));
            }
        }
        for at in whole..along.size {
            lines().for_each(|(line, offset)| visit(line.wrapping_add(at * along.step), offset + at, 1));
        }
    }

    fn gather(self, buffer: &mut [E]) {
        assert_eq!(buffer.len(), self.length());
        // SAFETY: the array was checked, and the offsets are below the buffer's length.
        self.visit(|from, offset, count| unsafe {
            from.copy_to_nonoverlapping(buffer.as_mut_ptr().add(offset), count)
        });
    }

    fn scatter(self, buffer: &[E]) {
        assert_eq!(buffer.len(), self.length());
        // SAFETY: the array was checked for writing, and the offsets are below the buffer's length.
        self.visit(|to, offset, count| unsafe { to.copy_from_nonoverlapping(buffer.as_ptr().add(offset), count) });
    }

    /// The lines where they lie, if nothing lies between them.
    fn packed(&mut self) -> Option<&mut [E]> {
        let packed = self.along.step == 1 && (self.across.size == 1 || self.across.step == self.along.size);
        // SAFETY: the array was checked, and no other task has these lines.
        packed.then(|| unsafe { std::slice::from_raw_parts_mut(self.first, self.length()) })
    }
}

/// One side of a pass. Its lines are numbered with the last of the other axes changing fastest.
struct Side {
    array: Array,
    along: Axis,
    others: Vec<Axis>,
}

impl Side {
    fn lines<E>(&self, first: usize, count: usize) -> Lines<E> {
        assert_eq!(size_of::<E>(), self.array.element);
        let place = |(rest, offset), axis: &Axis| (rest / axis.size, offset + rest % axis.size * axis.step);
        let (_, offset) = self.others.iter().rfold((first, 0), place);
        let across = Axis { size: count, ..self.others[self.others.len() - 1] };
        Lines { first: (self.array.address as *mut E).wrapping_add(offset), along: self.along, across }
    }
}

pub struct Pass<T: FftNum> {
    planners: Arc<Planners<T>>,
    kind: Kind,
    direction: FftDirection,
    from: Side,
    to: Side,
    lines: usize,
    lines_per_task: usize,
}

impl<T: FftNum> Pass<T> {
    pub fn new(
        planners: Arc<Planners<T>>,
        (kind, inverse): (Kind, bool),
        arrays: [&Array; 2],
        axis: usize,
        threads: usize,
    ) -> Self {
        let [from, to] = arrays.map(|array| {
            let mut others = array.axes.clone();
            Side { array: array.clone(), along: others.remove(axis), others }
        });
        let direction = if inverse { FftDirection::Inverse } else { FftDirection::Forward };
        let lines: usize = from.others.iter().map(|axis| axis.size).fold(1, usize::saturating_mul);
        let together = if from.along.step == 1 { 1 } else { LINES_TOGETHER.min(lines.div_ceil(threads)) };
        let lines_per_task = TASK_ELEMENTS.div_ceil(from.along.size).next_multiple_of(together);
        Self { planners, kind, direction, from, to, lines, lines_per_task }
    }

    /// A task's lines, as the first and the count of each group that is evenly spaced.
    fn groups(&self, task: usize) -> impl Iterator<Item = (usize, usize)> {
        let (mut next, end) = (task * self.lines_per_task, self.lines.min((task + 1) * self.lines_per_task));
        let row = self.from.others[self.from.others.len() - 1].size;
        std::iter::from_fn(move || {
            let count = (end - next).min(row - next % row).min(LINES_TOGETHER);
            next += count;
            (count > 0).then_some((next - count, count))
        })
    }

    fn complex(&self, task: usize, buffers: &mut Buffers<T>) {
        let transform = self.planners.complex.lock().plan_fft(self.from.along.size, self.direction);
        let scratch = sized(&mut buffers.scratch, transform.get_inplace_scratch_len());
        for (first, count) in self.groups(task) {
            let (from, mut to) = (self.from.lines(first, count), self.to.lines(first, count));
            let in_place = from.first == to.first;
            if let Some(lines) = to.packed() {
                if !in_place {
                    from.gather(lines);
                }
                transform.process_with_scratch(lines, scratch);
                continue;
            }
            let lines = sized(&mut buffers.lines, from.length());
            from.gather(lines);
            transform.process_with_scratch(lines, scratch);
            to.scatter(lines);
        }
    }

    /// `transform` takes one line, which it may overwrite, to another.
    fn through_buffers<A: Zero + Copy, B: Zero + Copy>(
        &self,
        task: usize,
        (inputs, outputs): (&mut Vec<A>, &mut Vec<B>),
        mut transform: impl FnMut(&mut [A], &mut [B]),
    ) {
        let mut transform_all = |inputs: &mut [A], outputs: &mut [B]| {
            let pairs = inputs.chunks_exact_mut(self.from.along.size).zip(outputs.chunks_exact_mut(self.to.along.size));
            pairs.for_each(|(input, output)| transform(input, output));
        };
        for (first, count) in self.groups(task) {
            let (from, mut to) = (self.from.lines(first, count), self.to.lines(first, count));
            let inputs = sized(inputs, from.length());
            from.gather(inputs);
            if let Some(outputs) = to.packed() {
                transform_all(inputs, outputs);
                continue;
            }
            let outputs = sized(outputs, to.length());
            transform_all(inputs, outputs);
            to.scatter(outputs);
        }
    }
}

impl<T: FftNum> Job for Pass<T> {
    fn tasks(&self) -> usize {
        self.lines.div_ceil(self.lines_per_task)
    }

    fn run(&self, memory: &dyn Memory, task: usize) -> Result<(), Fault> {
        self.from.array.check(memory, false)?;
        self.to.array.check(memory, true)?;
        let spare = self.planners.spare.lock().pop();
        let mut buffers = spare.unwrap_or(Buffers { reals: Vec::new(), lines: Vec::new(), scratch: Vec::new() });
        let Buffers { reals, lines, scratch } = &mut buffers;
        match self.kind {
            Kind::Complex => self.complex(task, &mut buffers),
            Kind::RealToComplex => {
                let transform = self.planners.real.lock().plan_fft_forward(self.from.along.size);
                let scratch = sized(scratch, transform.get_scratch_len());
                self.through_buffers(task, (reals, lines), |input, output| {
                    transform.process_with_scratch(input, output, scratch).expect("the lengths are the plan's");
                });
            }
            Kind::ComplexToReal => {
                let transform = self.planners.real.lock().plan_fft_inverse(self.to.along.size);
                let scratch = sized(scratch, transform.get_scratch_len());
                // The only error left reports imaginary parts that should be zero, after ignoring them.
                self.through_buffers(task, (lines, reals), |input, output| {
                    _ = transform.process_with_scratch(input, output, scratch);
                });
            }
        }
        self.planners.spare.lock().push(buffers);
        Ok(())
    }
}
