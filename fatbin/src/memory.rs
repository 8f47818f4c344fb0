//! Images that a program hands over as a bare pointer, with no length.

use crate::{Container, Error, Result, container, elf, scan};
use std::ffi::CStr;
use std::slice::from_raw_parts;

const WRAPPER_MAGIC: [u8; 4] = 0x4662_43b1_u32.to_le_bytes();
const LINKED_WRAPPER_VERSION: u32 = 2;

#[repr(C)]
struct Wrapper {
    magic: u32,
    version: u32,
    container: *const u8,
    /// In a device-linked program, the containers that went into the link, up to a null pointer.
    units: *const *const u8,
}

pub struct LoadedImage<'a> {
    /// To be linked together.
    pub containers: Vec<Container<'a>>,
    /// It came in the wrapper that nvcc's generated code registers with the runtime.
    pub wrapped: bool,
}

/// # Safety
/// `image` points to a wrapper, a container, a cubin or terminated text, which is as long as it states and lives for
/// `'a`.
pub unsafe fn image_at<'a>(image: *const u8) -> Result<LoadedImage<'a>> {
    // SAFETY: the caller's promise covers the wrapper and all that it points to.
    unsafe {
        if !starts_with(image, &WRAPPER_MAGIC) {
            return Ok(LoadedImage { containers: scan(measure(image)?)?, wrapped: false });
        }
        let wrapper = image.cast::<Wrapper>().read_unaligned();
        let mut containers = Vec::new();
        if wrapper.version == LINKED_WRAPPER_VERSION && !wrapper.units.is_null() {
            for unit in (0..).map(|index| *wrapper.units.add(index)).take_while(|unit| !unit.is_null()) {
                containers.extend(scan(measure(unit)?)?);
            }
        }
        if containers.is_empty() {
            containers = scan(measure(wrapper.container)?)?;
        }
        Ok(LoadedImage { containers, wrapped: true })
    }
}

/// Stops at the first difference, so it never passes the terminator of a short text.
unsafe fn starts_with(image: *const u8, magic: &[u8]) -> bool {
    // SAFETY: the magics hold no NUL, so a byte after a match exists in every kind of image.
    magic.iter().enumerate().all(|(index, &byte)| unsafe { *image.add(index) } == byte)
}

unsafe fn measure<'a>(image: *const u8) -> Result<&'a [u8]> {
    if image.is_null() {
        return Err(Error::UnknownFormat);
    }
    // SAFETY: the image is as long as its header states, or ends with a NUL.
    unsafe {
        let size = if starts_with(image, &container::MAGIC) {
            container::total_size(from_raw_parts(image, container::HEADER_BYTES))
        } else if starts_with(image, elf::MAGIC) {
            elf::total_size(from_raw_parts(image, elf::HEADER_BYTES))
        } else {
            return Ok(CStr::from_ptr(image.cast()).to_bytes());
        };
        let size = size.filter(|&size| size <= u32::MAX.into());
        let size = size.ok_or(Error::Fatbin { offset: 0, problem: "the stated size is impossible".into() })?;
        Ok(from_raw_parts(image, size as usize))
    }
}
