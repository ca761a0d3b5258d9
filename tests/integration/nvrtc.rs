//! Every kernel compiles for the oldest card, for Hopper and for the newest.

use pagelift::internal::{MODULES, Nvrtc};
use rayon::prelude::*;

#[test]
#[ignore = "it needs NVRTC, and takes a minute; CI runs it"]
fn every_kernel_compiles() {
    let nvrtc = Nvrtc::find(u32::MAX).unwrap();
    let newest = if nvrtc.version().unwrap() >= (12, 8) { 120 } else { 90 };
    for architecture in [75, 90, 120].into_iter().filter(|&architecture| architecture <= newest) {
        MODULES.par_iter().for_each(|module| {
            let binary = nvrtc.compile(module, architecture).unwrap();
            assert!(binary.starts_with(b"\x7fELF"), "{module} for sm_{architecture}");
        });
    }
}
