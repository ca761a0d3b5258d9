// Repeat offsets (RFC 8878, 3.1.1.5) in a form that a scan can combine.
//
// A thread does not know the repeat offsets at its first sequence, so it starts with placeholders.
// What it ends with is then a function of what it started with, and such functions compose.
#pragma once

#include "common/platform.cuh"

struct Repeats {
  // An offset from here up is a placeholder: a slot in its next two bits, above a count that goes
  // down by one for each "repeat offset minus one". A block has too few sequences to exhaust it.
  static constexpr u32 kPlaceholder = 1u << 31;
  static constexpr u32 kSlotShift = 29;
  static constexpr u32 kUnchanged = (1u << kSlotShift) - 1;

  u32 first, second, third;

  static DEVICE_INLINE u32 placeholder(u32 slot) {
    return kPlaceholder | slot << kSlotShift | kUnchanged;
  }
  static DEVICE_INLINE Repeats unknown() {
    return {placeholder(0), placeholder(1), placeholder(2)};
  }
  static DEVICE_INLINE Repeats at_frame_start() { return {1, 4, 8}; }

  /// The value of an offset that was worked out from `unknown()`, had it started from these.
  DEVICE_INLINE u32 fill_in(u32 offset) const {
    const u32 slot = offset >> kSlotShift & 3;
    const u32 known = slot == 0 ? first : slot == 1 ? second : third;
    return offset < kPlaceholder ? offset : known - (~offset & kUnchanged);
  }

  /// These, followed by the sequences that turned `unknown()` into `later`.
  DEVICE_INLINE Repeats then(Repeats later) const {
    return {fill_in(later.first), fill_in(later.second), fill_in(later.third)};
  }

  /// Turns a sequence's `Offset_Value` into its offset.
  DEVICE_INLINE u32 take(u32 value, bool has_literals) {
    constexpr u32 kRepeatValues = 3;
    const u32 slot = value > kRepeatValues ? ~0u : value - has_literals;
    // An offset too large for any buffer stays so, and the executor refuses it.
    const u32 fresh =
        value > kRepeatValues ? min(value - kRepeatValues, kPlaceholder - 1) : first - 1;
    const u32 offset = slot == 0 ? first : slot == 1 ? second : slot == 2 ? third : fresh;
    if (slot >= 2) third = second;
    if (slot >= 1) second = first;
    return first = offset;
  }
};
