//! Checked access to the elements of a [`Matrix`]. With `kernels`, this holds the crate's raw memory accesses.

use crate::block::{Block, Dense, Target};
use crate::matrix::Entry;
use crate::number::{Element, with_element};
use crate::{Batch, Matrix, Memory, Number, Result, Span, Value};
use std::marker::PhantomData;
use std::ops::Deref;

/// One member of a batch, all of whose stored elements may be read while the task runs.
#[derive(Clone, Copy)]
pub(crate) struct Reader<'task> {
    /// Its address is the member's.
    pub matrix: Matrix,
    task: PhantomData<&'task dyn Memory>,
}

/// One whose elements may also be written.
#[derive(Clone, Copy)]
pub(crate) struct Writer<'task>(Reader<'task>);

impl<'task> Deref for Writer<'task> {
    type Target = Reader<'task>;

    fn deref(&self) -> &Reader<'task> {
        &self.0
    }
}

/// Finds and checks the members of a batch.
struct Members<'a> {
    matrix: &'a Matrix,
    element: u64,
    /// From a member's address to its first stored byte, and from there to its end.
    reach: [u64; 2],
}

impl Members<'_> {
    #[inline]
    fn address(&self, memory: &dyn Memory, member: usize, write: bool) -> Result<u64> {
        let step = |bytes: u64| self.matrix.address.wrapping_add(bytes.wrapping_mul(member as u64));
        let address = match self.matrix.batch {
            Batch::Strided(stride) => step((stride as u64).wrapping_mul(self.element)),
            // SAFETY: the entry has just been checked.
            Batch::Listed => memory.check(step(8), 8, 8, false).map(|()| unsafe { *(step(8) as *const u64) })?,
        };
        if self.reach[1] > 0 {
            memory.check(address.wrapping_add(self.reach[0]), self.reach[1], self.element, write)?;
        }
        Ok(address)
    }

    #[inline]
    fn whole<'task, T: Number>(
        &self,
        memory: &'task dyn Memory,
        member: usize,
        write: bool,
    ) -> Result<Block<'task, T>> {
        let matrix @ &Matrix { steps, conjugated, .. } = self.matrix;
        let start =
            self.address(memory, member, write)?.wrapping_add((matrix.origin as u64).wrapping_mul(self.element));
        // SAFETY: `plain_members` found it plain and of this type, and it stays mapped while the task runs.
        Ok(unsafe { Block::new(start as *mut T, matrix.size(), steps, conjugated) })
    }
}

/// Those of a batch that arithmetic can use where they lie.
pub(crate) struct PlainMembers<'a, T>(Members<'a>, PhantomData<T>);

impl<T: Number> PlainMembers<'_, T> {
    #[inline]
    pub fn block<'task>(&self, memory: &'task dyn Memory, member: usize) -> Result<Block<'task, T>> {
        self.0.whole(memory, member, false)
    }

    #[inline]
    pub fn target<'task>(&self, memory: &'task dyn Memory, member: usize) -> Result<Target<'task, T>> {
        // SAFETY: it is checked for writing.
        self.0.whole(memory, member, true).map(|block| unsafe { block.into_target() })
    }
}

impl Matrix {
    #[inline]
    fn members(&self) -> Members<'_> {
        let (element, [first, last]) = (self.ty.bytes() as u64, if self.is_empty() { [0, -1] } else { self.extent() });
        let bytes = u64::try_from(last - first + 1).unwrap_or(u64::MAX).saturating_mul(element);
        Members { matrix: self, element, reach: [(first as u64).wrapping_mul(element), bytes] }
    }

    #[inline]
    pub(crate) fn plain_members<T: Number>(&self) -> PlainMembers<'_, T> {
        assert!(self.ty == T::TYPE && self.is_plain(&(0..self.rows), &(0..self.columns)));
        PlainMembers(self.members(), PhantomData)
    }

    fn open<'task>(&self, memory: &'task dyn Memory, member: usize, write: bool) -> Result<Reader<'task>> {
        let address = self.members().address(memory, member, write)?;
        Ok(Reader { matrix: Matrix { address, ..*self }, task: PhantomData })
    }

    pub(crate) fn reader<'task>(&self, memory: &'task dyn Memory, member: usize) -> Result<Reader<'task>> {
        self.open(memory, member, false)
    }

    pub(crate) fn writer<'task>(&self, memory: &'task dyn Memory, member: usize) -> Result<Writer<'task>> {
        self.open(memory, member, true).map(Writer)
    }

    /// Writes the first element.
    pub fn write(&self, memory: &dyn Memory, value: Value) -> Result {
        self.writer(memory, 0).map(|writer| writer.set(0, 0, value))
    }
}

impl<'task> Reader<'task> {
    pub fn transposed(self) -> Self {
        Self { matrix: self.matrix.transposed(), ..self }
    }

    /// Of a stored element. All between two of these was checked when the matrix was opened.
    fn address(&self, row: usize, column: usize) -> u64 {
        assert!(row < self.matrix.rows && column < self.matrix.columns);
        self.matrix
            .address
            .wrapping_add((self.matrix.offset(row, column) as u64).wrapping_mul(self.matrix.ty.bytes() as u64))
    }

    /// The address of a part's first element, if it is plain.
    fn plain(&self, rows: &Span, columns: &Span) -> Option<u64> {
        assert!(rows.end <= self.matrix.rows && columns.end <= self.matrix.columns);
        let plain = !rows.is_empty() && !columns.is_empty() && self.matrix.is_plain(rows, columns);
        plain.then(|| self.address(rows.start, columns.start))
    }

