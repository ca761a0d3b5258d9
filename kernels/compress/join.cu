// Joins the compressed chunks of each buffer in its output, between a header and a trailer.
//
// A chunk gives a range of its slot, and then the input that it left uncoded. In LZ4, the head of
// the next sequence lies between the two.
#include "compress/chunks.cuh"
#include "compress/framing.cuh"
#include "compress/lz.cuh"

/// Adds a chunk to its buffer's CRC-32 or Adler-32. One thread block takes each chunk.
DEVICE_INLINE void sum_chunk(const CompressArgs& args, CrcShared& shared) {
  const BatchChunk chunk = chunk_of(args, blockIdx.x);
  CompressBuffer& buffer = chunk.buffer;
  if (chunk.in.size == 0) return;
  if (args.format == CompressFormat::Gzip)
    return block_add_residue(shared, global(buffer.input), chunk.start, chunk.start + chunk.in.size,
                             0, buffer.sums[0]);
  // The second sum has each byte once for every byte from there to the buffer's end.
  const u64 to_end = buffer.input_bytes - chunk.start;
  u64 plain = 0, weighted = 0;
#pragma unroll 8
  for (u32 i = threadIdx.x; i < chunk.in.size; i += kThreads) {
    plain += chunk.in.data[i];
    weighted += chunk.in.data[i] * (to_end - i);
  }
  // A buffer has at most 2^15 chunks, so the sums of their remainders fit a word.
  const auto add = [&](u32& sum, u64 own) {
    const u32 total = block_scan(shared.partials, u32(own % kAdlerBase)).total;
    if (threadIdx.x == 0) atomicAdd(&sum, total % kAdlerBase);
    __syncthreads();
  };
  add(buffer.sums[0], plain);
  add(buffer.sums[1], weighted);
}

struct PlaceChunksShared {
  u32 sizes[kWarps];
  Lz4Match matches[kWarps];
};

/// Replaces each chunk's own first match with the first one after the chunk, and returns the
/// buffer's first. All threads call and get the result, and a barrier comes last.
DEVICE_INLINE Lz4Match block_link_seams(Lz4Match (&partials)[kWarps], CompressChunk* records,
                                        u32 count, u32 input_bytes) {
  // The scan runs from the buffer's end to its start.
  const auto nearer = [](Lz4Match far, Lz4Match near) { return near.length ? near : far; };
  const Lz4Match none = {0, 0};
  Lz4Match next = {input_bytes, 0};
  for (u32 done = 0; done < count; done += kThreads) {
    const bool exists = done + threadIdx.x < count;
    const u32 index = count - 1 - done - threadIdx.x;
    const Scanned<Lz4Match> found =
        block_scan(partials, exists ? records[index].seam : none, none, nearer);
    if (exists) records[index].seam = nearer(next, found.before);
    next = nearer(next, found.total);
    __syncthreads();
  }
  return next;
}

/// The literals from an LZ4 chunk's last match to the next one, which may be many chunks later.
DEVICE_INLINE u32 seam_literals(const BatchChunk& chunk) {
  return chunk.record.seam.start - (chunk.start + chunk.record.parsed);
}

DEVICE_INLINE u32 seam_head_bytes(const CompressArgs& args, const BatchChunk& chunk) {
  const bool starts_run = args.format == CompressFormat::Lz4 && chunk.record.parsed > 0;
  return starts_run ? Lz4Encoding::head_bytes(seam_literals(chunk)) : 0;
}

/// Gives each chunk its offset, and writes all that surrounds the chunks. One thread block takes
/// each buffer.
DEVICE_INLINE void place_chunks(const CompressArgs& args, PlaceChunksShared& shared) {
  CompressBuffer& buffer = args.buffers[blockIdx.x];
  CompressChunk* records = args.chunks + buffer.first_chunk;
  const u32 count = max(divide_up(buffer.input_bytes, kCompressChunkBytes), 1u);
  u32 start;
  if (args.format == CompressFormat::Snappy) {
    start = SnappyEncoding::block_put_preamble(buffer.output, buffer.input_bytes);
  } else if (args.format == CompressFormat::Lz4) {
    const Lz4Match first = block_link_seams(shared.matches, records, count, buffer.input_bytes);
    Lz4Encoding::block_put_head(buffer.output, first.start, first.length);
    start = Lz4Encoding::head_bytes(first.start);
  } else {
    const FramingBytes header = header_of(args.format, buffer.input_bytes);
    header.put(buffer.output);
    start = header.bytes;
  }
  const auto bytes_of = [&](u32 index) {
    const BatchChunk chunk = chunk_of(args, buffer, index);
    return chunk.record.end - chunk.record.begin + seam_head_bytes(args, chunk) + chunk.in.size -
           chunk.record.parsed;
  };
  const u32 end = start + block_prefix_sums(shared.sizes, count, bytes_of, [&](u32 i, u32 before) {
                    records[i].offset = start + before;
                  });
  if (warp_id() > 0) return;
  const FramingBytes trailer = trailer_of(args.format, buffer);
  trailer.put(buffer.output + end);
  if (threadIdx.x == 0) args.sizes[blockIdx.x] = end + trailer.bytes;
}

/// Copies a chunk to its offset. One thread block takes each chunk.
DEVICE_INLINE void gather_chunk(const CompressArgs& args, NoShared&) {
  const BatchChunk chunk = chunk_of(args, blockIdx.x);
  const CompressChunk record = chunk.record;
  u8* out = global(chunk.buffer.output) + record.offset;
  group_copy<kThreads>(threadIdx.x, out, chunk.slot + record.begin, record.end - record.begin);
  out += record.end - record.begin;
  const u32 head_bytes = seam_head_bytes(args, chunk);
  if (head_bytes > 0) Lz4Encoding::block_put_head(out, seam_literals(chunk), record.seam.length);
  group_copy<kThreads>(threadIdx.x, out + head_bytes, chunk.in.data + record.parsed,
                       chunk.in.size - record.parsed);
}

KERNEL(compress_sum, 6, sum_chunk)
KERNEL(compress_place, 4, place_chunks)
KERNEL(compress_gather, 6, gather_chunk)
