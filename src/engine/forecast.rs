//! The kernels that a read is likely to launch, from the footer of its first row group.
//!
//! A card compiles them side by side. One that is missed here is compiled at its launch, and one that
//! is named in vain costs only the time to compile it.

use pagelift_device::abi::KernelId;
use parquet::basic::{Compression, Encoding, Type};
use parquet::file::metadata::ColumnChunkMetaData;

use crate::abi::kernel::*;
use crate::codec::Checksums;
use crate::scan::Scan;

/// No page of a smaller chunk is spread over several thread blocks to be decompressed.
const SPLIT_CHUNK_BYTES: i64 = 64 << 10;
/// One thread block finds the strings of a smaller chunk.
const SHARED_CHUNK_BYTES: i64 = 16 << 10;

/// The pages of one codec.
#[derive(Default)]
struct Pages {
    any: bool,
    may_be_split: bool,
}

/// What some column chunks have.
#[derive(Default)]
struct Features {
    snappy: Pages,
    lz4: Pages,
    gzip: Pages,
    zstd: Pages,
    hadoop: bool,
    fixed: bool,
    strings: bool,
    long_strings: bool,
    nested: bool,
    deltas: bool,
    prefixes: bool,
}

impl Features {
    fn add(&mut self, chunk: &ColumnChunkMetaData, is_nested: bool) {
        let bytes = chunk.uncompressed_size();
        let pages = match chunk.compression() {
            Compression::SNAPPY => &mut self.snappy,
            Compression::LZ4_RAW => &mut self.lz4,
            Compression::GZIP(_) => &mut self.gzip,
            Compression::ZSTD(_) => &mut self.zstd,
            _ => &mut Pages::default(),
        };
        pages.any = true;
        pages.may_be_split |= bytes > SPLIT_CHUNK_BYTES;
        self.hadoop |= chunk.compression() == Compression::LZ4;

        let has = |encoding| chunk.encodings_mask().is_set(encoding);
        let is_string = chunk.column_type() == Type::BYTE_ARRAY;
        self.fixed |= !is_string;
        self.strings |= is_string;
        self.long_strings |= is_string && bytes > SHARED_CHUNK_BYTES;
        self.nested |= is_nested;
        self.prefixes |= has(Encoding::DELTA_BYTE_ARRAY);
        self.deltas |= self.prefixes
            || has(Encoding::DELTA_BINARY_PACKED)
            || has(Encoding::DELTA_LENGTH_BYTE_ARRAY);
    }

    /// `None` if the read has no rows, or starts with Arrow IPC, whose footer names no codec.
    fn of(scan: &Scan) -> Option<Self> {
        let (first, mut features) = (scan.groups.first()?, Self::default());
        let file = scan.files[first.file_number].file.as_parquet()?;
        let group = file.file.metadata().row_group(first.group.index);
        for leaf in file.columns.iter().flat_map(|column| &column.leaves) {
            features.add(group.column(leaf.index), leaf.path.len() > 1);
        }
        Some(features)
    }
}

/// They are in descending order of the time that NVRTC takes, which is 4 s for the first.
pub fn likely_kernels(scan: &Scan, checksums: Checksums) -> Vec<KernelId> {
    let Some(has) = Features::of(scan) else { return Vec::new() };
    let Features { snappy, lz4, gzip, zstd, .. } = &has;
    let selects = scan.selects_rows();
    let kernels = [
        (zstd_whole.id, zstd.any),
        (deflate_whole.id, gzip.any),
        (deflate_execute.id, gzip.may_be_split),
        (index_pages.id, has.fixed || has.strings),
        (deflate_measure.id, gzip.may_be_split),
        (deflate_stitch.id, gzip.may_be_split),
        (zstd_execute.id, zstd.may_be_split),
        (lz4_hadoop.id, has.hadoop),
        (lz4_whole.id, lz4.any),
        (lz4_execute.id, lz4.may_be_split),
        (snappy_whole.id, snappy.any),
        (snappy_execute.id, snappy.may_be_split),
        (snappy_fragments.id, snappy.may_be_split),
        (write_fixed.id, has.fixed),
        (zstd_prepare.id, zstd.any),
        (write_levels.id, has.nested),
        (mark_levels.id, has.nested),
        (write_strings.id, has.strings),
        (lz4_measure.id, lz4.may_be_split),
        (lz4_stitch.id, lz4.may_be_split),
        (snappy_measure.id, snappy.may_be_split),
        (snappy_stitch.id, snappy.may_be_split),
        (zstd_measure.id, zstd.may_be_split),
        (test_rows.id, scan.predicate.is_some()),
        (count_levels.id, has.nested),
        (unpack_deltas.id, has.deltas),
        (sum_deltas.id, has.deltas),
        (zstd_verify.id, zstd.may_be_split && checksums == Checksums::All),
        (join_shares.id, has.long_strings),
        (guess_shares.id, has.long_strings),
        (zstd_stitch.id, zstd.may_be_split),
        (deflate_sum.id, gzip.any),
        (zstd_list.id, zstd.any),
        (copy_ranges.id, has.nested || scan.groups.len() > 1),
        (measure_strings.id, has.strings),
        (select_slots.id, selects),
        (select_strings.id, selects && has.strings),
        (measure_chosen.id, selects && has.strings),
        (choose_items.id, selects && has.nested),
        (rank_words.id, selects),
        (sum_sizes.id, selects),
        (count_ones.id, selects),
        (unpack_byte_arrays.id, has.prefixes && has.fixed),
        (link_prefixes.id, has.prefixes),
        (place_deltas.id, has.deltas),
        (place_levels.id, has.nested),
        (place_shares.id, has.long_strings),
        (place_strings.id, has.strings),
        (deflate_judge.id, gzip.any),
        (zstd_sort.id, zstd.any),
        (resolve_cells.id, [snappy, lz4, gzip, zstd].iter().any(|pages| pages.may_be_split)),
    ];
    kernels.into_iter().filter_map(|(kernel, is_likely)| is_likely.then_some(kernel)).collect()
}
