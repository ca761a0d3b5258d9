//! Writes the header that Rust and CUDA share, and embeds the kernel sources. The feature
//! `precompiled` compiles them for cards, and `emulator` as host C++.

#[allow(dead_code, unused_imports, reason = "the library uses the rest")]
#[path = "src/abi/mod.rs"]
mod abi;

use std::env;
use std::path::{Path, PathBuf};

use pagelift_device::build;

fn main() -> build::Built {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let folder = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("kernels");
    build::embed(&folder, &out, "abi.cuh", &abi::header())?;
    // The build scripts of crates whose kernels include ours find them by these.
    println!("cargo::metadata=kernels={}", folder.display());
    println!("cargo::metadata=header={}", out.join("abi.cuh").display());
    if cfg!(feature = "precompiled") {
        build::precompile(&folder, &out, "abi.cuh", abi::kernel::MODULES)?;
    }
    #[cfg(feature = "emulator")]
    build::emulate("pagelift_kernels", &[&folder], &out, abi::kernel::KERNELS)?;
    Ok(())
}
