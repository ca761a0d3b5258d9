// Up to two passes, each of run lengths and then deltas, and arrays of what they leave.
#include "pack/planes.cuh"

struct Scheme {
  u32 run_passes;
  u32 delta_passes;
  bool packs_bits;

  static DEVICE_INLINE Scheme of(u32 code) {
    return {code % kPassCounts, code / kPassCounts % kPassCounts, code < kPackedSchemes};
  }

  DEVICE_INLINE Packing packing() const {
    return packs_bits ? Packing::Fitted : Packing::FullWidth;
  }

  /// Added to a value, it flips the signed order into the unsigned one or back. Deltas are signed.
  template <class T>
  DEVICE_INLINE T bias(const ChunkArgs& args) const {
    return delta_passes == 0 && args.number == Number::Unsigned ? 0 : kTopBit<T>;
  }
};

// Each step has its own arrays, so none needs a barrier of its own to release them.
template <class T>
struct PackShared {
  Tile<T> tile;
  union {
    // Where each run starts, and the last ends.
    alignas(kVectorBytes) u16 starts[kTileElements + kRowElements];
    ChunkCrc crc;
  };
  Widened<T> edges[kMaxPasses][2][kWarps];
  T firsts[kMaxPasses];
  u32 partials[kMaxPasses][kWarps];
  u32 sizes[kWarps];
};

/// `value` of the next thread above (`kStep` is 1) or below (-1). Holds one barrier.
template <i32 kStep, class Word>
DEVICE_INLINE Word block_neighbour(Word (&edges)[kWarps], Word value) {
  constexpr u32 kLast = kStep > 0 ? kWarpLanes - 1 : 0;
  if (lane_id() == kWarpLanes - 1 - kLast) edges[warp_id()] = value;
  const Word in_warp = warp_broadcast(value, lane_id() + kStep);
  __syncthreads();
  return lane_id() == kLast ? edges[(warp_id() + kStep) % kWarps] : in_warp;
}

struct Runs {
  u32 heads;     // A bit for each element of the row that starts a run.
  u32 before;    // The runs that start in earlier rows.
  u32 count;     // In all rows.
  u32 elements;  // In all runs.
};

/// Leaves each run's value in the rows.
template <class T>
DEVICE_INLINE Runs block_find_runs(PackShared<T>& shared, u32 pass, Row<T>& row, u32 count) {
  const T below = block_neighbour<-1>(shared.edges[pass][0], Widened<T>(row[kRowElements - 1]));
  u32 heads = threadIdx.x == 0 || row[0] != below;
#pragma unroll
  for (u32 i = 1; i < kRowElements; i++) heads |= u32(row[i] != row[i - 1]) << i;
  heads &= low_bits(row_share(count));
  const Scanned<u32> ranks = block_scan(shared.partials[pass], u32(__popc(heads)));
  if (ranks.total < count) {
    u32 rank = ranks.before;
#pragma unroll
    for (u32 i = 0; i < kRowElements; i++)
      if (heads >> i & 1) shared.tile.element(rank++) = row[i];
    __syncthreads();
    shared.tile.get_row(row);
  }
  return {heads, ranks.before, ranks.total, count};
}

template <class T>
DEVICE_INLINE u32 block_put_lengths(PackShared<T>& shared, const Runs& runs, u32 at, u32 limit,
                                    Packing packing) {
  u32 rank = runs.before;
  for (u32 heads = runs.heads; heads; heads &= heads - 1)
    shared.starts[rank++] = threadIdx.x * kRowElements + __ffs(heads) - 1;
  if (threadIdx.x == 0) shared.starts[runs.count] = runs.elements;
  __syncthreads();
  const uint4* own = reinterpret_cast<const uint4*>(shared.starts + threadIdx.x * kRowElements);
  const uint4 vectors[2] = {own[0], own[1]};
  Row<u16> lengths;
  memcpy(lengths, vectors, sizeof(lengths));
#pragma unroll
  for (u32 i = 0; i + 1 < kRowElements; i++) lengths[i] = lengths[i + 1] - lengths[i];
  lengths[kRowElements - 1] =
      shared.starts[(threadIdx.x + 1) * kRowElements] - lengths[kRowElements - 1];
  return block_put_array(shared.tile.words(), at, limit, shared.sizes, lengths, runs.count,
                         packing);
}

