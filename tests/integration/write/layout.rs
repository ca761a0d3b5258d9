//! The options take effect, and a write keeps to its budget.

use std::collections::HashMap;
use std::fs::File;
use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{Field, Int8Type, Int32Type, IntervalMonthDayNano, Schema};
use pagelift::Error;
use pagelift::write::WriteBuilder;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::column::page::Page;
use parquet::file::reader::{FileReader, SerializedFileReader};

use super::support::{assert_holds, finish, metadata, written};
use crate::datasets::support::{numbers, read};
use crate::support::files::{named, save, table};
use crate::support::{builder, cpu_engine, engine, engines};

fn ascending(rows: i64) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(0..rows))
}

/// Those of the first row group, decompressed.
fn pages(path: &std::path::Path, column: usize) -> Vec<Page> {
    let reader = SerializedFileReader::new(File::open(path).unwrap()).unwrap();
    let pages = reader.get_row_group(0).unwrap().get_column_page_reader(column).unwrap();
    pages.map(Result::unwrap).collect()
}

#[test]
fn pages_and_row_groups_have_their_sizes() {
    let table = named([("x", ascending(25_000))]);
    for engine in engines() {
        let path = written(&engine, &table, |write| {
            write.dictionary(false).page_bytes(8000).row_group_rows(10_000)
        });
        assert!(
            metadata(&path)
                .row_groups()
                .iter()
                .map(|group| group.num_rows())
                .eq([10_000, 10_000, 5000])
        );
        let sizes = Vec::from_iter(pages(&path, 0).iter().map(|page| page.buffer().len()));
        assert!(sizes.iter().rev().skip(1).all(|size| (7000..9000).contains(size)), "{sizes:?}");

        let path = written(&engine, &table, |write| write.dictionary(false).page_rows(4096));
        let rows = Vec::from_iter(pages(&path, 0).iter().map(Page::num_values));
        assert!(rows.len() == 7 && rows.iter().all(|&rows| rows <= 4096), "{rows:?}");
    }
}

#[test]
fn floats_in_lists_have_larger_pages_unless_a_size_is_given() {
    const ROWS: usize = 1200;
    let lists = |items: ArrayRef| -> ArrayRef {
        let item = Field::new_list_field(items.data_type().clone(), false);
        let offsets = OffsetBuffer::from_repeated_length(items.len() / ROWS, ROWS);
        Arc::new(ListArray::new(item.into(), offsets, items, None))
    };
    let floats = Float64Array::from_iter_values((0..200 * ROWS as u32).map(f64::from));
    let table = table(vec![lists(Arc::new(floats)), lists(ascending(200 * ROWS as i64))], false);
    for engine in engines() {
        let counts = |options: fn(WriteBuilder) -> WriteBuilder| {
            let path = written(&engine, &table, |write| options(write.dictionary(false)));
            assert_holds([&path], &table);
            [0, 1].map(|column| pages(&path, column).len())
        };
        let [floats, integers] = counts(|write| write);
        assert!(floats == 2 && integers >= 7, "{floats}, {integers}");
        assert_eq!(counts(|write| write.page_bytes(256 << 10)), [integers; 2]);
    }
}

#[test]
fn columns_have_their_encodings() {
    let few = numbers(&Vec::from_iter((0..4000).map(|row| row % 7)), "Int64");
    let table = table(vec![few.clone(), ascending(4000), few.clone(), few.clone(), few], false);
    for engine in engines() {
        let path = written(&engine, &table, |write| {
            write
                .dictionary_bytes(1000)
                .column_encoding("c2", Encoding::DELTA_BINARY_PACKED)
                .column_encoding("c3", Encoding::BYTE_STREAM_SPLIT)
                .column_dictionary("c4", false)
        });
        let last =
            Vec::from_iter((0..5).map(|column| pages(&path, column).pop().unwrap().encoding()));
        use Encoding as E;
        assert_eq!(
            last,
            [E::RLE_DICTIONARY, E::PLAIN, E::DELTA_BINARY_PACKED, E::BYTE_STREAM_SPLIT, E::PLAIN]
        );
        assert_holds([&path], &table);
    }
}

