//! What the text of a filter means.

use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::Int64Type;
use pagelift::{Error, Filter, Literal};
use tempfile::TempPath;

use crate::support::engines;
use crate::support::files::{named, write};

/// Five rows, of which the last is null.
fn sample() -> TempPath {
    fn with_null<T>(values: [T; 4]) -> Vec<Option<T>> {
        values.into_iter().map(Some).chain([None]).collect()
    }
    let uuids = with_null(
        [0u128, 1, 0x123e4567_e89b_12d3_a456_426614174000, u128::MAX].map(u128::to_be_bytes),
    );
    let columns: [(_, ArrayRef); _] = [
        ("i", Arc::new(Int8Array::from(with_null([-128, 0, 23, 127])))),
        ("u", Arc::new(UInt64Array::from(with_null([0, 1, 1 << 63, u64::MAX])))),
        (
            "d",
            Arc::new(
                Decimal128Array::from(with_null([-5, 0, 5, 2400]))
                    .with_precision_and_scale(20, 2)
                    .unwrap(),
            ),
        ),
        ("f", Arc::new(Float32Array::from(with_null([-f32::NAN, -0.0, 0.1, f32::INFINITY])))),
        ("s", Arc::new(StringArray::from(with_null(["", "50%", "it's", "é"])))),
        ("b", Arc::new(BooleanArray::from(with_null([false, true, true, false])))),
        ("day", Arc::new(Date32Array::from(with_null([-1, 0, 8766, 8767])))),
        (
            "at",
            Arc::new(
                TimestampMillisecondArray::from(with_null([-7_200_000, 0, 1, 1000]))
                    .with_timezone("+02:00"),
            ),
        ),
        (
            "time",
            Arc::new(Time64MicrosecondArray::from(with_null([0, 1, 3_600_000_000, 3_600_000_001]))),
        ),
        ("months", Arc::new(IntervalYearMonthArray::from(with_null([0, 3, 12, 14])))),
        (
            "id",
            Arc::new(
                FixedSizeBinaryArray::try_from_sparse_iter_with_size(uuids.into_iter(), 16)
                    .unwrap(),
            ),
        ),
        ("my col", Arc::new(Int8Array::from(with_null([0, 0, 24, 0])))),
        (
            "list",
            Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(with_null([[Some(1)]; 4]))),
        ),
    ];
    // Small row groups give statistics every chance to mislead.
    write(
        &named(columns),
        parquet::file::properties::WriterProperties::builder()
            .set_max_row_group_row_count(Some(2))
            .set_bloom_filter_enabled(true),
    )
}

#[test]
fn each_condition_keeps_its_rows() {
    let file = sample();
    for (sql, rows) in [
        ("i < 23", "01"),
        ("23 >= i", "012"),
        ("i != 0", "023"),
        ("i < 23.5", "012"),
        ("i = 23.0", "2"),
        ("i = 23.5", ""),
        ("i <> 23.5", "0123"),
        ("i > -0.5", "123"),
        ("i < 1000", "0123"),
        ("i >= -1e999999999", "0123"),
        ("i > 1e-999999999", "23"),
        ("i <= -128", "0"),
        ("i > 127", ""),
        ("i = '23'", "2"),
        ("i < \"my col\"", "02"),
        ("`my col` = 24", "2"),
        ("u > 9223372036854775807", "23"),
        ("u > -1", "0123"),
        ("u IN (18446744073709551615, 18446744073709551616)", "3"),
        ("d < 24", "012"),
        ("d = -.05", "0"),
        ("d BETWEEN -0.049 AND 0.051", "12"),
        ("d NOT BETWEEN 0 AND 1", "03"),
        ("d = 2.4e1", "3"),
        ("f = 0", "1"),
        ("f < 0", ""),
        ("f = 0.1", "2"),
        ("f > 1e300", "03"),
        ("f < 1e300", "12"),
        ("f > -1e300", "0123"),
        ("f = 'NaN'", "0"),
        ("f > 'inf'", "0"),
        ("f = 0.1::double", ""),
        ("f = CAST(0.1 AS REAL)", "2"),
        ("f > DOUBLE '0.1'", "023"),
        ("d = CAST(0.045 AS DECIMAL(5, 2))", "2"),
        ("i = '23'::int", "2"),
        ("s = ''", "0"),
        ("s > 'z'", "3"),
        ("s = 'it''s'", "2"),
        ("s LIKE 'it%'", "2"),
        ("s like '50\\%'", "1"),
        ("s LIKE '50!%%' ESCAPE '!'", "1"),
        ("s NOT LIKE 'é%'", "012"),
        ("s LIKE '%'", "0123"),
        ("STARTS_WITH(s, '50%')", "1"),
        ("s LIKE '%s'", "2"),
        ("s LIKE '%\\%'", "1"),
        ("s LIKE '_'", "3"),
        ("s NOT LIKE 'i%_s'", "013"),
        ("ends_with(s, '%') OR contains(s, 'it')", "12"),
        ("1 = 1 AND 'a' < 'b' AND 2 IN (1, 2.0) AND NULL IS NULL", "01234"),
        ("1 = 0 OR i = 0 OR DATE '2024-01-05' > '2024-10-01'", "1"),
        ("NULL OR NOT NULL OR 1 NOT IN (2, NULL) OR NOT 1 = NULL", ""),
        ("s = X'c3a9'", "3"),
        ("b", "12"),
        ("NOT b", "03"),
        ("b = FALSE", "03"),
        ("b IS NOT TRUE", "034"),
        ("true", "01234"),
        ("false OR b", "12"),
        ("day = DATE '1994-01-01'", "2"),
        ("day < '1970-01-01'", "0"),
        ("day > '1994-01-01 12:00:00'", "3"),
        ("day = '1994-01-01'::date", "2"),
        ("at = '1970-01-01 00:00:00'", "0"),
        ("at = TIMESTAMP '1970-01-01T00:00:00Z'", "1"),
        ("day = CAST('1994-01-01 12:00:00' AS DATE)", "2"),
        ("at = DATE '1970-01-01 05:00:00'", "0"),
        ("at = TIMESTAMP '1970-01-01 02:00:00'", "1"),
        ("at > '1970-01-01T02:00:00.0005'", "23"),
        ("time > TIME '01:00:00'", "3"),
        ("months = INTERVAL '1' YEAR", "2"),
        ("months > INTERVAL '3 months'", "23"),
        ("id = '123e4567-e89b-12d3-a456-426614174000'", "2"),
        ("i IS NULL", "4"),
        ("list IS NOT NULL", "0123"),
        ("i = NULL", ""),
        ("NOT (i = NULL)", ""),
        ("i IN (0, NULL)", "1"),
        ("i NOT IN (0, NULL)", ""),
        ("i NOT IN (0, 23)", "03"),
        ("NOT (i > 0 AND s > 'a')", "01"),
        ("i = 0 or i is null", "14"),
    ] {
        for engine in engines() {
            let read =
                engine.read([&file]).columns([""; 0]).row_index("row").filter(sql.parse().unwrap());
            let batches = read.read_all().unwrap_or_else(|error| panic!("{sql}: {error}"));
            let kept = batches.iter().flat_map(|batch| {
                batch.to_host().unwrap()["row"].as_primitive::<Int64Type>().values().to_vec()
            });
            assert_eq!(
                kept.map(|row| row.to_string()).collect::<String>(),
                rows,
                "{sql} on {}",
                engine.device()
            );
        }
    }
}

