//! What Rust and this crate's kernels share. The build script writes it to `pack_abi.cuh`.
#![allow(dead_code, reason = "a part is for the build script and the kernels")]

#[macro_use]
#[path = "../../../../src/abi/define.rs"]
pub mod define;

mod arguments;
pub mod kernel;
pub mod sequency;

pub use self::arguments::*;
pub use self::define::{Kernel, Ptr};