#[test]
fn categories_keep_their_order_and_unused_ones() {
    let entries = Arc::new(StringArray::from(vec!["low", "middle", "high"]));
    let values = DictionaryArray::<Int8Type>::new(
        vec![Some(2), None, Some(0), Some(2)].into(),
        entries.clone(),
    );
    let field = Field::new("x", values.data_type().clone(), true).with_dict_is_ordered(true);
    let table =
        RecordBatch::try_new(Schema::new(vec![field]).into(), vec![Arc::new(values)]).unwrap();
    for engine in engines() {
        let path = written(&engine, &table, |write| write.row_group_rows(3).dictionary(false));
        for batch in engine.read([&path]).read_all().unwrap() {
            let batch = batch.to_host().unwrap();
            assert_eq!(batch.schema().field(0).dict_is_ordered(), Some(true));
            assert_eq!(batch.column(0).as_any_dictionary().values().as_string::<i32>(), &*entries);
        }
        assert_holds([&path], &table);
    }
}

#[test]
fn field_ids_and_metadata_are_stored() {
    let pair = |key: &str, value: &str| HashMap::from([(key.to_owned(), value.to_owned())]);
    let field = Field::new("x", ascending(0).data_type().clone(), false)
        .with_metadata(pair("PARQUET:field_id", "17"));
    let schema = Schema::new(vec![field]).with_metadata(pair("owner", "ranking"));
    let table = RecordBatch::try_new(schema.into(), vec![ascending(3)]).unwrap();
    let metadata = metadata(&written(&engine(), &table, |write| write));
    let file = metadata.file_metadata();
    assert_eq!(file.schema().get_fields()[0].get_basic_info().id(), 17);
    let entries = file.key_value_metadata().unwrap();
    assert!(entries.iter().map(|entry| &entry.key).eq(["owner", "ARROW:schema"]));
    assert_eq!(entries[0].value.as_deref(), Some("ranking"));
}

#[test]
fn a_changed_byte_is_found_unless_checksums_are_off() {
    let table = named([("x", ascending(100))]);
    for has_crcs in [true, false] {
        let path = written(&engine(), &table, |write| {
            write.compression(Compression::UNCOMPRESSED).page_checksums(has_crcs)
        });
        let mut bytes = std::fs::read(&path).unwrap();
        bytes[400] ^= 1;
        assert_eq!(cpu_engine().read([&save(&bytes)]).read_all().is_err(), has_crcs);
    }
}

#[test]
fn pages_that_the_cpu_compresses_are_counted() {
    let (table, path) = (named([("x", ascending(100))]), save(&[]));
    let host_pages = |engine: pagelift::Engine, level| {
        let compression = Compression::ZSTD(ZstdLevel::try_new(level).unwrap());
        let written = finish(
            engine.write(&path, table.schema()).dictionary(false).compression(compression),
            &table,
        );
        assert_eq!(written.pages, 1);
        written.host_pages
    };
    assert_eq!(
        [host_pages(engine(), 1), host_pages(engine(), 9), host_pages(cpu_engine(), 1)],
        [0, 1, 1]
    );
}

#[test]
fn a_chunk_larger_than_the_budget_is_written_in_pieces() {
    let lists = (0..3000).map(|row| Some((0..row % 400).map(move |item| Some(item * row))));
    let table =
        named([("x", Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(lists)) as _)]);
    let engine = builder().scratch_budget(2 << 20).build().unwrap();
    let path = written(&engine, &table, |write| write.compression(Compression::SNAPPY));
    assert!(table.get_array_memory_size() > 2 << 20 && metadata(&path).num_row_groups() == 1);
    assert_holds([&path], &table);
}

/// Each chunk takes more scratch than a wave should, and less than half the budget.
#[test]
fn a_large_chunk_is_cut_only_if_it_gets_no_dictionary() {
    const ROWS: i64 = 900_000;
    let few = numbers(&Vec::from_iter((0..ROWS).map(|row| row % 7)), "Int64");
    let table = table(vec![few, ascending(ROWS)], false);
    let engine = builder().scratch_budget(128 << 20).build().unwrap();
    let path = written(&engine, &table, |write| {
        let write = write.compression(Compression::UNCOMPRESSED).statistics(false);
        write.dictionary_bytes(1000).page_rows(1 << 20).page_bytes(8 << 20)
    });
    let [few, many] = [0, 1].map(|column| {
        Vec::from_iter(pages(&path, column).iter().map(|page| (page.encoding(), page.num_values())))
    });
    assert_eq!(few, [(Encoding::PLAIN, 7), (Encoding::RLE_DICTIONARY, 900_000)]);
    assert_eq!(many, [(Encoding::PLAIN, 450_000); 2]);
    assert_holds([&path], &table);
}

