//! Files, folders, stores and sinks. A write that fails leaves each as it was.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::*;
use futures::executor::block_on;
use futures::{StreamExt, TryStreamExt};
use pagelift::object_store::ObjectStore;
use pagelift::object_store::memory::InMemory;
use pagelift::write::{Output, Writer};
use pagelift::{Cancellation, DeviceChoice, Error};
use parquet::basic::Compression;
use parquet::file::page_index::column_index::ColumnIndexMetaData;

use super::support::{assert_holds, finish, metadata};
use crate::datasets::support::{numbers, read, rows};
use crate::support::files::{named, table, write};
use crate::support::{builder, cpu_engine, engine, engines};

fn counting(rows: i64) -> RecordBatch {
    named([("x", numbers(&Vec::from_iter(0..rows), "Int64"))])
}

/// Hidden files and folders too.
fn contents(folder: &Path) -> Vec<PathBuf> {
    let all = glob::glob(&format!("{}/**/*", folder.display())).unwrap();
    all.map(|path| path.unwrap().strip_prefix(folder).unwrap().into()).collect()
}

#[test]
fn a_write_that_does_not_finish_leaves_what_was_there() {
    let endings: [fn(Writer, &Cancellation); 3] = [
        |writer, _| drop(writer),
        |writer, cancellation| {
            cancellation.cancel();
            assert!(matches!(writer.finish(), Err(Error::Cancelled)));
        },
        |mut writer, _| {
            writer.write_host(&named([("other", numbers(&[1], "Int64"))])).unwrap_err();
            assert!(writer.finish().unwrap_err().to_string().contains("failed before"));
        },
    ];
    let (folder, table) = (tempfile::tempdir().unwrap(), counting(900));
    let path = folder.path().join("old.parquet");
    std::fs::write(&path, "old").unwrap();
    for end in endings {
        for output in [Output::file(&path), Output::folder(folder.path().join("new/parts"))] {
            let cancellation = Cancellation::new();
            let write = engine()
                .write(output, table.schema())
                .row_group_rows(50)
                .cancellation(&cancellation);
            let mut writer = write.build().unwrap();
            writer.write_host(&table).unwrap();
            assert!(contents(folder.path()).len() > 1);
            end(writer, &cancellation);
            assert_eq!(contents(folder.path()), [Path::new("old.parquet")]);
            assert_eq!(std::fs::read(&path).unwrap(), b"old");
        }
    }
}

#[test]
fn a_file_may_replace_the_one_that_is_being_read() {
    let (folder, table) = (tempfile::tempdir().unwrap(), counting(500));
    let path = folder.path().join("a b.parquet");
    finish(engine().write(&path, table.schema()).row_group_rows(100), &table);
    let mut writer = engine().write(&path, table.schema()).row_group_rows(70).build().unwrap();
    for batch in engine().read([&path]).batch_rows(30).build().unwrap() {
        writer.write(&batch.unwrap()).unwrap();
    }
    assert_eq!(writer.finish().unwrap().files[0].bytes, path.metadata().unwrap().len());
    assert_holds([&path], &table);
}

