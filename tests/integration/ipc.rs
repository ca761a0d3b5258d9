//! Arrow IPC files and streams equal what was written, and damaged ones give errors.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::Buffer;
use arrow::compute::concat_batches;
use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::{Field, Int16Type, Schema, UnionFields};
use arrow::ipc::CompressionType;
use arrow::ipc::writer::StreamWriter;
use fastrand::Rng;
use pagelift::{Error, Fault, Input, StringLayout};
use proptest::prelude::*;
use proptest::sample::select;

use crate::support::data::mutate;
use crate::support::files::{assert_reads, assert_survives, encode_ipc, save, table, write};
use crate::support::nested::{any_type, dictionary, field, list, nested_column};
use crate::support::{builder, cases, cpu_engine, engine, seed};

const CODECS: [Option<CompressionType>; 3] =
    [None, Some(CompressionType::LZ4_FRAME), Some(CompressionType::ZSTD)];

fn assert_round_trip(
    batches: &[RecordBatch],
    codec: Option<CompressionType>,
    is_stream: bool,
    batch_rows: usize,
) {
    let (file, expected) = (
        save(&encode_ipc(batches, codec, is_stream)),
        concat_batches(&batches[0].schema(), batches).unwrap(),
    );
    for engine in [engine(), cpu_engine()] {
        let read = engine.read([&file]).batch_rows(batch_rows);
        assert!(read.clone().build().unwrap().all(|batch| batch.unwrap().num_rows() <= batch_rows));
        assert_reads(read.clone().exact_rows(batch_rows + 1), &expected);
        assert_reads(read, &expected);
    }
}

proptest! {
    #![proptest_config(cases(60))]

    #[test]
    fn any_table(depth in 0..4u32, rows in select(vec![1, 70, 900]), codec in select(&CODECS), is_stream: bool, batch_rows in select(vec![133, 1 << 20]), seed: u64) {
        let mut rng = Rng::with_seed(seed);
        let columns = (0..2).map(|_| nested_column(&any_type(depth, &mut rng), rows, true, &mut rng));
        let (table, cut) = (table(columns.collect(), true), rows / 3);
        assert_round_trip(&[table.slice(0, cut), table.slice(cut, rows - cut)], codec, is_stream, batch_rows);
    }
}

fn unions_and_runs() -> RecordBatch {
    let fields = UnionFields::from_iter([
        (3, Arc::new(Field::new("i", Int32, true))),
        (9, Arc::new(Field::new("s", Utf8, true))),
    ]);
    let children: Vec<ArrayRef> = vec![
        Arc::new(Int32Array::from(vec![1, 2, 3, 4])),
        Arc::new(StringArray::from(vec!["a", "b", "c", "d"])),
    ];
    let union = |offsets| {
        UnionArray::try_new(fields.clone(), vec![3, 9, 9, 3].into(), offsets, children.clone())
            .unwrap()
    };
    let runs: RunArray<Int16Type> = ["x", "x", "x", "y"].into_iter().collect();
    table(
        vec![Arc::new(union(None)), Arc::new(union(Some(vec![0, 0, 3, 1].into()))), Arc::new(runs)],
        true,
    )
}

#[test]
fn unions_and_run_ends() {
    for batch_rows in [3, 4] {
        assert_round_trip(&[unions_and_runs(), unions_and_runs()], CODECS[1], false, batch_rows);
    }
}

#[test]
fn dictionaries_that_grow_or_are_replaced() {
    let batch = |values: &[&str]| {
        table(vec![Arc::new(values.iter().copied().collect::<DictionaryArray<Int16Type>>())], true)
    };
    let batches = [batch(&["a", "b", "a"]), batch(&["a", "b", "c"]), batch(&["z", "y"])];
    assert_round_trip(&batches, CODECS[2], true, 100);
    assert_round_trip(&batches[..2], None, false, 100);
}

#[test]
fn options_and_the_budget_apply() {
    let mut rng = Rng::with_seed(4);
    let table = table(
        [Int64, Utf8, list(Float32)]
            .map(|data_type| nested_column(&data_type, 4000, false, &mut rng))
            .into(),
        false,
    );
    let file =
        save(&encode_ipc(&[table.slice(0, 1000), table.slice(1000, 3000)], CODECS[2], false));
    let Err(Error::BudgetTooSmall { needed, .. }) =
        builder().scratch_budget(1).build().unwrap().read([&file]).read_all()
    else {
        panic!()
    };
    let mut reader =
        builder().scratch_budget(needed).build().unwrap().read([&file]).build().unwrap();
    assert_eq!(
        reader.by_ref().map(|batch| batch.unwrap().num_rows() as u64).sum::<u64>(),
        reader.total_rows()
    );
    assert_eq!((reader.metrics().host_pages, reader.metrics().peak_scratch_bytes), (0, needed));

    let parquet = write(&table, Default::default());
    for engine in [engine(), cpu_engine()] {
        assert_reads(
            engine.read([Input::file(&file).row_groups([1])]).columns(["c2", "c0"]),
            &table.slice(1000, 3000).project(&[2, 0]).unwrap(),
        );
        assert_reads(
            engine.read([&parquet, &file, &parquet]),
            &concat_batches(&table.schema(), [&table; 3]).unwrap(),
        );
        assert!(matches!(
            engine.read([&file]).strings(StringLayout::Views).build(),
            Err(Error::Unsupported { .. })
        ));
    }
}

