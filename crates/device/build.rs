//! With the `emulator` feature, compiles the checks that emulated kernels call.

fn main() {
    println!("cargo::rerun-if-changed=src/emulator/access.cpp");
    #[cfg(feature = "emulator")]
    cc::Build::new()
        .cpp(true)
        .std("c++20")
        .opt_level(2)
        .file("src/emulator/access.cpp")
        .compile("pagelift_access");
}
