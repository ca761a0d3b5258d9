// Gives numbers and times another type, for many arrays at once. src/schema/numbers.rs does the
// same on the host.
#include "common/integers.cuh"
#include "common/tasks.cuh"

constexpr u32 kLimbs = 8;
constexpr u64 kDoubleSign = u64(1) << 63, kDoubleInfinity = u64(0x7ff) << 52;

template <class To, class From>
DEVICE_INLINE To same_bits(From from) {
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

DEVICE_INLINE double power_of_two(i32 exponent) {
  return same_bits<double>(u64(1023 + exponent) << 52);
}

DEVICE_INLINE bool is_finite(double value) {
  return (same_bits<u64>(value) & ~kDoubleSign) < kDoubleInfinity;
}

/// An integer of up to 256 bits, as its sign and its magnitude, low limbs first. The loops have
/// fixed bounds, which keeps the limbs in registers.
struct Integer {
  u32 limbs[kLimbs];
  bool is_negative;

  DEVICE_INLINE void negate_limbs() {
    u64 carry = 1;
#pragma unroll
    for (u32 i = 0; i < kLimbs; i++) limbs[i] = carry += ~limbs[i], carry >>= 32;
  }

  DEVICE_INLINE void load(const u8* array, NumberType type, u32 row) {
    const u8* at = array + u64(row) * type.bytes;
    is_negative = type.kind == NumberKind::Signed && at[type.bytes - 1] >> 7;
    const u32 fill = is_negative ? ~0u : 0;
#pragma unroll
    for (u32 i = 0; i < kLimbs; i++)
      limbs[i] = 4 * i + 4 <= type.bytes ? reinterpret_cast<const u32*>(at)[i] : fill;
    if (type.bytes < 4) limbs[0] = fill << 8 * type.bytes | load_integer(at, type.bytes, 0);
    if (is_negative) negate_limbs();
  }

  /// False unless the value is a whole number below 2^64.
  DEVICE_INLINE bool load(double value) {
    is_negative = value < 0;
    const double magnitude = is_negative ? -value : value;
    if (!(magnitude < power_of_two(64))) return false;
    const u64 whole = magnitude;
#pragma unroll
    for (u32 i = 0; i < kLimbs; i++) limbs[i] = i < 2 ? whole >> 32 * i : 0;
    return double(whole) == magnitude;
  }

  /// False if the product overflows, or the quotient leaves a remainder.
  DEVICE_INLINE bool scale_by(u32 factor, bool divides) {
    u64 carry = 0;
    if (divides) {
#pragma unroll
      for (i32 i = kLimbs - 1; i >= 0; i--) {
        carry = carry << 32 | limbs[i];
        if (carry) limbs[i] = carry / factor, carry %= factor;
      }
    } else {
#pragma unroll
      for (u32 i = 0; i < kLimbs; i++) limbs[i] = carry += u64(limbs[i]) * factor, carry >>= 32;
    }
    return carry == 0;
  }

  DEVICE_INLINE bool scale(const NumberCast& cast) {
    bool fits = cast.factor == 1 || scale_by(cast.factor, cast.divides);
    for (u32 tens = cast.tens; tens > 0;) {
      u32 power = 1;
      for (; tens > 0 && power < 1000000000; tens--) power *= 10;
      fits &= scale_by(power, cast.divides);
    }
    return fits;
  }

  /// False if it is out of the type's range.
  DEVICE_INLINE bool store(u8* array, const NumberCast& cast, u32 row) {
    bool fits = true;
#pragma unroll
    for (u32 i = 0; i < kLimbs; i++) {
      const u32 bound = is_negative ? cast.least[i] : cast.greatest[i];
      if (limbs[i] != bound) fits = limbs[i] < bound;
    }
    if (is_negative) negate_limbs();
    if (cast.to.bytes <= 8) {
      store_integer(array, cast.to.bytes, row, u64(limbs[1]) << 32 | limbs[0]);
    } else {
      uint4* at = reinterpret_cast<uint4*>(array + u64(row) * cast.to.bytes);
      at[0] = {limbs[0], limbs[1], limbs[2], limbs[3]};
      if (cast.to.bytes == 32) at[1] = {limbs[4], limbs[5], limbs[6], limbs[7]};
    }
    return fits;
  }

  /// The nearest double. `digits` becomes the number of bits that hold it exactly, or over 60.
  DEVICE_INLINE double to_double(u32& digits) const {
    // These are the highest 63 bits or more. The lowest is also set if any below it is.
    u64 top = 0;
    u32 shift = 0;
#pragma unroll
    for (i32 i = kLimbs - 1; i >= 0; i--) {
      const u32 room = __clz(u32(top >> 32));
      top = top << room | u64(limbs[i]) >> (32 - room) | ((limbs[i] & low_bits(32 - room)) != 0);
      shift += 32 - room;
    }
    const u32 low = top, high = top >> 32;
    const u32 leading = high ? __clz(high) : 32 + __clz(low);
    digits = top ? 65 - leading - (low ? __ffs(low) : 32 + __ffs(high)) : 0;
    return double(top) * power_of_two(shift) * (is_negative ? -1 : 1);
  }
};

DEVICE_INLINE double load_float(const u8* array, u32 bytes, u32 row) {
  const u64 bits = load_integer(array, bytes, row);
  if (bytes == 8) return same_bits<double>(bits);
  if (bytes == 4) return same_bits<float>(u32(bits));
  const u32 exponent = bits >> 10 & 31, fraction = bits & 1023;
  const double magnitude = exponent == 31 ? same_bits<double>(kDoubleInfinity | u64(fraction) << 42)
                                          : (exponent ? fraction + 1024 : 2 * fraction) *
                                                power_of_two(i32(exponent) - 25);
  return bits >> 15 ? -magnitude : magnitude;
}

/// False if a finite value becomes infinite.
DEVICE_INLINE bool store_float(u8* array, u32 bytes, u32 row, double value) {
  const float narrow = value;
  store_integer(array, bytes, row, bytes == 8 ? same_bits<u64>(value) : same_bits<u32>(narrow));
  return bytes == 8 || is_finite(narrow) == is_finite(value);
}

/// False if the value does not fit.
DEVICE_INLINE bool cast_value(const NumberCast& cast, const u8* from, u8* to, u32 row) {
  Integer integer;
  if (cast.from.kind == NumberKind::Float) {
    const double value = load_float(from, cast.from.bytes, row);
    if (cast.to.kind == NumberKind::Float) return store_float(to, cast.to.bytes, row, value);
    return integer.load(value) && integer.store(to, cast, row);
  }
  integer.load(from, cast.from, row);
  if (!integer.scale(cast)) return false;
  if (cast.to.kind != NumberKind::Float) return integer.store(to, cast, row);
  u32 digits;
  const double value = integer.to_double(digits) / same_bits<double>(cast.float_divisor);
  return store_float(to, cast.to.bytes, row, value) &&
         (cast.rounds || digits <= (cast.to.bytes == 8 ? 53 : 24));
}

/// A null row becomes zero.
DEVICE_INLINE void cast_range(const Tasks<CastTask>& table, NoShared&) {
  const OwnTask<CastTask> own = own_task(table);
  const CastTask task = own.task;
  const u32 first = own.block * kCastBlockValues, end = min(task.count, first + kCastBlockValues);
  for (u32 row = first + threadIdx.x; row < end; row += kThreads) {
    if (!is_valid(task.validity, row))
      store_integer(global(task.to), task.cast.to.bytes, row, 0);
    else if (!cast_value(task.cast, global(task.from), global(task.to), row))
      atomicMin(&own.task.misfit, row);
  }
}

KERNEL(cast_numbers, 4, cast_range)
