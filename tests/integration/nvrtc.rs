//! Every kernel compiles for the oldest card, for Hopper and for the newest.

use pagelift::internal::KERNELS;
use pagelift_device::Kernels;
use pagelift_device::cuda::{KernelCache, Nvrtc, Target};
use rayon::prelude::*;

#[test]
#[ignore = "it needs NVRTC, and takes a minute; CI runs it"]
fn every_kernel_compiles() {
    let nvrtc = Nvrtc::find(u32::MAX).unwrap();
    let newest = if nvrtc.version().unwrap() >= (12, 8) { 120 } else { 90 };
    for architecture in [75, 90, 120].into_iter().filter(|&architecture| architecture <= newest) {
        KERNELS.modules.par_iter().for_each(|&module| {
            let binary = nvrtc.compile(module, &[KERNELS.sources], architecture).unwrap();
            assert!(binary.starts_with(b"\x7fELF"), "{module} for sm_{architecture}");
        });
    }
}

#[test]
#[ignore = "it needs NVRTC; CI runs it"]
fn a_kernel_compiles_without_the_others_of_its_module() {
    let ids = Vec::from_iter(KERNELS.ids.iter().filter(|id| id.module == "lz/snappy.cu"));
    let wanted = **ids.iter().find(|id| id.name == "snappy_stitch").unwrap();
    let binary = Nvrtc::find(u32::MAX).unwrap().compile(wanted, &[KERNELS.sources], 90).unwrap();
    let text = String::from_utf8_lossy(&binary);
    for id in ids {
        for symbol in [format!("\0{}\0", id.name), format!("\0{}_shared_bytes\0", id.name)] {
            assert_eq!(text.contains(&symbol), *id == wanted, "{symbol:?}");
        }
    }
}

#[test]
#[ignore = "it needs NVRTC; CI runs it"]
fn a_corrupt_cache_entry_is_rebuilt() {
    let root = tempfile::tempdir().unwrap();
    let binary = || {
        KernelCache::under(Some(root.path().into()), &KERNELS, 90)
            .binary(KERNELS.modules[0])
            .unwrap()
    };
    let compiled = binary();
    let entry =
        glob::glob(&format!("{}/*/*.bin", root.path().display())).unwrap().next().unwrap().unwrap();
    let stored = std::fs::read(&entry).unwrap();
    for corrupt in
        [&[][..], &stored[..stored.len() / 2], &[&stored[..99], b"junk", &stored[103..]].concat()]
    {
        std::fs::write(&entry, corrupt).unwrap();
        assert!(binary() == compiled && std::fs::read(&entry).unwrap() == stored);
    }
}

#[test]
#[ignore = "it needs NVRTC; CI runs it"]
fn a_precompiled_module_is_used_until_the_driver_refuses_it() {
    const MODULE: &str = "batch/describe.cu";
    let binaries = &[(MODULE, Target::Cubin(80), b"precompiled" as &[u8])];
    let kernels = Box::leak(Box::new(Kernels { binaries: binaries.to_vec().leak(), ..KERNELS }));
    let root = tempfile::tempdir().unwrap();
    let cache = |architecture| KernelCache::under(Some(root.path().into()), kernels, architecture);
    assert_eq!(cache(86).binary(MODULE).unwrap(), b"precompiled");
    assert_eq!((cache(75).compiled(MODULE), cache(90).compiled(MODULE)), (None, None));

    let driver = |binary: &[u8]| match binary {
        b"precompiled" => Err(pagelift_device::Error::Device("refused".into())),
        _ => Ok(()),
    };
    cache(86).load(MODULE, b"precompiled", driver).unwrap();
    assert!(cache(86).compiled(MODULE).unwrap().starts_with(b"\x7fELF"));
}
