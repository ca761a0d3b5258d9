//! The values in a filter, and where they lie among those of a column.

use std::str::FromStr;

use arrow::array::{Array, AsArray, Float64Array, StringArray};
use arrow::compute::{CastOptions, cast, cast_with_options};
use arrow::datatypes::{DataType, Float64Type};
use arrow::util::display::array_value_to_string;
use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, RoundingMode, Signed, Zero};
use serde::{Deserialize, Serialize};

use super::key::{Domain, Place};
use super::time::{in_zone_of, parse_nanoseconds};
use crate::error::{Error, Result};
use crate::schema::unit_nanoseconds;

/// No integer type has as many digits, so a number with more is not worked out.
const MAX_DIGITS: i128 = 100;
const UUID_BYTES: i32 = 16;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Value {
    Null,
    /// In decimal; or NaN or an infinity.
    Number(String),
    /// The same, but not rounded to the width of a float column.
    Unrounded(String),
    Text(String),
    Bytes(Vec<u8>),
    /// A date, or a timestamp without a zone: nanoseconds since 1970 by the column's clocks.
    Local(String),
    /// Nanoseconds since 1970 in UTC.
    Instant(String),
    /// Nanoseconds since midnight.
    TimeOfDay(String),
    /// In nanoseconds.
    Duration(String),
    /// Any of the last three, whichever the column is. Only splits of version 1 have these.
    Nanoseconds(String),
    /// Such as `3 months`.
    Interval(String),
    Boolean(bool),
}

/// A value in a [`Filter`](crate::Filter). Booleans, numbers, strings, bytes and options of them
/// convert into one, and it takes the type of the column that it is compared with.
///
/// A number is exact against integers and decimals, and is rounded to a float column's width. Text
/// may spell a number, a boolean, a date, a time, a timestamp, an interval or a UUID. A date, or a
/// timestamp without an offset or a zone, is in the column's time zone.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Literal(pub(super) Value);

macro_rules! conversions {
    ($($($type:ty),* => |$value:ident| $convert:expr;)*) => {$($(
        impl From<$type> for Literal {
            fn from($value: $type) -> Self {
                Self($convert)
            }
        }
    )*)*};
}

conversions! {
    i8, i16, i32, i64, i128, u8, u16, u32, u64, usize => |value| Value::Number(value.to_string());
    // The shortest text of a large float is another integer than its value.
    f32, f64 => |value| Value::Number(if value.fract() == 0.0 && value.abs() <= u64::MAX as _ {
        format!("{value:.0}")
    } else {
        value.to_string()
    });
    &str, &String, String => |value| Value::Text(value.to_string());
    &[u8], Vec<u8> => |value| Value::Bytes(value.to_vec());
    bool => |value| Value::Boolean(value);
}

impl<T: Into<Self>> From<Option<T>> for Literal {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::NULL, Into::into)
    }
}

/// Of a primitive array.
fn first_value(array: &dyn Array) -> Option<Vec<u8>> {
    let (data, width) = (array.to_data(), array.data_type().primitive_width()?);
    Some(data.buffers()[0][data.offset() * width..][..width].to_vec())
}

impl Literal {
    /// SQL's `NULL`.
    pub const NULL: Self = Self(Value::Null);

    /// Keeps a number from being rounded to a narrower float, so that no `f32` equals 0.1.
    #[must_use]
    pub fn unrounded(self) -> Self {
        match self.0 {
            Value::Number(number) => Self(Value::Unrounded(number)),
            _ => self,
        }
    }

