//! For build scripts: embeds a crate's kernel sources, and compiles them for cards or the emulator.

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use crate::Sources;
use crate::cuda::{Nvrtc, TARGETS, Target};

pub type Built<T = ()> = Result<T, Box<dyn Error + Send + Sync>>;

/// Writes `header` as `header_name`, and `sources.rs`: an array of each source's name and text.
pub fn embed(kernels: &Path, out: &Path, header_name: &str, header: &str) -> Built {
    println!("cargo::rerun-if-changed={}", kernels.display());
    fs::write(out.join(header_name), header)?;
    let entry = |(name, path): &(String, PathBuf)| format!("({name:?}, include_str!({path:?})),");
    let table: String = list_sources(kernels, out, header_name)?.iter().map(entry).collect();
    Ok(fs::write(out.join("sources.rs"), format!("&[{table}]"))?)
}

/// Each source's include name and path.
fn list_sources(kernels: &Path, out: &Path, header_name: &str) -> Built<Vec<(String, PathBuf)>> {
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
    Ok(sources)
}

/// Compiles the modules whose sources [`embed`] has written, for all [`TARGETS`], and writes
/// `binaries.rs` for [`Kernels::binaries`](crate::Kernels::binaries).
pub fn precompile(
    kernels: &Path,
    out: &Path,
    header_name: &str,
    modules: &[&'static str],
) -> Built {
    println!("cargo::rerun-if-env-changed=PAGELIFT_NVRTC");
    // A driver for CUDA 12 cannot load the work of NVRTC 13, and 12.8 is the first to know sm_120.
    let is_suitable = |nvrtc: &Nvrtc| matches!(nvrtc.version(), Ok((12, 8..)));
    let nvrtc = Nvrtc::find(12).ok().filter(is_suitable).ok_or(
        "the feature `precompiled` needs NVRTC 12.8 or a later 12.x; run \
         `pip install 'nvidia-cuda-nvrtc-cu12>=12.8'`, or set PAGELIFT_NVRTC to its path",
    )?;
    let mut sources = Vec::new();
    for (name, path) in list_sources(kernels, out, header_name)? {
        sources.push((&*name.leak(), &*fs::read_to_string(path)?.leak()));
    }
    let sources: Sources = sources.leak();
    let compile = |(module, target): (&'static str, Target)| {
        // Line information would take most of a binary.
        let binary = nvrtc.compile_for(target, module.into(), &[sources], &[])?;
        let path = out.join(format!("{}.{target:?}", module.replace('/', "-")));
        fs::write(&path, binary)?;
        let target = format!("pagelift_device::cuda::Target::{target:?}");
        Ok(format!("({module:?}, {target}, include_bytes!({path:?})),"))
    };
    let cases: Vec<_> =
        modules.iter().flat_map(|&module| TARGETS.map(|target| (module, target))).collect();
    let table = cases.into_par_iter().map(compile).collect::<Built<String>>()?;
    Ok(fs::write(out.join("binaries.rs"), format!("&[{table}]"))?)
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
        if is_clang {
            checked.flag("-mllvm").flag(format!("-{option}"))
        } else {
            checked.flag("--param").flag(option)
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
