//! Every kernel, its argument, and the source file that defines it.

use super::arguments::{BeginArgs, ChunkArgs, CopyArgs, JudgeArgs, ZfpArgs};

pagelift_device::kernels! {
    "pack/container.cu" {
        pack_begin(BeginArgs),
        pack_list(ChunkArgs),
        pack_judge(JudgeArgs),
        pack_copy(CopyArgs),
    }
    "pack/lz.cu" {
        lz4_pack(ChunkArgs),
        snappy_pack(ChunkArgs),
    }
    "pack/zstd.cu" {
        zstd_pack(ChunkArgs),
    }
    "pack/deflate.cu" {
        deflate_pack(ChunkArgs),
    }
    "pack/bitplane.cu" {
        bitplane_pack_8(ChunkArgs),
        bitplane_pack_16(ChunkArgs),
        bitplane_pack_32(ChunkArgs),
        bitplane_pack_64(ChunkArgs),
        bitplane_unpack_8(ChunkArgs),
        bitplane_unpack_16(ChunkArgs),
        bitplane_unpack_32(ChunkArgs),
        bitplane_unpack_64(ChunkArgs),
    }
    "pack/cascaded.cu" {
        cascaded_sample_8(ChunkArgs),
        cascaded_sample_16(ChunkArgs),
        cascaded_sample_32(ChunkArgs),
        cascaded_sample_64(ChunkArgs),
        cascaded_pack_8(ChunkArgs),
        cascaded_pack_16(ChunkArgs),
        cascaded_pack_32(ChunkArgs),
        cascaded_pack_64(ChunkArgs),
        cascaded_unpack_8(ChunkArgs),
        cascaded_unpack_16(ChunkArgs),
        cascaded_unpack_32(ChunkArgs),
        cascaded_unpack_64(ChunkArgs),
    }
    "pack/zfp.cu" {
        zfp_pack_f32_1(ZfpArgs),
        zfp_pack_f32_2(ZfpArgs),
        zfp_pack_f32_3(ZfpArgs),
        zfp_pack_f64_1(ZfpArgs),
        zfp_pack_f64_2(ZfpArgs),
        zfp_pack_f64_3(ZfpArgs),
        zfp_unpack_f32_1(ZfpArgs),
        zfp_unpack_f32_2(ZfpArgs),
        zfp_unpack_f32_3(ZfpArgs),
        zfp_unpack_f64_1(ZfpArgs),
        zfp_unpack_f64_2(ZfpArgs),
        zfp_unpack_f64_3(ZfpArgs),
    }
}
