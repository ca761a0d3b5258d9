//! The kernels that a crate brings to a device.

use std::ffi::c_void;

use crate::abi::KernelId;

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
#[derive(Debug)]
pub struct Kernels {
    pub sources: Sources,
    pub modules: &'static [&'static str],
    pub ids: &'static [KernelId],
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
            ids: $list::KERNELS,
            #[cfg(feature = "emulator")]
            entries: include!(concat!(env!("OUT_DIR"), "/entries.rs")),
            #[cfg(not(feature = "emulator"))]
            entries: &[],
        }
    };
}

impl Kernels {
    pub(crate) fn names_in(&self, module: &str) -> Vec<&'static str> {
        self.ids.iter().filter(|id| id.module == module).map(|id| id.name).collect()
    }
}
