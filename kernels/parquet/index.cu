// The first pass over decompressed pages, one thread block each. It checks a page's structure and
// leaves what a warp needs to decode any of its rows alone, or what the passes that unpack it do.
#include "parquet/delta.cuh"
#include "parquet/levels.cuh"
#include "parquet/plain_lengths.cuh"
#include "parquet/value_block.cuh"

union IndexShared {
  LevelShared levels;
  RecordShared records;
  DeltaShared deltas;
};

DEVICE_INLINE Fault block_index_runs(RecordShared& shared, const PageTask& page, Bytes in,
                                     PageIndex& index) {
  // Indices start with their bit width. Booleans start with their length, in V2 pages too.
  const bool is_boolean = page.encoding == ValueEncoding::Rle;
  const u32 header_bytes = is_boolean ? kLengthBytes : 1;
  if (in.size < header_bytes) return Fault::MissingValues;
  index.bit_width = is_boolean ? 1 : in.byte(0);
  if (index.bit_width > 32) return Fault::BadRun;
  index.values += header_bytes;
  return block_mark_runs(shared, in.from(header_bytes), index.bit_width, index.count, page.marks);
}

/// Some versions of parquet-rs put a length in front of fixed-length values too, as the size of
/// the page shows. `index` then steps over those. Says whether each of them is the right one.
DEVICE_INLINE Fault block_index_fixed(const ColumnTask& column, Bytes in, PageIndex& index) {
  const u64 stride = column.stored_bytes + kLengthBytes;
  if (column.storage != Storage::FixedBytes || in.size != index.count * stride ||
      in.word(0) != column.stored_bytes)
    return Fault::None;
  index.values += index.gap_bytes = kLengthBytes;
  bool valid = true;
  for (u32 i = threadIdx.x; i < index.count; i += kThreads)
    valid &= in.word(i * stride) == column.stored_bytes;
  return block_agree(unless(valid, Fault::BadLength));
}

/// Byte arrays have any prefixes first, then their lengths, and then all their bytes.
DEVICE_INLINE Fault block_index_deltas(DeltaShared& shared, const PageTask& page, Bytes in,
                                       u32 count) {
  u32 at = 0;
  if (page.prefixes) TRY(block_mark_deltas(shared, in, at, count, delta_stream(page, true)));
  TRY(block_mark_deltas(shared, in, at, count, delta_stream(page, false)));
  return unless(!page.starts || in.holds(at, u32(page.delta_tiles->value)), Fault::BadLength);
}

DEVICE_INLINE Fault block_index_values(IndexShared& shared, const PageTask& page,
                                       const ColumnTask& column, Bytes in, PageIndex& index) {
  const u32 count = index.count;
  const u64 fixed_bytes =
      column.storage == Storage::Boolean ? divide_up(count, 8) : u64(count) * column.stored_bytes;
  switch (page.encoding) {
    case ValueEncoding::Dictionary:
    case ValueEncoding::Rle: return block_index_runs(shared.records, page, in, index);
    case ValueEncoding::ByteStreamSplit:
      return unless(in.size == fixed_bytes, Fault::MissingValues);
    case ValueEncoding::Alp: break;
    case ValueEncoding::Plain:
      if (!page.starts)
        return in.size < fixed_bytes ? Fault::MissingValues : block_index_fixed(column, in, index);
      // plain_shares.cu goes on with such a page.
      if (page.shares) return Fault::None;
      TRY(block_index_plain(shared.records, in, count, global(page.starts)));
      break;
    default: TRY(block_index_deltas(shared.deltas, page, in, count));
  }
  if (!page.unpacked) return Fault::None;
  index.values = page.unpacked;
  index.encoding = ValueEncoding::Plain;
  return Fault::None;
}

DEVICE_INLINE Fault block_index_page(IndexShared& shared, const PageTask& page,
                                     const ColumnTask& column, PageIndex& index) {
  TRY(check_body(page.check, page.outcome, page.body_bytes));
  Bytes body = {global(page.body), page.body_bytes};
  TRY(block_index_levels(shared.levels, page, body, index.count));
  index.values = index.encoded = const_cast<u8*>(body.data);
  index.values_bytes = body.size;
  index.encoding = page.encoding;
  index.has_nulls = index.count < page.slots;
  return index.count > 0 ? block_index_values(shared, page, column, body, index) : Fault::None;
}

DEVICE_INLINE void index_page(const DecodeArgs& args, IndexShared& shared) {
  const PageTask& page = args.pages[blockIdx.x];
  for (u32 tile = threadIdx.x; tile < divide_up(page.take, page.tile_rows); tile += kThreads)
    args.tile_pages[page.first_tile + tile] = blockIdx.x;
  block_claim_blocks(args);
  PageIndex index = {};
  Fault fault = has_large_levels(page) ? block_agree(Fault(args.faults[blockIdx.x])) : Fault::None;
  if (fault == Fault::None)
    fault = block_index_page(shared, page, args.columns[page.column], index);
  index.is_ready = fault == Fault::None;
  if (threadIdx.x == 0) args.indexes[blockIdx.x] = index, args.faults[blockIdx.x] = u32(fault);
}

/// Leaves the levels in `index`, which is ready if they are to be expanded.
DEVICE_INLINE Fault block_mark_large(LevelShared& shared, const PageTask& page, PageIndex& index) {
  TRY(check_body(page.check, page.outcome, page.body_bytes));
  Bytes body = {global(page.body), page.body_bytes},
        levels = {global(page.levels), page.levels_bytes};
  TRY(cut_levels(page.level_layout, page.slots, body, levels));
  if (is_all_present(levels, page.slots)) return Fault::None;
  TRY(block_mark_levels(shared, page, levels));
  index.encoded = const_cast<u8*>(levels.data), index.count = page.slots, index.is_ready = true;
  return Fault::None;
}

DEVICE_INLINE void mark_large_page(const DecodeArgs& args, LevelShared& shared) {
  const PageTask& page = args.pages[blockIdx.x];
  block_claim_blocks(args);
  PageIndex index = {};
  const Fault fault = has_large_levels(page) ? block_mark_large(shared, page, index) : Fault::None;
  if (threadIdx.x == 0) args.indexes[blockIdx.x] = index, args.faults[blockIdx.x] = u32(fault);
}

DEVICE_INLINE void expand_large_tile(const DecodeArgs& args, u32 (&tiles)[kWarps][kTileRows]) {
  const ValueBlock block = ValueBlock::find(args);
  const u32 first = block.first + warp_id() * kTileRows;
  if (first >= block.warp_count()) return;
  block.check(
      warp_expand_levels(tiles[warp_id()], block.page, global(block.index().encoded), first),
      Fault::BadLevels);
}

KERNEL(mark_large_levels, 4, mark_large_page)
KERNEL(expand_large_levels, 4, expand_large_tile)
KERNEL(index_pages, 4, index_page)
