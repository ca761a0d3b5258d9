// Visits the variable-length records of a page in parallel: runs, or PLAIN byte arrays.
#pragma once

#include "common/collectives.cuh"
#include "common/token_chain.cuh"

struct RecordShared {
  StagedWindow staged;
  ChainTables tables;
  u64 partials[kWarps];
  u32 next_record;
};

/// Calls `visit(at, first_value, record)` on some thread for each record that holds one of the
/// first `needed` values; it returns whether those values are inside the stream. All threads call.
///
/// `format.parse(word, next_word)` gives a record with `bytes` and `values`, each at most 2^31.
template <class Format, class Visit>
DEVICE_INLINE Fault block_visit_records(RecordShared& shared, Bytes in, u32 needed,
                                        const Format& format, Visit visit) {
  for (u32 at = 0, done = 0; done < needed;) {
    if (at >= in.size) return Fault::MissingValues;
    const Segment segment =
        block_find_tokens(shared.tables, shared.staged, in, at, in.size, format);
    const Window& window = segment.window;
    const auto parse = [&](u32 position) {
      return format.parse(window.staged_word(position), window.staged_word(position + 1));
    };

    u64 values = 0;
    u32 next = segment.entry;
    while (next < segment.end) {
      const auto record = parse(next);
      values += record.values;
      next += record.bytes;
    }
    if (segment.is_last) shared.next_record = next;
    const auto [before, total] = block_scan(shared.partials, values);

    bool inside = true;
    u64 first = done + before;
    for (next = segment.entry; next < segment.end && first < needed;) {
      const auto record = parse(next);
      inside &= visit(window.base + next, u32(first), record);
      first += record.values;
      next += record.bytes;
    }
    at = window.base + shared.next_record;
    done = min(done + total, u64(needed));
    TRY(block_agree(unless(inside, Fault::MissingValues)));
  }
  return Fault::None;
}
