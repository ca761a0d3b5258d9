// zfp at a fixed rate. Each thread codes a block, and a warp's bits pass through shared memory.
#include "pack/zfp_transform.cuh"

struct ZfpShared {
  u32 words[kZfpStageWords + kZfpStageWords / kWarpLanes + 1];

  /// Blocks of a power of two words would all start in one bank without the padding.
  DEVICE_INLINE u32& word(u32 i) { return words[i + i / kWarpLanes]; }
};

/// One block's part of the stage, which starts out clear. What passes `end` is dropped.
struct BitWriter {
  ZfpShared& stage;
  u32 at;
  u32 end;

  DEVICE_INLINE void put_one() {
    if (at < end) atomicOr(&stage.word(at / 32), 1u << at % 32);
    at++;
  }

  /// The lowest `count` bits, for a count of at most 32.
  DEVICE_INLINE void put(u32 bits, u32 count) {
    bits &= low_bits(min(count, end - min(at, end)));
    const u32 low = bits << at % 32, high = __funnelshift_l(bits, 0, at);
    if (low) atomicOr(&stage.word(at / 32), low);
    if (high) atomicOr(&stage.word(at / 32 + 1), high);
    at += count;
  }
};

DEVICE_INLINE u32 trailing_zeros(u64 bits) {
  return u32(bits) ? __clz(__brev(bits)) : 32 + __clz(__brev(bits >> 32));
}

/// In each plane, the coefficients that are known to be significant go as they are. For the others
/// a one says that there is another, and the bits up to it follow, except the block's very last.
template <class Block>
DEVICE_INLINE void put_planes(BitWriter& out, const typename Block::Planes& planes, u32 precision) {
  u32 known = 0;
#pragma unroll 1
  for (u32 done = 0; done < precision && out.at < out.end; done++) {
    u64 bits = Block::get_plane(planes, Block::kPlanes - 1 - done);
    out.put(bits, min(known, 32u));
    if (Block::kSize > 32 && known > 32) out.put(bits >> 32, known - 32);
    if (known == Block::kSize) continue;
    for (bits >>= known; bits;) {
      const u32 zeros = trailing_zeros(bits);
      out.put_one();
      out.at += zeros;
      known += zeros + 1;
      if (known < Block::kSize) out.put_one();
      bits = bits >> zeros >> 1;
    }
    out.at += known < Block::kSize;
  }
}

struct BitReader {
  ZfpShared& stage;
  u32 at;
  u32 end;

  /// The stage has spare words after any block.
  DEVICE_INLINE u32 peek(u32 ahead = 0) const {
    return __funnelshift_r(stage.word((at + ahead) / 32), stage.word((at + ahead) / 32 + 1),
                           at + ahead);
  }

  DEVICE_INLINE u32 take(u32 count) {
    count = min(count, end - at);
    const u32 bits = peek() & low_bits(count);
    at += count;
    return bits;
  }
};

template <class Block>
DEVICE_INLINE void get_planes(BitReader& in, typename Block::Planes& planes, u32 precision) {
  u32 known = 0;
#pragma unroll 1
  for (u32 done = 0; done < precision && in.at < in.end; done++) {
    u64 bits = in.take(min(known, 32u));
    if (Block::kSize > 32 && known > 32) bits |= u64(in.take(known - 32)) << 32;
    while (known < Block::kSize && in.at < in.end) {
      const u32 next = in.peek();
      in.at++;
      if (next % 2 == 0) break;
      const u32 run = next >> 1 ? __ffs(next >> 1) - 1 : 31 + __clz(__brev(in.peek(31)));
      // Where the block's bits run out, the next coefficient is taken to be the one.
      const u32 most = min(Block::kSize - 1 - known, in.end - in.at), zeros = min(run, most);
      in.at += zeros + (run < most);
      known += zeros;
      bits |= 1ull << known++;
    }
    Block::set_plane(planes, Block::kPlanes - 1 - done, bits);
  }
}

/// Where a block lies in the array.
template <u32 kDimensions>
struct Window {
  u64 first = 0;
  u64 strides[3] = {1, 0, 0};
  u32 sizes[3] = {4, 1, 1};

  DEVICE_INLINE Window(const ZfpArgs& args, u64 block) {
#pragma unroll
    for (u32 axis = 0; axis < kDimensions; axis++) {
      const u64 blocks = divide_up(args.sizes[axis], 4);
      const u64 rest = axis + 1 < kDimensions ? block / blocks : 0,
                start = 4 * (block - rest * blocks);
      if (axis > 0) strides[axis] = strides[axis - 1] * args.sizes[axis - 1];
      first += start * strides[axis];
      sizes[axis] = min(args.sizes[axis] - start, 4ull);
      block = rest;
    }
  }

  /// A block that passes the array's edge is filled with its last values, and then its first.
  DEVICE_INLINE u32 source(u32 axis, u32 i) const {
    return i < sizes[axis] ? i : i == 3 ? 0 : sizes[axis] - 1;
  }
};

template <class Unsigned>
struct alignas(kVectorBytes) Line {
  Unsigned values[4];
};

