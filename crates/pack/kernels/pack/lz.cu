// Compresses chunks to LZ4 blocks and to Snappy's raw format.
#include "compress/lz.cuh"
#include "pack/slots.cuh"

DEVICE_INLINE void pack_lz4(const ChunkArgs& args, SlotShared<FinderShared<LzSearch>>& shared) {
  block_pack_chunks(args, shared, kSlotBytes, [&](Bytes in, u8* slot) {
    return block_compress_lz<Lz4Encoding>(shared.codec, in, slot);
  });
}

DEVICE_INLINE void pack_snappy(const ChunkArgs& args, SlotShared<FinderShared<LzSearch>>& shared) {
  block_pack_chunks(args, shared, kSlotBytes, [&](Bytes in, u8* slot) {
    const u32 start = SnappyEncoding::block_put_preamble(slot, in.size);
    const Coded coded = block_compress_lz<SnappyEncoding>(shared.codec, in, slot + start);
    return Coded{start + coded.written, coded.parsed};
  });
}

KERNEL(lz4_pack, kLzBlocksPerMultiprocessor, pack_lz4)
KERNEL(snappy_pack, kLzBlocksPerMultiprocessor, pack_snappy)
