//! Every kernel, its argument, and the source file that defines it.

use super::arrow::{
    CopyTask, CountTask, DenseArgs, FillTask, ListArgs, LookupArgs, RemapArgs, SpreadArgs,
    ValidateArgs,
};
use super::cast::CastTask;
use super::codec::{CodecArgs, DescribeArgs};
use super::compress::CompressArgs;
use super::decode::{DecodeArgs, EncodeArgs, PageCheckArgs};
use super::encode::{BodyTask, LeafTask, PrefixTask};
use super::levels::LevelArgs;
use super::select::{ItemTask, Mask, SelectTask, StringTask, SumTask, TestArgs};
pub use pagelift_device::abi::{BLOCK_THREADS, BLOCK_WARPS, Kernel};
use pagelift_device::abi::{ParcelArgs, Tasks};

pagelift_device::kernels! {
    "batch/describe.cu" {
        describe_buffers(DescribeArgs),
    }
    "lz/snappy.cu" {
        snappy_whole(CodecArgs),
        snappy_measure(CodecArgs),
        snappy_stitch(CodecArgs),
        snappy_fragments(CodecArgs),
        snappy_execute(CodecArgs),
    }
    "lz/lz4.cu" {
        lz4_whole(CodecArgs),
        lz4_measure(CodecArgs),
        lz4_stitch(CodecArgs),
        lz4_execute(CodecArgs),
        lz4_hadoop(CodecArgs),
    }
    "lz/lz4_frame.cu" {
        lz4_frame_whole(CodecArgs),
        lz4_frame_measure(CodecArgs),
        lz4_frame_stitch(CodecArgs),
        lz4_frame_execute(CodecArgs),
        lz4_frame_verify(CodecArgs),
    }
    "batch/resolve.cu" {
        resolve_cells(CodecArgs),
    }
    "deflate/deflate.cu" {
        deflate_whole(CodecArgs),
        deflate_measure(CodecArgs),
        deflate_stitch(CodecArgs),
        deflate_execute(CodecArgs),
    }
    "deflate/trailers.cu" {
        deflate_sum(CodecArgs),
        deflate_judge(CodecArgs),
    }
    "zstd/prepare.cu" {
        zstd_list(CodecArgs),
        zstd_sort(CodecArgs),
        zstd_prepare(CodecArgs),
    }
    "zstd/whole.cu" {
        zstd_whole(CodecArgs),
    }
    "zstd/split.cu" {
        zstd_measure(CodecArgs),
        zstd_stitch(CodecArgs),
        zstd_execute(CodecArgs),
        zstd_verify(CodecArgs),
    }
    "compress/lz.cu" {
        snappy_compress(CompressArgs),
        lz4_compress(CompressArgs),
    }
    "compress/zstd.cu" {
        zstd_compress(CompressArgs),
    }
    "compress/deflate.cu" {
        deflate_compress(CompressArgs),
    }
    "compress/join.cu" {
        compress_sum(CompressArgs),
        compress_place(CompressArgs),
        compress_gather(CompressArgs),
    }
    "parquet/page_check.cu" {
        sum_pages(PageCheckArgs),
    }
    "parquet/nested.cu" {
        mark_levels(LevelArgs),
        count_levels(LevelArgs),
        place_levels(LevelArgs),
        write_levels(LevelArgs),
    }
    "parquet/index.cu" {
        mark_large_levels(DecodeArgs),
        expand_large_levels(DecodeArgs),
        index_pages(DecodeArgs),
    }
    "parquet/plain_shares.cu" {
        guess_shares(DecodeArgs),
        join_shares(DecodeArgs),
        place_shares(DecodeArgs),
    }
    "parquet/unpack.cu" {
        sum_deltas(DecodeArgs),
        place_deltas(DecodeArgs),
        unpack_deltas(DecodeArgs),
        link_prefixes(DecodeArgs),
        unpack_byte_arrays(DecodeArgs),
    }
    "parquet/alp.cu" {
        unpack_alp(DecodeArgs),
    }
    "parquet/fixed.cu" {
        write_fixed(DecodeArgs),
    }
    "parquet/strings.cu" {
        measure_strings(DecodeArgs),
        place_strings(DecodeArgs),
        write_strings(DecodeArgs),
    }
    "parquet/encode_dictionary.cu" {
        insert_values(EncodeArgs),
        count_distinct(EncodeArgs),
        place_distinct(EncodeArgs),
        gather_distinct(EncodeArgs),
        write_repeated_keys(EncodeArgs),
    }
    "arrow/copy.cu" {
        deliver_parcel(ParcelArgs),
        copy_ranges(Tasks<CopyTask>),
        count_ones(Tasks<CountTask>),
        look_up_offsets(LookupArgs),
    }
    "arrow/reshape.cu" {
        remap_keys(RemapArgs),
        fill_nulls(DenseArgs),
        measure_lists(ListArgs),
        spread_items(SpreadArgs),
        fill_ranges(Tasks<FillTask>),
    }
    "arrow/cast.cu" {
        cast_numbers(Tasks<CastTask>),
    }
    "arrow/test.cu" {
        test_rows(TestArgs),
    }
    "arrow/select.cu" {
        rank_words(Tasks<Mask>),
        sum_sizes(Tasks<SumTask>),
        choose_items(Tasks<ItemTask>),
        select_slots(Tasks<SelectTask>),
        measure_chosen(Tasks<StringTask>),
        select_strings(Tasks<StringTask>),
    }
    "arrow/validate.cu" {
        validate_arrays(ValidateArgs),
    }
    "encode/prefixes.cu" {
        sum_prefix_tiles(Tasks<PrefixTask>),
        place_prefix_tiles(Tasks<PrefixTask>),
        write_prefixes(Tasks<PrefixTask>),
    }
    "encode/entries.cu" {
        count_entries(Tasks<LeafTask>),
        find_entries(Tasks<LeafTask>),
        list_values(Tasks<LeafTask>),
        sample_rows(Tasks<LeafTask>),
    }
    "encode/dictionary.cu" {
        hash_first_values(Tasks<LeafTask>),
        hash_values(Tasks<LeafTask>),
        mark_first_values(Tasks<LeafTask>),
        number_values(Tasks<LeafTask>),
    }
    "encode/pages.cu" {
        encode_pages(Tasks<BodyTask>),
    }
}
