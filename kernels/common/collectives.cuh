// Scans and votes. Every thread of the warp or block calls them, and every thread gets a result.
#pragma once

#include "common/platform.cuh"

struct Add {
  template <class T>
  DEVICE_INLINE T operator()(T earlier, T later) const {
    return earlier + later;
  }
};

/// Applies `shuffle` to each word of a value.
template <class T, class Shuffle>
DEVICE_INLINE T warp_move(T value, Shuffle shuffle) {
  u32 words[sizeof(T) / 4];
  memcpy(words, &value, sizeof(T));
#pragma unroll
  for (u32& word : words) word = shuffle(word);
  memcpy(&value, words, sizeof(T));
  return value;
}

/// `value` of the lane `distance` below.
template <class T>
DEVICE_INLINE T warp_shift_up(T value, u32 distance) {
  return warp_move(value, [&](u32 word) { return __shfl_up_sync(kFullWarp, word, distance); });
}

template <class T>
DEVICE_INLINE T warp_broadcast(T value, u32 lane) {
  return warp_move(value, [&](u32 word) { return __shfl_sync(kFullWarp, word, lane); });
}

/// The result is valid in the first `kLanes` lanes.
template <u32 kLanes = kWarpLanes, class T, class Join = Add>
DEVICE_INLINE T warp_inclusive_scan(T value, Join join = {}) {
#pragma unroll
  for (u32 distance = 1; distance < kLanes; distance *= 2) {
    const T earlier = warp_shift_up(value, distance);
    if (lane_id() >= distance) value = join(earlier, value);
  }
  return value;
}

template <class T>
DEVICE_INLINE T warp_sum(T value) {
#pragma unroll
  for (u32 distance = 1; distance < kWarpLanes; distance *= 2)
    value += __shfl_xor_sync(kFullWarp, value, distance);
  return value;
}

/// Gives each active lane the next number of its key's counter, in lane order.
template <class Counter>
DEVICE_INLINE u32 warp_take_ticket(Counter* counters, u32 key, bool active) {
  const u32 peers = __match_any_sync(kFullWarp, active ? key : ~0u);
  const u32 rank = __popc(peers & lanes_below());
  const u32 first = active ? counters[key] : 0;
  __syncwarp();
  if (active && rank == 0) counters[key] = first + __popc(peers);
  __syncwarp();
  return first + rank;
}

template <class T>
struct Scanned {
  T before;  // Over the threads below this one.
  T total;
};

/// Holds one barrier. Another must pass before `partials` is used again.
template <class T, class Join = Add>
DEVICE_INLINE Scanned<T> block_scan(T (&partials)[kWarps], T value, T identity = {},
                                    Join join = {}) {
  const T inclusive = warp_inclusive_scan(value, join);
  const T in_warp = warp_shift_up(inclusive, 1);
  if (lane_id() == kWarpLanes - 1) partials[warp_id()] = inclusive;
  __syncthreads();
  const T warps = warp_inclusive_scan<kWarps>(partials[lane_id() % kWarps], join);
  Scanned<T> result = {warp_broadcast(warps, warp_id() - 1), warp_broadcast(warps, kWarps - 1)};
  if (warp_id() == 0) result.before = identity;
  if (lane_id() > 0) result.before = join(result.before, in_warp);
  return result;
}

/// A barrier that gives every thread the same fault, if any thread has one.
DEVICE_INLINE Fault block_agree(Fault mine) {
  if (!__syncthreads_or(mine != Fault::None)) return Fault::None;
  u32 code = 1;
  while (!__syncthreads_or(u32(mine) == code)) code++;
  return Fault(code);
}

DEVICE_INLINE Fault unless(bool holds, Fault fault) { return holds ? Fault::None : fault; }

/// Calls `put(i, sum)` with the sum of `get` over the items before each of `count`, and returns the
/// total. A thread gets item `i` before it puts it, and a barrier comes last.
template <class T, class Get, class Put>
DEVICE_INLINE T block_prefix_sums(T (&partials)[kWarps], u32 count, Get get, Put put) {
  T done = {};
  for (u32 first = 0; first < count; first += kThreads) {
    const u32 i = first + threadIdx.x;
    const Scanned<T> sums = block_scan(partials, i < count ? T(get(i)) : T{});
    if (i < count) put(i, done + sums.before);
    done = done + sums.total;
    __syncthreads();
  }
  return done;
}
