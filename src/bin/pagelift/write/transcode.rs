//! Copies Parquet columns into other pages, level by level and value by value.
//!
//! Nothing becomes Arrow on the way, so the schema stays exactly as it was.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::sync::Arc;

use anyhow::{Context, Result};
use indicatif::ProgressBar;
use pagelift::bytes::Bytes;
use pagelift::internal::{StoredChunk, StoredFile};
use pagelift::parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use pagelift::parquet::column::writer::{ColumnWriter, ColumnWriterImpl, get_column_writer};
use pagelift::parquet::data_type::{AsBytes, DataType};
use pagelift::parquet::errors::ParquetError;
use pagelift::parquet::file::metadata::ParquetMetaData;
use pagelift::parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};
use pagelift::parquet::file::writer::SerializedFileWriter;

use super::categories::categories_of;
use super::footer::finish_footer;
use super::kept::{Part, kept_codec, kept_column, kept_metadata, kept_sorting};
use super::pages::ChunkWriter;
use crate::layout::Layout;

/// The writer checks a page's size only between batches, so a batch is this part of a page.
pub const STEPS_PER_PAGE: u64 = 16;
const MAX_STEP_BYTES: u64 = 64 << 10;
const OUTPUT_BUFFER_BYTES: usize = 1 << 20;

/// They leave compression to the [`ChunkWriter`].
fn properties(file: StoredFile, layout: Layout) -> WriterPropertiesBuilder {
    let (like, page_bytes) = (file.metadata, layout.page_bytes as usize);
    let mut builder = WriterProperties::builder()
        .set_data_page_size_limit(page_bytes)
        .set_dictionary_page_size_limit(page_bytes)
        // By default a page also ends at 20,000 rows.
        .set_data_page_row_count_limit(usize::MAX);
    // This name tells a reader that ordered dictionaries are in their order.
    if !file.has_lost_order {
        builder = builder.set_created_by(format!("pagelift version {}", env!("CARGO_PKG_VERSION")));
    }
    builder = builder.set_sorting_columns(kept_sorting(like, layout));
    for (leaf, column) in like.file_metadata().schema_descr().columns().iter().enumerate() {
        let (path, kept) = (column.path(), kept_column(like, leaf));
        builder = builder
            .set_column_dictionary_enabled(path.clone(), kept.has_dictionary)
            .set_column_bloom_filter_enabled(path.clone(), kept.has_bloom_filter);
        if let Some(encoding) = kept.encoding {
            builder = builder.set_column_encoding(path.clone(), encoding);
        }
    }
    builder
}

/// Writes the parts, which all have the schema of `like`. The bar counts rows.
///
/// It holds one page and one dictionary of each column, and the chunk that is being written.
pub fn transcode(
    like: StoredFile,
    parts: impl Iterator<Item = Part>,
    rows: u64,
    layout: Layout,
    file: &File,
    bar: &ProgressBar,
) -> Result<()> {
    let (schema, properties) =
        (like.metadata.file_metadata().schema_descr(), properties(like, layout));
    // Categories are never given up for PLAIN pages, however many they are.
    let for_categories =
        Arc::new(properties.clone().set_dictionary_page_size_limit(usize::MAX).build());
    let properties = Arc::new(properties.build());
    // The schema is written last, which would be a late time to fail.
    SerializedFileWriter::new(io::sink(), schema.root_schema_ptr(), Arc::default())?
        .close()
        .context("the schema has a type that is too new to be written")?;
    let output = BufWriter::with_capacity(OUTPUT_BUFFER_BYTES, file);
    let mut writer =
        SerializedFileWriter::new(output, schema.root_schema_ptr(), properties.clone())?;
    let step_bytes = (layout.page_bytes / STEPS_PER_PAGE).min(MAX_STEP_BYTES);
    let (mut parts, mut rows_left) = (parts, rows);
    // The inputs that have rows left, and a cursor for each column in the first if it has been begun.
    let (mut inputs, mut cursors) = (Vec::<Input>::new(), Vec::<Option<Cursor>>::new());
    cursors.resize_with(schema.num_columns(), || None);
    while rows_left > 0 {
        while inputs.iter().map(|input| input.rows_left).sum::<u64>()
            < layout.group_rows.unwrap_or(1)
            && let Some(Part { group, rows }) = parts.next()
        {
            inputs.push(Input { chunks: group.chunks()?, rows_left: rows });
        }
        let group_rows = layout.group_rows.unwrap_or(inputs[0].rows_left).min(rows_left);
        let mut wanted = group_rows;
        let mut take = |input: &mut Input| {
            let taken = input.rows_left.min(wanted);
            (wanted, input.rows_left) = (wanted - taken, input.rows_left - taken);
            taken
        };
        let takes: Vec<_> = inputs.iter_mut().map(&mut take).collect();

        let mut group = writer.next_row_group()?;
        for (leaf, kept) in cursors.iter_mut().enumerate() {
            let chunks: Vec<_> = inputs.iter().map(|input| &input.chunks[leaf]).collect();
            let compression = kept_codec(layout, chunks[0].metadata().compression())?.compression();
            let (mut bytes, categories) = (Vec::new(), categories_of(&chunks)?);
            let properties = if categories.is_some() { &for_categories } else { &properties };
            let has_crcs = chunks.iter().any(|chunk| chunk.has_crcs());
            let pages = ChunkWriter { bytes: &mut bytes, compression, has_crcs, categories };
            let mut column =
                get_column_writer(schema.column(leaf), properties.clone(), Box::new(pages));
            for (input, &rows) in inputs.iter().zip(&takes) {
                let mut cursor = kept.take().map_or_else(|| input.cursor(leaf), Ok)?;
                cursor.copy(rows, step_bytes, &mut column)?;
                *kept = (input.rows_left > 0).then_some(cursor);
            }
            let mut closed = chunks[0].guard(|| column.close())?;
            closed.metadata =
                closed.metadata.into_builder().set_compression(compression).build()?;
            group.append_column(&Bytes::from(bytes), closed)?;
        }
        group.close()?;
        inputs.retain(|input| input.rows_left > 0);
        rows_left -= group_rows;
        bar.inc(group_rows);
    }
    writer.into_inner()?.flush()?;
    finish_footer(file, kept_metadata(like)?)
}

