//! What the dynamic loader has loaded.

use std::ffi::{CStr, CString, c_int, c_void};

/// In the order of loading. The program's own name is empty.
pub fn loaded_files() -> Vec<CString> {
    unsafe extern "C" fn note(info: *mut libc::dl_phdr_info, _: usize, files: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid record, and the list that it was given.
        unsafe { (*files.cast::<Vec<CString>>()).push(CStr::from_ptr((*info).dlpi_name).into()) };
        0
    }
    let mut files = Vec::<CString>::new();
    // SAFETY: the callback expects this list.
    unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut files).cast()) };
    files
}
