//! Pointers that a C caller passes in.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// A required pointer was null.
#[derive(Debug)]
pub struct NullPointer;

/// Null, or a pointer to as many elements as the C function's documentation asks of its caller.
///
/// That promise is made where the pointer is, so that entry points need no `unsafe` to use their arguments.
#[repr(transparent)]
pub struct Ptr<T>(*mut T);

impl<T> Clone for Ptr<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Ptr<T> {}

// SAFETY: it is only an address; what it points to stays the C caller's to synchronize.
unsafe impl<T> Send for Ptr<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Ptr<T> {}

impl<T> Default for Ptr<T> {
    fn default() -> Self {
        Self::NULL
    }
}

impl<T> Ptr<T> {
    pub const NULL: Self = Self(std::ptr::null_mut());

    /// # Safety
    /// `address` is 0, or valid for every access made through the result.
    pub unsafe fn at(address: u64) -> Self {
        Self(address as *mut T)
    }

    /// Lends a value to another entry point. Use the result only while the value lives.
    pub fn to(value: &mut T) -> Self {
        Self(value)
    }

    /// Lends elements to be read. Use the result only while they live.
    pub fn of(values: &[T]) -> Self {
        Self(if values.is_empty() { std::ptr::null_mut() } else { values.as_ptr().cast_mut() })
    }

    /// The same memory as another library's type with the same layout.
    pub fn same_layout<U>(self) -> Ptr<U> {
        const { assert!(size_of::<T>() == size_of::<U>()) };
        Ptr(self.0.cast())
    }

    pub fn address(self) -> u64 {
        self.0 as u64
    }

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    /// For outputs, before the work that they report is done.
    pub fn require(self) -> Result<Self, NullPointer> {
        if self.is_null() { Err(NullPointer) } else { Ok(self) }
    }

    pub fn offset(self, count: u64) -> Self {
        if self.is_null() { self } else { Self(self.0.wrapping_add(count as usize)) }
    }
}

impl<T: Copy> Ptr<T> {
    pub fn read(self) -> Result<T, NullPointer> {
        // SAFETY: not null, so valid by the type's promise.
        Ok(unsafe { self.require()?.0.read_unaligned() })
    }

    /// Another library may own the failure, so the error type is the caller's.
    pub fn write<E: From<NullPointer>>(self, value: T) -> Result<(), E> {
        self.require()?;
        self.write_if_wanted(value);
        Ok(())
    }

    /// Runs `make` only if its result can be stored, so that a null output leaks nothing.
    pub fn write_with<E: From<NullPointer>>(self, make: impl FnOnce() -> Result<T, E>) -> Result<(), E> {
        self.require()?.write(make()?)
    }

    pub fn write_if_wanted(self, value: T) {
        if !self.is_null() {
            // SAFETY: not null, so valid by the type's promise.
            unsafe { self.0.write_unaligned(value) }
        }
    }

    pub fn write_all_if_wanted(self, values: impl IntoIterator<Item = T>) {
        (0..).zip(values).for_each(|(index, value)| self.offset(index).write_if_wanted(value));
    }

    /// An empty array may be null.
    pub fn slice<'a>(self, count: impl Into<u64>) -> Result<&'a [T], NullPointer> {
        match count.into() {
            0 => Ok(&[]),
            count if count > u32::MAX as u64 => Err(NullPointer),
            // SAFETY: not null, so valid for the stated count during the call by the type's promise.
            count => Ok(unsafe { std::slice::from_raw_parts(self.require()?.0, count as usize) }),
        }
    }
}

impl Ptr<u8> {
    pub fn of_text(text: &CStr) -> Self {
        Self::of(text.to_bytes_with_nul())
    }

    pub fn c_str<'a>(self) -> Result<&'a CStr, NullPointer> {
        // SAFETY: not null, so a terminated string during the call by the type's promise.
        Ok(unsafe { CStr::from_ptr(self.require()?.0.cast()) })
    }

    pub fn text<'a>(self) -> Result<std::borrow::Cow<'a, str>, NullPointer> {
        Ok(self.c_str()?.to_string_lossy())
    }

    pub fn path(self) -> Result<PathBuf, NullPointer> {
        Ok(OsStr::from_bytes(self.c_str()?.to_bytes()).into())
    }

    /// Stores as much of `text` as fits with a terminator, and gives that length.
    pub fn write_text(self, capacity: u64, text: &str) -> Result<u64, NullPointer> {
        let length = text.len().min(capacity.checked_sub(1).ok_or(NullPointer)? as usize);
        self.require()?.write_all_if_wanted(text.bytes().take(length).chain([0]));
        Ok(length as u64)
    }
}

/// A C struct as an older or newer revision of itself, or as a union that it is a member of: cut or padded with zeros.
pub fn resized<From: Copy, To: Copy + Default>(value: From) -> To {
    let mut result = To::default();
    let size = size_of::<From>().min(size_of::<To>());
    // SAFETY: both are plain C data with at least `size` bytes, in which the shorter's members lie alike.
    unsafe { std::ptr::copy_nonoverlapping((&raw const value).cast::<u8>(), (&raw mut result).cast(), size) };
    result
}
