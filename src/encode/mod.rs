//! From Arrow arrays to the compressed pages of Parquet columns.
//!
//! `leaf` says how a column is stored, and `piece` what goes in and comes out. On a card, `entries`
//! finds the levels and the values of a wave's pieces, `dictionary` their distinct values, and `pages`
//! cuts, writes and compresses the pages. `host` has the `parquet` crate do so on the CPU device.

mod categories;
mod compress;
mod dictionary;
mod entries;
mod forecast;
mod host;
mod leaf;
mod pages;
mod piece;
mod prefixes;
mod scratch;

pub use self::categories::{Categories, split_entries};
pub use self::compress::{compress_on_host, compress_page};
pub use self::dictionary::outgrows_dictionary;
pub use self::forecast::likely_kernels;
pub use self::host::encode_on_host;
pub use self::leaf::{Leaf, Settings, storage_field};
pub use self::pages::encode_on_device;
pub use self::piece::{Bound, EncodedPage, EncodedPiece, Piece, innermost};
pub use self::scratch::{Extent, Scratch};
