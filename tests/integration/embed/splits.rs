//! Splits and byte ranges cover each row once.

use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use arrow::array::{ArrayRef, Int64Array};
use arrow::compute::concat_batches;
use pagelift::{DeviceBatch, Error, Filter, Input, ReadBuilder, Split, StringLayout};
use parquet::file::properties::WriterProperties;
use tempfile::TempDir;

use super::SAMPLE;
use crate::support::files::{
    assert_batches, assert_reads, encode_ipc, named, reference, save, write,
};
use crate::support::{cpu_engine, engine};

/// Only the last file has `y`, and only its partition is not a number.
fn dataset() -> TempDir {
    let root = tempfile::tempdir().unwrap();
    for (first, key) in [(0, "1"), (100, "2"), (200, "x")] {
        let numbers: ArrayRef = Arc::new(Int64Array::from_iter_values(first..first + 100));
        let table = named(
            [("x", numbers.clone()), ("y", numbers)].into_iter().take(1 + first as usize / 200),
        );
        std::fs::create_dir(root.path().join(format!("key={key}"))).unwrap();
        std::fs::copy(
            write(&table, WriterProperties::builder().set_max_row_group_row_count(Some(30))),
            root.path().join(format!("key={key}/0")),
        )
        .unwrap();
    }
    root
}

#[test]
fn splits_give_the_whole_read_after_a_trip_through_json() {
    let root = dataset();
    let changes: [fn(ReadBuilder) -> ReadBuilder; 3] = [
        |read| read.row_index("row"),
        |read| read.offset(45).limit(170).columns(["key", "y", "x"]),
        |read| {
            read.filter(Filter::column("x").between(25, 250).and(Filter::column("key").ne("2")))
                .columns(["y"])
                .strings(StringLayout::Views)
        },
    ];
    for read in changes.map(|change| change(cpu_engine().read([root.path()]))) {
        let whole: Vec<_> =
            read.clone().read_all().unwrap().iter().map(|batch| batch.to_host().unwrap()).collect();
        for count in [1, 2, 5, 1000] {
            let json = serde_json::to_string(&read.splits(count).unwrap()).unwrap();
            let splits: Vec<Split> = serde_json::from_str(&json).unwrap();
            assert!((count.min(4)..=count).contains(&splits.len()), "{} of {count}", splits.len());
            assert_eq!(
                splits.iter().map(Split::total_rows).sum::<u64>(),
                read.clone().build().unwrap().total_rows()
            );
            let batches: Vec<DeviceBatch> = splits
                .iter()
                .flat_map(|split| engine().read_split(split).read_all().unwrap())
                .collect();
            assert_batches(&batches, &concat_batches(&whole[0].schema(), &whole).unwrap());
        }
    }
}

#[test]
fn what_cannot_be_split_and_files_that_have_changed_are_errors() {
    let root = dataset();
    let read = engine().read([root.path()]);
    let in_memory = engine().read([Input::bytes("bytes", std::fs::read(SAMPLE).unwrap())]);
    for result in [
        read.splits(0),
        read.clone().filter(Filter::column("x").gt(0)).limit(3).splits(2),
        in_memory.splits(2),
    ] {
        assert!(matches!(result, Err(Error::InvalidArgument(_))));
    }
    assert!(read.clone().limit(0).splits(3).unwrap().is_empty());
    let splits = read.splits(3).unwrap();
    std::fs::copy(SAMPLE, root.path().join("key=2/0")).unwrap();
    assert!(
        engine().read_split(&splits[1]).build().unwrap_err().to_string().contains("has changed")
    );
}

/// Later releases must read this too.
#[test]
fn a_split_of_format_1() {
    let json = include_str!("split_1.json")
        .replace("\"BYTES\"", &std::fs::metadata(SAMPLE).unwrap().len().to_string());
    let read = engine().read_split(&serde_json::from_str(&json).unwrap());
    let batch = read.read_all().unwrap()[0].to_host().unwrap();
    assert_eq!(batch["row"].as_ref(), &Int64Array::from(vec![2, 3, 5]));
    assert_eq!(
        batch
            .schema()
            .fields()
            .iter()
            .map(|field| field.data_type().to_string())
            .collect::<Vec<_>>(),
        ["Decimal64(15, 2)", "LargeUtf8", "Int64", "Int64"]
    );
}

/// Later releases must read this too. Its fingerprint is of the sample, with this time of change.
#[test]
fn a_split_of_format_2() {
    let copy = save(&std::fs::read(SAMPLE).unwrap());
    let file = File::options().write(true).open(&copy).unwrap();
    file.set_modified(UNIX_EPOCH + Duration::from_secs(1_700_000_000)).unwrap();
    let json = include_str!("split_2.json").replace("PATH", copy.to_str().unwrap());
    let read = engine().read_split(&serde_json::from_str(&json).unwrap());
    let batch = read.read_all().unwrap()[0].to_host().unwrap();
    assert_eq!(batch["row"].as_ref(), &Int64Array::from(vec![0, 1, 2, 5]));

    file.set_modified(UNIX_EPOCH).unwrap();
    let read = engine().read_split(&serde_json::from_str(&json).unwrap());
    assert!(read.build().unwrap_err().to_string().contains("has changed"));
}

#[test]
fn byte_ranges_that_cover_a_file_cover_its_rows() {
    let table = reference(SAMPLE.as_ref()).project(&[0, 15]).unwrap().slice(0, 900);
    let parts: Vec<_> = (0..9).map(|part| table.slice(100 * part, 100)).collect();
    for file in [
        write(&table, WriterProperties::builder().set_max_row_group_row_count(Some(100))),
        save(&encode_ipc(&parts, None, true)),
    ] {
        let size = file.metadata().unwrap().len();
        let inputs = [0, 1, 2, 3]
            .map(|part| Input::file(&file).byte_range(size * part / 4..size * (part + 1) / 4));
        assert!(engine().read([inputs[1].clone()]).build().unwrap().total_rows() < 500);
        assert_reads(engine().read(inputs), &table);
    }
}
