// Compresses each chunk to a zstd frame of one block.
#include "compress/framing.cuh"
#include "compress/zstd.cuh"
#include "pack/slots.cuh"

DEVICE_INLINE void pack_zstd(const ChunkArgs& args, SlotShared<ZstdCompressorShared>& shared) {
  block_pack_chunks(args, shared, kSlotBytes + kWorkspaceBytes, [&](Bytes in, u8* slot) {
    const FramingBytes header = zstd_frame_header(in.size);
    const Coded coded =
        block_compress_zstd(shared.codec, in, true, slot, header.bytes, slot + kSlotBytes);
    // The header's bytes share a word with the block's bits.
    __syncthreads();
    header.put(slot);
    return coded;
  });
}

KERNEL(zstd_pack, kCompressBlocksPerMultiprocessor, pack_zstd)
