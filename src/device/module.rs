//! Kernels that another crate of this repository brings to a device.

use std::ffi::c_void;

/// Each source's include name and text.
pub type Sources = &'static [(&'static str, &'static str)];

/// `EmulatedKernel` of kernels/emulator/cuda.h.
#[repr(C)]
#[derive(Debug)]
pub struct Entry {
    pub run: unsafe extern "C" fn(args: *const c_void, shared: *mut c_void),
    pub shared_bytes: usize,
}

pub type Entries = &'static [(&'static str, &'static Entry)];

/// A source file. Its name and its kernels' are not those of any other.
#[derive(Debug, Clone)]
pub struct Module {
    pub name: &'static str,
    pub kernels: Vec<&'static str>,
    /// Those that it needs besides this crate's.
    pub sources: Sources,
    /// Empty in a build without the emulator.
    pub entries: Entries,
}
