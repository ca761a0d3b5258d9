// Compares what gzip and zlib buffers have produced with their trailers. One block sums each span
// of a split buffer, or each other buffer; a second launch gives the verdicts.
#include "checksum/crc32.cuh"
#include "deflate/wrapper.cuh"
#include "lz/spans.cuh"

constexpr u32 kAdlerModulus = 65521;

union SumShared {
  CrcShared crc;
  u32 partials[2][kWarps];
};

/// Adler-32's first sum adds each byte once, and its second once for each byte from there on.
DEVICE_INLINE void block_add_adler(SumShared& shared, Bytes output, u32 begin, u32 end,
                                   Array<u32, 2>& sums) {
  u64 mine[2] = {};
#pragma unroll 8
  for (u32 at = begin + threadIdx.x; at < end; at += kThreads)
    mine[0] += output.data[at], mine[1] += u64(output.data[at]) * (output.size - at);
  for (u32 i = 0; i < 2; i++) {
    const u32 total = block_scan(shared.partials[i], u32(mine[i] % kAdlerModulus)).total;
    if (threadIdx.x == 0) atomicAdd(&sums[i], total % kAdlerModulus);
  }
}

DEVICE_INLINE void sum_output(const CodecArgs& args, SumShared& shared) {
  const bool is_span = blockIdx.x < args.span_count;
  // NVRTC 13.0 leaves an omitted member of this aggregate undefined, so the zero is spelled out.
  const SpanPlace place =
      is_span ? find_span(args)
              : SpanPlace{args.buffers[args.split_count + blockIdx.x - args.span_count], 0};
  CodecBuffer& buffer = place.buffer;
  if (buffer.outcome->fault || buffer.input_bytes == 0) return;
  const Bytes output = {global(buffer.output), buffer.outcome->written};
  const u32 begin = is_span ? share_start(buffer, output.size, place.index) : 0;
  const u32 end = is_span ? share_start(buffer, output.size, place.index + 1) : output.size;
  if (args.framing == Framing::Zlib)
    return block_add_adler(shared, output, begin, end, buffer.sums);
  u32 declared = 0;
  if (place.index == 0 && threadIdx.x == 0)
    declared = buffer.members.residue ^
               crc_declared_residue(input_of(buffer).word(buffer.input_bytes - kGzipTrailerBytes),
                                    output.size);
  block_add_residue(shared.crc, output.data, begin, end, declared, buffer.sums[0]);
}

DEVICE_INLINE void judge_sums(const CodecArgs& args, NoShared&) {
  const u32 index = blockIdx.x * kThreads + threadIdx.x;
  if (index >= args.buffer_count) return;
  const CodecBuffer& buffer = args.buffers[index];
  if (buffer.outcome->fault || buffer.input_bytes == 0) return;
  const u32 written = buffer.outcome->written, last_word = buffer.input_bytes - 4;
  const Bytes in = input_of(buffer);
  const u32 adler =
      (buffer.sums[1] + written) % kAdlerModulus << 16 | (buffer.sums[0] + 1) % kAdlerModulus;
  const bool agrees =
      args.framing == Framing::Zlib
          ? in.big_endian_word(last_word) == adler
          : buffer.sums[0] == 0 && buffer.members.bytes + in.word(last_word) == written;
  if (!agrees) buffer.outcome->fault = u32(Fault::ChecksumMismatch);
}

KERNEL(deflate_sum, 6, sum_output)
KERNEL(deflate_judge, 4, judge_sums)
