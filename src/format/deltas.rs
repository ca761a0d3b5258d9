//! `DELTA_BINARY_PACKED` on the host, as `kernels/parquet/delta.cuh` reads it on the device.

use std::borrow::Cow;

use super::limits::MAX_UNPACKED_DELTAS;
use super::runs::packed_value;
use super::thrift::Reader;
use super::thrift_tree::{write_varint, write_zigzag};

/// The specification wants a block to be a multiple of this.
const BLOCK_VALUES: u64 = 128;
/// A miniblock is a multiple of this.
const GROUP_VALUES: u64 = 32;

struct Miniblock<'a> {
    min_delta: i64,
    bit_width: u32,
    /// Those that count.
    values: u64,
    bytes: &'a [u8],
}

struct Header {
    block_values: u64,
    first_value: i64,
}

/// Visits the miniblocks of a stream of `count` values, and returns what follows the stream.
fn walk(bytes: &[u8], count: u64, mut visit: impl FnMut(Miniblock)) -> Option<(Header, &[u8])> {
    let mut reader = Reader::new(bytes);
    let (block_values, miniblocks) = (reader.varint().ok()?, reader.varint().ok()?);
    let (total, first_value) = (reader.varint().ok()?, reader.zigzag().ok()?);
    let each =
        block_values.checked_div(miniblocks).filter(|each| each * miniblocks == block_values)?;
    if total != count
        || !(1..=i32::MAX as u64).contains(&block_values)
        || !each.is_multiple_of(GROUP_VALUES)
    {
        return None;
    }
    let mut left = count.saturating_sub(1);
    while left > 0 {
        let min_delta = reader.zigzag().ok()?;
        // The widths of miniblocks past the last value may be anything.
        for &width in reader.bytes(miniblocks).ok()?.iter().take(left.div_ceil(each) as usize) {
            let (bit_width, values) = (u32::from(width), each.min(left));
            // The last miniblock is padded to its full size, unless the page ends there.
            let bytes =
                reader.bytes((each * u64::from(width) / 8).min(reader.remaining() as u64)).ok()?;
            if bit_width > u64::BITS
                || (bytes.len() as u64) < (values * u64::from(width)).div_ceil(8)
            {
                return None;
            }
            visit(Miniblock { min_delta, bit_width, values, bytes });
            left -= values;
        }
    }
    Some((Header { block_values, first_value }, &bytes[bytes.len() - reader.remaining()..]))
}

/// Whether each prefix of a `DELTA_BYTE_ARRAY` page is within the value before it.
pub fn prefixes_fit(page: &[u8], count: u64) -> bool {
    let Some((prefixes, rest)) = lengths(page, count) else { return false };
    let Some((suffixes, _)) = lengths(rest, count) else { return false };
    let length = |before: u64, (prefix, suffix): (u32, u32)| {
        (u64::from(prefix) <= before).then_some(u64::from(prefix) + u64::from(suffix))
    };
    prefixes.into_iter().zip(suffixes).try_fold(0, length).is_some()
}

/// The values of a stream of 32-bit integers, and what follows it.
fn lengths(stream: &[u8], count: u64) -> Option<(Vec<u32>, &[u8])> {
    let first = walk(stream, count, |_| ()).filter(|_| count <= MAX_UNPACKED_DELTAS)?.0.first_value;
    let (mut lengths, mut last) = (vec![first as u32], first);
    let (_, rest) = walk(stream, count, |Miniblock { min_delta, bit_width, values, bytes }| {
        lengths.extend((0..values).map(|index| {
            let delta = min_delta.wrapping_add_unsigned(packed_value(bytes, bit_width, index));
            last = last.wrapping_add(delta);
            last as u32
        }));
    })?;
    Some((lengths, rest))
}

/// Cuts a stream of `count` integers of `bits` bits off the front of `bytes`, in a form that a
/// strict reader takes. DuckDB, for one, writes deltas of 33 bits for integers of 32.
pub fn cut_stream<'a>(bytes: &mut &'a [u8], count: u64, bits: u32) -> Option<Cow<'a, [u8]>> {
    let narrow = |value: i64| value << (i64::BITS - bits) >> (i64::BITS - bits);
    let (whole, mut is_regular) = (*bytes, true);
    let (header, rest) = walk(whole, count, |miniblock| {
        is_regular &=
            miniblock.bit_width <= bits && narrow(miniblock.min_delta) == miniblock.min_delta;
    })?;
    *bytes = rest;
    if is_regular
        && header.block_values.is_multiple_of(BLOCK_VALUES)
        && narrow(header.first_value) == header.first_value
    {
        return Some(whole[..whole.len() - rest.len()].into());
    }
    if count > MAX_UNPACKED_DELTAS {
        return None;
    }
    // Each block becomes one miniblock of full-width deltas, which wrap as the values do.
    let (mut out, mut written, width) = (Vec::new(), 0u64, bits as usize / 8);
    for number in [BLOCK_VALUES, 1, count] {
        write_varint(number, &mut out);
    }
    write_zigzag(narrow(header.first_value), &mut out);
    walk(whole, count, |Miniblock { min_delta, bit_width, values, bytes }| {
        for index in 0..values {
            if written.is_multiple_of(BLOCK_VALUES) {
                out.extend([0, bits as u8]);
            }
            let delta = min_delta.wrapping_add_unsigned(packed_value(bytes, bit_width, index));
            out.extend(&delta.to_le_bytes()[..width]);
            written += 1;
        }
    });
    out.resize(out.len() + (written.next_multiple_of(BLOCK_VALUES) - written) as usize * width, 0);
    Some(out.into())
}
