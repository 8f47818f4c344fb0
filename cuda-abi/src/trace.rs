//! `SOFTWARP_TRACE`: one line for each call, with its arguments as they are when it returns, and its result.
//!
//! A format is a letter and then a size or a key into the generated table, with a `*` in front for a pointer to such
//! a value. The letters stand for unsigned, signed, hexadecimal, float, string, enumeration and record.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::sync::{LazyLock, Mutex, PoisonError};

const LONGEST_STRING: usize = 1024;
const MOST_WORDS: usize = 16;
/// The runtime looks up every function as it starts, which would bury the program's calls.
const LOOK_UP: &str = "cuGetProcAddress";

static TABLE: LazyLock<HashMap<&str, &str>> =
    LazyLock::new(|| include_str!("generated/formats.tsv").lines().filter_map(|line| line.split_once('\t')).collect());

/// The names of kernels, by the handles that calls have given for them.
static KERNELS: Mutex<BTreeMap<u64, String>> = Mutex::new(BTreeMap::new());

thread_local!(static KERNEL_ARGUMENTS: Cell<Option<String>> = const { Cell::new(None) });

#[inline]
pub fn is_on() -> bool {
    static IS_ON: LazyLock<bool> =
        LazyLock::new(|| std::env::var("SOFTWARP_TRACE").is_ok_and(|text| text.trim() == "1"));
    *IS_ON
}

/// Reads through the system, since a pointer that the call had no use for may be wild.
fn read(address: u64, into: &mut [u8]) -> Option<()> {
    let local = libc::iovec { iov_base: into.as_mut_ptr().cast(), iov_len: into.len() };
    let remote = libc::iovec { iov_base: address as _, ..local };
    // SAFETY: it writes only to `into`, and the system checks the source.
    (unsafe { libc::process_vm_readv(libc::getpid(), &local, 1, &remote, 1, 0) } == into.len() as isize).then_some(())
}

fn read_number(address: u64, size: usize) -> Option<u64> {
    let mut bytes = [0; 8];
    read(address, bytes.get_mut(..size)?).map(|()| u64::from_le_bytes(bytes))
}

fn read_string(address: u64) -> Option<String> {
    read_number(address, 1)?;
    let bytes = (address..).map_while(|address| read_number(address, 1)).take(LONGEST_STRING).map(|byte| byte as u8);
    Some(String::from_utf8_lossy(&bytes.take_while(|&byte| byte != 0).collect::<Vec<_>>()).into())
}

fn items(key: &str) -> impl Iterator<Item = (&'static str, &'static str)> + use<> {
    TABLE.get(key).copied().into_iter().flat_map(|line| line.split(' ')).filter_map(|item| item.split_once(':'))
}

fn enumerator(key: &str, value: u32) -> String {
    let found = items(key).find(|(number, _)| number.parse::<i64>().is_ok_and(|number| number as u32 == value));
    found.map_or_else(|| value.to_string(), |(_, name)| name.into())
}

struct Decoder<'a> {
    kernels: &'a BTreeMap<u64, String>,
    /// After a failure, pointers to numbers are not followed: those are mostly outputs, and unwritten.
    has_failed: bool,
    /// The kernel that an argument names.
    kernel: Option<String>,
}

impl Decoder<'_> {
    fn show(&mut self, format: &str, address: u64) -> Option<String> {
        let (letter, rest) = format.split_at_checked(1)?;
        let number = || read_number(address, rest.parse().ok()?);
        Some(match letter {
            "*" => {
                let pointer = read_number(address, 8)?;
                let target = (!self.has_failed || rest.starts_with('r')).then(|| self.show(rest, pointer)).flatten();
                target.map_or_else(|| format!("{pointer:#x}"), |target| format!("&{target}"))
            }
            "u" => number()?.to_string(),
            "i" if rest == "8" => (number()? as i64).to_string(),
            "i" => (number()? as i32).to_string(),
            "f" if rest == "8" => f64::from_bits(number()?).to_string(),
            "f" => f32::from_bits(number()? as u32).to_string(),
            "x" => match self.kernels.get(&number()?) {
                Some(name) => format!("{:#x} <{}>", number()?, self.kernel.insert(name.clone())),
                None => format!("{:#x}", number()?),
            },
            "s" => match read_string(number()?) {
                Some(text) => format!("{:?}", self.kernel.insert(text)),
                None => format!("{:#x}", number()?),
            },
            "e" => enumerator(rest, read_number(address, 4)? as u32),
            _ => {
                let field = |(name, place): (&str, &str)| {
                    let (offset, format) = place.split_once(':')?;
                    Some(format!("{name}={}", self.show(format, address.wrapping_add(offset.parse().ok()?))?))
                };
                format!("{{{}}}", items(rest).map(field).collect::<Option<Vec<_>>>()?.join(", "))
            }
        })
    }
}

