// Puts chunks into a container and takes them out. docs/pack.md has the format.
#pragma once

#include "pack/checksum.cuh"

/// What a chunk's CRC covers after its padding: its offset, its size and its number.
constexpr u32 kTrailerVectors = 1;
static_assert(kChunkAlignment == kVectorBytes && kEntryBytes == kVectorBytes);

/// A chunk's bytes when they are not compressed.
struct RawChunk {
  u8* data;
  u32 bytes;
  u32 number;
};

/// `place` counts from the launch's first chunk.
DEVICE_INLINE RawChunk raw_chunk(const ChunkArgs& args, u32 place, u32 chunk_bytes) {
  const u64 start = u64(place) * chunk_bytes;
  return {args.raw + start, u32(min(args.raw_bytes - start, u64(chunk_bytes))),
          args.first_chunk + place};
}

DEVICE_INLINE u8* entry_of(const ChunkArgs& args, u32 number) {
  return args.container + kHeaderBytes + u64(number) * kEntryBytes;
}

/// Appends a chunk whose `bytes` are in `buffer`, or else the raw one if that is no larger.
///
/// `buffer` has room for the raw chunk's vectors and the trailer. All threads call. It starts with
/// no barrier, and warp 0 uses `buffer` and `crc` after the last.
DEVICE_INLINE void block_append(const ChunkArgs& args, RawChunk raw, uint4* buffer, u32 bytes,
                                ChunkCrc& crc) {
  if (bytes >= raw.bytes) {
    __syncthreads();
    block_load(buffer, raw.data, bytes = raw.bytes);
  } else if (threadIdx.x < (0 - bytes) % kVectorBytes) {
    reinterpret_cast<u8*>(buffer)[bytes + threadIdx.x] = 0;
  }
  const u32 vectors = divide_up(bytes, kVectorBytes);
  if (threadIdx.x == 0) {
    // Chunks lie in the order in which they are finished, so no block waits for another.
    const u64 offset =
        args.chunks_start + atomicAdd(&args.state->chunk_bytes, u64(vectors * kVectorBytes));
    buffer[vectors] = {u32(offset), u32(offset >> 32), bytes, raw.number};
  }
  __syncthreads();
  const uint4 trailer = buffer[vectors];
  block_store(args.container + (u64(trailer.y) << 32 | trailer.x), buffer, vectors * kVectorBytes);
  crc.block_sum(4 * (vectors + kTrailerVectors),
                [&](u32 i) { return reinterpret_cast<const u32*>(buffer)[i]; });
  __syncthreads();
  if (warp_id() > 0) return;
  const uint4 entry = {trailer.x, trailer.y, bytes, crc.warp_finish()};
  if (lane_id() == 0) store_vector(entry_of(args, raw.number), 0, kEntryBytes, entry);
}

/// A chunk as the index has it.
struct StoredChunk {
  const u8* data;
  /// Zero if the entry is invalid, which has then been reported.
  u32 bytes;
  u32 crc;
  uint4 trailer;

  DEVICE_INLINE u32 vectors() const { return divide_up(bytes, kVectorBytes); }
};

/// The host has checked that the index is inside the container.
DEVICE_INLINE StoredChunk find_chunk(const ChunkArgs& args, RawChunk raw) {
  const uint4 entry = load_vector(entry_of(args, raw.number), 0, kEntryBytes);
  const u64 offset = u64(entry.y) << 32 | entry.x;
  const u32 padded = divide_up(entry.z, kVectorBytes) * kVectorBytes;
  const bool is_inside = offset <= args.container_bytes && padded <= args.container_bytes - offset;
  const Fault fault =
      entry.z == 0 || entry.z > raw.bytes ? Fault::Corrupt : unless(is_inside, Fault::Truncated);
  if (threadIdx.x == 0) fail(args.state, fault, raw.number);
  return {args.container + offset,
          fault == Fault::None ? entry.z : 0,
          entry.w,
          {entry.x, entry.y, entry.z, raw.number}};
}

/// Copies a chunk to shared memory, as `block_append` had it, and starts its CRC. Holds one
/// barrier.
DEVICE_INLINE void block_fetch(const StoredChunk& stored, uint4* buffer, ChunkCrc& crc) {
  block_load(buffer, stored.data, stored.vectors() * kVectorBytes);
  if (threadIdx.x == 0) buffer[stored.vectors()] = stored.trailer;
  __syncthreads();
  crc.block_sum(4 * (stored.vectors() + kTrailerVectors),
                [&](u32 i) { return reinterpret_cast<const u32*>(buffer)[i]; });
}

/// Reports a wrong CRC, or else what decoding found. A barrier has passed since the CRC was begun.
DEVICE_INLINE void block_judge(const ChunkArgs& args, const StoredChunk& stored,
                               const ChunkCrc& crc, bool is_well_formed) {
  if (warp_id() > 0) return;
  const Fault fault = crc.warp_finish() != stored.crc ? Fault::ChecksumMismatch
                                                      : unless(is_well_formed, Fault::Corrupt);
  if (lane_id() == 0) fail(args.state, fault, stored.trailer.w);
}
