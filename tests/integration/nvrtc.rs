//! Every kernel compiles for the oldest card, for Hopper and for the newest.

use pagelift::internal::KERNELS;
use pagelift_device::cuda::{KernelCache, Nvrtc};
use rayon::prelude::*;

#[test]
#[ignore = "it needs NVRTC, and takes a minute; CI runs it"]
fn every_kernel_compiles() {
    let nvrtc = Nvrtc::find(u32::MAX).unwrap();
    let newest = if nvrtc.version().unwrap() >= (12, 8) { 120 } else { 90 };
    for architecture in [75, 90, 120].into_iter().filter(|&architecture| architecture <= newest) {
        KERNELS.modules.par_iter().for_each(|module| {
            let binary = nvrtc.compile(module, &[KERNELS.sources], architecture).unwrap();
            assert!(binary.starts_with(b"\x7fELF"), "{module} for sm_{architecture}");
        });
    }
}

#[test]
#[ignore = "it needs NVRTC; CI runs it"]
fn a_corrupt_cache_entry_is_rebuilt() {
    let root = tempfile::tempdir().unwrap();
    let binary = || {
        KernelCache::under(Some(root.path().into()), KERNELS.sources, 90)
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
