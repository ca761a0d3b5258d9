// An array of unsigned numbers as bit planes, in 16-bit words. docs/pack.md has the format.
//
// A warp's rows are a segment, and one word holds one plane of one row. The planes that all rows
// have come first, lane by lane, so that storing them needs no address and has no bank conflict.
#pragma once

#include "pack/tile.cuh"
#include "pack/transpose.cuh"

constexpr u32 kSegmentElements = kWarpLanes * kRowElements;
/// A segment's size, and its fields.
constexpr u32 kDescriptorWords = 2;
template <class T>
constexpr u32 kValueWords = divide_up(u32(sizeof(T)), 2);

/// A fitted segment has offsets or deltas, whichever take fewer planes.
enum class Packing { FullWidth, Fitted };

template <class T>
DEVICE_INLINE void put_value(u16* words, T value) {
#pragma unroll
  for (u32 i = 0; i < kValueWords<T>; i++) words[i] = u64(value) >> 16 * i;
}

template <class T>
DEVICE_INLINE T get_value(const u16* words) {
  u64 value = 0;
#pragma unroll
  for (u32 i = 0; i < kValueWords<T>; i++) value |= u64(words[i]) << 16 * i;
  return value;
}

template <class T>
DEVICE_INLINE u32 bit_width(T value) {
  const u32 high = u64(value) >> 32;
  return high ? 64 - __clz(high) : 32 - __clz(u32(value));
}

template <class T>
DEVICE_INLINE T warp_least(T value) {
  if constexpr (sizeof(T) <= 4) {
    return warp_min(value);
  } else {
    const u32 high = warp_min(value >> 32);
    return u64(high) << 32 | warp_min(value >> 32 == high ? u32(value) : ~0u);
  }
}

template <class T>
DEVICE_INLINE T zigzag(T value) {
  return T(value << 1) ^ T(0 - (value >> (kBitsOf<T> - 1)));
}

template <class T>
DEVICE_INLINE T unzigzag(T value) {
  return (value >> 1) ^ T(0 - (value & 1));
}

/// The planes of a segment. Only `width` differs between lanes.
struct Shape {
  u32 low;         // The planes below it are zero.
  u32 common;      // All rows have those from `low` up to this.
  u32 extra_bits;  // Of the number of further planes that a row has.
  u32 width;
  u32 words;  // Of the masks and planes.

  /// `bits` has every bit that is set in this lane's row.
  template <class T>
  static DEVICE_INLINE Shape warp_fit(T bits) {
    const u32 own = bit_width(bits), widest = warp_max(own);
    const u32 low = min(u32(__ffs(warp_or(u32(bits)) | 1u << 31) - 1), widest);
    const u32 width = max(own, low), common = warp_min(width);
    const u32 extra_bits = bit_width(widest - common);
    const u32 ragged = 2 * extra_bits + warp_add(width - low), even = kWarpLanes * (widest - low);
    if (ragged < even) return {low, common, extra_bits, width, ragged};
    return {low, widest, 0, widest, even};
  }
};

/// Where a lane's planes are, less their numbers.
struct PlaneSlots {
  i32 common;
  i32 own;

  /// `own_before` counts the further planes of the lanes below.
  DEVICE_INLINE PlaneSlots(const Shape& shape, u32 masks_at, u32 own_before) {
    const u32 first = masks_at + 2 * shape.extra_bits;
    common = first + lane_id() - shape.low * kWarpLanes;
    own = first + (shape.common - shape.low) * kWarpLanes + own_before - shape.common;
  }
};

/// Calls `visit(i, slot)` for the planes `first + i` of 16 that this lane has. `i` is a constant.
template <class Visit>
DEVICE_INLINE void for_planes(const Shape& shape, PlaneSlots slots, u32 first, Visit visit) {
  const auto below = [&](u32 plane) { return low_bits(max(plane, first) - first); };
  const u32 common = below(shape.common) & ~below(shape.low);
  const u32 own = below(shape.width) & ~below(shape.common);
  if (u16(common)) {
#pragma unroll
    for (u32 i = 0; i < kRowElements; i++)
      if (common >> i & 1) visit(i, slots.common + i32((first + i) * kWarpLanes));
  }
  if (u16(own)) {
#pragma unroll
    for (u32 i = 0; i < kRowElements; i++)
      if (own >> i & 1) visit(i, slots.own + i32(first + i));
  }
}