#[test]
fn a_sink_gets_one_file_and_its_error_is_the_writes() {
    struct Full;
    impl Write for Full {
        fn write(&mut self, _: &[u8]) -> io::Result<usize> {
            Err(io::ErrorKind::StorageFull.into())
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let (table, (file, path)) =
        (counting(50), tempfile::NamedTempFile::new().unwrap().into_parts());
    finish(engine().write(Output::sink(file), table.schema()), &table);
    assert_holds([&path], &table);

    let mut writer = engine().write(Output::sink(Full), table.schema()).build().unwrap();
    let error = writer.write_host(&table).and_then(|()| writer.finish()).unwrap_err();
    assert!(matches!(error, Error::Io { cause, .. } if cause.kind() == io::ErrorKind::StorageFull));
}

#[test]
fn the_files_of_a_folder_have_their_sizes() {
    let (folder, table) = (tempfile::tempdir().unwrap(), counting(1000));
    let write =
        || engine().write(Output::folder(folder.path()), table.schema()).row_group_rows(100);
    let files = finish(write().file_rows(450), &table).files;
    assert!(files.iter().map(|file| file.rows).eq([450, 450, 100]));
    assert_holds(files.iter().map(|file| &file.path), &table);

    let files =
        finish(write().compression(Compression::UNCOMPRESSED).file_bytes(2000), &table).files;
    assert!(files.iter().map(|file| file.rows).eq([300, 300, 300, 100]));
    assert_eq!(contents(folder.path()).len(), 7);
}

#[test]
fn files_that_are_written_side_by_side_have_the_rows_in_the_order_of_their_names() {
    let table = counting(2000);
    let source = write(&table, Default::default());
    for (engine, file_bytes) in
        engines().into_iter().flat_map(|own| [(own.clone(), 1), (own, u64::MAX)])
    {
        let batches = engine.read([&source]).batch_rows(130).read_all().unwrap();
        let folder = tempfile::tempdir().unwrap();
        let write = engine.write(Output::folder(folder.path()), table.schema());
        let mut writer =
            write.row_group_rows(40).file_rows(100).file_bytes(file_bytes).build().unwrap();
        // The first call ends in the middle of a file, and the second has more files than take turns.
        writer.write_all(&batches[..1]).unwrap();
        writer.write_all(&batches[1..]).unwrap();
        let files = writer.finish().unwrap().files;
        assert_eq!(files.len(), if file_bytes == 1 { 60 } else { 20 });
        assert_holds(files.iter().map(|file| &file.path), &table);
    }
}

/// The error that ends a write is that of the first wave in the order of their turns.
#[test]
fn the_second_file_begins_before_the_first_is_complete() {
    let null_at = |null: i64| {
        Arc::new(Int64Array::from_iter((0..8).map(|row| (row != null).then_some(row)))) as ArrayRef
    };
    let rows = table(vec![null_at(3), null_at(4)], true);
    let schema = table(vec![null_at(8), null_at(8)], false).schema();
    let folder = tempfile::tempdir().unwrap();
    let write = engine().write(Output::folder(folder.path()), schema);
    let mut writer = write.row_group_rows(2).file_rows(4).build().unwrap();
    let error = writer.write_host(&rows).and_then(|()| writer.finish()).unwrap_err();
    assert!(error.to_string().contains("\"c1\" has a null"), "{error}");
}

#[test]
fn partitions_read_back_with_any_text_in_their_keys() {
    let keys = [Some("a/b"), None, Some(".."), Some("__HIVE_DEFAULT_PARTITION__"), Some("é =%41*")];
    let table = named([
        ("x", counting(40).column(0).clone()),
        ("key", Arc::new(StringArray::from_iter((0..40).map(|row| keys[row % 5]))) as _),
        ("half", numbers(&Vec::from_iter((0..40).map(|row| row / 20)), "Int32")),
    ]);
    let expected =
        (0..40).map(|row| format!("{row} {} {}", keys[row % 5].unwrap_or("null"), row / 20));
    for engine in engines() {
        let folder = tempfile::tempdir().unwrap();
        let write = engine
            .write(Output::folder(folder.path()), table.schema())
            .partition_by(["key", "half"]);
        let files = finish(write, &table).files;
        assert!(files.len() == 10 && files.iter().all(|file| file.rows == 4));
        let mut rows = rows(engine.read([folder.path()]));
        rows.sort_by_key(|row| row.split(' ').next().unwrap().parse::<u32>().unwrap());
        assert_eq!(rows, Vec::from_iter(expected.clone()));
    }
}

#[test]
fn waves_that_keep_growing_leave_no_pinned_block_of_each_size() {
    let kept_after = |sizes: &[i64]| {
        let engine = builder().build().unwrap();
        for table in sizes.iter().map(|&rows| counting(rows)) {
            let write = engine.write(Output::sink(io::sink()), table.schema());
            finish(write.compression(Compression::UNCOMPRESSED).dictionary(false), &table);
        }
        engine.memory_usage().unwrap().cached_host_bytes
    };
    let sizes = Vec::from_iter((10_000..40_000).step_by(3000));
    let (all, last) = (kept_after(&sizes), kept_after(&sizes[sizes.len() - 1..]));
    assert!(last > 0 && all <= 2 * last, "{all}, {last}");
}

/// Each chunk's metadata has its column's name, so these files have 3 MB of it between them.
#[test]
fn files_whose_metadata_outgrows_memory_each_get_their_own_back() {
    let (folder, name) = (tempfile::tempdir().unwrap(), "x".repeat(10_000));
    let values = |key: i64| numbers(&Vec::from_iter((0..400).map(|row| 3 * row + key)), "Int64");
    let keys = numbers(&Vec::from_iter((0..1200).map(|row| row % 3)), "Int32");
    let table = named([(&*name, counting(1200).column(0).clone()), ("key", keys)]);
    let write = cpu_engine().write(Output::folder(folder.path()), table.schema());
    let files = finish(write.partition_by(["key"]).row_group_rows(4), &table).files;
    assert_eq!(files.len(), 3);
    for (key, file) in (0..).zip(files) {
        assert_holds([&file.path], &named([(&*name, values(key))]));
        let metadata = metadata(&file.path);
        assert_eq!(metadata.num_row_groups(), 100);
        for (number, group) in metadata.row_groups().iter().enumerate() {
            let indexes = metadata.page_index_for_row_group(number);
            let Some(ColumnIndexMetaData::INT64(bounds)) = indexes.column_index(0) else {
                panic!("there is no index of integers")
            };
            assert_eq!(bounds.min_value(0), Some(&(12 * number as i64 + key)));
            let page = &indexes.offset_index(0).unwrap().page_locations()[0];
            assert_eq!(page.offset, group.column(0).data_page_offset());
        }
    }
}

#[test]
fn a_store_shows_an_object_only_once_it_is_whole() {
    let store = Arc::new(InMemory::new());
    let engine = builder()
        .device(DeviceChoice::Cpu)
        .object_store("mem://bucket/", store.clone())
        .build()
        .unwrap();
    let objects = || {
        block_on(
            store.list(None).map_ok(|own| own.location.to_string()).boxed().try_collect::<Vec<_>>(),
        )
        .unwrap()
    };
    // This is more than one part of an upload.
    let table = counting(2_500_000);
    for is_finished in [false, true] {
        let write = engine.write("mem://bucket/a b/t.parquet", table.schema());
        let mut writer =
            write.compression(Compression::UNCOMPRESSED).dictionary(false).build().unwrap();
        writer.write_host(&table).unwrap();
        assert!(objects().is_empty());
        if is_finished {
            assert!(writer.finish().unwrap().files[0].bytes > 16 << 20);
        }
    }
    assert_eq!(objects(), ["a b/t.parquet"]);
    assert!(read(engine.read(["mem://bucket/a b/t.parquet"])) == table);

    let small = counting(3);
    finish(engine.write(Output::folder("mem://bucket/parts"), small.schema()).file_rows(2), &small);
    assert_eq!(rows(engine.read(["mem://bucket/parts"])), ["0", "1", "2"]);
}
