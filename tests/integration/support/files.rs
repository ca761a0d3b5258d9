//! Generated tables, files of them, and comparisons of what is read back.

use std::path::Path;
use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::compute::{cast, concat_batches, take};
use arrow::datatypes::{DataType, IntervalUnit, Schema, TimeUnit, i256};
use arrow::ipc::CompressionType;
use arrow::ipc::writer::{DictionaryHandling, FileWriter, IpcWriteOptions, StreamWriter};
use fastrand::Rng;
use pagelift::{DeviceBatch, Error, ReadBuilder};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ArrowWriter, add_encoded_arrow_schema_to_metadata};
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};
use tempfile::{NamedTempFile, TempPath};

/// Every kind that Parquet stores in one column.
pub fn flat_types() -> Vec<DataType> {
    use DataType::*;
    let dictionary = |key, value| Dictionary(Box::new(key), Box::new(value));
    let mut types = vec![
        Null, Boolean, Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64, Float16, Float32,
        Float64,
    ];
    types.extend([
        Date32,
        Date64,
        Time32(TimeUnit::Second),
        Time64(TimeUnit::Nanosecond),
        Duration(TimeUnit::Millisecond),
    ]);
    types.extend([
        Timestamp(TimeUnit::Second, None),
        Timestamp(TimeUnit::Microsecond, Some("+02:00".into())),
    ]);
    types.extend([Interval(IntervalUnit::YearMonth), Interval(IntervalUnit::DayTime)]);
    types.extend([
        Decimal32(7, 2),
        Decimal64(8, 0),
        Decimal64(17, 3),
        Decimal128(5, 1),
        Decimal128(15, 2),
        Decimal128(19, 2),
    ]);
    types.extend([
        Decimal128(38, 9),
        Decimal256(12, 1),
        Decimal256(70, 9),
        FixedSizeBinary(1),
        FixedSizeBinary(5),
        FixedSizeBinary(100),
    ]);
    types.extend([Utf8, LargeUtf8, Utf8View, Binary, LargeBinary, BinaryView]);
    types.extend([
        dictionary(Int32, Utf8),
        dictionary(Int8, LargeUtf8),
        dictionary(UInt16, Int64),
        dictionary(Int64, Decimal128(9, 2)),
    ]);
    types
}

fn strings(rows: usize, rng: &mut Rng) -> ArrayRef {
    let (longest, mut previous) = ([1, 12, 40, 300][rng.usize(..4)], String::new());
    let is_ascii = rng.bool();
    let next = |_| {
        let kept = previous.chars().take(rng.usize(..=longest)).collect::<String>();
        let length = if rng.u16(..2000) == 0 { 20_000 } else { rng.usize(..=longest) };
        previous =
            kept.chars()
                .chain((0..length).map(|_| {
                    if is_ascii || rng.u8(..8) > 0 { rng.lowercase() } else { rng.char(..) }
                }))
                .collect();
        previous.clone()
    };
    Arc::new(StringArray::from_iter_values((0..rows).map(next)))
}

