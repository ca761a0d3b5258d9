//! Checks a data page, and gives it the one form that the `parquet` crate reads safely. That crate
//! allocates by counts that it has not checked, and loops on levels that end too early.

use std::borrow::Cow;

use bytes::Bytes;
use parquet::basic::{Encoding, Type as Physical};
use parquet::column::page::Page as CratePage;
use parquet::schema::types::ColumnDescriptor;

use crate::abi::decode::{LevelLayout, ValueEncoding};
use crate::abi::fault::Fault;
use crate::decode::{level_layouts, value_encoding};
use crate::format::LENGTH_BYTES;
use crate::format::deltas::{cut_stream, prefixes_fit};
use crate::format::runs::{Runs, packed_value, width_for, write_packed};
use crate::format::{PageHeader, PageKind};
use crate::scan::{Chunk, Page};

pub struct Regular {
    pub page: CratePage,
    /// The rows that start in it.
    pub rows: u64,
    /// Whether its first values belong to a row of an earlier page.
    pub continues_row: bool,
}

/// `opened` is all that follows the page's header, decompressed.
pub fn dictionary_page(
    column: &ColumnDescriptor,
    page: &Page,
    opened: Bytes,
) -> Result<CratePage, Fault> {
    value_encoding(page, column.physical_type()).ok_or(Fault::BadEncoding)?;
    let length = plain_values(column, &opened, page.header.values.into())?.len();
    Ok(CratePage::DictionaryPage {
        buf: opened.slice(..length),
        num_values: page.header.values,
        encoding: Encoding::PLAIN,
        is_sorted: false,
    })
}

/// The same, for a data page. It becomes a V2 page, whose levels are always runs.
pub fn data_page(chunk: &Chunk, page: &Page, opened: Bytes) -> Result<Regular, Fault> {
    let (column, header, count) =
        (chunk.metadata().column_descr(), &page.header, page.header.values.into());
    let layouts = level_layouts(chunk, header.kind).ok_or(Fault::BadLevels)?;
    let most = [column.max_rep_level(), column.max_def_level()].map(|level| level as u32);
    let widths = most.map(width_for);
    let mut rest = &opened[..];
    let mut cut = |kind: usize| cut_levels(&mut rest, header, kind, layouts[kind], widths[kind]);
    let stored = [cut(0).ok_or(Fault::BadLevels)?, cut(1).ok_or(Fault::BadLevels)?];
    let runs = |kind: usize| Runs::new(&stored[kind], widths[kind], count).ok_or(Fault::BadLevels);
    let (repetitions, definitions) = (runs(0)?, runs(1)?);
    let rows = repetitions.count_of(0, most[0]).ok_or(Fault::BadLevels)?;
    let present = definitions.count_of(most[1], most[1]).ok_or(Fault::BadLevels)?;

    let encoding = value_encoding(page, column.physical_type()).ok_or(Fault::BadEncoding)?;
    if encoding == ValueEncoding::Dictionary && chunk.dictionary.is_none() {
        return Err(Fault::MissingDictionary);
    }
    let (encoding, values) = regular_values(column, encoding, rest, present)?;
    let levels = [(repetitions, most[0]), (definitions, most[1])]
        .map(|(runs, most)| if most == 0 { Cow::default() } else { runs.regular() });
    let page = CratePage::DataPageV2 {
        buf: join(&opened, [&levels[0], &levels[1], &values]),
        num_values: header.values,
        encoding,
        num_nulls: (count - present) as u32,
        num_rows: rows as u32,
        rep_levels_byte_len: levels[0].len() as u32,
        def_levels_byte_len: levels[1].len() as u32,
        is_compressed: false,
        statistics: None,
    };
    Ok(Regular { page, rows, continues_row: repetitions.first() > 0 })
}

/// Parts that lie end to end in `whole`, as most do, are not copied.
fn join(whole: &Bytes, parts: [&[u8]; 3]) -> Bytes {
    let mut spans = parts.iter().filter(|part| !part.is_empty()).map(|part| part.as_ptr_range());
    let joined = spans.next().and_then(|first| {
        spans.try_fold(first, |span, next| (span.end == next.start).then_some(span.start..next.end))
    });
    let all = whole.as_ptr_range();
    match joined.filter(|span| all.start <= span.start && span.end <= all.end) {
        Some(span) => {
            whole.slice(span.start.addr() - all.start.addr()..span.end.addr() - all.start.addr())
        }
        None => parts.concat().into(),
    }
}

