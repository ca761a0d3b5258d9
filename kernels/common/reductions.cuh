// Reductions of one word over a warp.
#pragma once

#include "common/platform.cuh"

// Each is one instruction from sm_80 on. All lanes call, and all get the result.
#if __CUDA_ARCH__ >= 800
#define WARP_REDUCTION(name, instruction, joined) \
  DEVICE_INLINE u32 name(u32 a) { return instruction(kFullWarp, a); }
#else
#define WARP_REDUCTION(name, instruction, joined)                  \
  DEVICE_INLINE u32 name(u32 a) {                                  \
    for (u32 distance = 1; distance < kWarpLanes; distance *= 2) { \
      const u32 b = __shfl_xor_sync(kFullWarp, a, distance);       \
      a = joined;                                                  \
    }                                                              \
    return a;                                                      \
  }
#endif
WARP_REDUCTION(warp_add, __reduce_add_sync, a + b)
WARP_REDUCTION(warp_min, __reduce_min_sync, min(a, b))
WARP_REDUCTION(warp_max, __reduce_max_sync, max(a, b))
WARP_REDUCTION(warp_or, __reduce_or_sync, a | b)
WARP_REDUCTION(warp_xor, __reduce_xor_sync, a ^ b)