/// A warp takes a group of blocks, and stores the words that end within them. After a long header
/// groups do not start on words, so lane 0 then codes the block before the group once more.
template <class Float, u32 kDimensions>
DEVICE_INLINE void pack(const ZfpArgs& args, ZfpShared& stage) {
  using Block = FloatBlock<Float, kDimensions>;
  using Unsigned = typename Block::Unsigned;
  const u32 lead = args.header_bits % 32 != 0, group_blocks = kWarpLanes - lead;
  const u64 first = args.first_block + (u64(blockIdx.x) * args.warps + warp_id()) * group_blocks;
  if (warp_id() >= args.warps || first >= args.end_block) return;
  const u32 room = args.block_bits + kZfpSpareWords, own = warp_id() * room;
  for (u32 i = lane_id(); i < room; i += kWarpLanes) stage.word(own + i) = 0;
  __syncwarp();

  const u64 first_bit = args.header_bits + first * args.block_bits,
            block = first + lane_id() - lead;
  const u32 first_word = own + lead * (args.block_bits / 32 + 1);
  const u32 start = 32 * first_word + first_bit % 32 + (lane_id() - lead) * args.block_bits;
  if (first + lane_id() < lead) {
    atomicOr(&stage.word(first_word), args.header_tail);
  } else if (block < args.end_block) {
    const Window<kDimensions> window(args, block);
    Unsigned values[Block::kSize];
#pragma unroll
    for (u32 line = 0; line < Block::kSize / 4; line++) {
      const Unsigned* from = reinterpret_cast<const Unsigned*>(args.values) + window.first +
                             window.source(1, line % 4) * window.strides[1] +
                             window.source(2, line / 4) * window.strides[2];
#pragma unroll
      for (u32 x = 0; x < 4; x++) values[4 * line + x] = from[window.source(0, x)];
    }
    typename Block::Planes planes;
    const u32 exponent = Block::to_planes(values, planes);
    BitWriter out = {stage, start, start + args.block_bits};
    if (exponent >> Block::kExponentBits) {
      fail(args.state, Fault::BadArray, 0);
    } else if (exponent > 0) {
      out.put(2 * exponent + 1, 1 + Block::kExponentBits);
      put_planes<Block>(out, planes, Block::precision(exponent));
    }
  }
  __syncwarp();

  const u64 end = min(first + group_blocks, args.end_block);
  const u64 end_word = end == args.block_count ? args.stream_bytes / 4
                                               : (args.header_bits + end * args.block_bits) / 32;
  u8* to = args.stream + first_bit / 32 * 4;
  for (u32 i = lane_id(); i < u32(end_word - first_bit / 32); i += kWarpLanes)
    store_word(to + 4 * i, stage.word(first_word + i));
}

/// Stores the elements from `first_element` to `end_element`, and no others.
template <class Float, u32 kDimensions>
DEVICE_INLINE void unpack(const ZfpArgs& args, ZfpShared& stage) {
  using Block = FloatBlock<Float, kDimensions>;
  using Unsigned = typename Block::Unsigned;
  const u64 first = args.first_block + (u64(blockIdx.x) * args.warps + warp_id()) * kWarpLanes;
  if (warp_id() >= args.warps || first >= args.end_block) return;
  const u32 own = warp_id() * (args.block_bits + kZfpSpareWords);
  const u64 first_bit = args.header_bits + first * args.block_bits;
  const u32 bits = first_bit % 32 + min(args.end_block - first, u64(kWarpLanes)) * args.block_bits;
  const Bytes stream = {args.stream + first_bit / 32 * 4, divide_up(bits, 8)};
  if (misalignment(stream.data, 4) == 0) {
#pragma unroll 8
    for (u32 i = lane_id(); i < stream.size / 4; i += kWarpLanes)
      stage.word(own + i) = reinterpret_cast<const u32*>(stream.data)[i];
  }
#pragma unroll 1
  for (u32 i = lane_id() + (misalignment(stream.data, 4) ? 0 : stream.size / 4);
       4 * i < stream.size; i += kWarpLanes)
    stage.word(own + i) = stream.word(4 * i);
  __syncwarp();
  if (first + lane_id() >= args.end_block) return;

  const u32 start = 32 * own + first_bit % 32 + lane_id() * args.block_bits;
  BitReader in = {stage, start, start + args.block_bits};
  typename Block::Planes planes = {};
  const u32 head = in.take(1 + Block::kExponentBits), exponent = head % 2 ? head / 2 : Block::kBias;
  if (head % 2) get_planes<Block>(in, planes, Block::precision(exponent));
  Unsigned values[Block::kSize];
  Block::from_planes(planes, exponent, values);

  const Window<kDimensions> window(args, first + lane_id());
#pragma unroll
  for (u32 line = 0; line < Block::kSize / 4; line++) {
    if (line % 4 >= window.sizes[1] || line / 4 >= window.sizes[2]) continue;
    const u64 element = window.first + line % 4 * window.strides[1] + line / 4 * window.strides[2];
    Unsigned* to = reinterpret_cast<Unsigned*>(args.values) + element;
    const Unsigned* from = values + 4 * line;
    const bool is_inside = element >= args.first_element && element + 4 <= args.end_element;
    if (is_inside && window.sizes[0] == 4 && misalignment(to, kVectorBytes) == 0) {
      *reinterpret_cast<Line<Unsigned>*>(to) = {{from[0], from[1], from[2], from[3]}};
      continue;
    }
#pragma unroll
    for (u32 x = 0; x < 4; x++)
      if (x < window.sizes[0] &&
          (is_inside || (element + x >= args.first_element && element + x < args.end_element)))
        to[x] = from[x];
  }
}

#define ZFP_KERNELS(name, Float, dimensions, blocks_per_sm)                      \
  KERNEL(zfp_pack_##name##_##dimensions, blocks_per_sm, pack<Float, dimensions>) \
  KERNEL(zfp_unpack_##name##_##dimensions, blocks_per_sm, unpack<Float, dimensions>)

ZFP_KERNELS(f32, float, 1, 6)
ZFP_KERNELS(f32, float, 2, 4)
ZFP_KERNELS(f32, float, 3, 3)
ZFP_KERNELS(f64, double, 1, 6)
ZFP_KERNELS(f64, double, 2, 4)
ZFP_KERNELS(f64, double, 3, 1)
