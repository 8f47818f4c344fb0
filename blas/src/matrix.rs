//! Describes an operand: where its elements lie, and what those that are not stored stand for.

use crate::{Memory, Result, Span, Type, Value};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Triangle {
    Lower,
    Upper,
}

/// How to find the members of a batch.
#[derive(Clone, Copy)]
pub enum Batch {
    /// This many elements apart.
    Strided(i64),
    /// The matrix's address is that of an array of their addresses.
    Listed,
}

/// What stands at one place of a matrix.
pub(crate) enum Entry {
    Zero,
    One,
    Stored,
    /// The element across the diagonal.
    Mirrored,
}

#[derive(Clone, Copy)]
pub struct Matrix {
    pub ty: Type,
    pub rows: usize,
    pub columns: usize,
    pub(crate) address: u64,
    pub(crate) batch: Batch,
    /// Elements from the address to the place of element (0, 0).
    pub(crate) origin: i64,
    /// Elements from one row to the next, and from one column to the next.
    pub(crate) steps: [i64; 2],
    /// The diagonals stored below and above the main one.
    pub(crate) band: [usize; 2],
    /// A triangle is stored with no gaps: by columns if the first step is 1, or else by rows.
    pub(crate) packed: bool,
    pub(crate) symmetric: bool,
    /// The diagonal is real, and mirrored elements are conjugated.
    pub(crate) hermitian: bool,
    pub(crate) unit_diagonal: bool,
    pub(crate) conjugated: bool,
}

impl Matrix {
    #[inline]
    pub fn new(ty: Type, address: u64, [rows, columns]: [usize; 2], steps: [i64; 2]) -> Self {
        let (packed, symmetric, hermitian, unit_diagonal, conjugated) = Default::default();
        let (batch, origin, band) = (Batch::Strided(0), 0, [usize::MAX; 2]);
        Self {
            ty,
            rows,
            columns,
            address,
            batch,
            origin,
            steps,
            band,
            packed,
            symmetric,
            hermitian,
            unit_diagonal,
            conjugated,
        }
    }

    /// A column. With a negative step, its last element is the one at `address`.
    pub fn vector(ty: Type, address: u64, length: usize, step: i64) -> Self {
        let origin = (length.saturating_sub(1) as i64).saturating_mul(step.min(0).saturating_neg());
        Self { origin, ..Self::new(ty, address, [length, 1], [step, 0]) }
    }

    /// Each column holds a column of the band, with the main diagonal in row `above`.
    pub fn banded(ty: Type, address: u64, size: [usize; 2], leading: i64, [below, above]: [usize; 2]) -> Self {
        Self { origin: above as i64, band: [below, above], ..Self::new(ty, address, size, [1, leading - 1]) }
    }

    pub fn packed(ty: Type, address: u64, size: usize, triangle: Triangle) -> Self {
        Self { packed: true, ..Self::new(ty, address, [size; 2], [1, 0]).triangle(triangle) }
    }

    /// The rest reads as zeros and is never written.
    pub fn triangle(mut self, triangle: Triangle) -> Self {
        self.band[usize::from(triangle == Triangle::Lower)] = 0;
        self
    }

    /// Makes a triangle stand for the whole symmetric matrix.
    pub fn mirrored(self) -> Self {
        Self { symmetric: true, ..self }
    }

    pub fn hermitian_if(self, hermitian: bool) -> Self {
        Self { hermitian, ..self }
    }

    pub fn unit_diagonal_if(self, unit_diagonal: bool) -> Self {
        Self { unit_diagonal, ..self }
    }

    pub fn conjugated_if(self, conjugate: bool) -> Self {
        Self { conjugated: self.conjugated != (conjugate && self.ty.is_complex()), ..self }
    }

    pub fn transposed(self) -> Self {
        let swap = |[first, second]: [usize; 2]| [second, first];
        Self {
            rows: self.columns,
            columns: self.rows,
            steps: [self.steps[1], self.steps[0]],
            band: swap(self.band),
            ..self
        }
    }

    /// Repeats a column.
    pub fn repeated(self, columns: usize) -> Self {
        Self { columns, ..self }
    }

    pub fn batched(self, batch: Batch) -> Self {
        Self { batch, ..self }
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0 || self.columns == 0
    }

    pub fn size(&self) -> [usize; 2] {
        [self.rows, self.columns]
    }