    pub fn get(&self, row: usize, column: usize) -> Value {
        let Matrix { ty, hermitian, conjugated, .. } = self.matrix;
        let (address, conjugate) = match self.matrix.entry(row, column) {
            Entry::Zero => return Value::ZERO,
            Entry::One => return Value::ONE,
            Entry::Stored => (self.address(row, column), conjugated),
            Entry::Mirrored => (self.address(column, row), conjugated != hermitian),
        };
        // SAFETY: it is the address of a stored element.
        let value = unsafe { ty.read(address) };
        Value::new(
            value.re,
            if hermitian && row == column {
                0.0
            } else if conjugate {
                -value.im
            } else {
                value.im
            },
        )
    }

    /// In a matrix that is not packed, the rows that a column stores, the first one's address and the step.
    fn run(&self, rows: &Span, column: usize) -> (Span, u64, isize) {
        assert!(rows.end <= self.matrix.rows && !self.matrix.packed);
        let stored = self.matrix.stored_rows(rows, column);
        if stored.is_empty() {
            return (stored, 0, 0);
        }
        (stored.clone(), self.address(stored.start, column), self.matrix.steps[0] as isize)
    }

    /// Copies what [`Self::run`] finds into its place in `to`.
    fn load_run<T: Number>(&self, rows: &Span, column: usize, to: &mut [T]) {
        let (run, first, step) = self.run(rows, column);
        let to = &mut to[run.start - rows.start..run.end - rows.start];
        with_element!(self.matrix.ty, E => if step == 1 {
            // SAFETY: these are stored elements.
            E::widen_all(unsafe { std::slice::from_raw_parts(first as *const E, to.len()) }, to);
        } else {
            for (row, to) in to.iter_mut().enumerate() {
                // SAFETY: it is a stored element.
                *to = T::from_value(unsafe { *(first as *const E).offset(row as isize * step) }.value());
            }
        });
        if self.matrix.conjugated {
            to.iter_mut().for_each(|value| *value = value.conjugate());
        }
    }

    /// A copy of a part.
    pub fn load<T: Number>(&self, rows: Span, columns: Span) -> Dense<T> {
        let mut part = Dense::zeros(rows.len(), columns.len());
        let mirror = Self { matrix: self.matrix.transposed().conjugated_if(self.matrix.hermitian), ..*self };
        for (column, to) in columns.zip(part.columns_mut()) {
            if self.matrix.packed {
                rows.clone().zip(to).for_each(|(row, to)| *to = T::from_value(self.get(row, column)));
                continue;
            }
            if self.matrix.symmetric {
                mirror.load_run(&rows, column, to);
            }
            self.load_run(&rows, column, to);
            if rows.contains(&column) && self.matrix.has_special_diagonal() {
                to[column - rows.start] = T::from_value(self.get(column, column));
            }
        }
        part
    }

    /// A part where it lies, if arithmetic can use it there.
    pub fn in_place<T: Number>(&self, rows: &Span, columns: &Span) -> Option<Block<'task, T>> {
        let start = self.plain(rows, columns).filter(|_| self.matrix.ty == T::TYPE)?;
        // SAFETY: the part is plain and of this type, and stays mapped while the task runs.
        Some(unsafe {
            Block::new(start as *mut T, [rows.len(), columns.len()], self.matrix.steps, self.matrix.conjugated)
        })
    }

    /// A part where it lies, or else a copy of it in `copy`.
    pub fn block<'a, T: Number>(&'a self, rows: Span, columns: Span, copy: &'a mut Dense<T>) -> Block<'a, T> {
        if let Some(block) = self.in_place(&rows, &columns) {
            return block;
        }
        // Copying is fastest along the lines that lie together.
        if self.matrix.steps[0] == 1 {
            *copy = self.load(rows, columns);
            return copy.block();
        }
        *copy = self.transposed().load(columns, rows);
        copy.block().transposed()
    }
}

impl Writer<'_> {
    /// Does nothing where the matrix stores nothing.
    pub fn set(&self, row: usize, column: usize, value: Value) {
        if let Entry::Stored = self.matrix.entry(row, column) {
            let value = if self.matrix.hermitian && row == column { value.re.into() } else { value };
            // SAFETY: it is the address of a stored element, which may be written.
            unsafe { self.matrix.ty.write(self.address(row, column), value) }
        }
    }

    /// Writes a part, whose first element goes to `row` and `column`.
    pub fn store<T: Number>(&self, row: usize, column: usize, part: &Dense<T>) {
        let rows = row..row + part.rows;
        for (column, values) in (column..).zip(part.columns()) {
            let set = |at: usize| self.set(at, column, values[at - row].value());
            if self.matrix.packed {
                rows.clone().for_each(set);
                continue;
            }
            let (run, first, step) = self.run(&rows, column);
            let stored = &values[run.start - row..run.end - row];
            with_element!(self.matrix.ty, E => if step == 1 {
                // SAFETY: these are stored elements, and no other task has this part.
                E::narrow_all(stored, unsafe { std::slice::from_raw_parts_mut(first as *mut E, stored.len()) });
            } else {
                for (row, value) in stored.iter().enumerate() {
                    // SAFETY: it is a stored element, which may be written.
                    unsafe { *(first as *mut E).offset(row as isize * step) = E::from_value(value.value()) };
                }
            });
            if rows.contains(&column) && self.matrix.hermitian {
                set(column);
            }
        }
    }

    /// As [`Reader::in_place`], for a product to be added to.
    pub fn target<T: Number>(&self, rows: &Span, columns: &Span) -> Option<Target<'_, T>> {
        // SAFETY: a writer's elements may be written.
        self.in_place(rows, columns).map(|block| unsafe { block.into_target() })
    }
}
