// Walks zstd frames (RFC 8878, 3.1) and lists their blocks. One thread does a buffer.
#pragma once

#include "common/bytes.cuh"

constexpr u64 kUnknownSize = ~0ull;
constexpr u32 kUndefined = ~0u;
// What one thread decodes of a batch. A checkpoint serves one thread, or two.
constexpr u32 kSequencesPerThread = kZstdCheckpointSequences / 2;

/// The three FSE-coded alphabets, in the order of their descriptions.
enum Alphabet : u32 { kLiteralLengths, kOffsets, kMatchLengths, kAlphabets };
enum class TableMode : u32 { Predefined, Rle, Compressed, Repeat };

DEVICE_INLINE TableMode table_mode(u32 modes, u32 alphabet) {
  return TableMode(modes >> (6 - 2 * alphabet) & 3);
}

/// A buffer's part of the scratch memory.
struct Workspace {
  ZstdCursor* cursor;
  ZstdBlock* blocks;
  Checkpoint* checkpoints;

  static DEVICE_INLINE u64 bytes_for(const Job& job) {
    return sizeof(ZstdCursor) + u64(job.block_slots) * sizeof(ZstdBlock) +
           u64(job.checkpoint_slots) * sizeof(Checkpoint);
  }

  static DEVICE_INLINE Workspace of(const CodecBuffer& buffer) {
    ZstdCursor* cursor = reinterpret_cast<ZstdCursor*>(global(buffer.workspace));
    ZstdBlock* blocks = reinterpret_cast<ZstdBlock*>(cursor + 1);
    return {cursor, blocks, reinterpret_cast<Checkpoint*>(blocks + buffer.block_slots)};
  }
};

/// Whether a block's literals are decoded ahead of its execution.
DEVICE_INLINE bool parks_literals(const ZstdBlock& block) {
  return block.kind == ZstdBlockKind::Compressed && block.literals_kind != ZstdLiteralsKind::Raw &&
         block.literal_count > 0;
}

DEVICE_INLINE u64 read_little_endian(Bytes in, u32 at, u32 bytes) {
  const u64 value = in.word(at) | u64(in.word(at + 4)) << 32;
  return bytes < 8 ? value & ((1ull << 8 * bytes) - 1) : value;
}

/// Moves past a skippable frame, or into a zstd frame.
DEVICE_INLINE Fault read_frame_header(Bytes in, ZstdCursor& cursor) {
  constexpr u32 kMagic = 0xfd2fb528, kSkippableMagic = 0x184d2a50;
  enum Flag : u32 { kChecksum = 4, kReserved = 8, kSingleSegment = 32 };
  if (!in.holds(cursor.at, 4)) return Fault::Truncated;
  const u32 magic = in.word(cursor.at);
  u32 at = cursor.at + 4;
  if (magic >> 4 == kSkippableMagic >> 4) {
    if (!in.holds(at + 4, in.word(at))) return Fault::Truncated;
    cursor.at = at + 4 + in.word(at);
    return Fault::None;
  }
  const u32 descriptor = in.byte(at++);
  if (magic != kMagic || descriptor & kReserved) return Fault::BadHeader;
  // Matches are checked against the output itself, so the window size is of no use.
  if (!(descriptor & kSingleSegment)) at++;
  const u32 dictionary_bytes = (1u << descriptor % 4) / 2;
  if (read_little_endian(in, at, dictionary_bytes)) return Fault::NeedsDictionary;
  at += dictionary_bytes;
  const u32 size_bytes =
      descriptor >> 6 ? 1u << (descriptor >> 6) : (descriptor & kSingleSegment) != 0;
  const u64 size = read_little_endian(in, at, size_bytes) + (size_bytes == 2 ? 256 : 0);
  cursor = {size_bytes ? size : kUnknownSize,
            at + size_bytes,
            true,
            (descriptor & kChecksum) != 0,
            kUndefined,
            {kUndefined, kUndefined, kUndefined},
            cursor.block_count};
  return Fault::None;
}

