//! Bounds, counts and bloom filters, against those that the `parquet` crate writes.

use std::fs::File;
use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::DataType;
use fastrand::Rng;
use parquet::bloom_filter::Sbbf;
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::properties::WriterProperties;

use super::support::{metadata, written};
use crate::datasets::support::cast;
use crate::support::files::{column, flat_types, named, write};
use crate::support::{engine, engines, seed};

/// The least and the greatest value, and whether each is exact.
type Bounds = Option<([Vec<u8>; 2], [bool; 2])>;

fn bounds(path: &std::path::Path) -> (Bounds, Option<u64>) {
    let metadata = metadata(path);
    let statistics = metadata.row_group(0).column(0).statistics().unwrap();
    let both = statistics.min_bytes_opt().zip(statistics.max_bytes_opt());
    let are_exact = [statistics.min_is_exact(), statistics.max_is_exact()];
    (both.map(|(min, max)| ([min.into(), max.into()], are_exact)), statistics.null_count_opt())
}

/// With several pages, on both devices.
fn our_bounds(values: ArrayRef) -> (Bounds, Option<u64>) {
    let (rows, table) = (values.len() as u64 / 3 + 1, named([("x", values)]));
    let [device, host] =
        engines().map(|engine| bounds(&written(&engine, &table, |write| write.page_rows(rows))));
    assert_eq!(device, host, "{}", table.column(0).data_type());
    device
}

#[track_caller]
fn assert_like_the_crates(values: ArrayRef) {
    let theirs = bounds(&write(&named([("x", values.clone())]), WriterProperties::builder()));
    assert_eq!(our_bounds(values.clone()), theirs, "{}", values.data_type());
}

#[test]
fn numbers_decimals_and_strings() {
    let rng = &mut Rng::with_seed(seed());
    let is_stored_alike = |own: &DataType| {
        own.is_integer()
            || own.is_decimal()
            || own.is_string()
            || own.is_binary() && own.primitive_width().is_none()
    };
    for data_type in flat_types()
        .iter()
        .filter(|own| is_stored_alike(own) && **own != DataType::FixedSizeBinary(100))
    {
        for _ in 0..4 {
            assert_like_the_crates(column(data_type, 90, true, rng));
        }
    }
    assert_like_the_crates(Arc::new(UInt32Array::from(vec![1, u32::MAX, 1 << 31, 7])));
    assert_like_the_crates(Arc::new(UInt64Array::from(vec![u64::MAX, 3, 1 << 63])));
    assert_like_the_crates(Arc::new(BooleanArray::from(vec![None, Some(true)])));
}

#[test]
fn long_strings_are_cut_between_characters_and_rounded_outward() {
    let texts = [
        ["a".repeat(64), "b".repeat(65)],
        ["é".repeat(40), format!("z{}", "€".repeat(30))],
        [format!("{}b", "a".repeat(200)), format!("{}c", "a".repeat(200))],
        [String::new(), format!("x{}", "\u{7f}".repeat(100))],
    ];
    for both in texts {
        assert_like_the_crates(Arc::new(StringArray::from_iter_values(both)));
    }
    let long = [&[3][..], &[255; 99]].concat();
    let (bounds, _) = our_bounds(Arc::new(BinaryArray::from_iter_values([&long])));
    assert_eq!(bounds, Some(([long[..64].into(), vec![4]], [false; 2])));
    // Nothing of 64 bytes is above these.
    assert_eq!(our_bounds(Arc::new(BinaryArray::from_iter_values([[255; 99]]))).0, None);
}

/// The kernels compare a small dictionary's entries in place of the values, and only those that the
/// page uses.
#[test]
fn each_page_of_indices_has_the_bounds_of_its_own_values() {
    let mut rng = Rng::with_seed(seed());
    for kinds in [3, 1500] {
        let word = |row: usize| format!("{} word {}", [5, 9, 1][row / 4096], rng.u32(..kinds));
        let words = Vec::from_iter((0..3 * 4096).map(word));
        let plain: ArrayRef = Arc::new(StringArray::from_iter_values(&words));
        let keyed = DataType::Dictionary(DataType::Int16.into(), DataType::Utf8.into());
        for values in [cast(&plain, &keyed), plain] {
            let path = written(&engine(), &named([("x", values)]), |write| write.page_rows(4096));
            let metadata = metadata(&path);
            assert!(metadata.row_group(0).column(0).dictionary_page_offset().is_some());
            let indexes = metadata.page_index_for_row_group(0);
            let Some(ColumnIndexMetaData::BYTE_ARRAY(index)) = indexes.column_index(0) else {
                panic!("there is no index of byte arrays")
            };
            for (page, own) in words.chunks(4096).enumerate() {
                assert_eq!(index.min_value(page), own.iter().min().map(String::as_bytes));
                assert_eq!(index.max_value(page), own.iter().max().map(String::as_bytes));
            }
        }
    }
}