    /// The value in a row of an Arrow array of a flat type.
    pub fn from_array(array: &dyn Array, row: usize) -> Result<Self> {
        use DataType as T;
        let data_type = array.data_type();
        if row >= array.len() {
            return Err(Error::InvalidArgument(format!("the array has no row {row}")));
        }
        let value = array.slice(row, 1);
        let integer = || BigInt::from_signed_bytes_le(&first_value(&value).unwrap_or_default());
        Ok(Self(match data_type {
            _ if value.logical_null_count() > 0 => Value::Null,
            T::Dictionary(_, values) => return Self::from_array(&cast(&value, values)?, 0),
            T::Boolean => Value::Boolean(value.as_boolean().value(0)),
            T::Decimal32(_, scale)
            | T::Decimal64(_, scale)
            | T::Decimal128(_, scale)
            | T::Decimal256(_, scale) => {
                Value::Number(BigDecimal::new(integer(), (*scale).into()).to_string())
            }
            _ if let Some(unit) = unit_nanoseconds(data_type) => {
                let count = (integer() * unit).to_string();
                match data_type {
                    T::Timestamp(_, Some(_)) => Value::Instant(count),
                    T::Time32(_) | T::Time64(_) => Value::TimeOfDay(count),
                    T::Duration(_) => Value::Duration(count),
                    _ => Value::Local(count),
                }
            }
            _ if data_type.is_floating() => {
                return Ok(cast(&value, &T::Float64)?
                    .as_primitive::<Float64Type>()
                    .value(0)
                    .into());
            }
            _ if data_type.is_integer() => Value::Number(array_value_to_string(&value, 0)?),
            _ if data_type.is_string() => Value::Text(array_value_to_string(&value, 0)?),
            // An interval of nothing prints as nothing.
            T::Interval(_) if integer().is_zero() => Value::Interval("0 days".into()),
            T::Interval(_) => Value::Interval(array_value_to_string(&value, 0)?),
            _ if Domain::of(data_type) == Some(Domain::Bytes) => {
                Value::Bytes(cast(&value, &T::LargeBinary)?.as_binary::<i64>().value(0).to_vec())
            }
            _ => {
                return Err(Error::InvalidArgument(format!(
                    "a filter takes no values of type {data_type}"
                )));
            }
        }))
    }

    /// `None` if it is no value of this kind. The type is not a dictionary.
    pub(super) fn place(&self, data_type: &DataType) -> Option<Place> {
        use {DataType as T, Value as V};
        let domain = Domain::of(data_type)?;
        let place_time =
            |count: i128| place_fraction(domain, count.into(), unit_nanoseconds(data_type)?.into());
        match (&self.0, data_type) {
            (V::Boolean(value), T::Boolean) => Some(Place::At(vec![u8::from(*value)])),
            (V::Text(text), T::Boolean) => Some(Place::At(vec![parse_boolean(text)?.into()])),
            (V::Text(text), T::FixedSizeBinary(UUID_BYTES)) if text.len() > UUID_BYTES as usize => {
                Some(Place::At(parse_uuid(text)?.into()))
            }
            (V::Text(text), _) if domain == Domain::Bytes => Some(Place::At(text.clone().into())),
            (V::Bytes(bytes), _) if domain == Domain::Bytes => Some(Place::At(bytes.clone())),
            (V::Text(text) | V::Interval(text), T::Interval(_)) => {
                let strict = CastOptions { safe: false, ..CastOptions::default() };
                let value =
                    cast_with_options(&StringArray::from(vec![text.trim()]), data_type, &strict)
                        .ok()?;
                Some(Place::At(domain.key(&first_value(&value)?)))
            }
            (V::Text(text), _) if data_type.is_temporal() => {
                place_time(parse_nanoseconds(text, data_type)?)
            }
            (V::Local(count), T::Date32 | T::Date64 | T::Timestamp(..)) => {
                place_time(in_zone_of(count.parse().ok()?, data_type)?)
            }
            (V::Instant(count), T::Date32 | T::Date64 | T::Timestamp(..))
            | (V::TimeOfDay(count), T::Time32(_) | T::Time64(_))
            | (V::Duration(count), T::Duration(_))
            | (V::Nanoseconds(count), _) => place_time(count.parse().ok()?),
            (V::Number(text) | V::Unrounded(text) | V::Text(text), _)
                if data_type.is_floating() =>
            {
                let rounds = !matches!(self.0, V::Unrounded(_));
                place_float(text.trim().parse().ok()?, rounds, data_type, domain)
            }
            (V::Number(text) | V::Unrounded(text) | V::Text(text), _) => {
                place_number(text.trim(), data_type, domain)
            }
            _ => None,
        }
    }

