//! For build scripts: embeds a crate's kernel sources, and compiles them for the emulator.

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};

pub type Built<T = ()> = Result<T, Box<dyn Error>>;

/// Writes `header` as `header_name`, and `sources.rs`: an array of each source's name and text.
pub fn embed(kernels: &Path, out: &Path, header_name: &str, header: &str) -> Built {
    println!("cargo::rerun-if-changed={}", kernels.display());
    fs::write(out.join(header_name), header)?;
    let mut sources = vec![(header_name.to_owned(), out.join(header_name))];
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
    let table: String = sources.iter().map(entry).collect();
    Ok(fs::write(out.join("sources.rs"), format!("&[{table}]"))?)
}

/// Compiles kernels as host C++ whose accesses are checked, links them as `library`, and writes
/// `entries.rs` for [`Kernels::entries`](crate::Kernels::entries). `folders` starts with the core's
/// `kernels`, and ends with that of these.
#[cfg(feature = "emulator")]
pub fn emulate(
    library: &str,
    folders: &[&Path],
    out: &Path,
    kernels: &[crate::abi::KernelId],
) -> Built {
    let mut checked = cc::Build::new();
    checked.cpp(true).std("c++20").opt_level(2).debug(false).warnings(false);
    checked.includes(folders).include(out).flag("-xc++").flag("-fno-strict-aliasing");
    checked.flag("-include").flag(folders[0].join("emulator/cuda.h"));
    checked.flag("-fsanitize=kernel-address,alignment");
    println!("cargo::rerun-if-env-changed=PAGELIFT_FUZZ_BUILD");
    if std::env::var_os("PAGELIFT_FUZZ_BUILD").is_some() {
        checked.compiler("clang++").flag("-fsanitize-coverage=inline-8bit-counters,pc-table");
    }
    let is_clang = checked.get_compiler().is_like_clang();
    for option in ["asan-instrumentation-with-call-threshold=0", "asan-stack=0", "asan-globals=0"] {
        match is_clang {
            true => checked.flag("-mllvm").flag(format!("-{option}")),
            false => checked.flag("--param").flag(option),
        };
    }
    let modules = kernels.chunk_by(|a, b| a.module == b.module).map(|own| own[0].module);
    checked
        .files(modules.map(|module| folders[folders.len() - 1].join(module)))
        .try_compile(library)?;
    let entry = |crate::abi::KernelId { name, .. }: &_| {
        let declaration = format!("safe static {name}_emulated: pagelift_device::Entry;");
        format!("({name:?}, {{ unsafe extern \"C\" {{ {declaration} }} &{name}_emulated }}),")
    };
    Ok(fs::write(
        out.join("entries.rs"),
        format!("&[{}]", kernels.iter().map(entry).collect::<String>()),
    )?)
}
