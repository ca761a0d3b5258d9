//! Any filter, projection and selection equals reading everything and filtering with arrow.

use std::sync::Arc;

use arrow::array::*;
use arrow::compute::{and_kleene, sort};
use arrow::datatypes::{DataType, IntervalUnit};
use fastrand::Rng;
use pagelift::Input;
use parquet::arrow::arrow_reader::RowSelection;
use parquet::basic::Compression;
use parquet::file::properties::{
    EnabledStatistics, WriterProperties, WriterPropertiesBuilder, WriterVersion,
};
use proptest::prelude::*;

use crate::support::files::{
    UnitRows, assert_reads, column, encode_ipc, flat_types, reference, save, table, write,
};
use crate::support::nested::{any_type, nested_column};
use crate::support::oracle::{any_filter, keep};
use crate::support::{builder, cases, cpu_engine, engine, engines, seed};

/// Sorted columns give pruning something to do, and a repeated type lets columns be compared.
fn any_table(rows: usize, rng: &mut Rng) -> RecordBatch {
    let (is_nullable, types) = (rng.bool(), [(); 2].map(|()| rng.choice(flat_types()).unwrap()));
    let mut columns: Vec<_> =
        [0, 0, 1].iter().map(|&kind| column(&types[kind], rows, is_nullable, rng)).collect();
    columns[0] =
        sort(&columns[0], None).ok().filter(|_| rng.u8(..4) > 0).unwrap_or(columns[0].clone());
    columns.push(nested_column(&any_type(rng.u32(..3), rng), rows, is_nullable, rng));
    table(columns, is_nullable)
}

pub fn any_properties(rows: usize, rng: &mut Rng) -> WriterPropertiesBuilder {
    let page_rows = rng.usize(rows.div_ceil(12)..=rows);
    let statistics = [
        EnabledStatistics::None,
        EnabledStatistics::Chunk,
        EnabledStatistics::Page,
        EnabledStatistics::Page,
    ];
    WriterProperties::builder()
        .set_compression(rng.choice([Compression::UNCOMPRESSED, Compression::SNAPPY]).unwrap())
        .set_writer_version(
            rng.choice([WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0]).unwrap(),
        )
        .set_dictionary_enabled(rng.bool())
        .set_max_row_group_row_count(Some(rng.usize(rows.div_ceil(4)..=2 * rows)))
        .set_data_page_row_count_limit(page_rows)
        .set_write_batch_size(page_rows)
        .set_statistics_enabled(rng.choice(statistics).unwrap())
        .set_statistics_truncate_length(Some(rng.usize(1..20)))
        .set_column_index_truncate_length(Some(rng.usize(1..20)))
        .set_offset_index_disabled(rng.bool())
        .set_bloom_filter_enabled(rng.bool())
}

/// In runs of any length.
fn any_selection(rows: usize, rng: &mut Rng) -> BooleanArray {
    let (odds, mut is_selected) = (rng.choice([1, 2, 40, rows]).unwrap(), rng.bool());
    let next = |_| {
        is_selected ^= rng.usize(..odds) == 0;
        Some(is_selected)
    };
    (0..rows).map(next).collect()
}

proptest! {
    #![proptest_config(cases(250))]

    #[test]
    fn any_read(rows in prop_oneof![1..70usize, 1..3000usize], seed: u64) {
        let mut rng = Rng::with_seed(seed);
        let written = any_table(rows, &mut rng);
        let is_ipc = rng.u8(..6) == 0;
        let file = if is_ipc {
            save(&encode_ipc(&[written.slice(0, rows / 3), written.slice(rows / 3, rows - rows / 3)], None, false))
        } else {
            write(&written, any_properties(rows, &mut rng))
        };
        let stored = if is_ipc { written } else { reference(&file) };
        let numbers = ("row", Arc::new(Int64Array::from_iter_values(0..rows as i64)) as ArrayRef, false);
        let fields = stored.schema_ref().fields().iter().zip(stored.columns());
        let named = fields.map(|(field, column)| (field.name().as_str(), column.clone(), field.is_nullable()));
        let whole = RecordBatch::try_from_iter_with_nullable(named.chain([numbers])).unwrap();

        let (mut input, mut passes) = (Input::file(&file), BooleanArray::from(vec![true; rows]));
        if rng.bool() {
            passes = any_selection(rows, &mut rng);
            input = input.row_selection(&RowSelection::from_filters(std::slice::from_ref(&passes)));
        }
        let filter = (rng.u8(..6) > 0).then(|| any_filter(&whole, rng.u32(..3), &mut rng));
        let passes = filter.iter().fold(passes, |passes, filter| and_kleene(&passes, &filter.1).unwrap());
        let mut shown = rng.choose_multiple(0..4, 3);
        rng.shuffle(&mut shown);
        shown.truncate(rng.usize(..=3) + 1);
        let expected = keep(&whole, &passes).project(&[&shown[..], &[4]].concat()).unwrap();
        let (offset, limit) = if rng.u8(..4) == 0 { (rng.usize(..rows), rng.usize(..rows)) } else { (0, rows) };
        let first = offset.min(expected.num_rows());
        let expected = expected.slice(first, limit.min(expected.num_rows() - first));

        let batch_rows = rng.usize(rows.div_ceil(3)..=2 * rows);
        for engine in engines() {
            let read = engine.read([input.clone()]).columns(shown.iter().map(|place| format!("c{place}"))).row_index("row");
            let read = filter.iter().fold(read, |read, filter| read.filter(filter.0.clone()));
            assert_reads(read.offset(offset as u64).limit(limit as u64).unit_rows(batch_rows), &expected);
        }
    }
}

