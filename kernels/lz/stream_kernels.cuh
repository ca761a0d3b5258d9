// The kernels of a codec whose stream is decoded from a cursor: Snappy, LZ4 and deflate.
//
// A `Stream` is built from {shared, input, framing}. All threads call its functions, and all get
// the same results:
//   end()                       the cursor at the end of the input;
//   open(cursor)                reads the header;
//   guess(from, to)             a likely cursor in that range, or kNoGuess;
//   decode(cursor, limit, sink) decodes until the cursor is at or past `limit`;
//   close(written)              checks what the stream declares about its size.
#pragma once

#include "checksum/crc32.cuh"
#include "lz/spans.cuh"

constexpr u64 kNoGuess = ~0ull;

template <class Stream, class Sink>
DEVICE_INLINE Fault block_decode_all(Stream stream, Sink& sink) {
  u64 cursor;
  TRY(stream.open(cursor));
  TRY(stream.decode(cursor, stream.end(), sink));
  return stream.close(sink.position);
}

template <class Stream>
DEVICE_INLINE void decompress_whole(const CodecArgs& args, typename Stream::Shared& shared) {
  CodecBuffer& buffer = args.buffers[args.first_buffer + blockIdx.x];
  if (!buffer.is_pending) return;
  Executor<ByteTarget, decltype(shared.executor)> sink = {
      {0, buffer.capacity}, shared.executor, {global(buffer.output)}};
  const Stream stream = {shared, input_of(buffer), args.framing};
  const Fault fault = buffer.input_bytes ? block_decode_all(stream, sink) : Fault::None;
  block_finish(buffer, fault, sink.position);
  if (threadIdx.x == 0) buffer.members = sink.members;
}

template <class Stream>
DEVICE_INLINE Span block_measure(Stream stream, u64 entry, u64 limit, u32 capacity) {
  Measurer sink = {0, capacity};
  u64 exit = entry;
  const Fault fault = stream.decode(exit, limit, sink);
  return {entry, exit, sink.members, 0, sink.position, u32(fault)};
}

template <class Stream>
DEVICE_INLINE void measure_spans(const CodecArgs& args, typename Stream::Shared& shared) {
  const auto [buffer, index] = find_span(args);
  const Stream stream = {shared, input_of(buffer), args.framing};
  const u64 limit = share_start(buffer, stream.end(), index + 1);
  u64 entry = kNoGuess;
  if (index > 0)
    entry = stream.guess(share_start(buffer, stream.end(), index), limit);
  else if (stream.open(entry) != Fault::None)
    entry = kNoGuess;
  const Span span = block_measure(stream, entry, limit, buffer.capacity);
  if (threadIdx.x == 0) args.spans[buffer.first_span + index] = span;
}

template <class Stream>
DEVICE_INLINE Fault block_stitch(Stream stream, CodecBuffer& buffer, Span* spans, u32& written) {
  u64 cursor;
  Members members = {};
  TRY(stream.open(cursor));
  for (u32 index = 0; index < buffer.span_count; index++) {
    Span span = spans[index];
    __syncthreads();
    if (span.entry != cursor)
      span = block_measure(stream, cursor, share_start(buffer, stream.end(), index + 1),
                           buffer.capacity);
    TRY(Fault(span.fault));
    if (span.output_bytes > buffer.capacity - written) return Fault::OutputTooSmall;
    span.output_start = written;
    if (threadIdx.x == 0) spans[index] = span;
    members = {members.residue ^ crc_postpone(span.members.residue, written),
               members.bytes + span.members.bytes};
    written += span.output_bytes;
    cursor = span.exit;
  }
  if (threadIdx.x == 0) buffer.members = members;
  return stream.close(written);
}

template <class Stream>
DEVICE_INLINE void stitch_spans(const CodecArgs& args, typename Stream::Shared& shared) {
  CodecBuffer& buffer = args.buffers[blockIdx.x];
  u32 written = 0;
  const Fault fault = block_stitch(Stream{shared, input_of(buffer), args.framing}, buffer,
                                   args.spans + buffer.first_span, written);
  block_finish(buffer, fault, written);
}

template <class Stream>
DEVICE_INLINE void execute_spans(const CodecArgs& args, typename Stream::Shared& shared) {
  const auto [buffer, index] = find_span(args);
  if (!buffer.is_pending || block_recorded_fault(buffer) != Fault::None) return;
  const Span span = args.spans[buffer.first_span + index];
  const CellTarget target =
      cells_in_window(args, buffer, span.output_start, span.output_start + span.output_bytes);
  if (target.begin == target.end) return;
  Executor<CellTarget, decltype(shared.executor)> sink = {
      {span.output_start, buffer.capacity}, shared.executor, target};
  const Stream stream = {shared, input_of(buffer), args.framing};
  u64 cursor = span.entry;
  const Fault fault = stream.decode(cursor, share_start(buffer, stream.end(), index + 1), sink);
  if (threadIdx.x == 0) report(buffer.outcome->fault, fault);
}

#define STREAM_KERNELS(codec, blocks_per_sm, Stream)             \
  KERNEL(codec##_whole, blocks_per_sm, decompress_whole<Stream>) \
  KERNEL(codec##_measure, blocks_per_sm, measure_spans<Stream>)  \
  KERNEL(codec##_stitch, blocks_per_sm, stitch_spans<Stream>)    \
  KERNEL(codec##_execute, blocks_per_sm, execute_spans<Stream>)
