fn main() {
    // `nodelete` keeps the code of our threads mapped after `dlclose`. `-Bsymbolic` makes `cuGetProcAddress` hand out
    // our own functions even if the program defines the same names.
    println!("cargo:rustc-cdylib-link-arg=-Wl,-soname,libcuda.so.1,-z,nodelete,-Bsymbolic");
    println!("cargo:rerun-if-changed=build.rs");
}
