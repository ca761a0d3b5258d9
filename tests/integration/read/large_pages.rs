//! Pages that many thread blocks share: deltas, prefixes, long strings and the levels of nulls.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, FixedSizeBinaryArray, Int32Array, Int64Array, StringArray, StringViewArray,
};
use fastrand::Rng;
use parquet::basic::Encoding;
use parquet::file::properties::{WriterProperties, WriterVersion};

use crate::support::files::{assert_reads, table, write};
use crate::support::{engine, seed};

const ROWS: usize = 70_001;

fn check(columns: Vec<ArrayRef>, encoding: Encoding, version: WriterVersion) {
    let expected = table(columns, true);
    let properties = WriterProperties::builder()
        .set_dictionary_enabled(false)
        .set_encoding(encoding)
        .set_writer_version(version)
        .set_data_page_size_limit(8 << 20)
        .set_data_page_row_count_limit(usize::MAX);
    let file = write(&expected, properties);
    assert_reads(engine().read([&file]), &expected);
    assert_reads(engine().read([&file]).offset(66_000).limit(700), &expected.slice(66_000, 700));
}

#[test]
fn deltas_of_regular_and_irregular_widths() {
    let mut rng = Rng::with_seed(seed());
    // Zeros read as valid blocks from any byte, which misleads the search for the true ones.
    let mostly_zeros = Int64Array::from_iter_values(
        (0..ROWS).map(|_| i64::from(rng.u8(..) == 0) << rng.u32(..60)),
    );
    let any_widths = (0..ROWS).map(|row| (row % 97 > 0).then(|| rng.i32(..) >> (row / 300 % 32)));
    let columns: Vec<ArrayRef> = vec![
        Arc::new(Int32Array::from_iter(any_widths)),
        Arc::new(mostly_zeros),
        Arc::new(Int64Array::from_iter_values(0..ROWS as i64)),
        Arc::new(Int64Array::from_iter_values((0..ROWS).map(|_| rng.i64(..)))),
    ];
    check(columns, Encoding::DELTA_BINARY_PACKED, WriterVersion::PARQUET_1_0);
}

#[test]
fn very_long_strings_among_short_ones() {
    let mut rng = Rng::with_seed(seed());
    // One tile has more of them than its warp can leave to the thread block.
    let is_long = |row: usize| (1_100..1_107).contains(&row) || row % 30_000 == 77;
    let mut text = |row: usize| {
        let accents = if is_long(row) { 33_000 + row % 7 } else { 0 };
        "é".repeat(accents) + &"z".repeat(rng.usize(..2 * accents + 9))
    };
    let rows: Vec<_> = (0..ROWS).map(|row| (row % 13 > 0).then(|| text(row))).collect();
    let columns: Vec<ArrayRef> =
        vec![Arc::new(StringArray::from_iter(&rows)), Arc::new(StringViewArray::from_iter(&rows))];
    check(columns.clone(), Encoding::PLAIN, WriterVersion::PARQUET_1_0);
    check(columns, Encoding::DELTA_BYTE_ARRAY, WriterVersion::PARQUET_2_0);
}

#[test]
fn prefixes_that_reach_far_back() {
    let keys = || (0..ROWS).map(|row| (row % 1001 > 0).then(|| format!("key/{:05}", row / 3)));
    let fixed = FixedSizeBinaryArray::try_from_sparse_iter_with_size(keys(), 9).unwrap();
    let strings: ArrayRef = Arc::new(StringArray::from_iter(keys()));
    check(
        vec![strings.clone(), Arc::new(fixed)],
        Encoding::DELTA_BYTE_ARRAY,
        WriterVersion::PARQUET_2_0,
    );
    check(vec![strings], Encoding::DELTA_LENGTH_BYTE_ARRAY, WriterVersion::PARQUET_1_0);
}
