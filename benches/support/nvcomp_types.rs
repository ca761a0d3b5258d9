//! What the reader's benchmarks and those of crates/pack both use of nvCOMP 6.0's headers.

/// Every codec's options are 64 bytes. All but those of gzip's compressor are zero by default.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Options(pub [u64; 8]);

pub type Address = u64;
pub type TempSize = unsafe extern "C" fn(u64, u64, Options, *mut u64, u64, Address) -> i32;
pub type Decompress = unsafe extern "C" fn(
    Address,
    Address,
    Address,
    Address,
    u64,
    Address,
    u64,
    Address,
    Options,
    Address,
    Address,
) -> i32;
pub type MaxOutput = unsafe extern "C" fn(u64, Options, *mut u64) -> i32;
pub type Compress = unsafe extern "C" fn(
    Address,
    Address,
    u64,
    u64,
    Address,
    u64,
    Address,
    Address,
    Options,
    Address,
    Address,
) -> i32;