#[test]
fn literals_without_a_zone_take_the_columns_and_unrounded_ones_keep_their_digits() {
    let file = sample();
    let time = |zone| {
        let array = TimestampSecondArray::from(vec![0]).with_timezone_opt::<&str>(zone);
        Literal::from_array(&array, 0).unwrap()
    };
    for (filter, rows) in [
        (Filter::column("at").gt(time(None)), 3),
        (Filter::column("at").gt(time(Some("-05:00"))), 2),
        (Filter::column("f").eq(0.1), 1),
        (Filter::column("f").eq(Literal::from(0.1).unrounded()), 0),
    ] {
        for engine in engines() {
            let batches = engine.read([&file]).filter(filter.clone()).read_all().unwrap();
            assert_eq!(
                batches.iter().map(|batch| batch.num_rows()).sum::<usize>(),
                rows,
                "{filter:?}"
            );
        }
    }
}

#[test]
fn mistakes_name_their_cause() {
    let (file, [engine, _]) = (sample(), engines());
    for (sql, cause) in [
        ("", "not valid SQL"),
        ("i < 1 2", "not valid SQL"),
        ("i + 1 < 2", "`i + 1` is not supported"),
        ("1 = 'one'", "`1 = 'one'` is not supported"),
        ("s ILIKE '%x'", "`s ILIKE '%x'` is not supported"),
        ("s LIKE 'x!' ESCAPE '!'", "is not supported"),
        ("i = CAST(22.5 AS INT)", "CAST(22.5 AS INT)"),
        ("i = CAST(279 AS TINYINT)", "TINYINT"),
        ("s = CAST('it''s long' AS VARCHAR(4))", "VARCHAR(4)"),
        ("CAST(f AS INT) = 0", "CAST(f AS INT)"),
        ("STARTS_WITH(s, '5') FILTER (WHERE b)", "FILTER"),
        ("STARTS_WITH(DISTINCT s, '5')", "DISTINCT"),
        ("STARTS_WITH(s, '5') OVER ()", "OVER"),
        ("I < 2", "there is no column \"I\""),
        ("s = \"AIR\"", "there is no column \"AIR\""),
        ("i < 'few'", "Int8, which cannot be compared with the text \"few\""),
        ("s < 3", "Utf8, which cannot be compared with the number 3"),
        ("day = 8766", "Date32, which cannot be compared with the number"),
        ("day = '1994-13-01'", "cannot be compared"),
        ("i = u", "cannot be compared with \"u\", which is UInt64"),
        ("i LIKE '1%'", "has no prefix"),
        ("list = 1", "cannot be compared"),
        ("list.item = 1", "inside a list or a map"),
    ] {
        let error =
            sql.parse().and_then(|filter| engine.read([&file]).filter(filter).build()).unwrap_err();
        assert!(error.to_string().contains(cause), "{sql}: {error}");
    }
    assert!(matches!(engine.read([&file]).row_index("i").build(), Err(Error::InvalidArgument(_))));
}

#[test]
fn long_filters_are_read_and_deep_ones_refused() {
    let (file, [engine, _]) = (sample(), engines());
    let long = (1..5000).map(|value| format!("u = {value}")).collect::<Vec<_>>().join(" OR ");
    let batches = engine.read([&file]).filter(long.parse().unwrap()).read_all().unwrap();
    assert_eq!(batches.iter().map(|batch| batch.num_rows()).sum::<usize>(), 1);
    assert!(format!("{}b{}", "(".repeat(5000), ")".repeat(5000)).parse::<Filter>().is_err());
    let chain = |terms, link| format!("b{}", str::repeat(link, terms)).parse::<Filter>();
    assert!(chain(90_000, " OR b").is_ok());
    for link in [" OR b", " + 1", " IS TRUE", "::int"] {
        assert!(
            chain(200_001, link).unwrap_err().to_string().contains("more than 200000"),
            "{link}"
        );
    }
    assert!(chain(90_000, " + 1").is_err());
}