#[test]
fn floats_leave_out_nan_and_sign_their_zeros() {
    const NAN: f64 = f64::NAN;
    let cases: [(&[f64], _); 6] = [
        (&[NAN, 2.0, -NAN, -1.5, NAN, NAN], Some([-1.5, 2.0])),
        (&[0.0, 0.0, 0.0], Some([-0.0, 0.0])),
        (&[-0.0, -0.0], Some([-0.0, 0.0])),
        (&[-3.0, -0.0, -7.0], Some([-7.0, 0.0])),
        (&[f64::INFINITY, 0.0, f64::NEG_INFINITY], Some([f64::NEG_INFINITY, f64::INFINITY])),
        (&[NAN, -NAN], None),
    ];
    for data_type in [DataType::Float16, DataType::Float32, DataType::Float64] {
        let array = |values: &[f64]| cast(&Float64Array::from(values.to_vec()), &data_type);
        let bytes = |value| array(&[value]).to_data().buffer::<u8>(0).to_vec();
        for (values, expected) in cases {
            let expected = expected.map(|both| (both.map(bytes), [true; 2]));
            assert_eq!(our_bounds(array(values)), (expected, Some(0)), "{data_type} {values:?}");
        }
    }
}

#[test]
fn nan_and_nulls_are_counted_on_pages_that_have_nothing_else() {
    let values = [Some(f64::NAN), Some(f64::NAN), None, None, Some(f64::NAN), Some(1.0)];
    let table = named([("x", Arc::new(Float64Array::from(values.to_vec())) as _)]);
    for engine in engines() {
        let metadata = metadata(&written(&engine, &table, |write| write.page_rows(2)));
        let statistics = metadata.row_group(0).column(0).statistics().unwrap();
        assert_eq!([statistics.nan_count_opt(), statistics.null_count_opt()], [Some(3), Some(2)]);
    }
}

/// A column index cannot say that a page has NaN, so a reader would lose those rows.
#[test]
fn a_chunk_with_nan_has_no_column_index() {
    let floats = |last| Arc::new(Float32Array::from(vec![1.0, 2.0, 3.0, last])) as ArrayRef;
    let table = named([("with", floats(f32::NAN)), ("without", floats(4.0))]);
    for engine in engines() {
        let metadata = metadata(&written(&engine, &table, |write| write.page_rows(2)));
        let chunks = metadata.row_group(0).columns().iter();
        assert!(chunks.map(|chunk| chunk.column_index_offset().is_some()).eq([false, true]));
    }
}

#[test]
fn bloom_filters_hold_every_value_and_few_others() {
    let numbers = Int64Array::from_iter_values((0..3000).map(|row| row * 2));
    let table =
        named([("n", cast(&numbers, &DataType::Int32)), ("s", cast(&numbers, &DataType::Utf8))]);
    for engine in engines() {
        let path =
            written(&engine, &table, |write| write.bloom_filter("n", 0.01).bloom_filter("s", 0.01));
        let (metadata, file) = (metadata(&path), File::open(&path).unwrap());
        let [of_numbers, of_strings] = [0, 1].map(|column| {
            Sbbf::read_from_column_chunk(metadata.row_group(0).column(column), &file)
                .unwrap()
                .unwrap()
        });
        let passed = |start: i32| {
            let values = (start..6000).step_by(2);
            let strings =
                values.clone().filter(|value| of_strings.check(value.to_string().as_str())).count();
            [values.filter(|value| of_numbers.check(value)).count(), strings]
        };
        assert_eq!(passed(0), [3000; 2]);
        assert!(passed(1).iter().all(|&count| count < 90), "{:?}", passed(1));
    }
}
