//! Every type, in every encoding that it has, equals the `parquet` crate's reading.

use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::Int8Type;
use fastrand::Rng;
use parquet::arrow::ArrowSchemaConverter;
use parquet::basic::{Compression, Encoding, Type as Physical};
use parquet::file::properties::{WriterProperties, WriterVersion};
use proptest::prelude::*;
use proptest::sample::select;

use crate::support::files::{UnitRows, assert_reads, column, flat_types, reference, table, write};
use crate::support::{builder, cases, cpu_engine, engine, seed};

fn encodings(physical: Physical) -> Vec<Encoding> {
    use Encoding::*;
    match physical {
        Physical::BOOLEAN => vec![PLAIN, RLE],
        Physical::INT32 | Physical::INT64 => vec![PLAIN, DELTA_BINARY_PACKED, BYTE_STREAM_SPLIT],
        Physical::FLOAT | Physical::DOUBLE => vec![PLAIN, BYTE_STREAM_SPLIT, ALP],
        Physical::BYTE_ARRAY => vec![PLAIN, DELTA_LENGTH_BYTE_ARRAY, DELTA_BYTE_ARRAY],
        _ => vec![PLAIN, DELTA_BYTE_ARRAY, BYTE_STREAM_SPLIT],
    }
}

fn encodings_of(table: &RecordBatch, column: usize) -> Vec<Encoding> {
    encodings(
        ArrowSchemaConverter::new()
            .convert(&table.schema())
            .unwrap()
            .column(column)
            .physical_type(),
    )
}

#[test]
fn each_type_in_each_encoding() {
    let mut rng = Rng::with_seed(seed());
    for (is_nullable, version) in [
        (false, WriterVersion::PARQUET_1_0),
        (true, WriterVersion::PARQUET_1_0),
        (true, WriterVersion::PARQUET_2_0),
    ] {
        let table = table(
            flat_types()
                .iter()
                .map(|data_type| column(data_type, 1100, is_nullable, &mut rng))
                .collect(),
            is_nullable,
        );
        for choice in 0..4 {
            let mut properties = WriterProperties::builder()
                .set_writer_version(version)
                .set_dictionary_enabled(choice == 3);
            for (index, field) in table.schema().fields().iter().enumerate() {
                let encodings = encodings_of(&table, index);
                properties = properties.set_column_encoding(
                    field.name().as_str().into(),
                    encodings[choice % encodings.len()],
                );
            }
            let file = write(&table, properties.set_coerce_types(is_nullable));
            assert_reads(engine().read([&file]), &reference(&file));
        }
    }
}

proptest! {
    #![proptest_config(cases(150))]

    #[test]
    fn any_layout(data_type in select(flat_types()), rows in prop_oneof![1..70usize, 1..12_000usize], is_nullable: bool, seed: u64) {
        let mut rng = Rng::with_seed(seed);
        let table = table(vec![column(&data_type, rows, is_nullable, &mut rng)], is_nullable);
        let codecs = [Compression::UNCOMPRESSED, Compression::SNAPPY, Compression::LZ4, Compression::LZ4_RAW,
                      Compression::ZSTD(Default::default()), Compression::GZIP(Default::default())];
        let part = |rng: &mut Rng| rng.usize(rows.div_ceil(5)..=2 * rows);
        let properties = WriterProperties::builder()
            .set_writer_version(if rng.bool() { WriterVersion::PARQUET_1_0 } else { WriterVersion::PARQUET_2_0 })
            .set_compression(rng.choice(codecs).unwrap())
            .set_encoding(rng.choice(encodings_of(&table, 0)).unwrap())
            .set_dictionary_enabled(rng.bool())
            .set_dictionary_page_size_limit(1 << rng.u8(6..20))
            .set_write_batch_size(rng.usize(1..500))
            .set_data_page_row_count_limit(part(&mut rng))
            .set_max_row_group_row_count(Some(part(&mut rng)));
        let file = write(&table, properties);
        let (expected, batch_rows) = (reference(&file), part(&mut rng));
        for engine in [engine(), cpu_engine()] {
            assert_reads(engine.read([&file]).unit_rows(batch_rows), &expected);
        }
    }
}

