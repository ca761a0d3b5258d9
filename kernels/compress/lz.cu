// Compresses the chunks of a batch to Snappy or LZ4, with one thread block for each.
#include "compress/chunks.cuh"
#include "compress/lz.cuh"

DEVICE_INLINE void compress_snappy(const CompressArgs& args, FinderShared<LzSearch>& shared) {
  const BatchChunk chunk = chunk_of(args, blockIdx.x);
  const Coded coded = block_compress_lz<SnappyEncoding>(shared, chunk.in, chunk.slot);
  if (threadIdx.x == 0) chunk.record = {0, coded.written, coded.parsed, 0, {0, 0}};
}

/// Only the last sequence of an LZ4 block may lack a match, so the literals on both sides of a seam
/// become one run. The chunk's first and last heads are left out, and `join.cu` writes the run's.
DEVICE_INLINE void compress_lz4(const CompressArgs& args, FinderShared<LzSearch>& shared) {
  const BatchChunk chunk = chunk_of(args, blockIdx.x);
  const Coded coded = block_compress_lz<Lz4Encoding>(shared, chunk.in, chunk.slot);
  __syncthreads();
  if (threadIdx.x > 0) return;
  CompressChunk record = {0, 0, 0, 0, {0, 0}};
  if (coded.parsed > 0) {
    const u32 token = chunk.slot[record.begin++];
    u32 literals = token >> 4;
    for (bool goes_on = literals == Lz4Encoding::kNibbleLimit; goes_on; record.begin++) {
      literals += chunk.slot[record.begin];
      goes_on = chunk.slot[record.begin] == Lz4Encoding::kByteLimit;
    }
    record.end = coded.written - Lz4Encoding::head_bytes(chunk.in.size - coded.parsed);
    record.parsed = coded.parsed;
    record.seam = {chunk.start + literals, kMinMatchBytes + token % 16};
  }
  chunk.record = record;
}

KERNEL(snappy_compress, 5, compress_snappy)
KERNEL(lz4_compress, 5, compress_lz4)
