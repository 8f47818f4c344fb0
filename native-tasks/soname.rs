//! The build script of each compute library: it gets the soname that its package's name implies, and its symbols the
//! version of the same spelling.

fn main() {
    let package = std::env::var("CARGO_PKG_NAME").expect("Cargo sets it");
    let (name, major) = package.split_at(package.len() - 2);
    let soname = format!("lib{}.so.{major}", name.replace("lt", "Lt"));
    // Only GNU ld has `--default-symver`. `nodelete` keeps the code of queued tasks mapped after `dlclose`, and the
    // run path finds the driver beside the library.
    println!("cargo:rustc-cdylib-link-arg=-fuse-ld=bfd");
    println!("cargo:rustc-cdylib-link-arg=-Wl,-soname,{soname},--default-symver,-z,nodelete,-rpath,$ORIGIN");
    println!("cargo:rustc-env=MAJOR_VERSION={major}");
    println!("cargo:rerun-if-changed=Cargo.toml");
}
