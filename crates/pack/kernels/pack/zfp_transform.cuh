// A zfp block of 4, 16 or 64 floats, to and from the bit planes of its coefficients.
#pragma once

#include "pack/memory.cuh"
#include "pack/transpose.cuh"

template <class Float>
struct ZfpNumber;

template <>
struct ZfpNumber<float> {
  using Signed = i32;
  using Unsigned = u32;
  static constexpr u32 kBits = 32, kExponentBits = 8;
};

template <>
struct ZfpNumber<double> {
  using Signed = i64;
  using Unsigned = u64;
  static constexpr u32 kBits = 64, kExponentBits = 11;
};

template <class To, class From>
DEVICE_INLINE To reinterpreted(From from) {
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

template <class Float, u32 kDimensions>
struct FloatBlock : ZfpNumber<Float> {
  using Number = ZfpNumber<Float>;
  using Signed = typename Number::Signed;
  using Unsigned = typename Number::Unsigned;
  static constexpr u32 kSize = 1 << 2 * kDimensions, kPlanes = Number::kBits;
  static constexpr u32 kMantissaBits = kPlanes - 1 - Number::kExponentBits;
  static constexpr i32 kBias = (1 << (Number::kExponentBits - 1)) - 1;
  static constexpr Unsigned kSign = Unsigned(1) << (kPlanes - 1);
  static constexpr Unsigned kNegabinaryMask = Unsigned(0xaaaaaaaaaaaaaaaaull);
  /// A decoder's scale for a lower biased exponent would be below the least float, and so zero.
  static constexpr u32 kLeastExponent = kPlanes - 1 - kMantissaBits;
  /// The rows of a square that is transposed.
  static constexpr u32 kSquare = kSize < 32 ? kSize : 32;

  /// The squares of each 32 planes. They are indexed at run time, so they lie in local memory.
  using Planes = u32[kPlanes / 32][kSize];

  static DEVICE_INLINE u64 get_plane(const Planes& planes, u32 plane) {
    const u32* words = planes[plane / 32] + plane % kSquare;
    if constexpr (kSize == 64) return u64(words[32]) << 32 | words[0];
    return words[0] >> plane % 32 / kSquare * kSquare & low_bits(kSquare);
  }

  /// The plane is clear.
  static DEVICE_INLINE void set_plane(Planes& planes, u32 plane, u64 bits) {
    u32* words = planes[plane / 32] + plane % kSquare;
    if constexpr (kSize == 64) {
      words[0] = bits;
      words[32] = bits >> 32;
    } else {
      words[0] |= u32(bits) << plane % 32 / kSquare * kSquare;
    }
  }

  /// 2 to this power, which may be subnormal, zero or infinite.
  static DEVICE_INLINE Float power_of_two(i32 exponent) {
    const i32 biased = min(exponent + kBias, 2 * kBias + 1);
    const Unsigned subnormal = Unsigned(1) << kMantissaBits >> min(u32(1 - biased), kPlanes - 1);
    return reinterpreted<Float>(biased > 0 ? Unsigned(biased) << kMantissaBits : subnormal);
  }

  /// How many planes a block with this biased exponent has: all, unless they are below 2^-1074.
  static DEVICE_INLINE u32 precision(u32 exponent) {
    return min(u32(i32(exponent) - kBias + kZfpMinusLeastExponent + 2 * (kDimensions + 1)),
               kPlanes);
  }

  static DEVICE_INLINE Unsigned half(Unsigned value) { return Signed(value) >> 1; }

  static DEVICE_INLINE void lift(Unsigned& x, Unsigned& y, Unsigned& z, Unsigned& w) {
    x = half(x + w), w -= x;
    z = half(z + y), y -= z;
    x = half(x + z), z -= x;
    w = half(w + y), y -= w;
    w += half(y), y -= half(w);
  }

  static DEVICE_INLINE void unlift(Unsigned& x, Unsigned& y, Unsigned& z, Unsigned& w) {
    y += half(w), w -= half(y);
    y += w, w = 2 * w - y;
    z += x, x = 2 * x - z;
    y += z, z = 2 * z - y;
    w += x, x = 2 * x - w;
  }

  /// Along x, y and z; or the inverse, along z, y and x.
  template <bool kForward>
  static DEVICE_INLINE void transform(Unsigned (&block)[kSize]) {
#pragma unroll
    for (u32 step = 0; step < kDimensions; step++) {
      const u32 stride = 1 << 2 * (kForward ? step : kDimensions - 1 - step);
#pragma unroll
      for (u32 line = 0; line < kSize / 4; line++) {
        Unsigned* at = block + line / stride * 4 * stride + line % stride;
        if (kForward)
          lift(at[0], at[stride], at[2 * stride], at[3 * stride]);
        else
          unlift(at[0], at[stride], at[2 * stride], at[3 * stride]);
      }
    }
  }

  /// Calls `visit(rank, place)` with constants: the places of the coefficients by sequency.
  template <u32 kRank = 0, class Visit>
  static DEVICE_INLINE void for_coefficients(Visit visit) {
    constexpr u32 kPlace = kDimensions == 3   ? kZfpOrder3[kRank]
                           : kDimensions == 2 ? kZfpOrder2[kRank % 16]
                                              : kRank;
    visit(kRank, kPlace);
    if constexpr (kRank + 1 < kSize) for_coefficients<kRank + 1>(visit);
  }

  /// `block` has the floats' bits, and is used up. Returns the biased exponent: 0 if all are zero,
  /// and past the largest if one is not finite.
  static DEVICE_INLINE u32 to_planes(Unsigned (&block)[kSize], Planes& planes) {
    Unsigned largest = 0;
#pragma unroll
    for (const Unsigned bits : block) largest = max(largest, Unsigned(bits & ~kSign));
    if (largest == 0) return 0;
    // As frexp counts, for which a mantissa is below 1.
    const u32 exponent = max(u32(largest >> kMantissaBits) + 1, kLeastExponent);
    const i32 shift = i32(kPlanes) - 2 - (i32(exponent) - kBias);
    // For tiny blocks no one float is a large enough scale.
    const Float scale = power_of_two(min(shift, kBias)), rest = power_of_two(max(shift - kBias, 0));
#pragma unroll
    for (Unsigned& value : block)
      value = Unsigned(Signed(reinterpreted<Float>(value) * scale * rest));
    transform<true>(block);
#pragma unroll
    for (u32 part = 0; part < kPlanes / 32; part++) {
      u32 words[kSize];
      for_coefficients([&](u32 rank, u32 place) {
        words[rank] = ((block[place] + kNegabinaryMask) ^ kNegabinaryMask) >> 32 * part;
      });
#pragma unroll
      for (u32 first = 0; first < kSize; first += kSquare) transpose_bits<kSquare>(words + first);
#pragma unroll
      for (u32 i = 0; i < kSize; i++) planes[part][i] = words[i];
    }
    return exponent;
  }

  static DEVICE_INLINE void from_planes(const Planes& planes, u32 exponent,
                                        Unsigned (&block)[kSize]) {
#pragma unroll
    for (u32 part = 0; part < kPlanes / 32; part++) {
      u32 words[kSize];
#pragma unroll
      for (u32 i = 0; i < kSize; i++) words[i] = planes[part][i];
#pragma unroll
      for (u32 first = 0; first < kSize; first += kSquare) transpose_bits<kSquare>(words + first);
      for_coefficients([&](u32 rank, u32 place) {
        block[place] = (part ? block[place] : 0) | Unsigned(words[rank]) << 32 * part;
      });
    }
#pragma unroll
    for (Unsigned& value : block) value = (value ^ kNegabinaryMask) - kNegabinaryMask;
    transform<false>(block);
    const Float scale = power_of_two(i32(exponent) - kBias - (i32(kPlanes) - 2));
#pragma unroll
    for (Unsigned& value : block) value = reinterpreted<Unsigned>(Float(Signed(value)) * scale);
  }
};