struct Input {
    chunks: Vec<StoredChunk>,
    rows_left: u64,
}

impl Input {
    fn cursor(&self, leaf: usize) -> Result<Cursor> {
        let chunk = self.chunks[leaf].clone();
        let pages = chunk.page_reader()?;
        Ok(Cursor { reader: get_column_reader(chunk.metadata().column_descr_ptr(), pages), chunk })
    }
}

/// A place in a column chunk.
struct Cursor {
    chunk: StoredChunk,
    reader: ColumnReader,
}

impl Cursor {
    fn copy(&mut self, rows: u64, step_bytes: u64, writer: &mut ColumnWriter) -> Result<()> {
        macro_rules! by_type {
            ($($reader:ident => $writer:ident),*) => {
                match (&mut self.reader, writer) {
                    $((ColumnReader::$reader(from), ColumnWriter::$writer(to)) => {
                        copy_values(&self.chunk, from, to, rows as usize, step_bytes as usize)
                    })*
                    _ => unreachable!("all parts have the writer's schema"),
                }
            };
        }
        by_type!(
            BoolColumnReader => BoolColumnWriter,
            Int32ColumnReader => Int32ColumnWriter,
            Int64ColumnReader => Int64ColumnWriter,
            Int96ColumnReader => Int96ColumnWriter,
            FloatColumnReader => FloatColumnWriter,
            DoubleColumnReader => DoubleColumnWriter,
            ByteArrayColumnReader => ByteArrayColumnWriter,
            FixedLenByteArrayColumnReader => FixedLenByteArrayColumnWriter
        )
    }
}

fn copy_values<T: DataType>(
    chunk: &StoredChunk,
    from: &mut ColumnReaderImpl<T>,
    to: &mut ColumnWriterImpl<T>,
    mut rows_left: usize,
    step_bytes: usize,
) -> Result<()> {
    let column = chunk.metadata().column_descr();
    let (mut definitions, mut repetitions, mut values, mut step_rows) =
        (Vec::new(), Vec::new(), Vec::new(), 1);
    while rows_left > 0 {
        let rows = rows_left.min(step_rows);
        let levels = chunk.guard(|| {
            match from.read_records(
                rows,
                Some(&mut definitions),
                Some(&mut repetitions),
                &mut values,
            )? {
                (read, ..) if read < rows => {
                    Err(ParquetError::EOF("the chunk has too few rows".into()))
                }
                (_, _, levels) => Ok(levels),
            }
        })?;
        chunk.guard(|| {
            to.write_batch(
                &values,
                (column.max_def_level() > 0).then_some(&definitions),
                (column.max_rep_level() > 0).then_some(&repetitions),
            )
        })?;
        let bytes = levels + values.iter().map(|value| value.as_bytes().len()).sum::<usize>();
        step_rows = (rows * step_bytes / bytes.max(1)).clamp(1, 2 * rows);
        rows_left -= rows;
        definitions.clear();
        repetitions.clear();
        values.clear();
    }
    Ok(())
}

/// What a row takes of each leaf's pages before compression, by the footer.
pub fn row_bytes(file: &ParquetMetaData) -> Vec<f64> {
    let groups = file.row_groups();
    let rows: f64 = groups.iter().map(|group| group.num_rows().max(0) as f64).sum();
    let bytes = |leaf| {
        groups.iter().map(|group| group.column(leaf).uncompressed_size().max(1) as f64).sum::<f64>()
    };
    (0..file.file_metadata().schema_descr().num_columns())
        .map(|leaf| bytes(leaf) / rows.max(1.0))
        .collect()
}
