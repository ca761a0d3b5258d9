//! Every kernel, its argument, and the source file that defines it.

use bytemuck::Pod;

use super::arrow::{BitsArgs, FillArgs, ListArgs, ShiftArgs, SpreadArgs, ValidateArgs};
use super::codec::{CodecArgs, DescribeArgs};
use super::decode::{DecodeArgs, EncodeArgs, PageCheckArgs};
use super::levels::LevelArgs;
use super::select::{ItemArgs, Mask, SelectArgs, SelectStringsArgs, SumArgs, TestArgs};

/// Threads in every block. The shared memory of this many fits the 64 KiB of sm_75.
pub const BLOCK_THREADS: u32 = 256;
pub const BLOCK_WARPS: u32 = BLOCK_THREADS / 32;

/// A kernel without its argument type: what a device needs to find it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct KernelId {
    /// The path of its module under `kernels/`.
    pub module: &'static str,
    pub name: &'static str,
}

/// A kernel that takes an `Args` by value.
#[derive(Debug, Clone, Copy)]
pub struct Kernel<Args: Pod> {
    pub id: KernelId,
    args: std::marker::PhantomData<Args>,
}

macro_rules! kernels {
    ($($module:literal { $($name:ident($args:ident),)* })*) => {
        $($(
            #[allow(non_upper_case_globals, reason = "named as in the CUDA source")]
            pub const $name: Kernel<$args> = Kernel {
                id: KernelId { module: $module, name: stringify!($name) },
                args: std::marker::PhantomData,
            };
        )*)*

        /// Every source file that defines kernels.
        pub const MODULES: &[&str] = &[$($module,)*];
        pub const KERNELS: &[KernelId] = &[$($($name.id,)*)*];

        pub fn declarations() -> String {
            let arguments = concat!($($(
                "using ", stringify!($name), "_args = ", stringify!($args), ";\n",
            )*)*);
            format!("constexpr u32 kBlockThreads = {BLOCK_THREADS};\n{arguments}")
        }
    };
}

kernels! {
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
        index_pages(DecodeArgs),
    }
    "parquet/plain_shares.cu" {
        guess_shares(DecodeArgs),
        join_shares(DecodeArgs),
        place_shares(DecodeArgs),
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
    "arrow/reshape.cu" {
        copy_bits(BitsArgs),
        shift_offsets(ShiftArgs),
        measure_lists(ListArgs),
        spread_items(SpreadArgs),
        fill_runs(FillArgs),
    }
    "arrow/test.cu" {
        test_rows(TestArgs),
    }
    "arrow/select.cu" {
        rank_words(Mask),
        sum_sizes(SumArgs),
        choose_items(ItemArgs),
        select_slots(SelectArgs),
        measure_chosen(SelectStringsArgs),
        select_strings(SelectStringsArgs),
    }
    "arrow/validate.cu" {
        validate_arrays(ValidateArgs),
    }
}