/// PTX knows only widths, so 64-bit integers show as pointers do, and structures as words.
fn show_kernel_argument((bytes, is_float): (&[u8], bool)) -> String {
    let number = |bytes: &[u8]| bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte));
    match (bytes.len(), is_float) {
        (4, true) => format!("{:?}", f32::from_bits(number(bytes) as u32)),
        (8, true) => format!("{:?}", f64::from_bits(number(bytes))),
        (..=4, _) => (number(bytes) as i32).to_string(),
        (..=8, _) => format!("{:#x}", number(bytes)),
        (size, _) => {
            let words = bytes.chunks(if size.is_multiple_of(8) { 8 } else { 4 });
            let more = (words.len() > MOST_WORDS).then(|| "...".into());
            let shown: Vec<_> = words.take(MOST_WORDS).map(|word| format!("{:#x}", number(word))).chain(more).collect();
            format!("{{{}}}", shown.join(", "))
        }
    }
}

/// For the line of the call in progress: the bytes of each, and whether it is a float.
#[cold]
pub fn note_kernel_arguments<'a>(arguments: impl Iterator<Item = (&'a [u8], bool)>) {
    let shown = arguments.map(show_kernel_argument).collect::<Vec<_>>().join(", ");
    let _ = KERNEL_ARGUMENTS.try_with(|noted| noted.set(Some(shown)));
}

/// `function` names the signature, and `arguments` holds the address of each argument.
#[cold]
pub fn print(symbol: &str, function: &str, arguments: &[*const ()], status: u32) {
    if symbol.starts_with(LOOK_UP) {
        return;
    }
    let mut kernels = KERNELS.lock().unwrap_or_else(PoisonError::into_inner);
    let mut decoder = Decoder { kernels: &kernels, has_failed: status != 0, kernel: None };
    let show =
        |((name, format), &address)| format!("{name}={}", decoder.show(format, address as u64).unwrap_or("?".into()));
    let mut shown: Vec<_> = items(function).zip(arguments).map(show).collect();
    shown.extend(
        KERNEL_ARGUMENTS.try_with(Cell::take).ok().flatten().map(|arguments| format!("arguments=({arguments})")),
    );
    let gives_kernel = status == 0 && ["GetFunction", "GetKernel"].iter().any(|end| function.ends_with(end));
    if let (Some(name), Some(&output)) = (decoder.kernel.filter(|_| gives_kernel), arguments.first()) {
        let symbol = cpp_demangle::Symbol::new(&name).ok().filter(|_| name.starts_with("_Z"));
        let name = symbol.and_then(|symbol| symbol.demangle(&Default::default()).ok()).unwrap_or(name.clone());
        let handle = read_number(output as u64, 8).and_then(|pointer| read_number(pointer, 8));
        kernels.extend(handle.map(|handle| (handle, name.replace(char::is_control, " "))));
    }
    let result = enumerator(if function.contains("cuda") { "cudaError" } else { "cudaError_enum" }, status);
    write_line(symbol, &shown, &result);
}

fn write_line(symbol: &str, arguments: &[String], result: &str) {
    // SAFETY: the call has no preconditions. glibc 2.28 has no wrapper for it.
    let thread = unsafe { libc::syscall(libc::SYS_gettid) };
    let line = format!("softwarp: [{thread}] {symbol}({}) = {result}\n", arguments.join(", "));
    let _ = std::io::stderr().write_all(line.as_bytes());
}

/// For libraries that have no formats. Their arguments are all numbers and pointers.
#[cold]
pub fn print_plain(symbol: &str, arguments: &[&dyn Traced], status: u32) {
    let shown: Vec<_> = arguments.iter().map(|value| value.show()).collect();
    write_line(symbol, &shown, &status.to_string());
}

pub trait Traced {
    fn show(&self) -> String;
}

macro_rules! traced {
    ($($type:ty: $format:literal),*) => {$(
        impl Traced for $type {
            fn show(&self) -> String {
                format!($format, self)
            }
        }
    )*};
}
traced!(u64: "{:#x}", usize: "{}", u32: "{}", i32: "{}", i64: "{}", f32: "{}", f64: "{}");

impl<T> Traced for crate::Ptr<T> {
    fn show(&self) -> String {
        self.address().show()
    }
}

/// Traces a call through [`print_plain`], and gives its status.
#[macro_export]
macro_rules! trace_plain {
    ($symbol:ident($($argument:ident),*) = $status:ident) => {{
        if $crate::trace::is_on() {
            $crate::trace::print_plain(stringify!($symbol), &[$(&$argument),*], $status);
        }
        $status
    }};
}
