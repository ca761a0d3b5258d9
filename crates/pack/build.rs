//! Does for this crate's kernels what the core's build script does for its own.

#[allow(dead_code, reason = "the library uses the rest")]
#[path = "src/abi/arguments.rs"]
mod arguments;
#[allow(dead_code, reason = "the library uses the rest")]
#[path = "src/abi/kernel.rs"]
mod kernel;
#[path = "src/abi/sequency.rs"]
mod sequency;

use std::env;
use std::path::{Path, PathBuf};

// The modules above import from `crate::abi`.
use pagelift_device::{abi, build};

fn main() -> build::Built {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let folder = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("kernels");
    let parts = [arguments::declarations(), sequency::declarations(), kernel::declarations()];
    build::embed(&folder, &out, "pack_abi.cuh", &format!("#pragma once\n{}", parts.concat()))?;
    #[cfg(feature = "emulator")]
    {
        let core = PathBuf::from(env::var("DEP_PAGELIFT_KERNELS")?);
        println!("cargo::rerun-if-changed={}", core.display());
        std::fs::copy(env::var("DEP_PAGELIFT_HEADER")?, out.join("abi.cuh"))?;
        build::emulate("pagelift_pack_kernels", &[&core, &folder], &out, kernel::KERNELS)?;
    }
    Ok(())
}
