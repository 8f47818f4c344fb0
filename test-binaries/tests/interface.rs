//! Holds our libraries' symbols and struct layouts to NVIDIA's.

use cuda_abi::Layout;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use test_binaries::{Toolkit, dist, succeed, toolchain_part};

/// With their versions.
fn symbols(library: &Path) -> BTreeSet<String> {
    let output = Command::new("nm")
        .args(["--dynamic", "--defined-only", "--format=just-symbols"])
        .arg(library)
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().lines().map(String::from).collect()
}

fn assert_same_symbols(folder: &Path, soname: &str) {
    let (theirs, ours) = (symbols(&folder.join(soname)), symbols(&dist().join("lib").join(soname)));
    let [missing, extra] = [&theirs - &ours, &ours - &theirs];
    assert!(missing.is_empty() && extra.is_empty(), "{soname} lacks {missing:?}, and should not have {extra:?}");
}

/// Compiles an assertion for each size and offset. The first folder's headers count; the others fill gaps.
fn assert_same_layouts(name: &str, header: &str, folders: &[PathBuf], layouts: &[Layout]) {
    let mut text = format!("#include <stddef.h>\n#include <{header}>\n");
    for (spelling, size, fields, offsets) in layouts {
        text += &format!("_Static_assert(sizeof({spelling}) == {size}, \"\");\n");
        for (field, offset) in fields.split(' ').zip(*offsets).filter(|(field, _)| *field != "-") {
            text += &format!("_Static_assert(offsetof({spelling}, {field}) == {offset}, \"\");\n");
        }
    }
    let source = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}.c"));
    std::fs::write(&source, text).unwrap();
    let mut command = Command::new("gcc");
    command.args(["-fsyntax-only", "-D__CUDA_API_VERSION_INTERNAL", "-D__CUDART_API_VERSION_INTERNAL"]);
    succeed(folders.iter().fold(&mut command, |command, folder| command.arg("-I").arg(folder)).arg(source));
}

fn headers(libraries: &Path) -> [PathBuf; 2] {
    [libraries, &Toolkit::Cuda13.folders().1].map(|folder| folder.join("../include"))
}

fn assert_same_runtime(libraries: &Path, soname: &str, layouts: &[Layout]) {
    assert_same_symbols(libraries, soname);
    assert_same_layouts(soname, "cuda_runtime_api.h", &headers(libraries), layouts);
}

#[test]
fn runtime_13() {
    assert_same_runtime(&Toolkit::NewestRuntime.folders().1, "libcudart.so.13", cuda_abi::runtime13::LAYOUTS);
}

#[test]
fn runtime_of_nvcc_12() {
    assert_same_runtime(&Toolkit::Cuda12.folders().1, "libcudart.so.12", cuda_abi::runtime12::LAYOUTS);
}

#[test]
fn runtime_11() {
    let libraries = toolchain_part("runtime-11.8").join("nvidia/cuda_runtime/lib");
    assert_same_runtime(&libraries, "libcudart.so.11.0", cuda_abi::runtime11::LAYOUTS);
}

#[test]
fn driver_layouts() {
    assert_same_layouts("driver", "cuda.h", &headers(&Toolkit::NewestRuntime.folders().1), cuda_abi::driver::LAYOUTS);
}

/// NVIDIA's link stubs are older than our lists, so we may have more. They come through micromamba, like nvcc 12.
#[test]
fn driver_and_nvml_symbols_like_nvcc_12() {
    let stubs = toolchain_part("stubs").join("targets/x86_64-linux/lib/stubs");
    for (name, prefixes) in
        [("libcuda.so", &["cu", "softwarp", "nvrtc", "nvJitLink", "__nvJitLink"][..]), ("libnvidia-ml.so", &["nvml"])]
    {
        let ours = symbols(&dist().join("lib").join(name));
        assert_eq!(&symbols(&stubs.join(name)) - &ours, BTreeSet::new(), "{name} lacks these");
        let foreign = |symbol: &&String| !prefixes.iter().any(|prefix| symbol.starts_with(prefix));
        assert_eq!(ours.iter().find(foreign), None);
    }
}