template <class T>
DEVICE_INLINE void warp_put_planes(u16* words, u32 at, const Shape& shape, const Row<T>& row) {
  u32 own_before = 0;
#pragma unroll 1
  for (u32 bit = 0; bit < shape.extra_bits; bit++) {
    const u32 mask = __ballot_sync(kFullWarp, (shape.width - shape.common) >> bit & 1);
    if (lane_id() == 0) put_value(words + at + 2 * bit, mask);
    own_before += __popc(mask & lanes_below()) << bit;
  }
  const PlaneSlots slots(shape, at, own_before);
#pragma unroll
  for (u32 first = 0; first < kBitsOf<T>; first += 32) {
    if (shape.width <= first) break;
    u32 planes[kRowElements];
#pragma unroll
    for (u32 i = 0; i < kRowElements; i++) planes[i] = u64(row[i]) >> first;
    transpose_bits<kRowElements>(planes);
    for_planes(shape, slots, first, [&](u32 i, i32 slot) { words[slot] = planes[i]; });
    if (sizeof(T) > 2)
      for_planes(shape, slots, first + 16, [&](u32 i, i32 slot) { words[slot] = planes[i] >> 16; });
  }
}

/// Turns a row into what its planes hold.
template <class T>
struct Residuals {
  T base;
  bool are_deltas;
  Shape shape;

  /// `share` elements of the row count. All lanes call, and lane 0 has at least one.
  DEVICE_INLINE Residuals(Row<T>& row, u32 share, Packing packing) : base(0), are_deltas(false) {
    // A short row repeats its last element, which widens nothing.
    if (share < kRowElements) {
#pragma unroll
      for (u32 i = 1; i < kRowElements; i++) row[i] = i < share ? row[i] : row[i - 1];
    }
    const T counts = share ? T(~T(0)) : T(0);
    if (packing == Packing::FullWidth) {
      shape = Shape::warp_fit(counts);
      return;
    }
    T least = row[0], bits = 0;
#pragma unroll
    for (u32 i = 1; i < kRowElements; i++) least = row[i] < least ? row[i] : least;
    base = warp_least(T(least | ~counts));
#pragma unroll
    for (const T value : row) bits |= T(value - base);
    shape = Shape::warp_fit(T(bits & counts));
    if (take_deltas(row, counts)) return;
#pragma unroll
    for (T& value : row) value = T(value - base) & counts;
  }

  DEVICE_INLINE bool take_deltas(Row<T>& row, T counts) {
    const T below = warp_shift_up(Widened<T>(row[kRowElements - 1]), 1);
    const T before = lane_id() ? below : row[0];
    T bits = zigzag<T>(row[0] - before);
#pragma unroll
    for (u32 i = 1; i < kRowElements; i++) bits |= zigzag<T>(row[i] - row[i - 1]);
    const Shape other = Shape::warp_fit(T(bits & counts));
    if (other.words >= shape.words) return false;
    shape = other;
    base = warp_broadcast(Widened<T>(row[0]), 0);
#pragma unroll
    for (u32 i = kRowElements - 1; i > 0; i--) row[i] = zigzag<T>(row[i] - row[i - 1]) & counts;
    row[0] = zigzag<T>(row[0] - before) & counts;
    return are_deltas = true;
  }
};

