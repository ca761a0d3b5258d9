// Bit matrices in registers.
#pragma once

#include "common/platform.cuh"

/// Transposes each square of `kRows` bits in `kRows` words. Afterwards, bit `i` of the square that
/// starts at bit `s` of word `j` is what bit `s + j` of word `i` was. It is its own inverse.
template <u32 kRows>
DEVICE_INLINE void transpose_bits(u32* words) {
#pragma unroll
  for (u32 step = kRows / 2; step > 0; step /= 2) {
    const u32 low = ~0u / ((1u << step) + 1);
#pragma unroll
    for (u32 row = 0; row < kRows; row++) {
      if (row & step) continue;
      const u32 a = words[row], b = words[row + step];
      if (step >= 8) {
        words[row] = __byte_perm(a, b, step == 8 ? 0x6240 : 0x5410);
        words[row + step] = __byte_perm(a, b, step == 8 ? 0x7351 : 0x7632);
      } else {
        words[row] = (a & low) | (b << step & ~low);
        words[row + step] = (a >> step & low) | (b & ~low);
      }
    }
  }
}
