//! Casts between numbers, and between times, one value at a time. `kernels/arrow/cast.cu` does the
//! same on a card.

use arrow::datatypes::{ArrowPrimitiveType, DataType, Float16Type, TimeUnit, i256};
use arrow::temporal_conversions::{NANOSECONDS, SECONDS_IN_DAY};

use crate::abi::cast::{NumberCast, NumberKind, NumberType};

pub const DAY_NANOSECONDS: i64 = SECONDS_IN_DAY * NANOSECONDS;

/// The length of one step of a date, a time, a timestamp or a duration.
pub fn unit_nanoseconds(data_type: &DataType) -> Option<i64> {
    use {DataType as T, TimeUnit as U};
    Some(match data_type {
        T::Date32 => DAY_NANOSECONDS,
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

/// The precision and the scale of a decimal, or of the smallest that holds all values of an integer.
pub fn decimal_digits(data_type: &DataType) -> Option<(i32, i32)> {
    use DataType as T;
    Some(match *data_type {
        T::Decimal32(digits, scale)
        | T::Decimal64(digits, scale)
        | T::Decimal128(digits, scale)
        | T::Decimal256(digits, scale) => (digits.into(), scale.into()),
        T::Int8 | T::UInt8 => (3, 0),
        T::Int16 | T::UInt16 => (5, 0),
        T::Int32 | T::UInt32 => (10, 0),
        T::Int64 => (19, 0),
        T::UInt64 => (20, 0),
        _ => return None,
    })
}

fn number_type(data_type: &DataType) -> Option<NumberType> {
    let kind = match data_type {
        _ if data_type.is_floating() => NumberKind::Float,
        _ if data_type.is_unsigned_integer() => NumberKind::Unsigned,
        _ => NumberKind::Signed,
    };
    Some(NumberType { kind, bytes: data_type.primitive_width()? as u32 })
}

fn ten_to(power: u32) -> Option<i256> {
    i256::from(10).checked_pow(power)
}

/// The magnitudes of the greatest and the least value of a type whose values are integers.
fn limits(data_type: &DataType) -> Option<[i256; 2]> {
    if data_type.is_decimal() {
        return Some([ten_to(decimal_digits(data_type)?.0 as u32)? - i256::ONE; 2]);
    }
    let half = i256::ONE << (8 * data_type.primitive_width()? as u8 - 1);
    Some(if data_type.is_unsigned_integer() {
        [half + half - i256::ONE, i256::ZERO]
    } else {
        [half - i256::ONE, half]
    })
}

/// The factor, and the power of ten, that take a time to another unit. A negative power divides by both.
fn time_scale(from: &DataType, to: &DataType) -> Option<(u32, i32)> {
    use DataType as T;
    match (from, to) {
        (T::Timestamp(..), T::Timestamp(..))
        | (T::Time32(_) | T::Time64(_), T::Time32(_) | T::Time64(_))
        | (T::Duration(_), T::Duration(_))
        | (
            T::Date32 | T::Date64 | T::Timestamp(_, None),
            T::Date32 | T::Date64 | T::Timestamp(_, None),
        ) => {}
        _ => return None,
    }
    let (from, to) = (unit_nanoseconds(from)?, unit_nanoseconds(to)?);
    let (mut factor, mut tens) = (from.max(to) / from.min(to), 0);
    while factor % 10 == 0 {
        (factor, tens) = (factor / 10, tens + 1);
    }
    Some((factor as u32, if from < to { -tens } else { tens }))
}

impl NumberCast {
    /// `None` unless values of the one type can become the same values of the other. An integer
    /// becomes a time by counting its unit, and a timestamp without a zone counts as UTC.
    pub fn between(from: &DataType, to: &DataType) -> Option<Self> {
        let scale = |data_type| decimal_digits(data_type).map(|(_, scale)| scale);
        let mut float_divisor = 1f64;
        let (factor, tens) = match (scale(from), scale(to)) {
            _ if *to == DataType::Float16 => return None,
            (Some(from), Some(to)) => (1, to - from),
            (Some(scale), None) if to.is_floating() => {
                float_divisor = format!("1e{}", scale.max(0)).parse().ok()?;
                (1, -scale.min(0))
            }
            _ if from.is_floating() && (to.is_floating() || to.is_integer()) => (1, 0),
            _ if from.is_integer() && unit_nanoseconds(to).is_some() => (1, 0),
            _ => time_scale(from, to)?,
        };
        ten_to(tens.unsigned_abs())?;
        let [greatest, least] = limits(to)?.map(|limit| bytemuck::cast(limit.to_le_bytes()));
        let narrows_float = (from, to) == (&DataType::Float64, &DataType::Float32);
        Some(Self {
            from: number_type(from)?,
            to: number_type(to)?,
            float_divisor: float_divisor.to_bits(),
            greatest,
            least,
            factor,
            tens: tens.unsigned_abs(),
            divides: (tens < 0).into(),
            rounds: (narrows_float || float_divisor != 1.0).into(),
        })
    }

    /// The cast of one value, as Arrow holds both. `None` if it does not fit.
    pub fn of_value(self, value: &[u8]) -> Option<Vec<u8>> {
        let mut cast = vec![0; self.to.bytes as usize];
        self.on_host()(value, &mut cast).then_some(cast)
    }

    /// A function that writes the cast of one value, as Arrow holds both, or says that it does not fit.
    pub fn on_host(self) -> impl Fn(&[u8], &mut [u8]) -> bool {
        let scale = ten_to(self.tens).unwrap_or(i256::ONE) * i256::from(i64::from(self.factor));
        let [greatest, least] =
            [self.greatest, self.least].map(|limbs| i256::from_le_bytes(bytemuck::cast(limbs)));
        let integer = move |from: &[u8]| {
            if self.from.kind == NumberKind::Float {
                let float = load_float(from);
                return (float.fract() == 0.0).then(|| i256::from_i128(float as i128));
            }
            let is_negative = self.from.kind == NumberKind::Signed && from[from.len() - 1] > 127;
            let mut bytes = [if is_negative { u8::MAX } else { 0 }; 32];
            bytes[..from.len()].copy_from_slice(from);
            match i256::from_le_bytes(bytes) {
                value if scale == i256::ONE => Some(value),
                value if self.divides == 0 => value.checked_mul(scale),
                value => (value % scale == i256::ZERO).then(|| value / scale),
            }
        };
        move |from, to| match (self.from.kind, self.to.kind) {
            (NumberKind::Float, NumberKind::Float) => store_float(load_float(from), to),
            (_, NumberKind::Float) => integer(from).is_some_and(|value| {
                let magnitude = value.wrapping_abs();
                let digits =
                    256u32.saturating_sub(magnitude.leading_zeros() + magnitude.trailing_zeros());
                let exact_digits =
                    if to.len() == 8 { f64::MANTISSA_DIGITS } else { f32::MANTISSA_DIGITS };
                store_float(nearest_float(value) / f64::from_bits(self.float_divisor), to)
                    && (self.rounds != 0 || digits <= exact_digits)
            }),
            _ => integer(from)
                .filter(|value| (-least..=greatest).contains(value))
                .map(|value| to.copy_from_slice(&value.to_le_bytes()[..to.len()]))
                .is_some(),
        }
    }
}

fn nearest_float(value: i256) -> f64 {
    let by_digits = || value.to_string().parse().unwrap_or(f64::NAN);
    value.to_i128().map_or_else(by_digits, |narrow| narrow as f64)
}

fn load_float(bytes: &[u8]) -> f64 {
    use bytemuck::pod_read_unaligned as read;
    match bytes.len() {
        2 => <Float16Type as ArrowPrimitiveType>::Native::from_bits(read(bytes)).to_f64(),
        4 => read::<f32>(bytes).into(),
        _ => read(bytes),
    }
}

/// False if a finite value becomes infinite.
fn store_float(value: f64, to: &mut [u8]) -> bool {
    if to.len() == size_of::<f64>() {
        to.copy_from_slice(&value.to_le_bytes());
        return true;
    }
    to.copy_from_slice(&(value as f32).to_le_bytes());
    (value as f32).is_finite() == value.is_finite()
}