/// Many threads add values before any is counted, so a small table fills up.
#[test]
fn a_dictionary_takes_values_up_to_its_last_byte() {
    for (data_type, entry_bytes) in [("Int32", 4), ("Int64", 8), ("Utf8", 8)] {
        let values = Vec::from_iter((0..3000).map(|row| 1000 + row * 7 % 40));
        let table = table(vec![numbers(&values, data_type)], false);
        let encodings = [0, 2 * entry_bytes, 40 * entry_bytes - 1, 40 * entry_bytes].map(|bytes| {
            let path = written(&engine(), &table, |write| write.dictionary_bytes(bytes));
            assert_holds([&path], &table);
            pages(&path, 0).pop().unwrap().encoding()
        });
        use Encoding::{PLAIN, RLE_DICTIONARY};
        assert_eq!(encodings, [PLAIN, PLAIN, PLAIN, RLE_DICTIONARY], "{data_type}");
    }
}

/// Lists have as many values as slots here. The kernels then list no slots, unless views reorder them.
#[test]
fn lists_that_use_every_slot_keep_their_values() {
    let words: ArrayRef = Arc::new(StringArray::from_iter_values(["a", "bb", "", "dddd"]));
    for items in [ascending(4), words] {
        let item = Arc::new(Field::new_list_field(items.data_type().clone(), true));
        let ends = OffsetBuffer::from_lengths([3, 0, 1]);
        let lists = ListArray::new(item.clone(), ends, items.clone(), None);
        let views =
            ListViewArray::new(item, vec![1, 0, 0].into(), vec![3, 0, 1].into(), items, None);
        let table = named([("lists", Arc::new(lists) as ArrayRef), ("views", Arc::new(views))]);
        assert_holds([&written(&engine(), &table, |write| write)], &table);
    }
}

#[test]
fn intervals_are_written_in_milliseconds() {
    let table = |nanoseconds| {
        named([(
            "x",
            Arc::new(IntervalMonthDayNanoArray::from(vec![IntervalMonthDayNano::new(
                1,
                2,
                nanoseconds,
            )])) as _,
        )])
    };
    for engine in engines() {
        let path = written(&engine, &table(3_000_000), |write| write);
        assert_eq!(read(engine.read([&path])).columns(), table(3_000_000).columns());
    }
    assert_refused(&table(5), |write| write, "whole milliseconds");
}

#[track_caller]
fn assert_refused(table: &RecordBatch, change: fn(WriteBuilder) -> WriteBuilder, words: &str) {
    for engine in engines() {
        let path = save(&[]);
        let result = change(engine.write(&path, table.schema())).build().and_then(|mut writer| {
            writer.write_host(table)?;
            writer.finish()
        });
        let error = result.unwrap_err();
        assert!(
            error.to_string().contains(words) && !matches!(error, Error::Internal(_)),
            "{error}"
        );
    }
}

#[test]
fn what_cannot_be_written_is_named() {
    let table = named([("price", numbers(&[1], "Float64"))]);
    assert_refused(&table, |write| write.bloom_filter("prize", 0.1), "price");
    assert_refused(&table, |write| write.bloom_filter("price", 1.5), "between 0 and 1");
    assert_refused(
        &table,
        |write| write.column_encoding("price", Encoding::DELTA_BINARY_PACKED),
        "BYTE_STREAM_SPLIT",
    );
    let empty = new_null_array(&"FixedSizeBinary(0)".parse().unwrap(), 1);
    assert_refused(&named([("e", empty)]), |write| write, "is not written");
    assert_refused(&table, |write| write.page_rows(0), "above zero");
    assert_refused(&table, |write| write.file_rows(9), "folder");
    assert_refused(
        &named([("t", numbers(&[i64::MAX / 9], "Timestamp(s)"))]),
        |write| write,
        "does not fit",
    );
    assert_refused(&named([("d", numbers(&[5], "Date64"))]), |write| write, "does not fit");
}

#[test]
fn a_batch_must_have_the_writers_columns_and_no_null_that_they_forbid() {
    let schema = table(vec![ascending(1)], false).schema();
    let with_null = table(vec![Arc::new(Int64Array::from(vec![Some(1), None]))], true);
    for (batch, words) in [(with_null, "has a null"), (named([("y", ascending(1))]), "\"y\"")] {
        for engine in engines() {
            let path = save(&[]);
            let mut writer = engine.write(&path, schema.clone()).build().unwrap();
            let error = writer.write_host(&batch).and_then(|()| writer.finish()).unwrap_err();
            assert!(error.to_string().contains(words), "{error}");
        }
    }
}
