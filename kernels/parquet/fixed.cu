// Writes fixed-width Arrow values, one tile a warp. The values of null rows are zero.
#include "parquet/tile.cuh"

/// Fixed-width stored values, end to end or split into one stream for each byte.
struct Stored {
  const u8* data;
  u32 value_stride;
  u32 byte_stride;

  static DEVICE_INLINE Stored of(const Tile& tile) {
    const bool is_split = tile.source.encoding == ValueEncoding::ByteStreamSplit;
    return {global(tile.source.values),
            is_split ? 1 : tile.column->stored_bytes + tile.source.gap_bytes,
            is_split ? tile.source.count : 1};
  }
  DEVICE_INLINE const u8* at(u32 value) const { return data + u64(value) * value_stride; }
  DEVICE_INLINE u32 byte(u32 value, u32 index) const { return at(value)[u64(index) * byte_stride]; }
};

/// The common case of `warp_write_integers`: rows with no nulls, in whole steps. Returns how many.
template <u32 kWidth, class Convert>
DEVICE_INLINE u32 warp_write_dense(const Tile& tile, Convert convert) {
  // Loads for several rows go out before the first store, which they might alias.
  constexpr u32 kRowsPerLane = 8, kStepRows = kRowsPerLane * kWarpLanes;
  u8* output = global(tile.column->values) + u64(tile.output_row) * kWidth;
  const u32 rows = tile.rows / kStepRows * kStepRows;
#pragma unroll 1
  for (u32 first = lane_id(); first < rows; first += kStepRows) {
    i64 integers[kRowsPerLane];
#pragma unroll
    for (u32 i = 0; i < kRowsPerLane; i++)
      integers[i] = convert(tile.dense_value_of(first + i * kWarpLanes));
#pragma unroll
    for (u32 i = 0; i < kRowsPerLane; i++)
      store_integer<kWidth>(output, u64(first) + i * kWarpLanes, integers[i]);
  }
  return rows;
}

/// `warp_write_dense` for values that stay as they are.
template <class Value>
DEVICE_INLINE u32 warp_copy_dense(const Tile& tile, const Stored& stored) {
  // A dictionary page has no levels in front of its values, so they are usually aligned.
  if ((misalignment(stored.data, sizeof(Value)) | stored.value_stride) % sizeof(Value) == 0)
    return warp_write_dense<sizeof(Value)>(
        tile, [&](u32 value) { return *reinterpret_cast<const Value*>(stored.at(value)); });
  return warp_write_dense<sizeof(Value)>(
      tile, [&](u32 value) { return Value(load_long_bits(stored.at(value))); });
}

/// Writes `convert(value)` for each row from `first_row`, as an integer of the column's width.
template <class Convert>
DEVICE_INLINE void warp_write_integers(const Tile& tile, Convert convert, u32 first_row = 0) {
  constexpr u32 kRowsPerLane = 4;
  u8* output = global(tile.column->values);
  const u32 width = tile.column->value_bytes;
  for (u32 first = first_row + lane_id(); first < tile.rows; first += kRowsPerLane * kWarpLanes) {
    i64 integers[kRowsPerLane];
#pragma unroll
    for (u32 i = 0; i < kRowsPerLane; i++) {
      const u32 row = first + i * kWarpLanes, value = row < tile.rows ? tile.value_of(row) : kNull;
      integers[i] = value == kNull ? 0 : convert(value);
    }
#pragma unroll
    for (u32 i = 0; i < kRowsPerLane; i++) {
      const u32 row = first + i * kWarpLanes;
      if (row < tile.rows) store_integer(output, width, tile.output_row + row, integers[i]);
    }
  }
}

/// Values of up to eight bytes, which become integers of a power-of-two width.
DEVICE_INLINE void warp_write_narrow(const Tile& tile, const Stored& stored) {
  const ColumnTask& column = *tile.column;
  const u32 stored_bytes = column.stored_bytes, spare_bits = 64 - 8 * stored_bytes;
  const u32 factor = column.conversion == Conversion::Integer ? column.parameter : 1;
  const bool is_big_endian = column.conversion == Conversion::BigEndian;
  const auto convert = [&](u64 bytes) -> i64 {
    const u64 swapped =
        u64(__byte_perm(bytes, 0, 0x0123)) << 32 | __byte_perm(bytes >> 32, 0, 0x0123);
    return u64(i64(is_big_endian ? swapped : bytes << spare_bits) >> spare_bits) * factor;
  };
  if (stored.byte_stride > 1) {
    return warp_write_integers(tile, [&](u32 value) {
      u64 bytes = 0;
      for (u32 i = 0; i < stored_bytes; i++) bytes |= u64(stored.byte(value, i)) << 8 * i;
      return convert(bytes);
    });
  }
  const auto converted = [&](u32 value) { return convert(load_long_bits(stored.at(value))); };
  const bool is_copy = column.conversion == Conversion::Copy;
  const u32 dense_width = tile.has_nulls ? 0 : column.value_bytes;
  u32 done = 0;
  if (dense_width == 4 && is_copy) done = warp_copy_dense<u32>(tile, stored);
  if (dense_width == 8 && is_copy) done = warp_copy_dense<u64>(tile, stored);
  if (dense_width == 16) done = warp_write_dense<16>(tile, converted);
  warp_write_integers(tile, converted, done);
}

