// CUDA's built-in names for host C++, so that the kernels compile unchanged for the emulator.
// Each CUDA thread is a fiber; src/device/emulator schedules them.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#define PAGELIFT_EMULATOR
#define __device__
#define __forceinline__ inline
#define __noinline__
#define __builtin_assume(condition)
#define DEVICE_TABLE __attribute__((section("pagelift_tables"))) static const
#define DEFINE_ENTRY(name, Shared, blocks_per_sm, ...)                                      \
  extern "C" const EmulatedKernel name##_emulated = {                                       \
      [](const void* args, void* shared) {                                                  \
        __VA_ARGS__(*static_cast<const name##_args*>(args), *static_cast<Shared*>(shared)); \
      },                                                                                    \
      sizeof(Shared)};

struct EmulatedKernel {
  void (*run)(const void* args, void* shared);
  size_t shared_bytes;
};

struct alignas(8) uint2 {
  unsigned x, y;
};

struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

struct EmulatedIndex {
  unsigned x;
};

// A fiber's identity never changes, which `const` lets the compiler rely on.
extern "C" __attribute__((const)) unsigned pagelift_thread_index();
extern "C" __attribute__((const)) unsigned pagelift_block_index();
#define threadIdx (EmulatedIndex{pagelift_thread_index()})
#define blockIdx (EmulatedIndex{pagelift_block_index()})

/// Waits for the warp or the block at the barrier on `line`. Returns what each member posted.
extern "C" const uint64_t* pagelift_exchange(bool whole_block, uint64_t value, unsigned line);

#define UNCHECKED __attribute__((no_sanitize_address)) inline
#define AT_LINE unsigned line = __builtin_LINE()

inline void __syncthreads(AT_LINE) { pagelift_exchange(true, 0, line); }
inline void __syncwarp(AT_LINE) { pagelift_exchange(false, 0, line); }

/// A block's exchange gives only the sum.
UNCHECKED unsigned __syncthreads_count(bool predicate, AT_LINE) {
  return *pagelift_exchange(true, predicate, line);
}
inline bool __syncthreads_or(bool predicate, AT_LINE) {
  return __syncthreads_count(predicate, line);
}

UNCHECKED uint64_t emulated_shuffle(uint64_t value, unsigned lane, unsigned line) {
  return pagelift_exchange(false, value, line)[lane % 32];
}
template <class T>
T __shfl_sync(unsigned, T value, unsigned lane, AT_LINE) {
  return emulated_shuffle(value, lane, line);
}
template <class T>
T __shfl_up_sync(unsigned, T value, unsigned distance, AT_LINE) {
  const unsigned lane = threadIdx.x % 32;
  return emulated_shuffle(value, lane >= distance ? lane - distance : lane, line);
}
template <class T>
T __shfl_xor_sync(unsigned, T value, unsigned mask, AT_LINE) {
  return emulated_shuffle(value, threadIdx.x ^ mask, line);
}

UNCHECKED unsigned emulated_lanes_with(uint64_t wanted, uint64_t value, unsigned line) {
  const uint64_t* posted = pagelift_exchange(false, value, line);
  unsigned lanes = 0;
  for (unsigned lane = 0; lane < 32; lane++) lanes |= unsigned(posted[lane] == wanted) << lane;
  return lanes;
}
inline unsigned __match_any_sync(unsigned, unsigned value, AT_LINE) {
  return emulated_lanes_with(value, value, line);
}
inline unsigned __ballot_sync(unsigned, bool predicate, AT_LINE) {
  return emulated_lanes_with(1, predicate, line);
}
inline bool __all_sync(unsigned, bool predicate, AT_LINE) {
  return emulated_lanes_with(0, predicate, line) == 0;
}

// Only one fiber runs at a time, so plain updates are atomic.
template <class T, class Update>
T emulated_atomic(T* at, Update update) {
  const T old = *at;
  *at = update(old);
  return old;
}
template <class T>
T min(T a, T b) {
  return b < a ? b : a;
}
template <class T>
T max(T a, T b) {
  return a < b ? b : a;
}
template <class T, class U>
T atomicAdd(T* at, U value) {
  return emulated_atomic(at, [&](T old) { return old + value; });
}
inline unsigned atomicOr(unsigned* at, unsigned value) {
  return emulated_atomic(at, [&](unsigned old) { return old | value; });
}
inline unsigned atomicXor(unsigned* at, unsigned value) {
  return emulated_atomic(at, [&](unsigned old) { return old ^ value; });
}
inline unsigned atomicMin(unsigned* at, unsigned value) {
  return emulated_atomic(at, [&](unsigned old) { return min(old, value); });
}
inline unsigned atomicMax(unsigned* at, unsigned value) {
  return emulated_atomic(at, [&](unsigned old) { return max(old, value); });
}
inline unsigned atomicCAS(unsigned* at, unsigned expected, unsigned value) {
  return emulated_atomic(at, [&](unsigned old) { return old == expected ? value : old; });
}
template <class T>
T __ldcg(const T* at) {
  return *at;
}
inline void __stcg(unsigned* at, unsigned value) { *at = value; }

inline void __trap() { __builtin_trap(); }

inline int __popc(unsigned value) { return __builtin_popcount(value); }
inline int __ffs(unsigned value) { return __builtin_ffs(value); }
inline int __clz(unsigned value) { return value ? __builtin_clz(value) : 32; }
inline unsigned __brev(unsigned value) {
  value = (value & 0x55555555) << 1 | (value >> 1 & 0x55555555);
  value = (value & 0x33333333) << 2 | (value >> 2 & 0x33333333);
  return __builtin_bswap32((value & 0x0f0f0f0f) << 4 | (value >> 4 & 0x0f0f0f0f));
}
inline uint64_t emulated_pair(unsigned low, unsigned high) { return uint64_t(high) << 32 | low; }
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return emulated_pair(low, high) >> shift % 32;
}
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
  return emulated_pair(low, high) << shift % 32 >> 32;
}
inline unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned shift) {
  return emulated_pair(low, high) << min(shift, 32u) >> 32;
}
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  unsigned result = 0;
  for (unsigned i = 0; i < 4; i++)
    result |= (emulated_pair(low, high) >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
  return result;
}
