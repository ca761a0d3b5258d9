// Compresses the chunks of a batch to zstd blocks.
#include "compress/chunks.cuh"
#include "compress/zstd.cuh"

DEVICE_INLINE void compress_zstd(const CompressArgs& args,
                                 TakingShared<ZstdCompressorShared>& shared) {
  block_take_chunks(args, shared.taken, [&](const BatchChunk& chunk, u8* workspace) {
    return block_compress_zstd(shared.codec, chunk.in, chunk.is_last(), chunk.slot, 0, workspace);
  });
}

KERNEL(zstd_compress, kCompressBlocksPerMultiprocessor, compress_zstd)
