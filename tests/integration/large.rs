//! Sizes past 2^31 and 2^32, which only a card has the memory and the speed for.

use std::fs::File;
use std::sync::Arc;

use arrow::array::*;

use arrow::datatypes::{DataType, Field, Int64Type, Schema};
use pagelift::internal::{array_of, batch_of};
use pagelift::write::Output;
use pagelift::{DeviceBatch, Engine, ReadBuilder, StringLayout};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use rayon::prelude::*;
use tempfile::TempPath;

use crate::support::craft::{self, Page, prefixed, run};
use crate::support::files::{save, table};

use crate::support::{builder, needs_card};
use crate::write::support::metadata;

fn engine() -> Engine {
    builder().threads(0).scratch_budget(2 << 30).build().unwrap()
}

fn read(file: &TempPath) -> ReadBuilder {
    engine().read([file]).batch_rows(usize::MAX)
}

/// The file that pagelift's writer makes of a batch of one column, as one chunk of plain values.
fn write_chunk(engine: &Engine, batch: &DeviceBatch) -> TempPath {
    // A sink does not wait for the disk.
    let (file, path) = tempfile::NamedTempFile::new().unwrap().into_parts();
    let write = engine.write(Output::sink(file), batch.schema().clone());
    let write = write.compression(Compression::SNAPPY).dictionary(false).row_group_rows(u64::MAX);
    let mut writer = write.build().unwrap();
    assert_eq!(writer.write(batch).and_then(|()| writer.finish()).unwrap().host_pages, 0);
    assert_eq!(metadata(&path).num_row_groups(), 1);
    path
}

/// The same for the one batch that a read of a file gives.
fn copy_chunk(file: &TempPath) -> TempPath {
    let engine = engine();
    let read = engine.read([file]).batch_rows(usize::MAX);
    let batches = read.strings(StringLayout::LargeOffsets).large_lists(true).read_all().unwrap();
    assert_eq!(batches.len(), 1);
    write_chunk(&engine, &batches[0])
}

/// One row group of one column, written in steps.
fn write_steps(steps: impl Iterator<Item = ArrayRef>, compression: Compression) -> TempPath {
    let (path, mut steps) = (save(b""), steps.map(|column| table(vec![column], false)).peekable());
    let properties = WriterProperties::builder()
        .set_compression(compression)
        .set_dictionary_enabled(false)
        .set_statistics_enabled(EnabledStatistics::None);
    let properties = properties.set_max_row_group_row_count(None).build();
    let mut writer = ArrowWriter::try_new(
        File::create(&path).unwrap(),
        steps.peek().unwrap().schema(),
        Some(properties),
    )
    .unwrap();
    steps.try_for_each(|step| writer.write(&step)).and_then(|()| writer.close()).unwrap();
    path
}

/// Calls `check(first_row, column)` for each batch, and returns the number of rows.
fn check_batches(batches: &[DeviceBatch], check: impl Fn(usize, ArrayRef) + Sync) -> usize {
    let first_row = |place: usize| batches[..place].iter().map(DeviceBatch::num_rows).sum();
    batches
        .par_iter()
        .enumerate()
        .for_each(|(place, batch)| check(first_row(place), batch.columns()[0].to_host().unwrap()));
    first_row(batches.len())
}

/// Numbers that no codec shrinks.
fn scrambled(row: usize) -> i64 {
    (row as i64).wrapping_mul(0x9e37_79b9_7f4a_7c15_u64 as i64)
}

/// Returns the number of rows.
fn check_scrambled(file: &TempPath) -> usize {
    assert!(metadata(file).row_group(0).column(0).compressed_size() > 1 << 32);
    check_batches(&read(file).read_all().unwrap(), |first, column| {
        let values = column.as_primitive::<Int64Type>().values();
        assert!(values.iter().copied().eq((first..first + column.len()).map(scrambled)));
    })
}

#[test]
fn a_column_chunk_past_4_gib() {
    const STEP: usize = 1 << 22;
    const ROWS: usize = 135 * STEP;
    if !needs_card() {
        return;
    }
    let step = |first: usize| {
        Arc::new(Int64Array::from_iter_values((first..first + STEP).map(scrambled))) as ArrayRef
    };
    let file = write_steps((0..ROWS).step_by(STEP).map(step), Compression::SNAPPY);
    assert_eq!(check_scrambled(&file), ROWS);
}

#[test]
fn a_buffer_past_4_gib_is_written_as_one_chunk() {
    const ROWS: usize = 545_000_003;
    if !needs_card() {
        return;
    }
    let (engine, values) = (engine(), (0..ROWS).into_par_iter().map(scrambled).collect::<Vec<_>>());
    let buffer = engine.upload(bytemuck::cast_slice(&values)).unwrap();
    let schema = Arc::new(Schema::new(vec![Field::new("x", DataType::Int64, false)]));
    // SAFETY: the buffer has a value for each row, and any bits are one.
    let batch = unsafe {
        batch_of(schema, vec![array_of(DataType::Int64, ROWS, 0, None, vec![buffer], vec![])], ROWS)
    };
    assert_eq!(check_scrambled(&write_chunk(&engine, &batch)), ROWS);
}

#[test]
fn strings_past_4_gib_take_large_offsets_or_are_cut() {
    let layouts =
        [(StringLayout::LargeOffsets, 1), (StringLayout::Offsets, 4), (StringLayout::Views, 4)];
    check_long_strings(|file| file, &layouts);
}

