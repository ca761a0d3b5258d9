//! Writes the header that Rust and CUDA share, embeds the kernel sources, and with the `emulator`
//! feature compiles them as host C++.

#[allow(dead_code, unused_imports, reason = "the library uses the rest")]
#[path = "../src/abi/mod.rs"]
mod abi;
mod kernels;

use std::env;
use std::path::{Path, PathBuf};

fn main() -> kernels::Built {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let folder = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("kernels");
    kernels::embed(&folder, &out, "abi.cuh", &abi::header())?;
    #[cfg(feature = "emulator")]
    {
        use abi::kernel::{KERNELS, MODULES};
        let modules = MODULES.iter().map(|module| folder.join(module));
        kernels::host_compiler()
            .file(folder.join("emulator/access.cpp"))
            .objects(kernels::emulate(&[&folder, &out], modules)?)
            .try_compile("pagelift_kernels")?;
        kernels::list_entries(&out, KERNELS.iter().map(|kernel| kernel.name))?;
    }
    Ok(())
}