/// Writes the `count` elements of all rows from word `at`, and returns where they end. Nothing is
/// written if that is past `limit`. The rows are used up.
///
/// Holds one barrier, before which no word is written. Another must pass before `sizes` is reused.
template <class T>
DEVICE_INLINE u32 block_put_array(u16* words, u32 at, u32 limit, u32 (&sizes)[kWarps], Row<T>& row,
                                  u32 count, Packing packing) {
  const u32 segments = divide_up(count, kSegmentElements), warp = warp_id();
  T base = 0;
  u32 fields = 0, size = 0;
  Shape shape = {0, 0, 0, 0, 0};
  if (warp < segments) {
    const Residuals<T> residuals(row, row_share(count), packing);
    base = residuals.base;
    shape = residuals.shape;
    size = kValueWords<T> + shape.words;
    fields = shape.low | shape.common << kCommonShift | shape.extra_bits << kExtraBitsShift |
             residuals.are_deltas << kDeltasShift;
  }
  if (lane_id() == 0) sizes[warp] = size;
  __syncthreads();
  const u32 other = lane_id() < kWarps ? sizes[lane_id()] : 0;
  const u32 first = at + kDescriptorWords * segments, end = first + warp_add(other);
  if (warp >= segments || end > limit) return end;
  const u32 start = first + warp_add(lane_id() < warp ? other : 0);
  if (lane_id() == 0) {
    put_value(words + at + kDescriptorWords * warp, size | fields << 16);
    put_value(words + start, base);
  }
  warp_put_planes(words, start + kValueWords<T>, shape, row);
  return end;
}

/// False unless the segment is well-formed and has just `size` words, all of which exist.
template <class T>
DEVICE_INLINE bool warp_get_segment(const u16* words, u32 start, u32 size, u32 fields, T bias,
                                    Row<T>& row) {
  const u32 low = fields & low_bits(kCommonShift);
  const u32 common = (fields & low_bits(kExtraBitsShift)) >> kCommonShift;
  Shape shape = {low, common, (fields & low_bits(kDeltasShift)) >> kExtraBitsShift, common, 0};
  const u32 masks_at = start + kValueWords<T>, fixed = kValueWords<T> + 2 * shape.extra_bits;
  if (low > common || fixed > size) return false;
  u32 own_before = 0, planes_in_all = (common - low) * kWarpLanes;
#pragma unroll 1
  for (u32 bit = 0; bit < shape.extra_bits; bit++) {
    const u32 mask = get_value<u32>(words + masks_at + 2 * bit);
    shape.width += (mask >> lane_id() & 1) << bit;
    own_before += __popc(mask & lanes_below()) << bit;
    planes_in_all += __popc(mask) << bit;
  }
  if (!__all_sync(kFullWarp, shape.width <= kBitsOf<T>) || fixed + planes_in_all != size)
    return false;

  const PlaneSlots slots(shape, masks_at, own_before);
#pragma unroll
  for (u32 first = 0; first < kBitsOf<T>; first += 32) {
    if (shape.width <= first) break;
    u32 planes[kRowElements] = {};
    for_planes(shape, slots, first, [&](u32 i, i32 slot) { planes[i] = words[slot]; });
    if (sizeof(T) > 2)
      for_planes(shape, slots, first + 16,
                 [&](u32 i, i32 slot) { planes[i] = __byte_perm(planes[i], words[slot], 0x5410); });
    transpose_bits<kRowElements>(planes);
#pragma unroll
    for (u32 i = 0; i < kRowElements; i++) row[i] |= u64(planes[i]) << first;
  }
  T base = get_value<T>(words + start) + bias;
  if (fields >> kDeltasShift) {
    T sum = 0;
#pragma unroll
    for (T& value : row) value = sum += unzigzag(value);
    base += T(warp_inclusive_scan(Widened<T>(sum))) - sum;
  }
#pragma unroll
  for (T& value : row) value += base;
  return true;
}

/// Reads `count` elements from word `at` of `limit`, and moves `at` past them. Whether they are
/// well-formed is only known for the warp's own segment. No barrier. `bias` is added to each, as a
/// part of the base.
template <class T>
DEVICE_INLINE bool block_get_array(const u16* words, u32& at, u32 limit, Row<T>& row, u32 count,
                                   T bias = 0) {
#pragma unroll
  for (T& value : row) value = 0;
  const u32 segments = divide_up(count, kSegmentElements), warp = warp_id();
  const u16* descriptors = words + at;
  const u32 first = at += kDescriptorWords * segments;
  if (first > limit) return false;
  const u32 other = lane_id() < segments ? descriptors[kDescriptorWords * lane_id()] : 0;
  at += warp_add(other);
  if (at > limit || warp >= segments) return at <= limit;
  return warp_get_segment(words, first + warp_add(lane_id() < warp ? other : 0),
                          descriptors[kDescriptorWords * warp],
                          descriptors[kDescriptorWords * warp + 1], bias, row);
}
