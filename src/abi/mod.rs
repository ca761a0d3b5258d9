//! What Rust and CUDA share, defined once.
//!
//! The build script compiles this module too, and writes [`header`] to the `abi.cuh` that every kernel
//! includes. It therefore imports nothing from the rest of the crate.

pub mod arrow;
pub mod cast;
pub mod codec;
pub mod compress;
pub mod decode;
pub mod encode;
pub mod fault;
pub mod kernel;
pub mod levels;
pub mod select;

pub use pagelift_device::abi::Ptr;

/// The C++ form of every shared definition.
#[allow(dead_code, reason = "only the build script calls it")]
pub fn header() -> String {
    let parts = [
        pagelift_device::abi::header(),
        fault::declarations(),
        codec::declarations(),
        compress::declarations(),
        decode::declarations(),
        levels::declarations(),
        arrow::declarations(),
        cast::declarations(),
        select::declarations(),
        encode::declarations(),
        kernel::declarations(),
    ];
    parts.concat()
}
