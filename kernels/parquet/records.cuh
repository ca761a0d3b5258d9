// Visits the variable-length records of a page in parallel: runs, or PLAIN byte arrays.
#pragma once

#include "common/collectives.cuh"
#include "common/token_chain.cuh"

struct RecordShared {
  StagedWindow staged;
  ChainTables tables;
  u64 partials[kWarps];
  u32 next_record;
  u32 first_unlike;
};

/// Writers cut long bit-packed stretches into runs of one length. This visits the records from `at`
/// that are like the first, one a thread, and moves past them. It sets `is_regular` if they went
/// further than a window would have.
template <class Format, class Visit>
DEVICE_INLINE Fault block_visit_alike(RecordShared& shared, Bytes in, u32 needed,
                                      const Format& format, Visit visit, u32& at, u32& done,
                                      bool& is_regular) {
  const auto parse = [&](u32 position) {
    return format.parse(in.word(position), in.word(position + 1));
  };
  const auto record = parse(at);
  const u64 mine = at + u64(threadIdx.x) * record.bytes,
            first = done + u64(threadIdx.x) * record.values;
  if (threadIdx.x == 0) shared.first_unlike = kThreads;
  __syncthreads();
  const auto own = parse(min(mine, u64(in.size)));
  if (mine >= in.size || first >= needed || own.bytes != record.bytes ||
      own.values != record.values)
    atomicMin(&shared.first_unlike, threadIdx.x);
  __syncthreads();
  const u32 count = shared.first_unlike;
  is_regular = count * record.bytes >= kWindowBytes;
  // The last of them starts inside the stream and below `needed`, so neither sum wraps.
  at += count * record.bytes;
  done += count * record.values;
  return block_agree(
      unless(threadIdx.x >= count || visit(u32(mine), u32(first), own), Fault::MissingValues));
}

/// Calls `visit(at, first_value, record)` on some thread for each record that holds one of the
/// first `needed` values; it returns whether those values are inside the stream. All threads call.
///
/// `format.parse(word, next_word)` gives a record with `bytes` and `values`, each at most 2^31.
template <class Format, class Visit>
DEVICE_INLINE Fault block_visit_records(RecordShared& shared, Bytes in, u32 needed,
                                        const Format& format, Visit visit) {
  // After an irregular stretch, this many windows pass before the quick way is tried again.
  constexpr u32 kWindowsPerTry = 4;
  for (u32 at = 0, done = 0, windows_left = 0; done < needed;) {
    if (at >= in.size) return Fault::MissingValues;
    if (windows_left == 0) {
      bool is_regular;
      TRY(block_visit_alike(shared, in, needed, format, visit, at, done, is_regular));
      windows_left = is_regular ? 0 : kWindowsPerTry;
      continue;
    }
    windows_left--;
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