#[test]
fn strings_from_one_byte_to_a_megabyte() {
    let strings: StringArray = (0..=20)
        .flat_map(|log| [Some("é".repeat(1 << log >> 1)), None, Some("x".repeat(1 << log))])
        .collect();
    let table = table(vec![Arc::new(strings)], true);
    for encoding in encodings(Physical::BYTE_ARRAY) {
        let file = write(
            &table,
            WriterProperties::builder().set_dictionary_enabled(false).set_encoding(encoding),
        );
        assert_reads(engine().read([&file]), &table);
    }
}

/// Short strings are staged by words, until 32 of them are too long together or one is by itself.
#[test]
fn strings_around_the_limits_of_staging_and_pages_with_none() {
    let mut rng = Rng::with_seed(seed());
    let mut strings = |lengths: std::ops::Range<usize>| -> ArrayRef {
        let mut string = |length| (0..length).map(|_| rng.alphabetic()).collect::<String>();
        let lengths = lengths.cycle().take(1500).enumerate();
        Arc::new(StringArray::from_iter(
            lengths.map(|(row, length)| (row % 29 > 0).then(|| string(length))),
        ))
    };
    let mut columns = Vec::from([0..1, 0..5, 85..115, 0..260].map(&mut strings));
    columns.push(Arc::new(StringArray::new_null(1500)));
    let table = table(columns, true);
    for version in [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0] {
        for has_dictionary in [false, true] {
            let properties = WriterProperties::builder()
                .set_writer_version(version)
                .set_dictionary_enabled(has_dictionary)
                .set_compression(Compression::SNAPPY);
            let file = write(&table, properties);
            assert_reads(engine().read([&file]), &table);
        }
    }
}

#[test]
fn alp_with_decimals_of_every_scale_and_exceptions() {
    let mut rng = Rng::with_seed(seed());
    let odd = [f64::NAN, f64::NEG_INFINITY, -0.0, 1.0 / 3.0, f64::MAX];
    let mut next = |row: i32| {
        if rng.u8(..50) == 0 {
            rng.choice(odd).unwrap()
        } else {
            f64::from(rng.i32(-99_999..99_999)) / 10f64.powi(row / 1500)
        }
    };
    let doubles: Float64Array = (0..20_000).map(|row| (row % 7 > 0).then(|| next(row))).collect();
    let floats: Float32Array = doubles.unary(|value| value as f32);
    let table = table(vec![Arc::new(doubles), Arc::new(floats)], true);
    let properties =
        WriterProperties::builder().set_dictionary_enabled(false).set_encoding(Encoding::ALP);
    assert_reads(
        engine().read([&write(&table, properties.set_data_page_row_count_limit(1500))]),
        &table,
    );
}

fn dictionary_of(batch: &pagelift::DeviceBatch) -> Vec<String> {
    let array = batch.columns()[0].children()[0].to_host().unwrap();
    array.as_string::<i32>().iter().map(|value| value.unwrap().to_owned()).collect()
}

#[test]
fn a_dictionary_has_each_value_once_in_the_order_of_first_use() {
    let array: DictionaryArray<Int8Type> =
        ["b", "a", "b", "", "a"].into_iter().cycle().take(3000).collect();
    let table = table(vec![Arc::new(array)], false);
    for is_stored in [true, false] {
        let file = write(&table, WriterProperties::builder().set_dictionary_enabled(is_stored));
        assert_eq!(dictionary_of(&engine().read([&file]).read_all().unwrap()[0]), ["b", "a", ""]);
    }
}

#[test]
fn a_batch_with_more_values_than_keys_is_cut() {
    let part = |first: i32| {
        let values: Vec<_> = (first..first + 100).map(|value| value.to_string()).collect();
        table(
            vec![Arc::new(
                values.iter().map(String::as_str).collect::<DictionaryArray<Int8Type>>(),
            )],
            false,
        )
    };
    let mut writer =
        parquet::arrow::ArrowWriter::try_new(Vec::new(), part(0).schema(), None).unwrap();
    [0, 100].into_iter().for_each(|first| writer.write(&part(first)).unwrap());
    let file = crate::support::files::save(&writer.into_inner().unwrap());
    let batches = builder().build().unwrap().read([&file]).read_all().unwrap();
    assert_eq!(
        batches.iter().map(|batch| batch.to_host().unwrap()).collect::<Vec<_>>(),
        [part(0), part(100)]
    );
}
