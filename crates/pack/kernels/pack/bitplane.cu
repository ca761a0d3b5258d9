// Numbers become unsigned keys of the same order, and a chunk is one array of those.
#include "pack/planes.cuh"

template <class T>
struct BitplaneShared {
  Tile<T> tile;
  ChunkCrc crc;
  u32 sizes[kWarps];
};

template <class T>
constexpr u32 kMantissaBits = sizeof(T) == 8   ? 52
                              : sizeof(T) == 4 ? 23
                              : sizeof(T) == 2 ? 10
                                               : 0;

/// Rounds a float's magnitude to a multiple of the last place of the biased exponent `exponent`,
/// and numbers those multiples. Larger floats, infinity and NaN follow on, unchanged.
template <class T>
DEVICE_INLINE T quantize(T magnitude, u32 exponent) {
  using Word = Widened<T>;
  const u32 own = min(max(u32(magnitude >> kMantissaBits<T>), 1u), exponent);
  const Word significand = magnitude - (Word(own - 1) << kMantissaBits<T>);
  const u32 shift = min(exponent - own, kMantissaBits<T> + 2);
  return (significand + (Word(1) << shift >> 1)) >> shift;
}

template <class T>
DEVICE_INLINE T dequantize(T steps, u32 exponent) {
  using Word = Widened<T>;
  const u32 lacking = kMantissaBits<T> + 1 - min(bit_width(steps), kMantissaBits<T> + 1);
  const u32 shift = min(lacking, exponent - 1);
  const Word magnitude = (Word(steps) << shift) + (Word(exponent - 1 - shift) << kMantissaBits<T>);
  return steps ? magnitude & (kTopBit<T> - 1) : 0;
}

template <class T>
DEVICE_INLINE T sign_mask(T value) {
  return 0 - (value >> (kBitsOf<T> - 1));
}

template <class T>
DEVICE_INLINE void to_keys(const ChunkArgs& args, Row<T>& row) {
  if (sizeof(T) > 1 && args.exponent) {
#pragma unroll
    for (T& value : row) {
      const T steps = quantize<T>(value & (kTopBit<T> - 1), args.exponent);
      value = kTopBit<T> + T(steps ^ sign_mask(value)) - sign_mask(value);
    }
  } else if (args.number != Number::Unsigned) {
    const T magnitude = args.number == Number::Float ? kTopBit<T> - 1 : 0;
#pragma unroll
    for (T& value : row) value ^= kTopBit<T> | (sign_mask(value) & magnitude);
  }
}

template <class T>
DEVICE_INLINE void from_keys(const ChunkArgs& args, Row<T>& row) {
  if (sizeof(T) > 1 && args.exponent) {
#pragma unroll
    for (T& key : row) {
      const T value = key ^ kTopBit<T>, steps = T(value ^ sign_mask(value)) - sign_mask(value);
      key = (value & kTopBit<T>) | dequantize(steps, args.exponent);
    }
  } else if (args.number != Number::Unsigned) {
    const T magnitude = args.number == Number::Float ? kTopBit<T> - 1 : 0;
#pragma unroll
    for (T& key : row) key ^= kTopBit<T> | (T(~sign_mask(key)) & magnitude);
  }
}

template <class T>
DEVICE_INLINE void pack(const ChunkArgs& args, BitplaneShared<T>& shared) {
  const RawChunk raw = raw_chunk(args, blockIdx.x, Tile<T>::kBytes);
  Row<T> row;
  shared.tile.warp_read(raw, row);
  to_keys(args, row);
  const u32 words = block_put_array(shared.tile.words(), 0, raw.bytes / 2, shared.sizes, row,
                                    raw.bytes / sizeof(T), Packing::Fitted);
  block_append(args, raw, shared.tile.vectors, 2 * words, shared.crc);
}

template <class T>
DEVICE_INLINE void unpack(const ChunkArgs& args, BitplaneShared<T>& shared) {
  block_unpack_tile(args, shared.tile, shared.crc, [&](u32 count, u32 words, Row<T>& row) {
    u32 at = 0;
    const bool is_read = block_get_array(shared.tile.words(), at, words, row, count);
    from_keys(args, row);
    return !__syncthreads_or(!is_read || at != words);
  });
}

KERNEL(bitplane_pack_8, 6, pack<u8>)
KERNEL(bitplane_pack_16, 6, pack<u16>)
KERNEL(bitplane_pack_32, 6, pack<u32>)
KERNEL(bitplane_pack_64, 4, pack<u64>)
KERNEL(bitplane_unpack_8, 6, unpack<u8>)
KERNEL(bitplane_unpack_16, 6, unpack<u16>)
KERNEL(bitplane_unpack_32, 6, unpack<u32>)
KERNEL(bitplane_unpack_64, 4, unpack<u64>)