/// Leaves the compressed chunk in the tile, and returns its bytes. They may exceed the raw ones.
template <class T>
DEVICE_INLINE u32 block_encode(const ChunkArgs& args, PackShared<T>& shared, RawChunk raw,
                               u32 code) {
  const Scheme scheme = Scheme::of(code);
  Row<T> row;
  shared.tile.warp_read(raw, row);
  u32 count = raw.bytes / sizeof(T), at = 1, firsts_at[kMaxPasses] = {}, runs_at[kMaxPasses] = {};
  Runs runs[kMaxPasses] = {};
#pragma unroll
  for (u32 pass = 0; pass < kMaxPasses; pass++) {
    if (pass < scheme.run_passes) {
      runs[pass] = block_find_runs(shared, pass, row, count);
      count = runs[pass].count;
      runs_at[pass] = at++;
    }
    // An earlier pass may have left no value at all.
    if (pass < scheme.delta_passes && count > 0) {
      if (threadIdx.x == 0) shared.firsts[pass] = row[0];
      const T above = block_neighbour<1>(shared.edges[pass][1], Widened<T>(row[0]));
#pragma unroll
      for (u32 i = 0; i < kRowElements; i++)
        row[i] = (i + 1 < kRowElements ? row[i + 1] : above) - row[i];
      count--;
      firsts_at[pass] = at;
      at += kValueWords<T>;
    }
  }
#pragma unroll
  for (T& value : row) value ^= scheme.bias<T>(args);
  u16* words = shared.tile.words();
  at = block_put_array(words, at, raw.bytes / 2, shared.sizes, row, count, scheme.packing());
  if (threadIdx.x == 0) words[0] = code;
#pragma unroll
  for (u32 pass = 0; pass < kMaxPasses; pass++) {
    if (threadIdx.x == 0 && runs_at[pass]) words[runs_at[pass]] = runs[pass].count;
    if (threadIdx.x == 0 && firsts_at[pass])
      put_value(words + firsts_at[pass], shared.firsts[pass]);
    if (runs_at[pass])
      at = block_put_lengths(shared, runs[pass], at, raw.bytes / 2, scheme.packing());
  }
  return 2 * at;
}

/// Each block tries one scheme on one of `chunk_count` chunks, `stride` apart.
template <class T>
DEVICE_INLINE void sample(const ChunkArgs& args, PackShared<T>& shared) {
  const RawChunk raw = raw_chunk(args, blockIdx.x / kPackedSchemes * args.stride, Tile<T>::kBytes);
  const u32 code = blockIdx.x % kPackedSchemes, bytes = block_encode(args, shared, raw, code);
  const Scheme scheme = Scheme::of(code);
  const u32 weight = kSampleWeight + scheme.run_passes + scheme.delta_passes;
  if (threadIdx.x == 0) atomicAdd(&args.state->costs[code], min(bytes, raw.bytes) * weight);
}

template <class T>
DEVICE_INLINE void pack(const ChunkArgs& args, PackShared<T>& shared) {
  u32 code = args.scheme;
  if (code == kSampledScheme) {
    const u32 cost = lane_id() < kPackedSchemes ? args.state->costs[lane_id()] : ~0u;
    code = __ffs(__ballot_sync(kFullWarp, cost == warp_min(cost))) - 1;
  }
  const RawChunk raw = raw_chunk(args, blockIdx.x, Tile<T>::kBytes);
  block_append(args, raw, shared.tile.vectors, block_encode(args, shared, raw, code), shared.crc);
}

/// What a pass did to a chunk. In registers it would spill, and each reload would miss the cache.
struct Pass {
  u32 runs;
  u32 elements;  // In all runs.
  u32 has_deltas;
};

template <class T>
struct UnpackShared {
  Tile<T> tile;
  ChunkCrc crc;
  // A bit for each element that starts a run.
  u32 heads[kMaxPasses][kTileElements / 32];
  Widened<T> sums[kMaxPasses][kWarps];
  T firsts[kMaxPasses];
  Pass passes[kMaxPasses];
  u32 partials[kMaxPasses][2][kWarps];
  u32 is_malformed;  // Clear at first, and here for the same reason as a `Pass`.

  DEVICE_INLINE void require(bool is_read) {
    if (!is_read) atomicOr(&is_malformed, 1u);
  }
};

/// Turns the lengths of `runs` runs into heads, which are clear at first. Holds one barrier.
template <class T>
DEVICE_INLINE bool block_get_heads(UnpackShared<T>& shared, u32 pass, u32& at, u32 words, u32 runs,
                                   u32 elements) {
  Row<u16> lengths;
  bool is_read = block_get_array(shared.tile.words(), at, words, lengths, runs);
  const u32 share = row_share(runs);
  u32 sum = 0;
#pragma unroll
  for (u32 i = 0; i < kRowElements; i++) {
    sum += i < share ? lengths[i] : 0;
    is_read &= i >= share || lengths[i] > 0;
  }
  const Scanned<u32> starts = block_scan(shared.partials[pass][0], sum);
  if (!is_read || starts.total != elements) return false;
  u32 start = starts.before;
#pragma unroll
  for (u32 i = 0; i < kRowElements; i++) {
    if (i < share) atomicOr(&shared.heads[pass][start / 32], 1u << start % 32);
    start += lengths[i];
  }
  return true;
}

