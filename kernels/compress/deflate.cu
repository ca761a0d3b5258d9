// Compresses the chunks of a batch to deflate blocks.
#include "compress/chunks.cuh"
#include "compress/deflate.cuh"

DEVICE_INLINE void compress_deflate(const CompressArgs& args,
                                    TakingShared<DeflateCompressorShared>& shared) {
  block_take_chunks(args, shared.taken, [&](const BatchChunk& chunk, u8* workspace) {
    return block_compress_deflate(shared.codec, chunk.in, chunk.is_last(), chunk.slot, workspace);
  });
}

KERNEL(deflate_compress, kCompressBlocksPerMultiprocessor, compress_deflate)
