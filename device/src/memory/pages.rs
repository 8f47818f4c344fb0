//! The system calls behind memory. Addresses that a kernel could have reached stay mapped for good, so that a stale
//! access, which is the program's bug, never crashes the process.

use crate::{Error, Result};
use libc::{MAP_ANONYMOUS, MAP_FAILED, MAP_FIXED, MAP_NORESERVE, MAP_PRIVATE, PROT_READ, PROT_WRITE};
use std::fs::File;
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::FileExt;

/// The size of a huge page, and the unit in which memory becomes visible to kernels.
pub const GRANULE: u64 = 2 << 20;

/// Address space that is ours for the life of the process. All of it can be read, which gives every region margins.
pub struct Reservation(Range<u64>);

impl Reservation {
    /// Settles for less where the address space is limited.
    pub fn new(mut size: u64) -> Result<Self> {
        while size >= 4 * GRANULE {
            let flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
            // SAFETY: a new mapping at an address of the system's choosing.
            let start = unsafe { libc::mmap(std::ptr::null_mut(), size as usize, PROT_READ, flags, -1, 0) };
            if start != MAP_FAILED {
                // A granule at each end stays unused, so that regions of two reservations never touch.
                let start = start as u64 / GRANULE * GRANULE;
                return Ok(Self(start + 2 * GRANULE..start + size / GRANULE * GRANULE - GRANULE));
            }
            size /= 2;
        }
        Err(Error::OutOfMemory.because("there is no address space left for the device's memory; raise ulimit -v"))
    }

    pub fn range(&self) -> Range<u64> {
        self.0.clone()
    }

    fn map(&self, range: &Range<u64>, flags: i32, file: i32, offset: u64) -> Result {
        assert!(self.0.start <= range.start && range.end <= self.0.end);
        let (start, length) = (range.start as *mut _, (range.end - range.start) as usize);
        // SAFETY: the range is inside the reservation, to which no Rust reference points.
        let mapped =
            unsafe { libc::mmap(start, length, PROT_READ | PROT_WRITE, flags | MAP_FIXED, file, offset as i64) };
        Error::OutOfMemory.unless(mapped != MAP_FAILED)?;
        // SAFETY: only a hint, which a system without huge pages refuses.
        unsafe { libc::madvise(start, length, libc::MADV_HUGEPAGE) };
        Ok(())
    }

    /// Makes the range usable, and gives back to the system whatever it held.
    pub fn map_fresh(&self, range: &Range<u64>) -> Result {
        self.map(range, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)
    }

    pub fn map_file(&self, range: &Range<u64>, file: &File, offset: u64) -> Result {
        self.map(range, libc::MAP_SHARED, file.as_raw_fd(), offset)
    }

    /// Moves the range's contents to `offset` in the file, and maps that in their place.
    pub fn move_to_file(&self, range: &Range<u64>, file: &File, offset: u64) -> Result {
        assert!(self.0.start <= range.start && range.end <= self.0.end);
        // SAFETY: the range is ours, and only the system reads it.
        let contents =
            unsafe { std::slice::from_raw_parts(range.start as *const u8, (range.end - range.start) as usize) };
        file.write_all_at(contents, offset).map_err(|_| Error::OutOfMemory)?;
        self.map_file(range, file, offset)
    }
}

/// Faults the pages in, as pinning would. False if they are not all mapped with this access.
pub fn populate(range: &Range<u64>, writable: bool) -> bool {
    let advice = if writable { libc::MADV_POPULATE_WRITE } else { libc::MADV_POPULATE_READ };
    // SAFETY: none of these calls changes what any memory holds.
    unsafe {
        let first = range.start - range.start % libc::sysconf(libc::_SC_PAGESIZE) as u64;
        let (start, length) = (first as *mut _, (range.end - first) as usize);
        // Linux before 5.14 refuses the advice even for no bytes, and can only say whether pages are mapped.
        if libc::madvise(start, 0, advice) == 0 {
            libc::madvise(start, length, advice) == 0
        } else {
            libc::msync(start, length, libc::MS_ASYNC) == 0
        }
    }
}

/// A file of zeros that lives in memory and takes pages only as they are written.
pub fn memory_file(size: u64) -> Result<File> {
    // SAFETY: the name is a terminated string.
    let descriptor = unsafe { libc::memfd_create(c"softwarp".as_ptr(), libc::MFD_CLOEXEC) };
    if descriptor < 0 {
        let cause = std::io::Error::last_os_error();
        return Err(
            Error::OutOfMemory.because(format!("cannot make shareable memory ({cause}); try a higher ulimit -n"))
        );
    }
    // SAFETY: the descriptor is new, and nothing else owns it.
    let file = unsafe { File::from_raw_fd(descriptor) };
    file.set_len(size).map_err(|_| Error::OutOfMemory).map(|()| file)
}

/// Gives a part of a memory file's pages back to the system.
pub fn punch_hole(file: &File, offset: u64, size: u64) {
    let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
    // SAFETY: it touches only the file.
    unsafe { libc::fallocate(file.as_raw_fd(), mode, offset as i64, size as i64) };
}