    pub(super) fn describe(&self) -> String {
        match &self.0 {
            Value::Null => "NULL".into(),
            Value::Number(number) | Value::Unrounded(number) => format!("the number {number}"),
            Value::Text(text) => format!("the text {text:?}"),
            Value::Bytes(bytes) => format!("the bytes {bytes:02x?}"),
            Value::Local(_) => "a date or a timestamp without a zone".into(),
            Value::Instant(_) => "a timestamp".into(),
            Value::TimeOfDay(_) | Value::Nanoseconds(_) => "a time".into(),
            Value::Duration(_) => "a duration".into(),
            Value::Interval(text) => format!("the interval {text:?}"),
            Value::Boolean(value) => value.to_string(),
        }
    }
}

pub(super) fn parse_boolean(text: &str) -> Option<bool> {
    text.trim().to_lowercase().parse().ok()
}

pub(super) fn parse_uuid(text: &str) -> Option<[u8; UUID_BYTES as usize]> {
    let digits = Some(text.replace('-', "")).filter(|digits| digits.len() == 32)?;
    Some(u128::from_str_radix(&digits, 16).ok()?.to_be_bytes())
}

/// `denominator` is above zero.
fn place_fraction(domain: Domain, numerator: BigInt, denominator: BigInt) -> Option<Place> {
    let (quotient, rest) = (&numerator / &denominator, numerator % denominator);
    place_floor(domain, quotient - u8::from(rest.is_negative()), rest.is_zero())
}

fn place_floor(domain: Domain, floor: BigInt, is_exact: bool) -> Option<Place> {
    Some(match domain.place_integer(floor)? {
        Place::At(key) if !is_exact => Place::JustAbove(key),
        place => place,
    })
}

fn place_number(text: &str, data_type: &DataType, domain: Domain) -> Option<Place> {
    use DataType as T;
    let scale = match data_type {
        T::Decimal32(_, scale)
        | T::Decimal64(_, scale)
        | T::Decimal128(_, scale)
        | T::Decimal256(_, scale) => *scale,
        // A bare number would have to guess the unit of a date or a time, but is a duration's own.
        T::Duration(_) => 0,
        _ if data_type.is_integer() => 0,
        _ => return None,
    };
    let beyond = |is_negative: bool| {
        domain.place_integer(
            BigInt::from(if is_negative { -10 } else { 10 }).pow(MAX_DIGITS as u32 + 1),
        )
    };
    let Ok(number) = BigDecimal::from_str(text) else {
        return beyond(text.parse::<f64>().ok()? < 0.0);
    };
    match i128::from(number.digits()) - i128::from(number.fractional_digit_count())
        + i128::from(scale)
    {
        _ if number.is_zero() => domain.place_integer(0.into()),
        digits if digits > MAX_DIGITS => beyond(number.is_negative()),
        digits if digits < 0 => place_floor(domain, -BigInt::from(number.is_negative()), false),
        _ => {
            let floor = number.with_scale_round(scale.into(), RoundingMode::Floor);
            let is_exact = floor == number;
            place_floor(domain, floor.into_bigint_and_scale().0, is_exact)
        }
    }
}

/// A finite value is never rounded to an infinity.
fn place_float(value: f64, rounds: bool, data_type: &DataType, domain: Domain) -> Option<Place> {
    let narrow = cast(&Float64Array::from(vec![value]), data_type).ok()?;
    let nearest = cast(&narrow, &DataType::Float64).ok()?.as_primitive::<Float64Type>().value(0);
    let mut key = domain.key(&first_value(&narrow)?);
    if nearest == value || value.is_nan() || (rounds && nearest.is_finite()) {
        return Some(Place::At(key));
    }
    // The keys of neighbouring floats differ by one.
    if nearest > value {
        let borrowed = key.iter().rposition(|&byte| byte > 0)?;
        for byte in &mut key[borrowed..] {
            *byte = byte.wrapping_sub(1);
        }
    }
    Some(Place::JustAbove(key))
}
