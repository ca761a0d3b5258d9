// ALP: floats as bit-packed decimal integers, with exceptions. It follows `index_pages`, and
// unpacks a page to PLAIN values, a vector a warp.
#include "common/collectives.cuh"
#include "parquet/value_block.cuh"

constexpr u32 kAlpHeaderBytes = 7;
constexpr u32 kMinVectorLog = 3, kMaxVectorLog = 15;

// The format requires the correctly rounded values of these very literals.
// clang-format off
DEVICE_TABLE float kFloatPowers[] = {1e-10f, 1e-9f, 1e-8f, 1e-7f, 1e-6f, 1e-5f, 1e-4f, 1e-3f, 1e-2f, 1e-1f,
                                     1e0f, 1e1f, 1e2f, 1e3f, 1e4f, 1e5f, 1e6f, 1e7f, 1e8f, 1e9f, 1e10f};
DEVICE_TABLE double kDoublePowers[] = {1e-18, 1e-17, 1e-16, 1e-15, 1e-14, 1e-13, 1e-12, 1e-11, 1e-10,
                                       1e-9, 1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1,
                                       1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9,
                                       1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18};
// clang-format on

struct AlpFloat {
  using Value = float;
  using Encoded = i32;
  static constexpr i32 kMaxExponent = 10;
  static DEVICE_INLINE float power(i32 exponent) { return kFloatPowers[kMaxExponent + exponent]; }
};

struct AlpDouble {
  using Value = double;
  using Encoded = i64;
  static constexpr i32 kMaxExponent = 18;
  static DEVICE_INLINE double power(i32 exponent) { return kDoublePowers[kMaxExponent + exponent]; }
};

/// Unpacks the `count` values of the vector that `in` starts with. Returns this lane's verdict.
template <class Type>
DEVICE_INLINE bool warp_unpack_vector(Bytes in, u32 count, u8* out) {
  using Value = typename Type::Value;
  constexpr u32 kWidth = sizeof(Value), kFrameAt = 4, kPackedAt = kFrameAt + kWidth + 1;
  const i32 exponent = in.byte(0), factor = in.byte(1);
  const u32 exceptions = in.word(0) >> 16, bit_width = in.byte(kPackedAt - 1);
  const u32 positions_at = kPackedAt + divide_up(count * bit_width, 8);
  const u32 exceptions_at = positions_at + exceptions * sizeof(u16);
  if (exponent > Type::kMaxExponent || factor > exponent || bit_width > 8 * kWidth ||
      exceptions > count || !in.holds(exceptions_at, exceptions * kWidth))
    return false;

  const u64 frame = load_long_bits(in.data + kFrameAt),
            mask = bit_width < 64 ? (1ull << bit_width) - 1 : ~0ull;
  for (u32 i = lane_id(); i < count; i += kWarpLanes) {
    const auto encoded =
        typename Type::Encoded(frame + (load_long_bits(in.data + kPackedAt, i * bit_width) & mask));
    reinterpret_cast<Value*>(out)[i] =
        Value(encoded) * Type::power(factor) * Type::power(-exponent);
  }
  __syncwarp();
  for (u32 i = lane_id(); i < exceptions; i += kWarpLanes) {
    const u32 position = u16(in.word(positions_at + i * sizeof(u16)));
    if (position >= count) return false;
    store_integer<kWidth>(out, position, load_long_bits(in.data + exceptions_at + i * kWidth));
  }
  return true;
}

/// Unpacks the vectors that start among `kBlockValues` from `begin`. Returns this thread's verdict.
template <class Type>
DEVICE_INLINE bool block_unpack_vectors(Bytes page, u32 count, u32 begin, u8* out) {
  // The compression mode and the integer encoding each have only the value 0 so far.
  const u32 vector_log = page.byte(2);
  if (page.size < kAlpHeaderBytes || u16(page.word(0)) != 0 || vector_log < kMinVectorLog ||
      vector_log > kMaxVectorLog || page.word(3) != count)
    return false;
  const Bytes in = page.from(kAlpHeaderBytes);
  const u32 vector_values = 1 << vector_log, vectors = divide_up(count, vector_values);
  bool valid = true;
  if (!in.holds(0, u64(vectors) * sizeof(u32))) return false;
  const u32 end = min(divide_up(begin + kBlockValues, vector_values), vectors);
  for (u32 vector = divide_up(begin, vector_values) + warp_id(); vector < end; vector += kWarps) {
    const u32 first = vector * vector_values, at = min(in.word(vector * sizeof(u32)), in.size);
    valid &= warp_unpack_vector<Type>(in.from(at), min(count - first, vector_values),
                                      out + u64(first) * sizeof(typename Type::Value));
  }
  return valid;
}

DEVICE_INLINE void unpack_block(const DecodeArgs& args, NoShared&) {
  const ValueBlock block = ValueBlock::find(args);
  const u32 count = block.warp_count();
  if (block.page.encoding != ValueEncoding::Alp || block.first >= count) return;
  const bool valid =
      block.column().stored_bytes == sizeof(float)
          ? block_unpack_vectors<AlpFloat>(block.encoded(), count, block.first, block.page.unpacked)
          : block_unpack_vectors<AlpDouble>(block.encoded(), count, block.first,
                                            block.page.unpacked);
  block.check(valid, Fault::BadAlp);
}

KERNEL(unpack_alp, 4, unpack_block)