/// Copies or reverses values of any width, a byte a lane. False if a decimal does not fit.
DEVICE_INLINE bool warp_write_wide(const Tile& tile, const Stored& stored) {
  const ColumnTask& column = *tile.column;
  const u32 width = column.value_bytes, stored_bytes = column.stored_bytes,
            first_byte = column.parameter;
  const bool is_big_endian = column.conversion == Conversion::BigEndian;
  u8* __restrict__ output = global(column.values) + u64(tile.output_row) * width;
  bool fits = true;
  // The host sizes tiles so that this product is below 2^32.
  for (u32 i = lane_id(); i < tile.rows * width; i += kWarpLanes) {
    const u32 value = tile.value_of(i / width), index = i % width;
    u32 byte = 0;
    if (value != kNull && !is_big_endian) byte = stored.byte(value, first_byte + index);
    if (value != kNull && is_big_endian) {
      const auto sign_of = [](u32 top) -> u32 { return top >= 0x80 ? 0xff : 0; };
      byte = index < stored_bytes ? stored.byte(value, stored_bytes - 1 - index)
                                  : sign_of(stored.byte(value, 0));
      for (u32 cut = 0; index == width - 1 && cut + width < stored_bytes; cut++)
        fits &= stored.byte(value, cut) == sign_of(byte);
    }
    output[i] = byte;
  }
  return fits;
}

/// INT96 is nanoseconds of the day, then a Julian day. False if a result does not fit in
/// nanoseconds. Microseconds may wrap, which undoes how Spark wraps its latest timestamps.
DEVICE_INLINE bool warp_write_int96(const Tile& tile, const Stored& stored) {
  constexpr i64 kJulianEpoch = 2440588, kNanosPerDay = 86400ll * 1000000000;
  const i64 unit_nanos = tile.column->parameter, per_day = kNanosPerDay / unit_nanos;
  bool fits = true;
  warp_write_integers(tile, [&](u32 value) {
    const i64 time = i64(load_long_bits(stored.at(value))) / unit_nanos;
    const i64 day = i32(load_bits(stored.at(value) + 8)) - kJulianEpoch;
    const i64 result = u64(day) * per_day + time;
    // A result that wrapped is 2^64 or more from the true one, which a double tells apart.
    fits &= unit_nanos > 1 || fabs(double(day) * per_day + time - result) < 1e18;
    return result;
  });
  return fits;
}

/// INTERVAL is three unsigned integers. Months and days keep their bits, which is how the writers
/// that allow negative ones store them.
DEVICE_INLINE void warp_write_intervals(const Tile& tile, const Stored& stored) {
  constexpr u64 kNanosPerMilli = 1000000;
  uint4* output = reinterpret_cast<uint4*>(global(tile.column->values)) + tile.output_row;
  for (u32 row = lane_id(); row < tile.rows; row += kWarpLanes) {
    const u32 value = tile.value_of(row);
    const auto field = [&](u32 number) {
      u32 bits = 0;
      for (u32 i = 0; value != kNull && i < 4; i++)
        bits |= stored.byte(value, 4 * number + i) << 8 * i;
      return bits;
    };
    const u64 nanos = field(2) * kNanosPerMilli;
    output[row] = {field(0), field(1), u32(nanos), u32(nanos >> 32)};
  }
}

DEVICE_INLINE void warp_write_booleans(const Tile& tile) {
  const bool holds_values = tile.source.encoding == ValueEncoding::Rle;
  for (u32 first = 0; first < tile.rows; first += kWarpLanes) {
    const u32 value = first + lane_id() < tile.rows ? tile.value_of(first + lane_id()) : kNull;
    const u32 bits = __ballot_sync(
        kFullWarp,
        value != kNull && (holds_values ? value : tile.source.values[value / 8] >> value % 8 & 1));
    if (lane_id() == 0) tile.set_bits(reinterpret_cast<u32*>(tile.column->values), first, bits);
  }
}

DEVICE_INLINE void write_fixed_tile(const DecodeArgs& args, u32 (&run_values)[kWarps][kTileRows]) {
  Tile tile;
  if (!tile.warp_open(args, run_values[warp_id()])) return;
  tile.warp_write_validity(args);
  const ColumnTask& column = *tile.column;
  const Stored stored = Stored::of(tile);
  const bool is_narrow =
      column.conversion == Conversion::Integer ||
      (column.stored_bytes <= min(column.value_bytes, 8u) && __popc(column.value_bytes) == 1);
  if (column.conversion == Conversion::Bits)
    warp_write_booleans(tile);
  else if (column.conversion == Conversion::Keys)
    warp_write_integers(tile, [](u32 value) { return value; });
  else if (column.conversion == Conversion::Int96)
    tile.warp_check(args, warp_write_int96(tile, stored), Fault::TimestampOutOfRange);
  else if (column.conversion == Conversion::Interval)
    warp_write_intervals(tile, stored);
  else if (is_narrow)
    warp_write_narrow(tile, stored);
  else
    tile.warp_check(args, warp_write_wide(tile, stored), Fault::BadLength);
}

KERNEL(write_fixed, 4, write_fixed_tile)
