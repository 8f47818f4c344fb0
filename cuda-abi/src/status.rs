//! Descriptions of status codes. The driver and the runtime number them alike.

use std::ffi::{CStr, CString};

/// Programs and their tests match on some of these, so the common ones read as users know them.
fn familiar_text(status: u32) -> Option<&'static str> {
    Some(match status {
        0 => "no error",
        1 => "invalid argument",
        2 => "out of memory",
        3 => "initialization error",
        9 => "invalid configuration argument",
        12 => "invalid pitch argument",
        13 => "invalid device symbol",
        21 => "invalid copy direction for memcpy",
        100 => "no CUDA-capable device is detected",
        101 => "invalid device ordinal",
        200 => "device kernel image is invalid",
        201 => "invalid device context",
        209 => "no kernel image is available for execution on the device",
        218 => "a PTX JIT compilation failed",
        400 => "invalid resource handle",
        500 => "named symbol not found",
        600 => "device not ready",
        700 => "an illegal memory access was encountered",
        701 => "too many resources requested for launch",
        710 => "device-side assert triggered",
        715 => "an illegal instruction was encountered",
        719 => "unspecified launch failure",
        800 => "operation not permitted",
        801 => "operation not supported",
        999 => "unknown error",
        _ => return None,
    })
}

/// The words of `CUDA_ERROR_NOT_READY` or `cudaErrorNotReady`.
fn words(name: &str) -> String {
    if let Some(rest) = name.strip_prefix("CUDA_ERROR_") {
        return rest.replace('_', " ").to_lowercase();
    }
    let spaced = name.trim_start_matches("cudaError").chars().flat_map(|c| [c.is_uppercase().then_some(' '), Some(c)]);
    spaced.flatten().collect::<String>().trim().to_lowercase()
}

/// A description for each of the named codes.
pub fn status_texts(names: &[(u32, &CStr)]) -> Vec<CString> {
    let text = |&(status, name): &(u32, &CStr)| {
        familiar_text(status).map_or_else(|| words(&name.to_string_lossy()), Into::into)
    };
    names.iter().map(|entry| CString::new(text(entry)).unwrap_or_default()).collect()
}