/// Takes the repetition levels, whose `kind` is 0, or the definition levels off the front, as runs.
fn cut_levels<'a>(
    rest: &mut &'a [u8],
    header: &PageHeader,
    kind: usize,
    layout: LevelLayout,
    bit_width: u32,
) -> Option<Cow<'a, [u8]>> {
    let count = u64::from(header.values);
    let bytes = match (header.kind, layout) {
        (PageKind::V2 { repetition_bytes, definition_bytes, .. }, _) => {
            [repetition_bytes, definition_bytes][kind].into()
        }
        (_, LevelLayout::Absent) => 0,
        (_, LevelLayout::Prefixed) => packed_value(rest.split_off(..LENGTH_BYTES)?, u32::BITS, 0),
        _ => (count * u64::from(bit_width)).div_ceil(8),
    };
    let (levels, mut runs) = (rest.split_off(..bytes as usize)?, Vec::new());
    match layout {
        LevelLayout::BitPacked => {
            let reversed: Vec<_> = levels.iter().map(|byte| byte.reverse_bits()).collect();
            let level = |index| {
                (packed_value(&reversed, bit_width, index) as u32).reverse_bits()
                    >> (u32::BITS - bit_width)
            };
            write_packed((0..count).map(level), count, bit_width, &mut runs);
        }
        LevelLayout::BitPackedFromBottom => {
            let level = |index| packed_value(levels, bit_width, index) as u32;
            write_packed((0..count).map(level), count, bit_width, &mut runs);
        }
        _ => return Some(levels.into()),
    }
    Some(runs.into())
}

/// The bytes of `count` values, or for byte arrays all that could hold them.
fn plain_values<'a>(
    column: &ColumnDescriptor,
    bytes: &'a [u8],
    count: u64,
) -> Result<&'a [u8], Fault> {
    let (physical, length) = (column.physical_type(), bytes.len() as u64);
    let least_bytes = match physical {
        Physical::BOOLEAN => count.div_ceil(8),
        Physical::INT32 | Physical::FLOAT | Physical::BYTE_ARRAY => 4 * count,
        Physical::INT64 | Physical::DOUBLE => 8 * count,
        Physical::INT96 => 12 * count,
        Physical::FIXED_LEN_BYTE_ARRAY => column.type_length() as u64 * count,
    };
    // Some versions of parquet-rs put a length in front of fixed-length values too.
    let has_lengths = physical == Physical::FIXED_LEN_BYTE_ARRAY
        && length == least_bytes + LENGTH_BYTES as u64 * count
        && bytes.starts_with(&column.type_length().to_le_bytes());
    match bytes.get(..least_bytes as usize) {
        None => Err(Fault::MissingValues),
        Some(_) if physical == Physical::BYTE_ARRAY || has_lengths => Ok(bytes),
        Some(values) => Ok(values),
    }
}

/// `count` leaves the nulls out.
fn regular_values<'a>(
    column: &ColumnDescriptor,
    encoding: ValueEncoding,
    mut bytes: &'a [u8],
    count: u64,
) -> Result<(Encoding, Cow<'a, [u8]>), Fault> {
    use ValueEncoding as E;
    let whole = bytes;
    let mut deltas = |bits| cut_stream(&mut bytes, count, bits).ok_or(Fault::BadDelta);
    Ok(match encoding {
        // Writers disagree on how to encode no values.
        E::Dictionary if count == 0 => (Encoding::RLE_DICTIONARY, vec![0].into()),
        _ if count == 0 => (Encoding::PLAIN, Cow::default()),
        E::Plain => (Encoding::PLAIN, plain_values(column, whole, count)?.into()),
        E::Dictionary => {
            let (&bit_width, runs) = whole.split_first().ok_or(Fault::MissingValues)?;
            match Runs::new(runs, bit_width.into(), count).ok_or(Fault::BadRun)?.regular() {
                Cow::Borrowed(_) => (Encoding::RLE_DICTIONARY, whole.into()),
                Cow::Owned(runs) => {
                    (Encoding::RLE_DICTIONARY, [vec![bit_width], runs].concat().into())
                }
            }
        }
        E::Rle => {
            let runs = whole.get(LENGTH_BYTES..).ok_or(Fault::MissingValues)?;
            let runs = Runs::new(runs, 1, count).filter(|runs| runs.count_of(1, 1).is_some());
            let runs = runs.ok_or(Fault::BadRun)?.regular();
            (Encoding::RLE, [&(runs.len() as u32).to_le_bytes(), &*runs].concat().into())
        }
        E::DeltaBinaryPacked => {
            let bits =
                if column.physical_type() == Physical::INT32 { u32::BITS } else { u64::BITS };
            (Encoding::DELTA_BINARY_PACKED, deltas(bits)?)
        }
        E::DeltaLengthByteArray | E::DeltaByteArray => {
            let has_prefixes = encoding == E::DeltaByteArray;
            let prefixes = if has_prefixes { deltas(u32::BITS)? } else { Cow::default() };
            let values = match (prefixes, deltas(u32::BITS)?) {
                (Cow::Borrowed(_), Cow::Borrowed(_)) => whole.into(),
                (prefixes, lengths) => [&prefixes, &lengths, bytes].concat().into(),
            };
            if has_prefixes && !prefixes_fit(whole, count) {
                return Err(Fault::BadLength);
            }
            (
                if has_prefixes {
                    Encoding::DELTA_BYTE_ARRAY
                } else {
                    Encoding::DELTA_LENGTH_BYTE_ARRAY
                },
                values,
            )
        }
        E::ByteStreamSplit if plain_values(column, whole, count)? == whole => {
            (Encoding::BYTE_STREAM_SPLIT, whole.into())
        }
        E::ByteStreamSplit => return Err(Fault::MissingValues),
        E::Alp => (Encoding::ALP, whole.into()),
        _ => return Err(Fault::BadEncoding),
    })
}