/// Reads the `Literals_Section_Header` at `at`.
DEVICE_INLINE Fault read_literals_header(Bytes in, u32 at, ZstdCursor& cursor, ZstdBlock& block) {
  enum Type : u32 { kRaw, kRle, kCompressed, kTreeless };
  const u64 header = in.word(at) | u64(in.byte(at + 4)) << 32;
  const u32 type = header & 3, format = header >> 2 & 3;
  u32 stored_bytes;
  if (type == kRaw || type == kRle) {
    const u32 header_bytes = format == 1 ? 2 : format == 3 ? 3 : 1;
    block.literal_count = (u32(header) & low_bits(8 * header_bytes)) >> (header_bytes == 1 ? 3 : 4);
    block.literals_kind = type == kRaw ? ZstdLiteralsKind::Raw : ZstdLiteralsKind::Rle;
    block.literals_at = at + header_bytes;
    stored_bytes = type == kRaw ? block.literal_count : 1;
  } else {
    const u32 size_bits = format < 2 ? 10 : 6 + 4 * format;
    block.literal_count = header >> 4 & low_bits(size_bits);
    block.literals_kind = format == 0 ? ZstdLiteralsKind::OneStream : ZstdLiteralsKind::FourStreams;
    block.literals_at = at + (4 + 2 * size_bits) / 8;
    stored_bytes = header >> (4 + size_bits) & low_bits(size_bits);
    if (type == kCompressed) cursor.tree_at = block.literals_at;
    if (cursor.tree_at == kUndefined) return Fault::BadCodeTable;
  }
  block.tree_at = cursor.tree_at;
  block.literals_end = block.literals_at + stored_bytes;
  return block.literal_count <= kZstdBlockBytes && block.literals_end < block.end ? Fault::None
                                                                                  : Fault::Corrupt;
}

/// Reads the `Sequences_Section_Header`, which follows the literals.
DEVICE_INLINE Fault read_sequences_header(Bytes in, ZstdCursor& cursor, ZstdBlock& block) {
  const u32 header = in.word(block.literals_end), first = u8(header);
  const u32 count_bytes = first < 128 ? 1 : first < 255 ? 2 : 3;
  block.sequence_count = first < 128   ? first
                         : first < 255 ? (first - 128) << 8 | u8(header >> 8)
                                       : u16(header >> 8) + 0x7f00;
  block.own_modes_at = block.literals_end + count_bytes;
  if (block.sequence_count == 0)
    return block.own_modes_at == block.end ? Fault::None : Fault::Corrupt;
  const u32 modes = u8(header >> 8 * count_bytes);
  if (block.own_modes_at >= block.end || modes & 3) return Fault::Corrupt;
#pragma unroll
  for (u32 alphabet = 0; alphabet < kAlphabets; alphabet++) {
    if (table_mode(modes, alphabet) != TableMode::Repeat)
      cursor.modes_at[alphabet] = block.own_modes_at;
    if (cursor.modes_at[alphabet] == kUndefined) return Fault::BadCodeTable;
    block.modes_at[alphabet] = cursor.modes_at[alphabet];
  }
  return block.sequence_count <= kZstdBlockBytes / kZstdMinMatchBytes ? Fault::None
                                                                      : Fault::Corrupt;
}

