//! Writes the header that Rust and CUDA share, embeds the kernel sources, and with the `emulator`
//! feature compiles them as host C++.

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
    #[cfg(feature = "emulator")]
    build::emulate("pagelift_kernels", &[&folder], &out, abi::kernel::KERNELS)?;
    Ok(())
}
