// Compresses each chunk to a deflate stream of one block.
#include "compress/deflate.cuh"
#include "pack/slots.cuh"

DEVICE_INLINE void pack_deflate(const ChunkArgs& args,
                                SlotShared<DeflateCompressorShared>& shared) {
  block_pack_chunks(args, shared, kSlotBytes + kWorkspaceBytes, [&](Bytes in, u8* slot) {
    const Coded coded = block_compress_deflate(shared.codec, in, true, slot, slot + kSlotBytes);
    // The chunk's padding shares a word with the block's bits.
    __syncthreads();
    return coded;
  });
}

KERNEL(deflate_pack, kCompressBlocksPerMultiprocessor, pack_deflate)
