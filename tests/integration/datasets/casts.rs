//! Each cast gives the very same number, or fails; exact decimal arithmetic says which.

use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::{DataType, Float64Type};
use arrow::util::display::array_value_to_string;
use bigdecimal::BigDecimal;
use pagelift::{Error, Input};

use super::support::{assert_refused, cast, file, numbers, read, rows, schema};
use crate::support::engines;
use crate::support::files::{encode_ipc, named};

const TYPES: [&str; 18] = [
    "Int8",
    "Int16",
    "Int32",
    "Int64",
    "UInt8",
    "UInt16",
    "UInt32",
    "UInt64",
    "Float16",
    "Float32",
    "Float64",
    "Decimal32(9, 2)",
    "Decimal64(18, 0)",
    "Decimal128(5, 4)",
    "Decimal128(38, 10)",
    "Decimal256(76, 0)",
    "Decimal256(76, 30)",
    "Decimal128(20, 0)",
];

fn samples() -> Vec<BigDecimal> {
    let powers = [7, 8, 15, 24, 31, 32, 53, 63, 64, 127, 200];
    let edges =
        powers.map(|bits| BigDecimal::from(bigdecimal::num_bigint::BigInt::from(1) << bits));
    let others = ["0", "1", "0.5", "0.0625", "9.9999", "9999999.99", "1e7", "1e18", "3e40", "1e75"];
    let near = edges.into_iter().flat_map(|edge| [&edge - 1, &edge + 1, edge]);
    near.chain(others.map(|text| text.parse().unwrap()))
        .flat_map(|value| [-&value, value])
        .collect()
}

fn exact(array: &ArrayRef) -> Option<BigDecimal> {
    if array.data_type().is_floating() {
        return cast(array, &DataType::Float64)
            .as_primitive::<Float64Type>()
            .value(0)
            .try_into()
            .ok();
    }
    array_value_to_string(array, 0).ok()?.parse().ok()
}

/// The array of this very value, if the type has it.
fn holding(value: &BigDecimal, data_type: &DataType) -> Option<ArrayRef> {
    let text = StringArray::from(vec![value.normalized().to_plain_string()]);
    let array = arrow::compute::cast(&text, data_type).ok().filter(|array| array.is_valid(0))?;
    (exact(&array)? == *value).then_some(array)
}

#[test]
fn numbers_keep_their_values_or_are_refused() {
    let (engines, samples) = (engines(), samples());
    for (from, to) in TYPES.iter().flat_map(|from| TYPES.map(|to| (*from, to))) {
        let [own, wanted] = [from, to].map(|name| name.parse::<DataType>().unwrap());
        let has_fraction = own.is_decimal() && !from.ends_with(" 0)");
        let may_round = wanted.is_floating() && (has_fraction || own == DataType::Float64);
        if may_round || wanted == DataType::Float16 || (own.is_floating() && wanted.is_decimal()) {
            continue;
        }
        let pairs = samples
            .iter()
            .filter_map(|value| Some((holding(value, &own)?, holding(value, &wanted))));
        let (fits, misfits): (Vec<_>, Vec<_>) = pairs.partition(|(_, cast)| cast.is_some());
        let (stored, expected): (Vec<&dyn Array>, Vec<&dyn Array>) =
            fits.iter().map(|(own, cast)| (&**own, &**cast.as_ref().unwrap())).unzip();
        let [stored, expected] =
            [stored, expected].map(|parts| arrow::compute::concat(&parts).unwrap());
        for engine in &engines {
            // Nothing is fused into the decoding of an IPC file.
            let read_as = |array: &ArrayRef| {
                let bytes = encode_ipc(&[named([("x", array.clone())])], None, false);
                engine.read([Input::bytes("a", bytes)]).read_schema(schema(&[("x", to)]))
            };
            assert_eq!(read(read_as(&stored)).column(0), &expected, "{from} as {to}");
            let from_parquet = engine.read([file("a", [("x", stored.clone())])]);
            assert_eq!(read(from_parquet.read_schema(schema(&[("x", to)]))).column(0), &expected);
            for (value, _) in misfits.iter().take(8) {
                let result = read_as(value).read_all();
                assert!(matches!(result, Err(Error::DoesNotFit { .. })), "{value:?} as {to}");
            }
        }
    }
}

#[test]
fn only_doubles_and_fractions_are_rounded() {
    let doubles =
        |values: &[f64]| file("a", [("x", Arc::new(Float64Array::from(values.to_vec())) as _)]);
    let texts = StringArray::from(vec!["0.10", "-123456789012345678901234567890123456789012.34"]);
    let decimals = file("a", [("x", cast(&texts, &DataType::Decimal256(50, 2)))]);
    for engine in engines() {
        let read_as = |input: Input, to| engine.read([input]).read_schema(schema(&[("x", to)]));
        let odd = doubles(&[0.1, f64::NAN, f64::NEG_INFINITY, 1e-60]);
        assert_eq!(rows(read_as(odd, "Float32")), ["0.1", "NaN", "-inf", "0.0"]);
        assert_refused(read_as(doubles(&[1.0, 1e39]), "Float32"), &["1e39", "Float32"]);
        assert_refused(read_as(doubles(&[f64::NAN]), "Int64"), &["NaN", "Int64"]);
        assert_eq!(rows(read_as(decimals.clone(), "Float64")), ["0.1", "-1.2345678901234568e41"]);
    }
}

#[test]
fn times_change_their_unit_without_loss() {
    for engine in engines() {
        let read_as = |values: &[i64], from, to| {
            engine
                .read([file("a", [("x", numbers(values, from))])])
                .read_schema(schema(&[("x", to)]))
        };
        for (value, from, to, expected) in [
            (-3, "Date32", "Timestamp(ns)", -3 * 86_400_000_000_000),
            (-86_400_000, "Timestamp(ms)", "Date32", -1),
            (-5000, "Timestamp(ms)", "Timestamp(s, \"Asia/Tokyo\")", -5),
            (7, "Time32(s)", "Time64(ns)", 7_000_000_000),
            (7, "Duration(ms)", "Duration(µs)", 7000),
            (7, "Int32", "Timestamp(µs)", 7),
        ] {
            let cast = cast(read(read_as(&[value], from, to)).column(0), &DataType::Int64);
            assert_eq!(cast.as_ref(), &Int64Array::from(vec![expected]), "{from} as {to}");
        }
        assert_refused(read_as(&[1001], "Timestamp(ms)", "Timestamp(s)"), &["00:00:01.001"]);
        let year_9999 = read_as(&[253_402_214_400_000], "Timestamp(ms)", "Timestamp(ns)");
        assert_refused(year_9999, &["9999-12-31", "read_schema"]);
        assert_refused(read_as(&[1], "Date32", "Duration(s)"), &["cannot be read as"]);
    }
}
