//! What a file may ask for. docs/formats.md states these, and each is far above what writers use.

pub const MAX_FOOTER_BYTES: u64 = 512 << 20;
/// Statistics may hold whole values; Arrow's C++ reader has the same limit.
pub const MAX_HEADER_BYTES: u64 = 16 << 20;
/// Schema elements on the way to a leaf. A list usually takes two.
pub const MAX_NESTING: usize = 128;
pub const MAX_COLUMNS: usize = 250_000;
/// The Arrow buffers of one batch, apart from the bytes of its strings, which may take as much again.
pub const MAX_OUTPUT_BYTES: u64 = 8 << 30;
/// The values of a page whose deltas the CPU device unpacks all at once, as it does strings' lengths.
pub const MAX_UNPACKED_DELTAS: u64 = 1 << 26;
/// IPC metadata may be this many times its size once its shared parts are copied, and a little more.
pub const FLATBUFFER_RATIO: usize = 16;
pub const FLATBUFFER_SLACK_BYTES: usize = 1 << 20;

// No stream of a codec expands by more than this, so a size that says otherwise sizes nothing.
pub const SNAPPY_RATIO: u64 = 22;
pub const LZ4_RATIO: u64 = 255;
pub const DEFLATE_RATIO: u64 = 1032;
pub const ZSTD_RATIO: u64 = 1 << 15;
