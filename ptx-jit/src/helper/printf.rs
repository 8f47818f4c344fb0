//! Device `printf`. As in CUDA, the host's C library formats each number.

use super::{HelperCall, Outcome};
use crate::ir::Space;
use crate::runtime::{BlockMemory, LaneFault};
use std::ffi::{CString, c_char};

/// The most that a width or precision counts for, so that a wild one cannot exhaust memory.
const WIDEST_FIELD: usize = 1 << 20;

/// Up to the NUL, or `most` bytes. A null pointer reads as `(null)`.
pub fn read_string(memory: &mut BlockMemory, lane: usize, address: u64, most: usize) -> Result<Vec<u8>, LaneFault> {
    if address == 0 {
        return Ok(b"(null)".into());
    }
    let (mut text, mut byte) = (Vec::new(), [0]);
    while text.len() < most {
        memory.read(lane, Space::Generic, address.wrapping_add(text.len() as u64), 1, &mut byte)?;
        if byte == [0] {
            break;
        }
        text.extend(byte);
    }
    Ok(text)
}

enum Number {
    Int(i32),
    Long(i64),
    Double(f64),
}

/// `specification` must hold one conversion, which takes `number`'s type.
fn format_number(specification: String, number: Number, into: &mut Vec<u8>) {
    let Ok(specification) = CString::new(specification) else { return };
    let format = |buffer: *mut c_char, size| {
        // SAFETY: `buffer` has room for `size` bytes, and `Printer::conversion` builds the specification from checked
        // parts, with one conversion of the argument's type.
        let length = unsafe {
            match number {
                Number::Int(value) => libc::snprintf(buffer, size, specification.as_ptr(), value),
                Number::Long(value) => libc::snprintf(buffer, size, specification.as_ptr(), value),
                Number::Double(value) => libc::snprintf(buffer, size, specification.as_ptr(), value),
            }
        };
        length.max(0) as usize
    };
    let (start, length) = (into.len(), format(std::ptr::null_mut(), 0));
    into.resize(start + length + 1, 0);
    format(into[start..].as_mut_ptr().cast(), length + 1);
    into.pop();
}

struct Printer<'a, 'b> {
    memory: &'a mut BlockMemory<'b>,
    lane: usize,
    /// What is left of the format.
    format: &'a [u8],
    next_argument: u64,
    argument_count: u32,
    output: Vec<u8>,
}

impl<'a> Printer<'a, '_> {
    /// Arguments are naturally aligned.
    fn argument(&mut self, size: usize) -> Result<u64, LaneFault> {
        let (address, mut bytes) = (self.next_argument.checked_next_multiple_of(size as u64).unwrap_or(0), [0; 8]);
        self.memory.read(self.lane, Space::Generic, address, 1, &mut bytes[..size])?;
        crate::check::watch::note_local_use(self.memory, self.lane, address);
        self.next_argument = address.wrapping_add(size as u64);
        self.argument_count += 1;
        Ok(u64::from_le_bytes(bytes))
    }

    fn take_while(&mut self, wanted: impl Fn(&u8) -> bool) -> &'a [u8] {
        let taken;
        (taken, self.format) = self.format.split_at(self.format.iter().take_while(|byte| wanted(byte)).count());
        taken
    }

    fn eat(&mut self, byte: u8) -> bool {
        self.format.strip_prefix(&[byte]).map(|rest| self.format = rest).is_some()
    }

    /// A width or precision.
    fn count(&mut self) -> Result<i32, LaneFault> {
        if self.eat(b'*') {
            return Ok(self.argument(4)? as i32);
        }
        let digits = self.take_while(u8::is_ascii_digit).iter();
        Ok(digits.fold(0i32, |count, digit| count.saturating_mul(10).saturating_add((digit - b'0').into())))
    }

    /// What follows a `%`.
    fn conversion(&mut self) -> Result<(), LaneFault> {
        let start = self.format;
        let mut flags = String::from_utf8_lossy(self.take_while(|byte| b"#0- +".contains(byte))).into_owned();
        let width = self.count()?;
        flags.extend((width < 0).then_some('-'));
        let width = (width.unsigned_abs() as usize).min(WIDEST_FIELD);
        let precision = if self.eat(b'.') { usize::try_from(self.count()?).ok() } else { None };
        let length = self.take_while(|byte| b"hlLzjt".contains(byte));
        let letter = self.format.split_off_first().copied().unwrap_or(0);
        let (length, number) = match (letter, length) {
            (b'd' | b'i' | b'o' | b'u' | b'x' | b'X', b"" | b"h" | b"hh") => {
                (&"hh"[..length.len()], Number::Int(self.argument(4)? as i32))
            }
            (b'd' | b'i' | b'o' | b'u' | b'x' | b'X', _) => ("ll", Number::Long(self.argument(8)? as i64)),
            (b'c', _) => ("", Number::Int(self.argument(4)? as i32)),
            (b'p', _) => ("", Number::Long(self.argument(8)? as i64)),
            (b'e' | b'E' | b'f' | b'F' | b'g' | b'G' | b'a' | b'A', _) => {
                ("", Number::Double(f64::from_bits(self.argument(8)?)))
            }
            (b's', _) => {
                let address = self.argument(8)?;
                let text = read_string(self.memory, self.lane, address, precision.unwrap_or(usize::MAX))?;
                let padding = vec![b' '; width.saturating_sub(text.len())];
                self.output.extend(if flags.contains('-') { [text, padding] } else { [padding, text] }.concat());
                return Ok(());
            }
            _ => {
                self.output.push(b'%');
                if letter != b'%' {
                    self.output.extend(&start[..start.len() - self.format.len()]);
                }
                return Ok(());
            }
        };
        let width = if width > 0 { width.to_string() } else { String::new() };
        let precision = precision.map(|precision| format!(".{}", precision.min(WIDEST_FIELD))).unwrap_or_default();
        format_number(format!("%{flags}{width}{precision}{length}{}", char::from(letter)), number, &mut self.output);
        Ok(())
    }
}

/// The result is the number of arguments, or -1 for a null format.
pub fn print(call: &mut HelperCall, lane: usize) -> Outcome {
    let (format, next_argument) = (call.wide(0, lane), call.wide(2, lane));
    if format == 0 {
        call.results[0][lane] = u32::MAX;
        return Ok(());
    }
    let format = &read_string(call.memory, lane, format, usize::MAX)?;
    let mut printer =
        Printer { memory: call.memory, lane, format, next_argument, argument_count: 0, output: Vec::new() };
    loop {
        let plain = printer.take_while(|&byte| byte != b'%');
        printer.output.extend(plain);
        if !printer.eat(b'%') {
            break;
        }
        printer.conversion()?;
    }
    printer.memory.launch.host.print(&printer.output);
    call.results[0][lane] = printer.argument_count;
    Ok(())
}
