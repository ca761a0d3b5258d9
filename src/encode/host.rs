//! Has the `parquet` crate encode a whole chunk, for the CPU device.
//!
//! The crate writes a file of that one column in memory, whose pages are then taken over.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, FixedSizeBinaryArray, RecordBatch, make_array,
    new_null_array,
};
use arrow::datatypes::{DataType, Field, FieldRef, IntervalMonthDayNanoType, IntervalUnit, Schema};
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::basic::Type as Physical;
use parquet::bloom_filter::Sbbf;
use parquet::column::page::Page;
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, ReaderProperties, WriterProperties};
use parquet::file::serialized_reader::SerializedPageReader;

use super::categories::{Categories, count_levels};
use super::compress::compressed;
use super::piece::{Bound, EncodedPage, EncodedPiece, Piece, innermost, stored_arrays};
use crate::array::DeviceArray;
use crate::error::{Error, Result};
use crate::schema::{strict_cast, tree, value_type};

/// The crate checks a page's size only between batches of values, so a batch is this part of a page.
const BATCHES_PER_PAGE: u64 = 16;
const INTERVAL_BYTES: i32 = 12;
const NANOS_PER_MILLI: i64 = 1_000_000;

fn failed(error: ParquetError) -> Error {
    Error::Internal(error.to_string())
}

pub fn encode_on_host(piece: &Piece) -> Result<EncodedPiece> {
    let (leaf, array) = (&piece.leaf, stored_arrays(std::slice::from_ref(piece), None)?.remove(0));
    // Other readers take only strings and binary values for categories.
    let is_kept = |entries: &&DeviceArray| {
        leaf.keeps_entries(entries) && leaf.stored.physical_type() == Physical::BYTE_ARRAY
    };
    let entries =
        innermost(&array).children.first().filter(is_kept).map(plain_entries).transpose()?;
    let (field, values) = writable(piece, &leaf.field, &array)?;
    let batch = RecordBatch::try_new(Arc::new(Schema::new([field])), vec![make_array(values)]);
    let batch = batch.map_err(|_| piece.refuse_null())?;

    let properties = properties(piece, &array, entries.is_some());
    let mut writer =
        ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).map_err(failed)?;
    let metadata = writer.write(&batch).and_then(|()| writer.finish()).map_err(failed)?;
    let (file, chunk) =
        (Bytes::from(std::mem::take(writer.inner_mut())), metadata.row_group(0).column(0));
    let bloom = Sbbf::read_from_column_chunk(chunk, &file).map_err(failed)?;
    let with_bounds = ReaderProperties::builder().set_read_page_statistics(true).build().into();
    let pages = SerializedPageReader::new_with_properties(
        Arc::new(file),
        chunk,
        batch.num_rows(),
        None,
        with_bounds,
    )
    .map_err(failed)?;
    let mut categories = entries.map(|entries| Categories::new(leaf.stored.clone(), entries));
    let pages = pages.map(|page| take_over(piece, &page.map_err(failed)?, categories.as_mut()));
    Ok(EncodedPiece {
        number: piece.number,
        pages: pages.collect::<Result<_>>()?,
        bloom,
        is_from_host: true,
    })
}

fn properties(piece: &Piece, array: &DeviceArray, has_categories: bool) -> WriterProperties {
    let settings = &piece.leaf.settings;
    let value_bytes = (array.size_bytes() / innermost(array).len.max(1) as u64).max(1);
    let batch = ((settings.page_bytes / value_bytes).min(settings.page_rows) / BATCHES_PER_PAGE)
        .clamp(1, 1024);
    let builder = WriterProperties::builder()
        .set_max_row_group_row_count(None)
        .set_write_batch_size(batch as usize)
        .set_data_page_size_limit(settings.page_bytes as usize)
        // The crate ends a page once it has reached this, which may be with the last row of a batch.
        .set_data_page_row_count_limit((settings.page_rows - batch + 1) as usize)
        .set_encoding(settings.encoding)
        .set_dictionary_enabled(settings.tries_dictionary || has_categories)
        .set_dictionary_page_size_limit(if has_categories {
            usize::MAX
        } else {
            settings.dictionary_bytes as usize
        })
        .set_statistics_enabled(EnabledStatistics::Page)
        .set_write_page_header_statistics(true)
        .set_statistics_truncate_length(None);
    match settings.bloom_error_rate {
        Some(rate) => builder
            .set_bloom_filter_fpp(rate)
            .set_bloom_filter_max_ndv(piece.chunk_values.max(1))
            .build(),
        None => builder.build(),
    }
}