#[test]
fn strings_past_4_gib_are_written_as_one_chunk() {
    let copy = |file| {
        let copy = copy_chunk(&file);
        assert!(metadata(&copy).row_group(0).column(0).uncompressed_size() > 1 << 32);
        copy
    };
    // A read takes the plain pages a gibibyte at a time.
    check_long_strings(copy, &[(StringLayout::LargeOffsets, 5)]);
}

/// Reads what `change` makes of a file, in each layout, which has so many batches.
fn check_long_strings(change: fn(TempPath) -> TempPath, layouts: &[(StringLayout, usize)]) {
    const WIDTH: usize = 100_003;
    const ROWS: usize = 45_000;
    if !needs_card() {
        return;
    }
    let entry =
        |key: usize| (0..WIDTH).map(|at| b'a' + ((at * (key + 1)) % 23) as u8).collect::<Vec<_>>();
    let entries: Vec<_> = (0..7).map(entry).collect();
    let indices: Vec<u8> =
        [3].into_iter().chain((0..ROWS).flat_map(|row| run(1, (row % 7) as u8))).collect();
    let pages = [
        Page::dictionary(7, &entries.iter().flat_map(|entry| prefixed(entry)).collect::<Vec<_>>()),
        Page::v1(ROWS, parquet::basic::Encoding::RLE_DICTIONARY, &indices),
    ];
    let file = change(craft::file("required binary x", Compression::UNCOMPRESSED, &pages));
    for &(layout, batch_count) in layouts {
        let batches = read(&file).strings(layout).read_all().unwrap();
        assert_eq!(batches.len(), batch_count);
        assert!(batches.iter().map(DeviceBatch::size_bytes).sum::<u64>() > 1 << 32);
        let rows = check_batches(&batches, |first, column| {
            let value = |row| match column.data_type() {
                DataType::LargeBinary => column.as_binary::<i64>().value(row),
                DataType::Binary => column.as_binary::<i32>().value(row),
                _ => column.as_binary_view().value(row),
            };
            assert!((0..column.len()).all(|row| value(row) == entries[(first + row) % 7]));
        });
        assert_eq!(rows, ROWS);
    }
}

#[test]
fn a_fixed_width_buffer_past_4_gib() {
    const ROWS: usize = 540_000_000;
    if !needs_card() {
        return;
    }
    // Each page is one run of one of 251 values.
    let entries: Vec<u8> = (0..251i64).flat_map(|key| (key << 33 | key).to_le_bytes()).collect();
    let page = |number: usize| {
        Page::v1(
            1_000_000,
            parquet::basic::Encoding::RLE_DICTIONARY,
            &[vec![8], run(1_000_000, (number % 251) as u8)].concat(),
        )
    };
    let pages: Vec<_> =
        [Page::dictionary(251, &entries)].into_iter().chain((0..540).map(page)).collect();
    let batches = read(&craft::file("required int64 x", Compression::UNCOMPRESSED, &pages))
        .read_all()
        .unwrap();
    let column = batches[0].columns()[0].to_host().unwrap();
    assert_eq!(column.len(), ROWS);
    let mut pages =
        column.as_primitive::<Int64Type>().values().chunks(1_000_000).zip((0..251).cycle());
    assert!(pages.all(|(page, key)| page.iter().all(|&value| value == key << 33 | key)));
}

#[test]
fn list_items_past_2_to_the_31_take_large_offsets_or_are_cut() {
    check_long_lists(|file| file, &[(true, 1), (false, 2)]);
}

#[test]
fn list_items_past_2_to_the_31_are_written_as_one_chunk() {
    let copy = |file| {
        let copy = copy_chunk(&file);
        assert!(metadata(&copy).row_group(0).column(0).num_values() > 1 << 31);
        copy
    };
    check_long_lists(copy, &[(true, 1)]);
}

/// Reads what `change` makes of a file, with or without large offsets, in so many batches.
fn check_long_lists(change: fn(TempPath) -> TempPath, layouts: &[(bool, usize)]) {
    const ITEMS: usize = 1_000_000;
    const ROWS: usize = 2200;
    if !needs_card() {
        return;
    }
    // Row n is a million times whether n is a multiple of three.
    let page = |row: usize| {
        let (repetition, items) =
            ([run(1, 0), run(ITEMS as u64 - 1, 1)].concat(), run(ITEMS as u64, 1));
        let body = [repetition, items, run(ITEMS as u64, row.is_multiple_of(3).into())]
            .map(|runs| prefixed(&runs));
        Page::v1(ITEMS, parquet::basic::Encoding::RLE, &body.concat()).starting_rows(1)
    };
    let file = craft::file(
        "required group x (LIST) { repeated group list { required boolean item; } }",
        Compression::UNCOMPRESSED,
        &(0..ROWS).map(page).collect::<Vec<_>>(),
    );
    let file = change(file);
    for &(is_large, batch_count) in layouts {
        let batches = read(&file).large_lists(is_large).read_all().unwrap();
        assert_eq!(batches.len(), batch_count);
        let rows = check_batches(&batches, |first, column| {
            for row in 0..column.len() {
                let items = if is_large {
                    column.as_list::<i64>().value(row)
                } else {
                    column.as_list::<i32>().value(row)
                };
                assert_eq!(
                    (items.len(), items.as_boolean().true_count()),
                    (ITEMS, ITEMS * usize::from((first + row).is_multiple_of(3)))
                );
            }
        });
        assert_eq!(rows, ROWS);
    }
}
