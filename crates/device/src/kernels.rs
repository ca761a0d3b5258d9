//! The kernels that a crate brings to a device.

use std::ffi::c_void;
use std::fmt;

use crate::abi::KernelId;
use crate::cuda::Binaries;

/// Each source's include name and text.
pub type Sources = &'static [(&'static str, &'static str)];

/// `EmulatedKernel` of kernels/emulator/cuda.h.
#[repr(C)]
#[derive(Debug)]
pub struct Entry {
    pub run: unsafe extern "C" fn(args: *const c_void, shared: *mut c_void),
    pub shared_bytes: usize,
}

/// No two crates have a module or a kernel of one name.
#[derive(Default)]
pub struct Kernels {
    pub sources: Sources,
    pub modules: &'static [&'static str],
    /// Small kernels that nearly all work needs. A card loads them while it is opened, which shows that
    /// NVRTC knows it, and each of the others when it is prepared or first launched.
    pub common: &'static [KernelId],
    pub ids: &'static [KernelId],
    /// There are none unless the build script has precompiled them.
    pub binaries: Binaries,
    /// By name. There are none in a build without the emulator.
    pub entries: &'static [(&'static str, &'static Entry)],
}

/// The calling crate's [`Kernels`], from what its build script wrote and the module that lists them.
/// That crate has an `emulator` feature of its own.
#[macro_export]
macro_rules! include_kernels {
    ($list:ident) => {
        $crate::Kernels {
            sources: include!(concat!(env!("OUT_DIR"), "/sources.rs")),
            modules: $list::MODULES,
            common: &[],
            ids: $list::KERNELS,
            binaries: &[],
            #[cfg(feature = "emulator")]
            entries: include!(concat!(env!("OUT_DIR"), "/entries.rs")),
            #[cfg(not(feature = "emulator"))]
            entries: &[],
        }
    };
}

/// The sources and binaries would fill megabytes.
impl fmt::Debug for Kernels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kernels").field("modules", &self.modules).finish_non_exhaustive()
    }
}
