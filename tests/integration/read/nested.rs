//! Structs, lists and maps, however pages, waves and batches cut them.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::{Int32Type, Schema};
use arrow::util::display::array_value_to_string;
use fastrand::Rng;
use pagelift::{Engine, Error, Fault};
use parquet::arrow::ProjectionMask;
use parquet::basic::Compression::{SNAPPY, UNCOMPRESSED};
use parquet::basic::Encoding::PLAIN;
use parquet::file::properties::{WriterProperties, WriterVersion};
use proptest::prelude::*;
use proptest::sample::select;

use crate::support::craft::{self, Page, prefixed, run};
use crate::support::files::{
    UnitRows, assert_batches, assert_reads, reference, reference_with, table, write, write_as,
};
use crate::support::nested::{any_type, field, list, map, nested_column, record};
use crate::support::{builder, cases, cpu_engine, engine};

proptest! {
    #![proptest_config(cases(120))]

    #[test]
    fn any_nesting(
        depth in 1..5u32,
        rows in select(vec![1, 40, 300, 1100]),
        page_rows in select(vec![16, 200, 20_000]),
        batch_rows in select(vec![97, 333, 1 << 20]),

        version in select(vec![WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0]),
        seed: u64,
    ) {
        let mut rng = Rng::with_seed(seed);
        let (data_type, is_nullable) = (any_type(depth, &mut rng), rng.bool());
        let table = table(vec![nested_column(&data_type, rows, is_nullable, &mut rng)], is_nullable);
        let properties = WriterProperties::builder()
            .set_writer_version(version)
            .set_compression([UNCOMPRESSED, SNAPPY][usize::from(rng.u8(..4) == 0)])
            .set_dictionary_enabled(rng.bool())
            .set_max_row_group_row_count(Some(800))
            .set_write_batch_size(16)
            .set_data_page_row_count_limit(page_rows.max(rows / 12));
        let file = write(&table, properties);
        thread_local!(static TIGHT: Engine = builder().scratch_budget(300_000).build().unwrap());
        match TIGHT.with(|tight| tight.read([&file]).unit_rows(batch_rows).read_all()) {
            Err(Error::BudgetTooSmall { .. }) => assert_reads(engine().read([&file]).unit_rows(batch_rows), &table),
            batches => assert_batches(&batches.unwrap(), &table),
        }
        assert_reads(cpu_engine().read([&file]).unit_rows(batch_rows), &table);
    }
}

#[test]
fn fields_are_picked_by_their_paths() {
    let user = record([("id", Int64), ("name", Utf8)]);
    let event = record([
        ("user", user.clone()),
        ("tags", list(user.clone())),
        ("by", map(Utf8, user)),
        ("a.b", Int16),
    ]);
    let mut rng = Rng::with_seed(5);
    let columns = [Int32, event].map(|data_type| nested_column(&data_type, 300, false, &mut rng));
    let file = write(&table(columns.into(), true), WriterProperties::builder());
    let cases: [(&[&str], &[usize]); 8] = [
        (&["c1.user.name"], &[2]),
        (&["c0", "c1.a.b", "c1.user"], &[0, 1, 2, 8]),
        (&["c1.tags.id"], &[3]),
        (&["c1.tags.item.id"], &[3]),
        (&["c1.tags.list.item.name"], &[4]),
        (&["c1.by.value.name"], &[5, 7]),
        (&["c1.by.key"], &[5, 6, 7]),
        (&["c1.user.id", "c1"], &[1, 2, 3, 4, 5, 6, 7, 8]),
    ];
    for engine in [engine(), cpu_engine()] {
        for (names, leaves) in cases {
            let expected = reference_with(&file, |builder| {
                let mask = ProjectionMask::leaves(builder.parquet_schema(), leaves.iter().copied());
                builder.with_projection(mask)
            });
            assert_reads(engine.read([&file]).columns(names.iter().copied()), &expected);
        }
        assert!(matches!(
            engine.read([&file]).columns(["c1.user.age"]).build(),
            Err(Error::UnknownColumn { .. })
        ));
    }
}

/// A V1 page of 32-bit values, whose levels are runs of `(count, level)`.
fn page(repetition: &[(u64, u8)], definition: &[(u64, u8)], values: std::ops::Range<i32>) -> Page {
    let levels = |runs: &[(u64, u8)]| {
        prefixed(&runs.iter().flat_map(|&(count, level)| run(count, level)).collect::<Vec<_>>())
    };
    let body =
        [levels(repetition), levels(definition), values.flat_map(i32::to_le_bytes).collect()];
    let count = |wanted: fn(u8) -> bool| {
        repetition.iter().filter(|run| wanted(run.1)).map(|run| run.0 as usize).sum()
    };
    Page::v1(count(|_| true), PLAIN, &body.concat()).starting_rows(count(|level| level == 0))
}

fn lists(rows: &[std::ops::Range<i32>]) -> ListArray {
    ListArray::from_iter_primitive::<Int32Type, _, _>(
        rows.iter().map(|row| Some(row.clone().map(Some))),
    )
}

