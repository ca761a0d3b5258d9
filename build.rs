//! Writes the header that Rust and CUDA share, embeds the kernel sources, and with the `emulator`
//! feature compiles them as host C++.

#[allow(dead_code, unused_imports, reason = "the library uses the rest")]
#[path = "src/abi/mod.rs"]
mod abi;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=kernels");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let kernels = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("kernels");
    fs::write(out.join("abi.cuh"), abi::header())?;
    fs::write(out.join("sources.rs"), source_table(&kernels, &out)?)?;
    #[cfg(feature = "emulator")]
    emulator::build(&kernels, &out)?;
    Ok(())
}

/// A Rust array of each CUDA source's include name and text.
fn source_table(kernels: &Path, out: &Path) -> Result<String, Box<dyn Error>> {
    let mut sources = vec![("abi.cuh".to_owned(), out.join("abi.cuh"))];
    for folder in fs::read_dir(kernels)? {
        let folder = folder?;
        for file in fs::read_dir(folder.path())? {
            let file = file?;
            if file.path().extension().is_some_and(|end| end == "cu" || end == "cuh") {
                let name =
                    format!("{}/{}", folder.file_name().display(), file.file_name().display());
                sources.push((name, file.path()));
            }
        }
    }
    sources.sort();
    let entry = |(name, path): &(String, PathBuf)| format!("({name:?}, include_str!({path:?})),");
    Ok(format!("&[{}]", sources.iter().map(entry).collect::<String>()))
}

#[cfg(feature = "emulator")]
mod emulator {
    use super::*;
    use crate::abi::kernel::{KERNELS, MODULES};

    pub fn build(kernels: &Path, out: &Path) -> Result<(), Box<dyn Error>> {
        let mut base = cc::Build::new();
        base.cpp(true).std("c++20").opt_level(2).debug(false).warnings(false);

        let mut checked = base.clone();
        checked.include(kernels).include(out).flag("-xc++").flag("-fno-strict-aliasing");
        checked.flag("-include").flag(kernels.join("emulator/cuda.h"));
        checked.flag("-fsanitize=kernel-address,alignment");
        println!("cargo::rerun-if-env-changed=PAGELIFT_FUZZ_BUILD");
        if env::var_os("PAGELIFT_FUZZ_BUILD").is_some() {
            checked.compiler("clang++").flag("-fsanitize-coverage=inline-8bit-counters,pc-table");
        }
        let is_clang = checked.get_compiler().is_like_clang();
        for option in
            ["asan-instrumentation-with-call-threshold=0", "asan-stack=0", "asan-globals=0"]
        {
            match is_clang {
                true => checked.flag("-mllvm").flag(format!("-{option}")),
                false => checked.flag("--param").flag(option),
            };
        }
        let objects = checked
            .files(MODULES.iter().map(|module| kernels.join(module)))
            .try_compile_intermediates()?;
        base.file(kernels.join("emulator/access.cpp"))
            .objects(objects)
            .try_compile("pagelift_kernels")?;

        let entry = |name| {
            format!(
                "({name:?}, {{ unsafe extern \"C\" {{ safe static {name}_emulated: Entry; }} &{name}_emulated }}),"
            )
        };
        let entries: String = KERNELS.iter().map(|kernel| entry(kernel.name)).collect();
        Ok(fs::write(out.join("entries.rs"), format!("&[{entries}]"))?)
    }
}