    pub(crate) fn is_same(&self, other: &Self) -> bool {
        let stride = |matrix: &Self| if let Batch::Strided(stride) = matrix.batch { Some(stride) } else { None };
        let place = |matrix: &Self| (matrix.address, matrix.ty, matrix.steps, matrix.conjugated, stride(matrix));
        place(self) == place(other)
    }

    pub(crate) fn entry(&self, row: usize, column: usize) -> Entry {
        let in_band =
            |[below, above]: [usize; 2]| row.saturating_sub(column) <= below && column.saturating_sub(row) <= above;
        match () {
            () if row == column && self.unit_diagonal => Entry::One,
            () if in_band(self.band) => Entry::Stored,
            () if self.symmetric && in_band([self.band[1], self.band[0]]) => Entry::Mirrored,
            () => Entry::Zero,
        }
    }

    /// Whether a part that is not empty is all stored as it reads, with constant steps.
    #[inline]
    pub(crate) fn is_plain(&self, rows: &Span, columns: &Span) -> bool {
        let meets_diagonal = rows.start < columns.end && columns.start < rows.end;
        let stored = |row, column| matches!(self.entry(row, column), Entry::Stored);
        let corners = stored(rows.start, columns.end - 1) && stored(rows.end - 1, columns.start);
        corners && !self.packed && !(meets_diagonal && self.has_special_diagonal())
    }

    /// The part of `rows` that a column stores.
    pub(crate) fn stored_rows(&self, rows: &Span, column: usize) -> Span {
        let end = column.saturating_add(self.band[0]).saturating_add(1).clamp(rows.start, rows.end);
        column.saturating_sub(self.band[1]).clamp(rows.start, end)..end
    }

    /// Whether its diagonal reads as something other than what is stored there.
    pub(crate) fn has_special_diagonal(&self) -> bool {
        self.hermitian || self.unit_diagonal
    }

    /// The columns in which these rows can be other than zero.
    pub(crate) fn columns_reached(&self, rows: &Span) -> Span {
        let [below, above] = if self.symmetric { [self.band[0].max(self.band[1]); 2] } else { self.band };
        rows.start.saturating_sub(below)..self.columns.min(rows.end.saturating_add(above))
    }

    /// Elements from the address to a stored place.
    pub(crate) fn offset(&self, row: usize, column: usize) -> i128 {
        let (row, column, by_columns) = (row as i128, column as i128, self.steps[0] == 1);
        if !self.packed {
            return i128::from(self.origin) + row * i128::from(self.steps[0]) + column * i128::from(self.steps[1]);
        }
        let (within, line) = if by_columns { (row, column) } else { (column, row) };
        let lines_grow = by_columns == (self.band[0] == 0);
        within + line * if lines_grow { line + 1 } else { 2 * self.rows as i128 - line - 1 } / 2
    }

    /// The least and greatest offsets of a matrix that is not empty.
    pub(crate) fn extent(&self) -> [i128; 2] {
        let last_row = (self.rows - 1).min((self.columns - 1).saturating_add(self.band[0]));
        let last_column = (self.columns - 1).min((self.rows - 1).saturating_add(self.band[1]));
        // Only vectors have a negative step, so these two are the ends.
        let (first, last) = (self.offset(0, 0), self.offset(last_row, last_column));
        [first.min(last), first.max(last)]
    }
}

/// A factor that is known now, or that is read when a task runs.
#[derive(Clone, Copy)]
pub enum Scalar {
    Known(Value),
    Stored(Matrix),
}

impl Scalar {
    pub const ZERO: Self = Self::Known(Value::ZERO);
    pub const ONE: Self = Self::Known(Value::ONE);

    pub fn at(ty: Type, address: u64) -> Self {
        Self::Stored(Matrix::vector(ty, address, 1, 1))
    }

    pub fn conjugated_if(self, conjugate: bool) -> Self {
        match self {
            Self::Known(value) => Self::Known(if conjugate { value.conj() } else { value }),
            Self::Stored(matrix) => Self::Stored(matrix.conjugated_if(conjugate)),
        }
    }

    #[inline]
    pub fn read(&self, memory: &dyn Memory) -> Result<Value> {
        match self {
            Self::Known(value) => Ok(*value),
            Self::Stored(matrix) => Ok(matrix.reader(memory, 0)?.get(0, 0)),
        }
    }
}
