// The first pass over decompressed pages, one thread block each. It checks a page's structure and
// leaves what a warp needs to decode any of its rows alone.
#include "parquet/byte_arrays.cuh"
#include "parquet/levels.cuh"

union IndexShared {
  LevelShared levels;
  RecordShared records;
  DeltaShared deltas;
  ByteArrayShared byte_arrays;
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
      // alp.cu goes on with such a page.
    case ValueEncoding::Alp: return Fault::None;
    case ValueEncoding::DeltaBinaryPacked: {
      u32 at = 0;
      TRY(block_decode_deltas(shared.deltas, in, at, count, [&](u32 i, u64 value) {
        store_integer(page.unpacked, column.stored_bytes, i, value);
      }));
      break;
    }
    default:
      if (!page.starts)
        return in.size < fixed_bytes ? Fault::MissingValues : block_index_fixed(column, in, index);
      // plain_shares.cu goes on with such a page.
      if (page.shares) return Fault::None;
      TRY(block_index_byte_arrays(shared.byte_arrays, page, in, count));
      if (!page.unpacked) return Fault::None;
      TRY(block_unpack_byte_arrays(page, column, in, count));
  }
  index.values = page.unpacked;
  index.encoding = ValueEncoding::Plain;
  return Fault::None;
}

DEVICE_INLINE Fault block_index_page(IndexShared& shared, const PageTask& page,
                                     const ColumnTask& column, PageIndex& index) {
  TRY(check_body(page.check, page.outcome, page.body_bytes));
  Bytes body = {global(page.body), page.body_bytes};
  TRY(block_index_levels(shared.levels, page, body, index.count));
  index.values = const_cast<u8*>(body.data);
  index.values_bytes = body.size;
  index.encoding = page.encoding;
  index.has_nulls = index.count < page.slots;
  return index.count > 0 ? block_index_values(shared, page, column, body, index) : Fault::None;
}

DEVICE_INLINE void index_page(const DecodeArgs& args, IndexShared& shared) {
  const PageTask& page = args.pages[blockIdx.x];
  for (u32 tile = threadIdx.x; tile < divide_up(page.take, page.tile_rows); tile += kThreads)
    args.tile_pages[page.first_tile + tile] = blockIdx.x;
  PageIndex index = {};
  const Fault fault = block_index_page(shared, page, args.columns[page.column], index);
  index.is_ready = fault == Fault::None;
  if (threadIdx.x == 0) args.indexes[blockIdx.x] = index, args.faults[blockIdx.x] = u32(fault);
}

KERNEL(index_pages, 4, index_page)
