// Tests rows against a filter, one a thread.
#include "arrow/keys.cuh"

/// SQL's `LIKE`. A mismatch goes back to the last `%`, which then takes one more byte.
DEVICE_INLINE bool matches(Slice value, const u64* tokens, u64 token_count) {
  u64 token = 0, byte = 0, after_run = 0, next_byte = 0;
  while (byte < value.size) {
    const u64 own = token < token_count ? tokens[token] : ~u64(0);
    token++;
    if (own == kAnyRun) {
      if (token == token_count) return true;
      after_run = token, next_byte = byte + 1;
    } else if (own == kAnyCharacter) {
      do byte++;
      while (byte < value.size && value.data[byte] >> 6 == 2);
    } else if (own == kAnyByte || own == value.data[byte]) {
      byte++;
    } else if (after_run == 0) {
      return false;
    } else {
      token = after_run, byte = next_byte++;
    }
  }
  while (token < token_count && tokens[token] == kAnyRun) token++;
  return token == token_count;
}

DEVICE_INLINE bool passes(const Step& step, u64 row) {
  Key key, other;
  if (!key.load(*step.column, row)) return step.passes_null;
  if (step.has_pattern) return matches(key.value, step.cuts->words, step.cuts->bytes);
  if (step.other) {
    return other.load(*step.other, row) &&
           step.orderings >> key.compare(other.value.size, [&](u64 i) { return other.word(i); }) &
               1;
  }
  // The cuts before `low` are at or below the key, and those from `high` on are above it.
  u32 low = 0, high = step.cut_count;
  while (low < high) {
    const u32 middle = low + (high - low) / 2;
    const Cut cut = step.cuts[middle];
    if (key.compare(cut.bytes, [&](u64 i) { return cut.words[i]; }) == 0)
      high = middle;
    else
      low = middle + 1;
  }
  return low % 2 == 1;
}

DEVICE_INLINE void test_each_row(const TestArgs& args, NoShared&) {
  const u64 row = global_thread();
  u32 next = is_chosen(args.mask, row) ? args.first_step : kFail;
  while (next < kFail) {
    const Step& step = args.steps[next];
    next = passes(step, row) ? step.on_pass : step.on_fail;
  }
  // The vote also ends this warp's reads of the word.
  const u32 bits = __ballot_sync(kFullWarp, next == kPass);
  if (row < args.mask.rows && lane_id() == 0) args.mask.bits[row / 32] = bits;
}

KERNEL(test_rows, 4, test_each_row)
