//! Wraps the stand-ins' symbols and DWARF in an ELF file, and hands that to gdb through its JIT interface.

use super::StandIns;
use parking_lot::Mutex;

/// `struct jit_code_entry` of gdb's manual.
#[repr(C)]
struct Entry {
    next: *mut Entry,
    previous: *mut Entry,
    file: *const u8,
    size: u64,
}

/// `struct jit_descriptor`.
#[repr(C)]
struct Descriptor {
    version: u32,
    action: u32,
    relevant: *mut Entry,
    first: *mut Entry,
}

// gdb finds both by name. They are hidden, so that they never stand in for those of another JIT in the process.
std::arch::global_asm!(
    ".pushsection .text, \"ax\"",
    ".globl __jit_debug_register_code; .hidden __jit_debug_register_code; .type __jit_debug_register_code, %function",
    "__jit_debug_register_code: ret",
    ".popsection",
    ".pushsection .data, \"aw\"",
    ".globl __jit_debug_descriptor; .hidden __jit_debug_descriptor; .type __jit_debug_descriptor, %object",
    ".balign 8",
    "__jit_debug_descriptor: .long 1, 0; .quad 0, 0",
    ".popsection",
);

unsafe extern "C" {
    fn __jit_debug_register_code();
    static mut __jit_debug_descriptor: Descriptor;
}

pub fn register(file: Vec<u8>) {
    const REGISTER: u32 = 1;
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let (file, _turn) = (file.leak(), ONE_AT_A_TIME.lock());
    let descriptor = &raw mut __jit_debug_descriptor;
    // SAFETY: the lock keeps other threads off the descriptor and its entries, none of which is ever freed.
    unsafe {
        let next = (*descriptor).first;
        let entry = Entry { next, previous: std::ptr::null_mut(), file: file.as_ptr(), size: file.len() as u64 };
        let entry = Box::into_raw(Box::new(entry));
        if let Some(next) = next.as_mut() {
            next.previous = entry;
        }
        descriptor.write(Descriptor { version: 1, action: REGISTER, relevant: entry, first: entry });
        __jit_debug_register_code();
    }
}

/// A relocatable file whose text section has its final address and no contents.
pub fn write<'a>(code: &StandIns, names: impl Iterator<Item = &'a str>, dwarf: Vec<(&str, Vec<u8>)>) -> Vec<u8> {
    const HEADER_BYTES: usize = 64;
    const SYMBOL_BYTES: u64 = 24;
    const GLOBAL_FUNCTION_IN_TEXT: u64 = 0x12 << 32 | 1 << 48;
    const ALLOCATED_AND_EXECUTABLE: u64 = 6;
    let [program_bits, symbol_table, string_table, no_bits] = [1u64, 2, 3, 8];

    let mut strings = vec![0];
    let mut intern = |name: &str| {
        strings.extend(name.bytes().chain([0]));
        (strings.len() - name.len() - 1) as u64
    };
    let (text, mut symbols) = (code.all(), vec![[0; 3]]);
    let routines = names.enumerate().map(|(index, name)| (name, code.routine(index)));
    for (name, range) in routines.chain([("softwarp_run_to_next_line", code.asker())]) {
        symbols.push([intern(name) | GLOBAL_FUNCTION_IN_TEXT, range.start - text.start, range.end - range.start]);
    }
    let [text_name, symbols_name, strings_name] = [".text", ".symtab", ".strtab"].map(&mut intern);
    let dwarf: Vec<_> = dwarf.into_iter().map(|(name, bytes)| (intern(name), bytes)).collect();

    // A section's header is its name and type, flags, address, offset, size, link and info, alignment and entry size.
    let mut file = vec![0; HEADER_BYTES];
    let text = [text_name | no_bits << 32, ALLOCATED_AND_EXECUTABLE, text.start, 0, text.end - text.start, 0, 1, 0];
    let mut headers = vec![[0; 8], text];
    let mut add = |name: u64, kind: u64, bytes: &[u8], link: u64, entry_size: u64| {
        headers.push([name | kind << 32, 0, 0, file.len() as u64, bytes.len() as u64, link, 1, entry_size]);
        file.extend(bytes);
        file.resize(file.len().next_multiple_of(8), 0);
    };
    const STRINGS_INDEX: u16 = 2;
    add(strings_name, string_table, &strings, 0, 0);
    add(symbols_name, symbol_table, bytemuck::cast_slice(&symbols), u64::from(STRINGS_INDEX) | 1 << 32, SYMBOL_BYTES);
    dwarf.iter().for_each(|(name, bytes)| add(*name, program_bits, bytes, 0, 0));

    let (table, counts) = (file.len() as u64, [HEADER_BYTES as u16, 0, 0, 64, headers.len() as u16, STRINGS_INDEX]);
    file[..24].copy_from_slice(b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0\x01\0\x3e\0\x01\0\0\0");
    file[40..48].copy_from_slice(&table.to_le_bytes());
    file[52..HEADER_BYTES].copy_from_slice(bytemuck::cast_slice(&counts));
    file.extend(bytemuck::cast_slice::<_, u8>(&headers));
    file
}
