// What comes before the values of a page: the verdicts on its bytes, and its levels.
#pragma once

#include "common/bytes.cuh"

/// Either pointer is null if that step did not apply to the page.
DEVICE_INLINE Fault check_body(const PageCheck* check, const Outcome* outcome, u32 body_bytes) {
  if (check && check->residue) return Fault::PageChecksumMismatch;
  if (!outcome) return Fault::None;
  TRY(Fault(outcome->fault));
  return outcome->written == body_bytes ? Fault::None : Fault::SizeMismatch;
}

DEVICE_INLINE bool is_bit_packed(LevelLayout layout) {
  return layout == LevelLayout::BitPacked || layout == LevelLayout::BitPackedFromBottom;
}

/// Cuts the levels of a V1 page off the front of `body`. Any other layout leaves both as they are.
DEVICE_INLINE Fault cut_levels(LevelLayout layout, u64 packed_bits, Bytes& body, Bytes& levels) {
  const bool is_prefixed = layout == LevelLayout::Prefixed;
  if (!is_prefixed && !is_bit_packed(layout)) return Fault::None;
  const u32 at = is_prefixed ? 4 : 0, size = is_prefixed ? body.word(0) : divide_up(packed_bits, 8);
  if (!body.holds(at, size)) return Fault::BadLevels;
  levels = {body.data + at, size};
  body = body.from(at + size);
  return Fault::None;
}
