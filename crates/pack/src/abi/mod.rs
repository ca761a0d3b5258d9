//! What Rust and this crate's kernels share. The build script writes it to `pack_abi.cuh`.
#![allow(dead_code, reason = "a part is for the build script and the kernels")]

mod arguments;
pub mod kernel;
pub mod sequency;

pub use self::arguments::*;
pub use pagelift_device::abi::{Kernel, Ptr};