#[test]
fn buffers_that_break_arrows_rules_are_faults() {
    let (long, text) = (b"thirteen byte", |offsets: &[i32], data: &[u8]| {
        vec![Buffer::from_slice_ref(offsets), data.into()]
    });
    let view = |words: [u32; 4], data: &[u8]| {
        vec![Buffer::from_vec(vec![bytemuck::cast::<_, u128>(words)]), data.into()]
    };
    let prefix = u32::from_le_bytes(*b"thir");
    let cases: [(DataType, usize, Vec<Buffer>, Fault); 8] = [
        (Utf8, 3, text(&[0, 2, 1, 3], b"abc"), Fault::BadArray),
        (Utf8, 2, text(&[0, 1, 2], "é".as_bytes()), Fault::InvalidUtf8),
        (Utf8, 1, text(&[0, 2], b"a\xff"), Fault::InvalidUtf8),
        (Utf8View, 1, view([13, prefix, 1, 0], long), Fault::BadArray),
        (Utf8View, 1, view([14, prefix, 0, 0], long), Fault::BadArray),
        (Utf8View, 1, view([13, 0, 0, 0], long), Fault::BadArray),
        (Utf8View, 1, view([1, 0xc3, 0, 0], long), Fault::InvalidUtf8),
        (dictionary(Int8, Int32), 2, vec![Buffer::from([0, 2])], Fault::BadArray),
    ];
    for (data_type, len, buffers, expected) in cases {
        let children =
            matches!(data_type, Dictionary(..)).then(|| Int32Array::from(vec![1, 2]).to_data());
        let builder = ArrayData::builder(data_type)
            .len(len)
            .buffers(buffers)
            .child_data(children.into_iter().collect());
        // SAFETY: the array is only written, which copies its buffers and follows no bad offset.
        let file = save(&encode_ipc(
            &[table(vec![make_array(unsafe { builder.build_unchecked() })], true)],
            None,
            true,
        ));
        let result = engine().read([&file]).read_all();
        assert!(
            matches!(result, Err(Error::Damaged { fault, .. }) if fault == expected),
            "{expected}: {result:?}"
        );
        assert!(cpu_engine().read([&file]).read_all().is_err());
    }
}

#[test]
fn mutated_and_truncated_files() {
    let (mut rng, mut refused) = (Rng::with_seed(seed()), 0);
    for round in 0..12 {
        let table = match round {
            0 | 1 => unions_and_runs(),
            _ => table(vec![nested_column(&any_type(2, &mut rng), 60, true, &mut rng)], true),
        };
        let original = encode_ipc(&[table], CODECS[round % 3], round % 2 == 0);
        for _ in 0..40 {
            let mut bytes = original.clone();
            bytes[rng.usize(..original.len())] = rng.u8(..);
            let file = save(&if rng.u8(..8) == 0 { mutate(&original, &mut rng) } else { bytes });
            refused += [engine(), cpu_engine()]
                .iter()
                .filter(|engine| !assert_survives(engine.read([&file]).batch_rows(50)))
                .count();
        }
        let error =
            engine().read([&save(&original[..original.len() - 20])]).read_all().unwrap_err();
        assert!(error.to_string().contains("truncated"), "{error}");
    }
    assert!(refused > 100, "only {refused} mutations were noticed");
}

#[test]
fn types_that_arrow_has_no_arrays_of() {
    let item = field("item", Int32, false);
    for data_type in [
        Map(item.clone(), false),
        FixedSizeBinary(-1),
        FixedSizeList(item.clone(), -1),
        RunEndEncoded(field("ends", Utf8, false), item),
    ] {
        let schema = Schema::new([field("x", data_type, true)]);
        let file = save(&StreamWriter::try_new(Vec::new(), &schema).unwrap().into_inner().unwrap());
        assert!(matches!(engine().read([&file]).build(), Err(Error::InvalidFile { .. })));
    }
}

#[test]
fn a_small_buffer_that_declares_a_gigabyte() {
    let table = table(vec![Arc::new(Int64Array::from(vec![0; 1001]))], false);
    for codec in &CODECS[1..] {
        let mut bytes = encode_ipc(std::slice::from_ref(&table), *codec, true);
        let size_at = bytes.windows(8).rposition(|size| size == 8008u64.to_le_bytes()).unwrap();
        bytes[size_at + 3] = 0x40;
        for engine in [engine(), cpu_engine()] {
            let error = engine.read([&save(&bytes)]).read_all().unwrap_err();
            assert!(error.to_string().contains("more than it can expand to"), "{error}");
        }
    }
}

#[test]
fn a_field_that_cannot_be_null_is_so_only_inside_a_null_struct() {
    let child = Int32Array::from(vec![Some(1), None]).into_data();
    for (around, is_valid) in [([true, false], true), ([false, true], false), ([true, true], false)]
    {
        let builder = ArrayData::builder(Struct([field("a", Int32, false)].into()))
            .len(2)
            .nulls(Some(around.to_vec().into()));
        // SAFETY: only the nulls are wrong, which writing does not rely on.
        let column = make_array(unsafe { builder.add_child_data(child.clone()).build_unchecked() });
        let file = save(&encode_ipc(&[table(vec![column], true)], None, true));
        for engine in [engine(), cpu_engine()] {
            assert_eq!(assert_survives(engine.read([&file])), is_valid);
        }
    }
}
