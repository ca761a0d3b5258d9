// The keys of values, which sort as those do. src/filter/key.rs defines them.
#pragma once

#include "arrow/rows.cuh"

constexpr u64 kSign = u64(1) << 63;

/// The float and its key are in the top `width` bytes.
DEVICE_INLINE u64 float_key(u64 bits, u32 width) {
  const u32 exponent_bits = width == 2 ? 5 : width == 4 ? 8 : 11;
  const u64 infinity = ~u64(0) << (64 - exponent_bits) >> 1, magnitude = bits & ~kSign;
  const u64 all = ~u64(0) << (64 - 8 * width);
  if (magnitude == 0) return kSign;
  if (magnitude > infinity) return all;
  return bits & kSign ? bits ^ all : bits | kSign;
}

/// A value's key, as big-endian words that are filled up with zeros.
struct Key {
  KeyKind kind;
  Slice value;
  u64 first_word;

  /// False for a null.
  DEVICE_INLINE bool load(const TestedColumn& column, u64 row) {
    const Values& values = column.values;
    for (u32 i = 0; i < column.parent_count; i++)
      if (!is_valid(column.parents[i], row)) return false;
    if (!is_valid(column.index_validity, row)) return false;
    if (column.indices) row = load_integer(column.indices, column.index_bytes, row);
    kind = values.kind;
    if (kind == KeyKind::Nulls || !is_valid(values.validity, row)) return false;
    value = bytes_of(values, row);
    if (kind == KeyKind::Boolean) {
      value.size = 1;
      first_word = u64(is_valid(reinterpret_cast<const u32*>(values.slots), row)) << 56;
    } else {
      first_word = value.size > 0 ? make_word(0) : 0;
    }
    return true;
  }

  /// Requires `8 * index < value.size`.
  DEVICE_INLINE u64 make_word(u64 index) const {
    if (kind == KeyKind::FixedBytes || kind == KeyKind::Offsets || kind == KeyKind::Views) {
      u64 word = 0;
      for (u32 i = 0; i < 8 && 8 * index + i < value.size; i++)
        word |= u64(value.data[8 * index + i]) << (56 - 8 * i);
      return word;
    }
    if (kind == KeyKind::Interval) {
      const u64 word = load_integer(value.data, 8, index);
      return index == 0 ? (word << 32 | word >> 32) ^ kSign ^ kSign >> 32 : word ^ kSign;
    }
    const u32 width = min(value.size, u64(8));
    const u64 word = load_integer(value.data, width, (value.size - 1) / 8 - index)
                     << (64 - 8 * width);
    if (kind == KeyKind::Float) return float_key(word, width);
    return kind == KeyKind::Signed && index == 0 ? word ^ kSign : word;
  }

  DEVICE_INLINE u64 word(u64 index) const { return index == 0 ? first_word : make_word(index); }

  /// 0 if it is less than the key of these words, 1 if it is equal, and 2 if it is greater.
  template <class Words>
  DEVICE_INLINE u32 compare(u64 other_bytes, Words other_word) const {
    for (u64 i = 0; 8 * i < min(value.size, other_bytes); i++) {
      const u64 ours = word(i), theirs = other_word(i);
      if (ours != theirs) return ours < theirs ? 0 : 2;
    }
    return (value.size >= other_bytes) + (value.size > other_bytes);
  }
};
