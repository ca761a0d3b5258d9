// NVRTC includes this in front of a module to compile only one of its kernels. `KERNEL` then
// exports nothing, and `EXPORT_KERNEL` behind the module names the one that is wanted.
#pragma once
#include "common/platform.cuh"

#undef KERNEL
#define KERNEL(name, blocks_per_sm, ...)                                           \
  using name##_shared = SharedOf<decltype(&__VA_ARGS__)>::Type;                    \
  constexpr u32 name##_blocks_per_sm = blocks_per_sm;                              \
  DEVICE_INLINE void name##_body(const name##_args& args, name##_shared& shared) { \
    __VA_ARGS__(args, shared);                                                     \
  }

#define EXPORT_KERNEL(name) DEFINE_ENTRY(name, name##_shared, name##_blocks_per_sm, name##_body)
