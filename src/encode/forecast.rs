//! The kernels that a write is likely to launch, which a card makes ready side by side.

use std::sync::Arc;

use pagelift_device::abi::KernelId;

use super::compress::device_codec;
use super::leaf::Leaf;
use crate::abi::kernel::*;
use crate::codec::Codec;

/// Those that take NVRTC longest come first.
pub fn likely_kernels(leaves: &[Arc<Leaf>]) -> Vec<KernelId> {
    let codecs = || leaves.iter().filter_map(|leaf| device_codec(leaf.settings.compression));
    let (has, compresses) = (|codec| codecs().any(|own| own == codec), codecs().next().is_some());
    let hashes = leaves.iter().any(|leaf| leaf.settings.tries_dictionary);
    let kernels = [
        (encode_pages.id, true),
        (zstd_compress.id, has(Codec::Zstd)),
        (deflate_compress.id, has(Codec::Gzip)),
        (snappy_compress.id, has(Codec::Snappy)),
        (lz4_compress.id, has(Codec::Lz4)),
        (compress_place.id, compresses),
        (compress_gather.id, compresses),
        (compress_sum.id, has(Codec::Gzip)),
        (hash_first_values.id, hashes),
        (hash_values.id, hashes),
        (mark_first_values.id, hashes),
        (number_values.id, hashes),
        (count_entries.id, leaves.iter().any(|leaf| leaf.stored.max_rep_level() > 0)),
        (find_entries.id, true),
        (list_values.id, true),
        (sample_rows.id, true),
        (sum_prefix_tiles.id, true),
        (place_prefix_tiles.id, true),
        (write_prefixes.id, true),
        (copy_ranges.id, true),
    ];
    kernels.into_iter().filter_map(|(kernel, is_likely)| is_likely.then_some(kernel)).collect()
}