/// Each entry of a dictionary of byte arrays, after its length.
fn plain_entries(entries: &DeviceArray) -> Result<Vec<Bytes>> {
    let entries = strict_cast(&entries.to_host()?, &DataType::LargeBinary)?;
    let plain = |entry: Option<&[u8]>| {
        let entry = entry.unwrap_or_default();
        Bytes::from([&(entry.len() as u32).to_le_bytes(), entry].concat())
    };
    Ok(entries.as_binary::<i64>().iter().map(plain).collect())
}

/// The array without a dictionary, and with intervals as their bytes; and its field.
fn writable(piece: &Piece, field: &FieldRef, array: &DeviceArray) -> Result<(FieldRef, ArrayData)> {
    let data = if let [child_field] = tree::children(field.data_type()) {
        let (child_field, child) = writable(piece, child_field, &array.children[0])?;
        let shell = DeviceArray { children: Vec::new(), ..array.clone() }.to_trusted_data()?;
        let data_type = tree::with_children(field.data_type(), |_| child_field.clone());
        let built = shell.into_builder().data_type(data_type).child_data(vec![child]).build();
        built.map_err(|_| piece.refuse_null())?
    } else if array.children.first().is_some_and(|entries| entries.len == 0) {
        // Below a null struct, pyarrow leaves the key 0 even if there is no such entry.
        interval_bytes(piece, &new_null_array(&array.children[0].data_type, array.len))?.to_data()
    } else {
        let mut leaf = array.clone();
        if let (DataType::Dictionary(_, values), [entries]) =
            (&mut leaf.data_type, &array.children[..])
        {
            **values = entries.data_type.clone();
        }
        let values = strict_cast(&leaf.to_host()?, value_type(&leaf.data_type))?;
        interval_bytes(piece, &values)?.to_data()
    };
    Ok((Arc::new(Field::new(field.name(), data.data_type().clone(), field.is_nullable())), data))
}

/// The crate writes the other units of intervals itself.
fn interval_bytes(piece: &Piece, values: &ArrayRef) -> Result<ArrayRef> {
    if *values.data_type() != DataType::Interval(IntervalUnit::MonthDayNano) {
        return Ok(values.clone());
    }
    let stored = values.as_primitive::<IntervalMonthDayNanoType>().iter().map(|value| {
        let Some(value) = value else { return Ok(None) };
        let millis = u32::try_from(value.nanoseconds / NANOS_PER_MILLI).ok();
        let millis = millis
            .filter(|_| value.nanoseconds % NANOS_PER_MILLI == 0)
            .ok_or_else(|| piece.refuse_interval())?;
        Ok(Some(
            [value.months.to_le_bytes(), value.days.to_le_bytes(), millis.to_le_bytes()].concat(),
        ))
    });
    let stored: Vec<_> = stored.collect::<Result<_>>()?;
    let array =
        FixedSizeBinaryArray::try_from_sparse_iter_with_size(stored.into_iter(), INTERVAL_BYTES);
    Ok(Arc::new(array?))
}

fn take_over(
    piece: &Piece,
    page: &Page,
    categories: Option<&mut Categories>,
) -> Result<EncodedPage> {
    let leaf = &piece.leaf;
    let lost = || Error::Internal("a page of the parquet crate cannot be followed".into());
    let restated = categories.map(|own| own.restate(page).ok_or_else(lost)).transpose()?;
    let (body, entries): (&[u8], _) = restated
        .as_ref()
        .map_or((page.buffer(), page.num_values()), |(body, count)| (body, *count));
    let (rows, values) = if page.is_data_page() {
        count_levels(&leaf.stored, page).map(|(rows, values, _)| (rows, values)).ok_or_else(lost)?
    } else {
        (0, entries)
    };
    // A page without bounds has no statistics at all.
    let statistics = page.statistics();
    let bounds = statistics.and_then(|own| Some([own.min_bytes_opt()?, own.max_bytes_opt()?]));
    // The crate gives NaN as a bound of a page that has nothing else.
    let has_order = |[least, _]: &[&[u8]; 2]| {
        leaf.domain().is_some_and(|domain| domain.nan() != Some(leaf.key(least)))
    };
    let has_nan = leaf.domain().is_some_and(|domain| domain.nan().is_some());
    Ok(EncodedPage {
        encoding: page.is_data_page().then(|| page.encoding()),
        entries,
        rows,
        nulls: entries - values,
        nans: statistics.map_or(values.into(), |own| own.nan_count_opt().unwrap_or(0))
            * u64::from(has_nan),
        bounds: bounds
            .filter(has_order)
            .filter(|_| leaf.settings.has_statistics)
            .map(|both| both.map(Bound::new)),
        uncompressed_bytes: i32::try_from(body.len())
            .map_err(|_| Error::TooLarge { column: leaf.name().into() })?
            as u32,
        body: compressed(body, leaf.settings.compression)?,
    })
}
