// Checks Arrow buffers that came from a file as they are, so that whoever gets them may follow
// their offsets. The host has checked that each buffer has room for its rows.
#include "common/collectives.cuh"
#include "common/integers.cuh"
#include "common/utf8.cuh"

/// Whether `holds(row)` in all of these rows, for all lanes.
template <class Holds>
DEVICE_INLINE bool warp_all_rows(u64 begin, u64 end, Holds holds) {
  bool all = true;
  for (u64 row = begin + lane_id(); row < end; row += kWarpLanes) all &= holds(row);
  return __all_sync(kFullWarp, all);
}

DEVICE_INLINE Fault warp_check_offsets(const ArrayCheck& check, u64 begin, u64 end) {
  const auto offset = [&](u64 row) { return load_integer(check.values, check.width, row); };
  if (!warp_all_rows(begin, end, [&](u64 row) {
        return offset(row) <= offset(row + 1) && offset(row + 1) <= check.limit;
      }))
    return Fault::BadArray;
  if (!check.is_utf8 || offset(begin) == offset(end)) return Fault::None;
  // Valid text stays valid when it is cut, as long as no cut is inside a character.
  const bool cuts_valid = warp_all_rows(begin, end, [&](u64 row) {
    return offset(row) == offset(row + 1) || !is_continuation(check.other[offset(row)]);
  });
  return unless(
      cuts_valid && lane_is_utf8(check.other + offset(begin), offset(end) - offset(begin)),
      Fault::InvalidUtf8);
}

/// The bytes that a view names; with no `data` if it is invalid.
DEVICE_INLINE Bytes follow_view(const ArrayCheck& check, u64 row) {
  const u8* stored = check.values + row * sizeof(uint4);
  const auto [length, prefix, buffer, offset] = *reinterpret_cast<const uint4*>(stored);
  if (length <= kInlineBytes) {
    for (u32 i = length; i < kInlineBytes; i++)
      if (stored[4 + i]) return {};
    return {stored + 4, length};
  }
  if (buffer >= check.limit || max(offset, length) > kMaxBufferBytes ||
      u64(offset) + length > check.extents[buffer].size)
    return {};
  const Bytes bytes = {check.extents[buffer].data + offset, length};
  return bytes.word(0) == prefix ? bytes : Bytes{};
}

DEVICE_INLINE Fault warp_check_views(ArrayCheck& check, u64 begin, u64 end) {
  // Up to this length each lane checks its own text; the warp shares longer ones.
  constexpr u32 kShortBytes = 64;
  bool is_text = true;
  for (u64 row = begin + lane_id(); row - lane_id() < end; row += kWarpLanes) {
    const Bytes bytes = row < end ? follow_view(check, row) : Bytes{check.values, 0};
    if (!__all_sync(kFullWarp, bytes.data != nullptr)) return Fault::BadArray;
    if (!check.is_utf8) continue;
    const bool is_long = bytes.size > kShortBytes;
    for (u32 i = 0, earlier = 0; !is_long && i <= bytes.size;
         earlier = earlier << 8 | bytes.byte(i++))
      is_text &= can_follow(earlier, bytes.byte(i));
    u32 lanes = __ballot_sync(kFullWarp, is_long);
    if (!lanes) continue;
    const u64 viewed = warp_sum(u64(bytes.size));
    if (!__all_sync(kFullWarp, lane_id() > 0 || atomicAdd(&check.total, viewed) + viewed <=
                                                    u64(kMaxViewedGib) << 30))
      return Fault::BadArray;
    for (; lanes; lanes &= lanes - 1) {
      const Bytes text = warp_broadcast(bytes, __ffs(lanes) - 1);
      is_text &= lane_is_utf8(text.data, text.size);
    }
  }
  return unless(is_text, Fault::InvalidUtf8);
}

DEVICE_INLINE bool obeys(const ArrayCheck& check, u64 row) {
  const auto load = [&](const u8* buffer, u64 at) { return load_integer(buffer, check.width, at); };
  const u64 value = load(check.values, row);
  switch (check.rule) {
    case Rule::Keys: return value < check.limit || !is_valid(check.validity, row);
    case Rule::ListViews:
      return value <= check.limit && load(check.other, row) <= check.limit - value;
    case Rule::Union:
      return value < check.limit && check.extents[value].data &&
             (!check.other ||
              load_integer(check.other, sizeof(u32), row) < check.extents[value].size);
    default:
      return value > (row ? load(check.values, row - 1) : 0) && !(value >> (8 * check.width - 1)) &&
             (row + 1 < check.rows || value >= check.limit);
  }
}

DEVICE_INLINE void validate_tile(const ValidateArgs& args, NoShared&) {
  const u32 tile = blockIdx.x * kWarps + warp_id();
  if (tile >= args.tile_count) return;
  ArrayCheck& check = args.checks[last_at_most(tile, args.check_count,
                                               [&](u32 i) { return args.checks[i].first_tile; })];
  const u64 begin = u64(tile - check.first_tile) * kCheckRows,
            end = min(begin + kCheckRows, check.rows);
  if (check.rule == Rule::Nulls) {
    const u64 row = begin + 32 * lane_id();
    const u32 nulls = warp_sum(
        row < end ? __popc(~check.validity[row / 32] & low_bits(min(end - row, u64(32)))) : 0);
    if (nulls && lane_id() == 0) atomicAdd(&check.total, u64(nulls));
  } else if (check.rule == Rule::Offsets) {
    report(check.fault, warp_check_offsets(check, begin, end));
  } else if (check.rule == Rule::Views) {
    report(check.fault, warp_check_views(check, begin, end));
  } else if (!warp_all_rows(begin, end, [&](u64 row) { return obeys(check, row); })) {
    report(check.fault, Fault::BadArray);
  }
}

KERNEL(validate_arrays, 4, validate_tile)