/// The first element is a head, and there are no more heads than the tile has elements.
template <class T>
DEVICE_INLINE void block_expand_runs(UnpackShared<T>& shared, u32 pass, Row<T>& row, u32 runs) {
  if (row_share(runs)) shared.tile.put_row(row);
  const u32 heads = reinterpret_cast<const u16*>(shared.heads[pass])[threadIdx.x];
  u32 rank = block_scan(shared.partials[pass][1], u32(__popc(heads))).before + (heads & 1) - 1;
  row[0] = shared.tile.element(rank);
#pragma unroll
  for (u32 i = 1; i < kRowElements; i++)
    row[i] = heads >> i & 1 ? shared.tile.element(++rank) : row[i - 1];
  __syncthreads();
}

template <class T>
DEVICE_INLINE void block_sum_deltas(UnpackShared<T>& shared, u32 pass, Row<T>& row) {
  // NVRTC 13.0 may leave a loop over the range rolled here, and the row would leave its registers.
  T sum = 0;
#pragma unroll
  for (u32 i = 0; i < kRowElements; i++) sum += row[i];
  T value = shared.firsts[pass] + block_scan(shared.sums[pass], Widened<T>(sum)).before;
#pragma unroll
  for (u32 i = 0; i < kRowElements; i++) {
    const T delta = row[i];
    row[i] = value;
    value += delta;
  }
}

template <class T>
DEVICE_INLINE bool block_decode(const ChunkArgs& args, UnpackShared<T>& shared, u32 count, u32 size,
                                Row<T>& row) {
  // The first words are inside the tile whatever the size, which is checked at the end.
  const u16* words = shared.tile.words();
  const Scheme scheme = Scheme::of(words[0]);
  shared.require(words[0] < kSampledScheme);
  u32 at = 1, runs[kMaxPasses] = {}, elements[kMaxPasses] = {};
#pragma unroll
  for (u32 pass = 0; pass < kMaxPasses; pass++) {
    if (pass < scheme.run_passes) {
      shared.require(words[at] <= count);
      elements[pass] = count;
      runs[pass] = count = min(u32(words[at++]), count);
    }
    const bool has_deltas = pass < scheme.delta_passes && count > 0;
    if (threadIdx.x == 0) shared.passes[pass] = {runs[pass], elements[pass], has_deltas};
    if (has_deltas) {
      if (threadIdx.x == 0) shared.firsts[pass] = get_value<T>(words + at);
      count--;
      at += kValueWords<T>;
    }
  }
  static_assert(sizeof(shared.heads) == kThreads * sizeof(u32));
  shared.heads[threadIdx.x / (kTileElements / 32)][threadIdx.x % (kTileElements / 32)] = 0;
  shared.require(block_get_array(words, at, size, row, count, scheme.bias<T>(args)));
#pragma unroll
  for (u32 pass = 0; pass < kMaxPasses; pass++)
    if (pass < scheme.run_passes)
      shared.require(block_get_heads(shared, pass, at, size, runs[pass], elements[pass]));
  if (__syncthreads_or(at != size) || shared.is_malformed) return false;
#pragma unroll
  for (u32 step = 1; step <= kMaxPasses; step++) {
    const u32 pass = kMaxPasses - step;
    const Pass& done = shared.passes[pass];
    if (done.has_deltas) block_sum_deltas(shared, pass, row);
    if (done.runs < done.elements) block_expand_runs(shared, pass, row, done.runs);
  }
  return true;
}

template <class T>
DEVICE_INLINE void unpack(const ChunkArgs& args, UnpackShared<T>& shared) {
  if (threadIdx.x == 0) shared.is_malformed = 0;
  block_unpack_tile(args, shared.tile, shared.crc, [&](u32 count, u32 words, Row<T>& row) {
    return block_decode(args, shared, count, words, row);
  });
}

// Packing needs the registers of one more block.
#define CASCADED_KERNELS(bits, blocks_per_sm)                        \
  KERNEL(cascaded_sample_##bits, blocks_per_sm - 1, sample<u##bits>) \
  KERNEL(cascaded_pack_##bits, blocks_per_sm - 1, pack<u##bits>)     \
  KERNEL(cascaded_unpack_##bits, blocks_per_sm, unpack<u##bits>)

CASCADED_KERNELS(8, 5)
CASCADED_KERNELS(16, 5)
CASCADED_KERNELS(32, 5)
CASCADED_KERNELS(64, 4)
