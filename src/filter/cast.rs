//! SQL's casts of literals, and its typed literals such as `DATE '2024-01-05'`.
//!
//! A cast is applied where the usual engines agree on its result, and refused elsewhere.

use std::str::FromStr;

use arrow::datatypes::{DataType, TimeUnit};
use bigdecimal::{BigDecimal, RoundingMode};

use super::literal::{Value, parse_boolean, parse_uuid};
use super::time::parse_nanoseconds;
use crate::schema::DAY_NANOSECONDS;

/// More digits than this, on either side of the point, fit no type.
const MAX_DIGITS: u64 = 80;
/// The least scale that any engine gives a `DECIMAL` that names none, and keeps a fraction in.
const DEFAULT_SCALE: i64 = 3;

/// `to` is the type as SQL spells it. `None` if the cast is refused.
pub fn cast(value: Value, to: &str) -> Option<Value> {
    use Value as V;
    let to = to.to_uppercase();
    let (name, sizes) = to.strip_suffix(')').and_then(|to| to.split_once('(')).unwrap_or((&to, ""));
    let sizes: Vec<u64> =
        sizes.split_terminator(',').map(|size| size.trim().parse().ok()).collect::<Option<_>>()?;
    Some(match (name, &sizes[..], value) {
        (_, _, V::Null) => V::Null,
        ("VARCHAR" | "TEXT" | "STRING" | "CHARACTER VARYING", [] | [_], V::Text(text)) => sizes
            .iter()
            .all(|&most| text.chars().count() as u64 <= most)
            .then_some(V::Text(text))?,
        ("BYTEA" | "BLOB" | "BINARY" | "VARBINARY", [], V::Text(text)) if !text.contains('\\') => {
            V::Bytes(text.into())
        }
        ("BYTEA" | "BLOB" | "BINARY" | "VARBINARY", [], bytes @ V::Bytes(_)) => bytes,
        ("UUID", [], V::Text(text)) => parse_uuid(&text).map(|_| V::Text(text))?,
        ("BOOLEAN" | "BOOL", [], V::Text(text)) => V::Boolean(parse_boolean(&text)?),
        ("BOOLEAN" | "BOOL", [], boolean @ V::Boolean(_)) => boolean,
        ("INTERVAL", [], V::Text(text) | V::Interval(text)) => V::Interval(text),
        ("DATE", [], V::Text(text)) => {
            // The date is the one that is written, whatever offset follows it.
            timestamp(&text)?;
            timestamp(text.trim().get(.."2024-01-05".len())?)?
        }
        ("DATE", [], V::Local(count)) => {
            let count: i128 = count.parse().ok()?;
            V::Local((count - count.rem_euclid(DAY_NANOSECONDS.into())).to_string())
        }
        ("TIME" | "TIME WITHOUT TIME ZONE", [], V::Text(text)) => V::TimeOfDay(
            parse_nanoseconds(&text, &DataType::Time64(TimeUnit::Nanosecond))?.to_string(),
        ),
        (
            "TIMESTAMP"
            | "DATETIME"
            | "TIMESTAMPTZ"
            | "TIMESTAMP WITH TIME ZONE"
            | "TIMESTAMP WITHOUT TIME ZONE",
            [],
            value,
        ) => match value {
            V::Text(text) => timestamp(&text)?,
            local @ V::Local(_) => local,
            _ => return None,
        },
        (_, _, V::Number(text) | V::Unrounded(text) | V::Text(text)) => {
            number(text.trim(), name, &sizes)?
        }
        _ => return None,
    })
}

/// Text has an offset if it is the same instant in two zones.
fn timestamp(text: &str) -> Option<Value> {
    let in_zone = |zone: &str| {
        parse_nanoseconds(text, &DataType::Timestamp(TimeUnit::Nanosecond, Some(zone.into())))
    };
    let count = in_zone("+00:00")?;
    Some(if in_zone("+01:00")? == count {
        Value::Instant(count.to_string())
    } else {
        Value::Local(count.to_string())
    })
}

fn number(text: &str, name: &str, sizes: &[u64]) -> Option<Value> {
    let exact = || {
        let number = BigDecimal::from_str(text).ok()?;
        (number.digits().max(number.fractional_digit_count().unsigned_abs()) <= MAX_DIGITS)
            .then_some(number)
    };
    // Some engines round a fraction, and others cut it off.
    let integer = |least: i128, most: i128| {
        exact().filter(|number| {
            number.is_integer() && (BigDecimal::from(least)..=most.into()).contains(number)
        })
    };
    let number = match (name, sizes) {
        ("DOUBLE" | "DOUBLE PRECISION" | "FLOAT8" | "FLOAT64", []) => {
            return Some(Value::Unrounded(text.parse::<f64>().ok()?.to_string()));
        }
        ("REAL" | "FLOAT" | "FLOAT4" | "FLOAT32", []) => {
            return Some(Value::Unrounded(f64::from(text.parse::<f32>().ok()?).to_string()));
        }
        ("TINYINT", []) => integer(i8::MIN.into(), i8::MAX.into()),
        ("SMALLINT" | "INT2", []) => integer(i16::MIN.into(), i16::MAX.into()),
        ("INT" | "INTEGER" | "INT4", []) => integer(i32::MIN.into(), i32::MAX.into()),
        ("BIGINT" | "INT8" | "INT64", []) => integer(i64::MIN.into(), i64::MAX.into()),
        ("UBIGINT" | "BIGINT UNSIGNED", []) => integer(0, u64::MAX.into()),
        ("HUGEINT", []) => integer(i128::MIN, i128::MAX),
        ("DECIMAL" | "NUMERIC" | "DEC", []) => {
            exact().filter(|number| number.with_scale(DEFAULT_SCALE) == *number)
        }
        ("DECIMAL" | "NUMERIC" | "DEC", [digits, scale @ ..]) if *digits <= MAX_DIGITS => {
            let scale =
                scale.first().map_or(Some(0), |&scale| (scale <= *digits).then_some(scale))?;
            Some(exact()?.with_scale_round(scale as i64, RoundingMode::HalfUp))
                .filter(|number| number.digits() <= *digits)
        }
        _ => None,
    };
    Some(Value::Number(number?.to_string()))
}