/// Values from all over the type's range.
fn values(data_type: &DataType, rows: usize, rng: &mut Rng) -> ArrayRef {
    let decimals = |digits: u8, rng: &mut Rng| {
        let limit = 10i128.pow(digits.min(37).into());
        (0..rows).map(|_| rng.i128(1 - limit..limit) >> rng.u8(..20)).collect::<Vec<_>>()
    };
    let bytes: Buffer = match data_type {
        DataType::Null => return Arc::new(NullArray::new(rows)),
        DataType::Boolean => {
            return Arc::new(BooleanArray::new(
                BooleanBuffer::collect_bool(rows, |_| rng.bool()),
                None,
            ));
        }
        DataType::Decimal32(digits, _) => {
            decimals(*digits, rng).into_iter().map(|value| value as i32).collect()
        }
        DataType::Decimal64(digits, _) => {
            decimals(*digits, rng).into_iter().map(|value| value as i64).collect()
        }
        DataType::Decimal128(digits, _) => decimals(*digits, rng).into_iter().collect(),
        DataType::Decimal256(digits, _) => {
            decimals(*digits, rng).into_iter().map(i256::from_i128).collect()
        }
        DataType::Date64 => (0..rows).map(|_| rng.i64(-99_999..99_999) * 86_400_000).collect(),
        DataType::FixedSizeBinary(width) => {
            (0..rows * *width as usize).map(|_| rng.u8(..)).collect()
        }
        _ => match data_type.primitive_width() {
            // The mask gives deltas of every width.
            Some(_) => {
                let mask = u64::MAX >> rng.u8(..64);
                (0..rows).map(|_| rng.u64(..) & mask).collect()
            }
            None => {
                return cast(&cast(&strings(rows, rng), &DataType::LargeUtf8).unwrap(), data_type)
                    .unwrap();
            }
        },
    };
    make_array(ArrayData::builder(data_type.clone()).len(rows).add_buffer(bytes).build().unwrap())
}

/// A column with runs, repeats and, if it is nullable, a random share of nulls.
pub fn column(data_type: &DataType, rows: usize, is_nullable: bool, rng: &mut Rng) -> ArrayRef {
    let (value_type, most) = match data_type {
        DataType::Dictionary(_, values) => (&**values, 100),
        other => (other, rows.max(1)),
    };
    let distinct = [1, 2, 50, most, most][rng.usize(..5)].min(most);
    let (run_odds, null_share) =
        ([1, 1, 30][rng.usize(..3)], [0.0, 0.01, 0.5, 0.99, 1.0][rng.usize(..5)]);
    let mut index = 0;
    let mut next = |row: usize| {
        if rng.u32(..run_odds) == 0 {
            index = if distinct == rows { row } else { rng.usize(..distinct) } as u32;
        }
        index
    };
    let indices = (0..rows).map(&mut next).collect();
    let nulls =
        is_nullable.then(|| NullBuffer::from_iter((0..rows).map(|_| rng.f64() >= null_share)));
    cast(
        &take(&values(value_type, distinct, rng), &UInt32Array::new(indices, nulls), None).unwrap(),
        data_type,
    )
    .unwrap()
}

pub fn table(columns: Vec<ArrayRef>, is_nullable: bool) -> RecordBatch {
    let named = |(index, column): (usize, ArrayRef)| {
        (format!("c{index}"), column.clone(), is_nullable || column.data_type().is_null())
    };
    RecordBatch::try_from_iter_with_nullable(columns.into_iter().enumerate().map(named)).unwrap()
}

pub fn named<'a>(columns: impl IntoIterator<Item = (&'a str, ArrayRef)>) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable(
        columns.into_iter().map(|(name, column)| (name, column, true)),
    )
    .unwrap()
}

pub fn save(bytes: &[u8]) -> TempPath {
    let path = NamedTempFile::with_suffix(" with spaces.parquet").unwrap().into_temp_path();
    std::fs::write(&path, bytes).unwrap();
    path
}

pub fn write(table: &RecordBatch, properties: WriterPropertiesBuilder) -> TempPath {
    let mut writer =
        ArrowWriter::try_new(Vec::new(), table.schema(), Some(properties.build())).unwrap();
    writer.write(table).unwrap();
    save(&writer.into_inner().unwrap())
}

pub fn encode_ipc(
    batches: &[RecordBatch],
    codec: Option<CompressionType>,
    is_stream: bool,
) -> Vec<u8> {
    let options = IpcWriteOptions::default()
        .try_with_compression(codec)
        .unwrap()
        .with_dictionary_handling(DictionaryHandling::Delta);
    let (mut bytes, schema) = (Vec::new(), batches[0].schema());
    if is_stream {
        let mut writer = StreamWriter::try_new_with_options(&mut bytes, &schema, options).unwrap();
        batches
            .iter()
            .try_for_each(|batch| writer.write(batch))
            .and_then(|()| writer.finish())
            .unwrap();
    } else {
        let mut writer = FileWriter::try_new_with_options(&mut bytes, &schema, options).unwrap();
        batches
            .iter()
            .try_for_each(|batch| writer.write(batch))
            .and_then(|()| writer.finish())
            .unwrap();
    }
    bytes
}