/// Reads the block at the cursor, and moves past it and past the end of its frame.
DEVICE_INLINE Fault read_block(Bytes in, ZstdCursor& cursor, ZstdBlock& block) {
  constexpr u32 kHeaderBytes = 3, kChecksumBytes = 4, kReservedKind = 3;
  const u32 header = in.word(cursor.at) & low_bits(8 * kHeaderBytes);
  const u32 at = cursor.at + kHeaderBytes, size = header >> 3, kind = header >> 1 & 3;
  if (kind == kReservedKind || size > kZstdBlockBytes) return Fault::BadHeader;
  block.kind = ZstdBlockKind(kind);
  block.end = at + (block.kind == ZstdBlockKind::Rle ? 1 : size);
  const bool is_last = header & 1;
  block.content_bytes = is_last ? cursor.content_bytes : kUnknownSize;
  block.has_checksum = is_last && cursor.has_checksum;
  cursor.in_frame = !is_last;
  cursor.at = block.end + (block.has_checksum ? kChecksumBytes : 0);
  if (cursor.at > in.size) return Fault::Truncated;
  if (block.kind == ZstdBlockKind::Compressed) {
    TRY(read_literals_header(in, at, cursor, block));
    return read_sequences_header(in, cursor, block);
  }
  block.literals_at = at;
  block.literal_count = size;
  return Fault::None;
}

DEVICE_INLINE bool has_unlisted_blocks(const ZstdCursor& cursor, const CodecBuffer& buffer) {
  return cursor.in_frame || cursor.at < buffer.input_bytes;
}

/// Lists blocks from the saved cursor until the input ends or the workspace is full. `room` is the
/// output not yet written. It always lists a block if one is left, or fails.
///
/// Decoded literals are *parked* at the very end of the output. What remains to be written is never
/// less than the literals that remain, so the output does not reach one before it has been used.
DEVICE_INLINE Fault thread_list_blocks(const CodecBuffer& buffer, u32 buffer_index, u32 room) {
  const Bytes in = {global(buffer.input), buffer.input_bytes};
  const Workspace workspace = Workspace::of(buffer);
  ZstdCursor cursor = *workspace.cursor;
  cursor.block_count = 0;
  u32 checkpoints = 0, close_checkpoints = 0, parked = 0;
  while (has_unlisted_blocks(cursor, buffer) && cursor.block_count < buffer.block_slots) {
    ZstdCursor next = cursor;
    ZstdBlock block = {};
    block.starts_frame = !next.in_frame;
    if (!next.in_frame) TRY(read_frame_header(in, next));
    if (next.in_frame) {
      TRY(read_block(in, next, block));
      const u32 least_bytes = block.literal_count + block.sequence_count * kZstdMinMatchBytes;
      if (least_bytes > room) return Fault::OutputTooSmall;
      room -= least_bytes;
      block.buffer = buffer_index;
      // The host gives room for the checkpoints of any one block that passed the test above.
      checkpoints += divide_up(block.sequence_count, kZstdCheckpointSequences);
      if (checkpoints > buffer.checkpoint_slots) break;
      close_checkpoints += divide_up(block.sequence_count, kSequencesPerThread);
      block.parked_at = parked;
      if (parks_literals(block)) parked += block.literal_count;
      workspace.blocks[next.block_count++] = block;
    }
    cursor = next;
  }
  const u32 spacing =
      close_checkpoints <= buffer.checkpoint_slots ? kSequencesPerThread : kZstdCheckpointSequences;
  for (u32 i = 0, first_checkpoint = 0; i < cursor.block_count; i++) {
    ZstdBlock& block = workspace.blocks[i];
    block.parked_at += buffer.capacity - parked;
    block.first_checkpoint = first_checkpoint, block.checkpoint_sequences = spacing;
    first_checkpoint += divide_up(block.sequence_count, spacing);
  }
  *workspace.cursor = cursor;
  return Fault::None;
}

/// A split buffer that needs several rounds is left to one thread block after all.
DEVICE_INLINE bool decodes_in_spans(const CodecBuffer& buffer) {
  return buffer.span_count > 0 && !has_unlisted_blocks(*Workspace::of(buffer).cursor, buffer);
}

/// `frame_bytes` is what the frame has produced up to the end of `block`.
DEVICE_INLINE Fault check_content_size(const ZstdBlock& block, u32 frame_bytes) {
  return block.content_bytes == kUnknownSize || block.content_bytes == frame_bytes
             ? Fault::None
             : Fault::SizeMismatch;
}
