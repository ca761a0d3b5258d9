// CRC-32 (RFC 1952, 8) as arithmetic on polynomials, whose lowest coefficient is a word's top bit.
//
// A *residue* is the sum of each word of some data, times x^-8 for each byte before it. The parts
// of a buffer can then be summed in any order, with no knowledge of what follows them.
#pragma once

#include "common/bytes.cuh"
#include "common/collectives.cuh"

constexpr u32 kCrcPolynomial = 0xedb88320, kCrcOne = 1u << 31, kCrcInversion = ~0u;

DEVICE_INLINE constexpr u32 crc_multiply(u32 a, u32 b) {
  u32 product = 0;
  for (; a; a <<= 1, b = b >> 1 ^ (b & 1 ? kCrcPolynomial : 0))
    if (a & kCrcOne) product ^= b;
  return product;
}

/// Powers of x^-8.
struct CrcPowers {
  u32 by_bit[32];           // For 2^i bytes.
  u32 by_vector[kThreads];  // For i vectors.
};

DEVICE_INLINE constexpr CrcPowers make_crc_powers() {
  CrcPowers powers = {{kCrcOne}, {kCrcOne}};
  u32& byte = powers.by_bit[0];
  for (u32 bit = 0; bit < 8; bit++)
    byte = byte & kCrcOne ? (byte ^ kCrcPolynomial) << 1 | 1 : byte << 1;
  for (u32 i = 1; i < 32; i++)
    powers.by_bit[i] = crc_multiply(powers.by_bit[i - 1], powers.by_bit[i - 1]);
  static_assert(kVectorBytes == 1 << 4);
  for (u32 i = 1; i < kThreads; i++)
    powers.by_vector[i] = crc_multiply(powers.by_vector[i - 1], powers.by_bit[4]);
  return powers;
}

DEVICE_TABLE CrcPowers kCrcPowers = make_crc_powers();

/// What `residue` becomes when `bytes` more come before it.
DEVICE_INLINE u32 crc_postpone(u32 residue, u32 bytes) {
#pragma unroll 1
  for (; bytes && residue; bytes &= bytes - 1)
    residue = crc_multiply(residue, kCrcPowers.by_bit[__ffs(bytes) - 1]);
  return residue;
}

/// The residue that `bytes` of data have if their CRC is `crc`.
DEVICE_INLINE u32 crc_declared_residue(u32 crc, u32 bytes) {
  return kCrcInversion ^ crc_postpone(crc ^ kCrcInversion, bytes);
}

/// Multiplies by one factor, five bits at a time: each table then has one entry in each bank of the
/// shared memory, and no lookup waits for another.
struct CrcMultiplier {
  static constexpr u32 kDigitBits = 5, kDigits = divide_up(32u, kDigitBits);
  u32 products[kDigits][kWarpLanes];

  /// All threads call. A barrier has to follow.
  DEVICE_INLINE void block_build(u32 factor) {
    if (warp_id() < kDigits)
      products[warp_id()][lane_id()] = crc_multiply(lane_id() << kDigitBits * warp_id(), factor);
  }

  DEVICE_INLINE u32 times(u32 value) const {
    u32 product = 0;
#pragma unroll
    for (u32 i = 0; i < kDigits; i++)
      product ^= products[i][(value >> kDigitBits * i) % kWarpLanes];
    return product;
  }
};

struct CrcShared {
  CrcMultiplier row;
  CrcMultiplier word;
  u32 partials[kWarps];
};

/// Adds to `sum` the residue of the bytes from `begin` to `end` of `data`, and `declared` of thread
/// 0. Both are postponed by a vector, which keeps the start of an aligned row from being negative.
/// All threads call.
DEVICE_INLINE void block_add_residue(CrcShared& shared, const u8* data, u32 begin, u32 end,
                                     u32 declared, u32& sum) {
  constexpr u32 kRowBits = 12, kRowBytes = 1 << kRowBits;
  static_assert(kRowBytes == kThreads * kVectorBytes);
  shared.row.block_build(kCrcPowers.by_bit[kRowBits]);
  shared.word.block_build(kCrcPowers.by_bit[2]);
  __syncthreads();

  // Horner's rule, from the last row to the first, with one sum for each word of a row.
  const Bytes in = {data + begin, end - begin};
  const i32 base = in.align_down(0);
  uint4 sums = {};
#pragma unroll 4
  for (u32 row = divide_up(in.size - base, kRowBytes); row > 0; row--) {
    const uint4 words = in.vector(base + i64((row - 1) * kRowBytes + threadIdx.x * kVectorBytes));
    sums = {shared.row.times(sums.x) ^ words.x, shared.row.times(sums.y) ^ words.y,
            shared.row.times(sums.z) ^ words.z, shared.row.times(sums.w) ^ words.w};
  }
  const CrcMultiplier& next = shared.word;
  const u32 mine = sums.x ^ next.times(sums.y ^ next.times(sums.z ^ next.times(sums.w)));
  const u32 total =
      block_scan(shared.partials, crc_multiply(mine, kCrcPowers.by_vector[threadIdx.x]), 0u,
                 [](u32 a, u32 b) { return a ^ b; })
          .total;
  if (threadIdx.x == 0)
    atomicXor(&sum, crc_postpone(total, begin + base + kVectorBytes) ^
                        crc_postpone(declared, kVectorBytes));
}
