//! Names compiled kernels for `perf`, which looks for them in a file named after the process.

use ptx_jit::Program;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

pub fn announce(program: &Program) {
    let code = program.machine_code();
    let (path, name) = (format!("/tmp/perf-{}.map", std::process::id()), &program.info().name);
    let readable = cpp_demangle::Symbol::new(name).ok().and_then(|symbol| symbol.demangle(&Default::default()).ok());
    let line = format!("{:x} {:x} {}\n", code.as_ptr() as usize, code.len(), readable.as_ref().unwrap_or(name));
    let file =
        std::fs::File::options().append(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW).open(&path);
    if let Err(error) = file.and_then(|mut file| file.write_all(line.as_bytes())) {
        crate::report(&format!("cannot write {path} ({error}), so perf will not name kernels"));
    }
}
