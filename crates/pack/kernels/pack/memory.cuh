// Loads and stores at addresses of any alignment.
#pragma once

#include "common/bytes.cuh"
#include "common/collectives.cuh"
#include "common/reductions.cuh"
#include "pack_abi.cuh"

DEVICE_INLINE u32 load_word(const u8* at) {
  if (misalignment(at, 4) == 0) return *reinterpret_cast<const u32*>(at);
  return at[0] | at[1] << 8 | at[2] << 16 | u32(at[3]) << 24;
}

DEVICE_INLINE void store_word(u8* at, u32 word) {
  if (misalignment(at, 4) == 0) {
    *reinterpret_cast<u32*>(at) = word;
    return;
  }
  for (u32 i = 0; i < 4; i++) at[i] = word >> 8 * i;
}

/// The vector at offset `at` of `size` bytes. Those past their end are zero.
DEVICE_INLINE uint4 load_vector(const u8* data, u32 at, u32 size) {
  const u8* from = data + at;
  if (at + kVectorBytes > size) {
    const Bytes rest = {data, size};
    return {rest.word(at), rest.word(at + 4), rest.word(at + 8), rest.word(at + 12)};
  }
  if (misalignment(from, kVectorBytes) == 0) return *reinterpret_cast<const uint4*>(from);
  return {load_word(from), load_word(from + 4), load_word(from + 8), load_word(from + 12)};
}

/// Stores what falls inside `size` bytes.
DEVICE_INLINE void store_vector(u8* data, u32 at, u32 size, uint4 vector) {
  u8* to = data + at;
  if (at + kVectorBytes <= size && misalignment(to, kVectorBytes) == 0) {
    *reinterpret_cast<uint4*>(to) = vector;
    return;
  }
#pragma unroll 1
  for (u32 i = 0; i < kVectorBytes; i += 4) {
    if (at + i + 4 <= size)
      store_word(to + i, vector.x);
    else
      for (u32 byte = 0; at + i + byte < size; byte++) to[i + byte] = vector.x >> 8 * byte;
    vector = {vector.y, vector.z, vector.w, 0};
  }
}

/// Fills whole vectors, the last with zeros after `size` bytes. All threads call. No barrier.
DEVICE_INLINE void block_load(uint4* __restrict__ to, const u8* __restrict__ from, u32 size) {
  // A thread's loads are in flight together. An unrolled loop would wait for each of its last ones.
  constexpr u32 kLoads = 4;
  const u32 whole = misalignment(from, kVectorBytes) == 0 ? size / kVectorBytes : 0;
#pragma unroll 1
  for (u32 first = threadIdx.x; first < whole; first += kLoads * kThreads) {
    uint4 loaded[kLoads];
#pragma unroll
    for (u32 i = 0; i < kLoads; i++)
      loaded[i] = reinterpret_cast<const uint4*>(from)[min(first + i * kThreads, whole - 1)];
#pragma unroll
    for (u32 i = 0; i < kLoads; i++)
      if (first + i * kThreads < whole) to[first + i * kThreads] = loaded[i];
  }
#pragma unroll 1
  for (u32 i = whole + threadIdx.x; i * kVectorBytes < size; i += kThreads)
    to[i] = load_vector(from, i * kVectorBytes, size);
}

DEVICE_INLINE void block_store(u8* __restrict__ to, const uint4* from, u32 size) {
  u32 i = threadIdx.x;
  if (misalignment(to, kVectorBytes) == 0) {
#pragma unroll 2
    for (; i < size / kVectorBytes; i += kThreads) reinterpret_cast<uint4*>(to)[i] = from[i];
  }
#pragma unroll 1
  for (; i * kVectorBytes < size; i += kThreads) store_vector(to, i * kVectorBytes, size, from[i]);
}

/// Keeps the first failure of a launch.
DEVICE_INLINE void fail(PackState* state, Fault fault, u32 chunk) {
  if (fault != Fault::None && atomicCAS(&state->fault, 0, u32(fault)) == 0) state->chunk = chunk;
}
