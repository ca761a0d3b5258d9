// The vocabulary of every kernel. `emulator/cuda.h` supplies CUDA's own names on the host.
#pragma once

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i16 = short;
using i32 = int;
using i64 = long long;
template <class T, u32 kLength>
using Array = T[kLength];

#include "abi.cuh"

#define DEVICE_INLINE __device__ __forceinline__

constexpr u32 kWarpLanes = 32;
constexpr u32 kFullWarp = 0xffffffffu;
// Every kernel runs in blocks of this shape.
constexpr u32 kThreads = kBlockThreads;
constexpr u32 kWarps = kThreads / kWarpLanes;
// The most that sm_75 gives one block.
constexpr u32 kMaxSharedBytes = 64 << 10;

struct NoShared {};

template <class Function>
struct SharedOf;
template <class Args, class Shared>
struct SharedOf<void (*)(const Args&, Shared&)> {
  using Type = Shared;
};

#ifndef PAGELIFT_EMULATOR
#define DEVICE_TABLE static __device__ const
#define DEFINE_ENTRY(name, Shared, blocks_per_sm, ...)                  \
  extern "C" __device__ const u32 name##_shared_bytes = sizeof(Shared); \
  extern "C" __global__ void __launch_bounds__(kThreads, blocks_per_sm) \
      name(const __grid_constant__ name##_args args) {                  \
    extern __shared__ uint4 shared_memory[];                            \
    __VA_ARGS__(args, *reinterpret_cast<Shared*>(shared_memory));       \
  }
#endif

/// Exports `void function(const Args&, Shared&)` as the kernel `name`, which src/abi lists.
#define KERNEL(name, blocks_per_sm, ...)                        \
  using name##_shared = SharedOf<decltype(&__VA_ARGS__)>::Type; \
  static_assert(sizeof(name##_shared) <= kMaxSharedBytes);      \
  DEFINE_ENTRY(name, name##_shared, blocks_per_sm, __VA_ARGS__)

/// Returns from the calling function if `call` gives a fault.
#define TRY(call)                                                       \
  do {                                                                  \
    if (const Fault tried = (call); tried != Fault::None) return tried; \
  } while (false)

DEVICE_INLINE u32 lane_id() { return threadIdx.x % kWarpLanes; }
DEVICE_INLINE u32 warp_id() { return threadIdx.x / kWarpLanes; }

/// The lowest `count` bits set, for a count of at most 32.
DEVICE_INLINE u32 low_bits(u32 count) { return __funnelshift_lc(~0u, 0, count); }
DEVICE_INLINE u32 lanes_below() { return low_bits(lane_id()); }
/// The position of the highest set bit. Requires `value > 0`.
DEVICE_INLINE u32 highest_bit(u32 value) { return 31 - __clz(value); }

template <class T>
DEVICE_INLINE constexpr T divide_up(T value, u32 divisor) {
  return (value + divisor - 1) / divisor;
}

template <class T>
DEVICE_INLINE u32 misalignment(const T* pointer, u32 alignment) {
  return u32(reinterpret_cast<u64>(pointer)) % alignment;
}

/// Tells the compiler that a pointer read from memory is global, for cheaper loads and stores.
template <class T>
DEVICE_INLINE T* global(T* pointer) {
  __builtin_assume(__isGlobal(pointer));
  return pointer;
}

/// The same for a pointer to shared memory.
template <class T>
DEVICE_INLINE T* in_shared(T* pointer) {
  __builtin_assume(__isShared(pointer));
  return pointer;
}

/// Addresses in shared memory as small numbers, which a load takes without adding a base to them.
struct SharedSpace {
  void* object;  // Addresses are those of its parts.

#ifdef PAGELIFT_EMULATOR
  u32 address_of(const void* part) const { return 1024 + ((u8*)part - (u8*)object); }
  void* pointer_to(u32 address) const { return (u8*)object + (address - 1024); }
#else
  DEVICE_INLINE u32 address_of(const void* part) const { return __cvta_generic_to_shared(part); }
  DEVICE_INLINE void* pointer_to(u32 address) const { return __cvta_shared_to_generic(address); }
#endif
  template <class T>
  DEVICE_INLINE T load(u32 address) const {
    return *static_cast<const T*>(pointer_to(address));
  }
};

/// The last index below `count` whose `key(index)` is at most `value`; keys ascend from key(0).
template <class Value, class Key>
DEVICE_INLINE u32 last_at_most(Value value, u32 count, Key key) {
  u32 found = 0;
  while (count > 1) {
    const u32 half = count / 2;
    if (key(found + half) <= value) found += half;
    count -= half;
  }
  return found;
}

/// Records a fault in a word that several threads may report to.
DEVICE_INLINE void report(u32& slot, Fault fault) {
  if (fault != Fault::None) atomicMax(&slot, u32(fault));
}
