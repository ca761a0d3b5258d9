// LZ4 blocks, bare or in the frames that Hadoop puts around them.
#include "lz/lz4_block.cuh"

/// A Hadoop block is its decompressed size, then chunks that each start with their compressed size.
template <class Sink>
DEVICE_INLINE Fault block_decode_hadoop(TokenShared& shared, Bytes in, Sink& sink) {
  constexpr u32 kSizeBytes = 4;
  for (u32 at = 0; at < in.size;) {
    if (!in.holds(at, kSizeBytes)) return Fault::Truncated;
    TRY(sink.reserve(in.big_endian_word(at)));
    const u32 block_end = sink.position + in.big_endian_word(at);
    at += kSizeBytes;
    while (sink.position < block_end) {
      const u32 chunk_bytes = in.big_endian_word(at);
      at += kSizeBytes;
      if (!in.holds(at, chunk_bytes)) return Fault::Truncated;
      TRY(block_decode_all(Lz4{{shared, {in.data + at, chunk_bytes}}}, sink));
      at += chunk_bytes;
    }
    if (sink.position != block_end) return Fault::SizeMismatch;
  }
  return Fault::None;
}

/// Writers have used Parquet's `LZ4` codec for both forms, so a bare block is the second try.
DEVICE_INLINE void decompress_hadoop(const CodecArgs& args, TokenShared& shared) {
  const CodecBuffer& buffer = args.buffers[blockIdx.x];
  Executor<ByteTarget> sink = {{0, buffer.capacity}, shared.executor, {global(buffer.output)}};
  Fault fault = block_decode_hadoop(shared, input_of(buffer), sink);
  if (fault != Fault::None) {
    __syncthreads();
    sink.position = 0;
    fault = block_decode_all(Lz4{{shared, input_of(buffer)}}, sink);
  }
  block_finish(buffer, fault, sink.position);
}

STREAM_KERNELS(lz4, 4, Lz4)
KERNEL(lz4_hadoop, 4, decompress_hadoop)