#[test]
fn a_one_level_list_whose_row_spans_three_pages_and_waves() {
    let pages = [
        page(&[(3, 0), (999, 1)], &[(1, 1), (1, 0), (1000, 1)], 0..1001),
        page(&[(1000, 1)], &[(1000, 1)], 1001..2001),
        page(&[(999, 1), (1, 0)], &[(1000, 1)], 2001..3001),
        page(&[(1, 0)], &[(1, 1)], 3001..3002),
    ];
    let file = craft::file("repeated int32 x", UNCOMPRESSED, &pages);
    let expected = reference(&file);
    let rows = lists(&[0..1, 1..1, 1..3000, 3000..3001, 3001..3002]);
    let column = expected.column(0).as_list::<i32>();
    assert_eq!((column.offsets(), column.values()), (rows.offsets(), rows.values()));
    for (budget, batch_rows) in [(8000, 9), (8000, 1), (1 << 20, 2), (1 << 20, 3)] {
        assert_reads(
            builder().scratch_budget(budget).build().unwrap().read([&file]).unit_rows(batch_rows),
            &expected,
        );
    }
}

#[test]
fn a_repeated_group_with_no_annotation() {
    let page = page(&[(2, 0), (1, 1)], &[(1, 0), (1, 1), (1, 2)], 7..8);
    let file = craft::file("repeated group x { optional int32 y; }", UNCOMPRESSED, &[page]);
    let expected = reference(&file);
    assert_eq!(array_value_to_string(expected.column(0), 1).unwrap(), "[{y: }, {y: 7}]");
    assert_reads(engine().read([&file]), &expected);
}

#[test]
fn deprecated_bit_packed_levels_of_two_bits() {
    const BIT_PACKED: usize = 4;
    // Repetition 0 1 0 0 0, and definition 2 2 0 1 2.
    let body =
        [&[0b0100_0000, 0b1010_0001, 0b1000_0000][..], &[1, 0, 0, 0, 2, 0, 0, 0, 3, 0, 0, 0]]
            .concat();
    let page = Page::v1_with_levels(5, PLAIN, BIT_PACKED, &body).starting_rows(4);
    let file =
        craft::file("optional group x (LIST) { repeated int32 item; }", UNCOMPRESSED, &[page]);
    let column = engine().read([&file]).read_all().unwrap()[0].columns()[0].to_host().unwrap();
    let column = column.as_list::<i32>();
    assert_eq!(column.value_offsets(), [0, 2, 2, 2, 3]);
    assert_eq!(column.nulls().unwrap().iter().collect::<Vec<_>>(), [true, false, true, true]);
    assert_eq!(column.values().as_primitive::<Int32Type>().values(), &[1, 2, 3]);
}

#[test]
fn levels_that_make_no_lists_are_faults() {
    let cases = [
        // The first entry continues a row; a level is out of range; an empty list goes on.
        (page(&[(1, 1), (1, 0)], &[(2, 1)], 0..2), Fault::BadLevels),
        (page(&[(2, 0)], &[(1, 1), (1, 2)], 0..2), Fault::BadLevels),
        (page(&[(1, 0), (1, 1)], &[(1, 0), (1, 1)], 0..1), Fault::BadLevels),
        (page(&[(2, 0), (1, 1)], &[(3, 1)], 0..3).starting_rows(3), Fault::RowCountMismatch),
        (page(&[(3, 0)], &[(3, 1)], 0..2), Fault::MissingValues),
    ];
    for ((page, expected), batch_rows) in cases.iter().flat_map(|case| [(case, 1), (case, 9)]) {
        let file = craft::file("repeated int32 x", UNCOMPRESSED, std::slice::from_ref(page));
        let result = engine().read([&file]).unit_rows(batch_rows).read_all();
        assert!(
            matches!(result, Err(Error::Damaged { fault, .. }) if fault == *expected),
            "{result:?}"
        );
    }
}

#[test]
fn lists_that_are_not_of_their_fixed_size_are_refused() {
    let stored = table(vec![Arc::new(lists(&[0..2, 2..3, 3..6]))], false);
    let claimed: DataType = FixedSizeList(field("item", Int32, true), 2);
    let file = write_as(&stored, &table(vec![new_empty_array(&claimed)], false).schema());
    assert!(matches!(
        engine().read([&file]).read_all(),
        Err(Error::Damaged { fault: Fault::BadNesting | Fault::RowCountMismatch, .. })
    ));
    assert!(cpu_engine().read([&file]).read_all().is_err());
}

#[test]
fn lists_nested_to_the_limit() {
    let mut column: ArrayRef = Arc::new(Int32Array::from(vec![Some(1), None, Some(3)]));
    for _ in 0..63 {
        let offsets = OffsetBuffer::from_lengths([2, 0, 1]);
        column = Arc::new(ListArray::new(
            field("item", column.data_type().clone(), true),
            offsets,
            column,
            None,
        ));
    }
    let table = table(vec![column], true);
    // The writer and the comparison recurse with large frames.
    let check = || {
        let file = write_as(&table, &Schema::empty());
        [engine(), cpu_engine()]
            .iter()
            .for_each(|engine| assert_reads(engine.read([&file]), &table));
    };
    std::thread::scope(|scope| {
        std::thread::Builder::new()
            .stack_size(64 << 20)
            .spawn_scoped(scope, check)
            .unwrap()
            .join()
            .unwrap()
    });
}