/// With `claimed` as its stored Arrow schema, or with none if that is empty.
pub fn write_as(table: &RecordBatch, claimed: &Schema) -> TempPath {
    let mut properties = WriterProperties::default();
    if !claimed.fields().is_empty() {
        add_encoded_arrow_schema_to_metadata(claimed, &mut properties);
    }
    let options =
        ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
    let mut writer =
        ArrowWriter::try_new_with_options(Vec::new(), table.schema(), options).unwrap();
    writer.write(table).unwrap();
    save(&writer.into_inner().unwrap())
}

/// The `parquet` crate's own reading, with none of our code in between.
pub fn reference(path: &Path) -> RecordBatch {
    reference_with(path, |builder| builder)
}

type ReferenceBuilder = ParquetRecordBatchReaderBuilder<std::fs::File>;

pub fn reference_with(
    path: &Path,
    change: impl FnOnce(ReferenceBuilder) -> ReferenceBuilder,
) -> RecordBatch {
    let reader = change(ReferenceBuilder::try_new(std::fs::File::open(path).unwrap()).unwrap())
        .build()
        .unwrap();
    let schema = reader.schema();
    concat_batches(&schema, &reader.map(Result::unwrap).collect::<Vec<_>>()).unwrap()
}

pub trait UnitRows {
    /// Decodes no more rows at once, so that small files have their row groups and pages cut.
    fn unit_rows(self, rows: usize) -> Self;
}

impl UnitRows for ReadBuilder {
    fn unit_rows(self, rows: usize) -> Self {
        pagelift::internal::with_unit_bytes(self.batch_rows(rows), 0)
    }
}

/// A read of any bytes gives valid Arrow, or an error that blames the file. Says which.
#[track_caller]
pub fn assert_survives(read: ReadBuilder) -> bool {
    let check = |batch: pagelift::Result<DeviceBatch>| {
        batch?.columns().iter().for_each(|column| drop(column.to_host().unwrap()));
        Ok(())
    };
    // A damaged file may declare any number of rows, and hold them too.
    match read.read_ahead(1).build().and_then(|reader| reader.take(40).try_for_each(check)) {
        Err(error @ (Error::Device(_) | Error::Internal(_))) => panic!("{error}"),
        result => result.is_ok(),
    }
}

/// The batches are `expected`, in order, with its types and exact null counts.
#[track_caller]
pub fn assert_batches(batches: &[DeviceBatch], expected: &RecordBatch) {
    let mut row = 0;
    for batch in batches {
        let (host, wanted) = (batch.to_host().unwrap(), expected.slice(row, batch.num_rows()));
        assert_eq!(host.schema().fields(), wanted.schema().fields());
        for (index, (ours, theirs)) in host.columns().iter().zip(wanted.columns()).enumerate() {
            let first =
                || (0..ours.len()).find(|&row| *ours.slice(row, 1) != *theirs.slice(row, 1));
            assert!(
                ours == theirs,
                "column {index} of type {} differs at row {row} + {:?}",
                ours.data_type(),
                first()
            );
            let nulls =
                if theirs.data_type().is_null() { theirs.len() } else { theirs.null_count() };
            assert_eq!(batch.columns()[index].null_count(), nulls);
        }
        row += batch.num_rows();
    }
    assert_eq!(row, expected.num_rows());
}

#[track_caller]
pub fn assert_reads(read: ReadBuilder, expected: &RecordBatch) {
    assert_batches(&read.read_all().unwrap(), expected);
}