#[test]
fn each_flat_type_is_tested_and_copied() {
    let mut rng = Rng::with_seed(seed());
    for data_type in flat_types() {
        let file = write(
            &table(
                vec![
                    column(&data_type, 300, true, &mut rng),
                    column(&data_type, 300, false, &mut rng),
                ],
                true,
            ),
            any_properties(300, &mut rng),
        );
        let whole = reference(&file);
        for (filter, passes) in (0..8).map(|_| any_filter(&whole, 0, &mut rng)) {
            for engine in engines() {
                let read = engine.read([&file]).filter(filter.clone());
                assert_reads(read.clone(), &keep(&whole, &passes));
                let keyed = read.dictionaries(["c0", "c1"]).columns([""; 0]).row_index("row");
                let numbers: ArrayRef = Arc::new(Int64Array::from_iter_values(0..300));
                let numbers = RecordBatch::try_from_iter([("row", numbers)]).unwrap();
                assert_reads(keyed, &keep(&numbers, &passes));
            }
        }
    }
    // Only IPC has this one.
    let parts = (-40..40).map(|n: i32| {
        arrow::datatypes::IntervalMonthDayNano::new(n / 20, n % 3, i64::from(n % 7) << 33)
    });
    let whole = table(vec![Arc::new(IntervalMonthDayNanoArray::from_iter_values(parts))], false);
    assert_eq!(whole.column(0).data_type(), &DataType::Interval(IntervalUnit::MonthDayNano));
    let file = save(&encode_ipc(std::slice::from_ref(&whole), None, false));
    for row in [0, 17, 40, 66] {
        let (value, name) = (whole.column(0).slice(row, 1), pagelift::Filter::column("c0"));
        let passes =
            arrow::compute::kernels::cmp::lt(whole.column(0), &Scalar::new(value.clone())).unwrap();
        assert_reads(
            engine()
                .read([&file])
                .filter(name.lt(pagelift::Literal::from_array(&value, 0).unwrap())),
            &keep(&whole, &passes),
        );
    }
}

#[test]
fn values_that_do_not_pass_stay_inside_the_budget() {
    const BUDGET: u64 = 1 << 20;
    // The dictionary's long entry is far more common than the others, so the first guess is too low.
    let texts =
        (0..30_000).map(|row| if row % 30 == 0 { row.to_string() } else { "long ".repeat(40) });
    let whole = table(
        vec![
            Arc::new(Int64Array::from_iter_values((0..30_000).map(|row| row % 100))),
            Arc::new(StringArray::from_iter_values(texts)),
        ],
        false,
    );
    let (file, filter) = (write(&whole, Default::default()), pagelift::Filter::column("c0").eq(7));
    let allocator = crate::embed::CountingAllocator::new();
    let engine = builder().scratch_budget(BUDGET).allocator(allocator.clone()).build().unwrap();
    let batches = engine.read([&file]).filter(filter.clone()).read_all().unwrap();
    let output: u64 = batches.iter().map(|batch| batch.size_bytes() + 3 * 64).sum();
    assert!(
        allocator.peak_bytes() <= BUDGET + 2 * output && output < BUDGET / 8,
        "{} and {output}",
        allocator.peak_bytes()
    );
    let expected = cpu_engine().read([&file]).filter(filter).read_all().unwrap();
    crate::support::files::assert_batches(&batches, &expected[0].to_host().unwrap());
}

#[test]
fn the_budget_that_an_error_names_works() {
    let whole = table(
        vec![
            Arc::new(Int64Array::from_iter_values(0..20_000)),
            Arc::new(Int32Array::from_iter_values(0..20_000)),
        ],
        false,
    );
    let file = write(&whole, WriterProperties::builder().set_dictionary_enabled(false));
    let read = |budget| {
        builder()
            .scratch_budget(budget)
            .build()
            .unwrap()
            .read([&file])
            .filter(pagelift::Filter::column("c0").ge(15_000))
    };
    let Err(pagelift::Error::BudgetTooSmall { needed, .. }) = read(1000).read_all() else {
        panic!("it fits")
    };
    assert_reads(read(needed), &whole.slice(15_000, 5000));
    assert!(read(needed * 9 / 10).read_all().is_err());
}
