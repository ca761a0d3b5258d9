// One LZ4 frame, after its frame format description. A cursor is where a block's size is.
#include "checksum/xxhash.cuh"
#include "lz/lz4_block.cuh"

constexpr u32 kWordBytes = 4;

struct FrameDescriptor {
  enum Flag : u32 {
    kDictionary = 1,
    kReserved = 2,
    kContentChecksum = 4,
    kContentSize = 8,
    kBlockChecksums = 16,
    kVersionBits = 0xc0
  };
  static constexpr u32 kMagic = 0x184d2204, kVersion = 0x40, kContentSizeAt = 6;
  static constexpr u32 kStoredFlag = 1u << 31;
  u32 flags;

  static DEVICE_INLINE FrameDescriptor of(Bytes in) { return {in.byte(kWordBytes)}; }
  DEVICE_INLINE u32 header_checksum_at() const {
    return kContentSizeAt + (flags & kContentSize ? 8 : 0);
  }
  DEVICE_INLINE u32 first_block_at() const { return header_checksum_at() + 1; }

  /// All of a block, given its first word. A word of zero is the `EndMark`, which ends the frame.
  DEVICE_INLINE u32 block_bytes(u32 size) const {
    const bool has_checksum = flags & (size ? kBlockChecksums : kContentChecksum);
    return kWordBytes + (size & ~kStoredFlag) + (has_checksum ? kWordBytes : 0);
  }
};

struct Lz4Frame {
  using Shared = TokenShared;
  using Descriptor = FrameDescriptor;
  Shared& shared;
  Bytes in;
  Framing framing;

  DEVICE_INLINE u64 end() const { return in.size; }

  DEVICE_INLINE Fault open(u64& cursor) const {
    const Descriptor frame = Descriptor::of(in);
    cursor = frame.first_block_at();
    if (cursor >= end()) return Fault::Truncated;
    if (in.word(0) != frame.kMagic ||
        (frame.flags & (frame.kVersionBits | frame.kReserved)) != frame.kVersion)
      return Fault::BadHeader;
    return unless(!(frame.flags & frame.kDictionary), Fault::NeedsDictionary);
  }

  /// Sizes lead from block to block, so this is exact.
  DEVICE_INLINE u64 guess(u64 from, u64) const {
    const Descriptor frame = Descriptor::of(in);
    u64 cursor = frame.first_block_at();
    while (cursor < from) cursor += frame.block_bytes(in.word(cursor));
    return cursor;
  }

  template <class Sink>
  DEVICE_INLINE Fault decode(u64& cursor, u64 limit, Sink& sink) const {
    const Descriptor frame = Descriptor::of(in);
    while (cursor < limit) {
      const u32 size = in.word(cursor);
      const Bytes block = {in.data + cursor + kWordBytes, size & ~frame.kStoredFlag};
      cursor += frame.block_bytes(size);
      if (size == 0 && cursor <= end()) return unless(cursor == end(), Fault::Corrupt);
      if (cursor >= end()) return Fault::Truncated;
      TRY(size & frame.kStoredFlag ? block_put_literals(sink, block.data, block.size)
                                   : block_decode_all(Lz4{{shared, block}}, sink));
    }
    return Fault::None;
  }

  DEVICE_INLINE Fault close(u32 written) const {
    const Descriptor frame = Descriptor::of(in);
    const bool agrees =
        in.word(frame.kContentSizeAt) == written && in.word(frame.kContentSizeAt + kWordBytes) == 0;
    return unless(agrees || !(frame.flags & frame.kContentSize), Fault::SizeMismatch);
  }
};

/// One warp for each buffer. A buffer that has no fault has all of its blocks inside it.
DEVICE_INLINE void verify_frames(const CodecArgs& args, NoShared&) {
  const u32 index = blockIdx.x * kWarps + warp_id();
  if (index >= args.buffer_count) return;
  const CodecBuffer& buffer = args.buffers[index];
  const Outcome outcome = *buffer.outcome;
  const Bytes in = input_of(buffer);
  if (outcome.fault || in.size == 0) return;
  const FrameDescriptor frame = FrameDescriptor::of(in);
  const Bytes descriptor = {in.data + kWordBytes, frame.header_checksum_at() - kWordBytes};
  bool agrees = u8(warp_xxhash<Xxh32>(descriptor) >> 8) == in.byte(frame.header_checksum_at());
  for (u32 at = frame.first_block_at(); frame.flags & frame.kBlockChecksums && in.word(at);) {
    const Bytes block = {in.data + at + kWordBytes, in.word(at) & ~frame.kStoredFlag};
    at += frame.block_bytes(in.word(at));
    agrees &= warp_xxhash<Xxh32>(block) == in.word(at - kWordBytes);
  }
  if (frame.flags & frame.kContentChecksum)
    agrees &= warp_xxhash<Xxh32>({global(buffer.output), outcome.written}) ==
              in.word(in.size - kWordBytes);
  if (!agrees && lane_id() == 0) buffer.outcome->fault = u32(Fault::ChecksumMismatch);
}

STREAM_KERNELS(lz4_frame, 4, Lz4Frame)
KERNEL(lz4_frame_verify, 4, verify_frames)
