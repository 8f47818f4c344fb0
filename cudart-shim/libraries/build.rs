//! Gives a library the soname that its package's name implies, and its symbols the version of the same spelling.

fn main() {
    let major = std::env::var("CARGO_PKG_NAME").expect("Cargo sets it").replace("cudart", "");
    let soname = format!("libcudart.so.{major}{}", if major == "11" { ".0" } else { "" });
    // Only GNU ld has `--default-symver`. The run path finds our driver when the library is opened by its path.
    println!("cargo:rustc-cdylib-link-arg=-fuse-ld=bfd");
    println!("cargo:rustc-cdylib-link-arg=-Wl,-soname,{soname},--default-symver,-z,nodelete,-Bsymbolic");
    println!("cargo:rustc-cdylib-link-arg=-Wl,--enable-new-dtags,-rpath,$ORIGIN");
    println!("cargo:rustc-check-cfg=cfg(major, values(\"11\", \"12\", \"13\"))");
    println!("cargo:rustc-cfg=major=\"{major}\"");
    println!("cargo:rustc-env=MAJOR={major}");
    println!("cargo:rerun-if-changed=../build.rs");
}
