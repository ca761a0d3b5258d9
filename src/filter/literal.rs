//! The values in a filter, and where they lie among those of a column.

use std::str::FromStr;

use arrow::array::timezone::Tz;
use arrow::array::{Array, AsArray, Float64Array, StringArray};
use arrow::compute::kernels::cast_utils::{string_to_datetime, string_to_time_nanoseconds};
use arrow::compute::{CastOptions, cast, cast_with_options};
use arrow::datatypes::{DataType, Float64Type, TimeUnit};
use arrow::temporal_conversions::{NANOSECONDS, SECONDS_IN_DAY};
use arrow::util::display::array_value_to_string;
use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, RoundingMode, Signed, Zero};
use serde::{Deserialize, Serialize};

use super::key::{Domain, Place};
use crate::error::{Error, Result};

/// No integer type has as many digits, so a number with more is not worked out.
const MAX_DIGITS: i128 = 100;
const UUID_BYTES: i32 = 16;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Value {
    Null,
    /// In decimal; or NaN or an infinity.
    Number(String),
    Text(String),
    Bytes(Vec<u8>),
    /// Nanoseconds since 1970 or since midnight, or those of a duration.
    Nanoseconds(String),
    Boolean(bool),
}

/// A value in a [`Filter`](crate::Filter). Booleans, numbers, strings, bytes and options of them
/// convert into one, and it takes the type of the column that it is compared with.
///
/// A number is exact against integers and decimals, and is rounded to a float column's width. Text
/// may spell a number, a date, a time, a timestamp, an interval or a UUID. A timestamp without an
/// offset is in the column's time zone.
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
    i8, i16, i32, i64, i128, u8, u16, u32, u64, usize, f32, f64 => |value| Value::Number(value.to_string());
    &str, &String, String => |value| Value::Text(value.to_string());
    &[u8], Vec<u8> => |value| Value::Bytes(value.to_vec());
    bool => |value| Value::Boolean(value);
}

impl<T: Into<Self>> From<Option<T>> for Literal {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::NULL, Into::into)
    }
}

/// For dates, times, timestamps and durations.
fn unit_nanoseconds(data_type: &DataType) -> Option<i64> {
    use {DataType as T, TimeUnit as U};
    Some(match data_type {
        T::Date32 => SECONDS_IN_DAY * NANOSECONDS,
        T::Date64 => 1_000_000,
        T::Timestamp(unit, _) | T::Time32(unit) | T::Time64(unit) | T::Duration(unit) => match unit
        {
            U::Second => NANOSECONDS,
            U::Millisecond => 1_000_000,
            U::Microsecond => 1_000,
            U::Nanosecond => 1,
        },
        _ => return None,
    })
}

/// Of a primitive array.
fn first_value(array: &dyn Array) -> Option<Vec<u8>> {
    let (data, width) = (array.to_data(), array.data_type().primitive_width()?);
    Some(data.buffers()[0][data.offset() * width..][..width].to_vec())
}

impl Literal {
    /// SQL's `NULL`.
    pub const NULL: Self = Self(Value::Null);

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
                Value::Nanoseconds((integer() * unit).to_string())
            }
            _ if data_type.is_floating() => {
                return Ok(cast(&value, &T::Float64)?
                    .as_primitive::<Float64Type>()
                    .value(0)
                    .into());
            }
            _ if data_type.is_integer() => Value::Number(array_value_to_string(&value, 0)?),
            _ if data_type.is_string() || data_type.is_temporal() => {
                Value::Text(array_value_to_string(&value, 0)?)
            }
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
        match (&self.0, data_type) {
            (V::Boolean(value), T::Boolean) => Some(Place::At(vec![u8::from(*value)])),
            (V::Text(text), T::FixedSizeBinary(UUID_BYTES)) if text.len() > UUID_BYTES as usize => {
                let digits = Some(text.replace('-', "")).filter(|digits| digits.len() == 32)?;
                Some(Place::At(u128::from_str_radix(&digits, 16).ok()?.to_be_bytes().into()))
            }
            (V::Text(text), _) if domain == Domain::Bytes => Some(Place::At(text.clone().into())),
            (V::Bytes(bytes), _) if domain == Domain::Bytes => Some(Place::At(bytes.clone())),
            (V::Text(text), T::Interval(_)) => {
                let strict = CastOptions { safe: false, ..CastOptions::default() };
                let value =
                    cast_with_options(&StringArray::from(vec![text.trim()]), data_type, &strict)
                        .ok()?;
                Some(Place::At(domain.key(&first_value(&value)?)))
            }
            (V::Text(text), _) if let Some(unit) = unit_nanoseconds(data_type) => place_fraction(
                domain,
                parse_nanoseconds(text.trim(), data_type)?.into(),
                unit.into(),
            ),
            (V::Nanoseconds(count), _) => {
                place_fraction(domain, count.parse().ok()?, unit_nanoseconds(data_type)?.into())
            }
            (V::Number(text) | V::Text(text), _) => place_number(text.trim(), data_type, domain),
            _ => None,
        }
    }

    pub(super) fn describe(&self) -> String {
        match &self.0 {
            Value::Null => "NULL".into(),
            Value::Number(number) => format!("the number {number}"),
            Value::Text(text) => format!("the text {text:?}"),
            Value::Bytes(bytes) => format!("the bytes {bytes:02x?}"),
            Value::Nanoseconds(count) => format!("a time of {count} nanoseconds"),
            Value::Boolean(value) => value.to_string(),
        }
    }
}

fn parse_nanoseconds(text: &str, data_type: &DataType) -> Option<i128> {
    use DataType as T;
    let zone = match data_type {
        T::Time32(_) | T::Time64(_) => {
            return string_to_time_nanoseconds(text).ok().map(i128::from);
        }
        T::Timestamp(_, Some(zone)) if &**zone != "UTC" => zone,
        T::Duration(_) => return None,
        _ => "+00:00",
    };
    let instant = string_to_datetime(&Tz::from_str(zone).ok()?, text).ok()?;
    Some(
        i128::from(instant.timestamp()) * i128::from(NANOSECONDS)
            + i128::from(instant.timestamp_subsec_nanos()),
    )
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
        _ if data_type.is_floating() => return place_float(text.parse().ok()?, data_type, domain),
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

fn place_float(value: f64, data_type: &DataType, domain: Domain) -> Option<Place> {
    let key_of = |value: f64| {
        Some(domain.key(&first_value(&cast(&Float64Array::from(vec![value]), data_type).ok()?)?))
    };
    let mut key = key_of(value)?;
    if !value.is_finite() || Some(&key) != key_of(value * f64::INFINITY).as_ref() {
        return Some(Place::At(key));
    }
    // Too large for the type: between its infinity and the next value, whose key differs by one.
    if value > 0.0 {
        let borrowed = key.iter().rposition(|&byte| byte > 0)?;
        key[borrowed..].iter_mut().for_each(|byte| *byte = byte.wrapping_sub(1));
    }
    Some(Place::JustAbove(key))
}
