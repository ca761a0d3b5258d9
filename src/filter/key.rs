//! Keys: byte strings that sort as a column's values do. `kernels/arrow/test.cu` makes the same.

use arrow::datatypes::{DataType, IntervalUnit};
use bigdecimal::num_bigint::BigInt;
use bigdecimal::{Signed, Zero};

pub type Key = Vec<u8>;

/// Where a value lies among those of a type, which may not be able to hold it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Place {
    BelowAll,
    At(Key),
    JustAbove(Key),
}

impl Place {
    pub fn exact(self) -> Option<Key> {
        if let Self::At(key) = self { Some(key) } else { None }
    }
}

const SIGN: u8 = 0x80;

/// How the values of a flat type become keys. Widths are in bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Domain {
    /// One byte, 0 or 1.
    Boolean,
    /// Big-endian.
    Unsigned(usize),
    /// Big-endian, with the sign flipped.
    Signed(usize),
    /// As `Signed`, after a negative value's other bits are flipped. Any NaN is all ones.
    Float(usize),
    /// Two `Signed(4)`, and with 16 bytes a `Signed(8)`.
    Interval(usize),
    /// The value itself.
    Bytes,
}

impl Domain {
    /// `None` for the null type and nested types.
    pub fn of(data_type: &DataType) -> Option<Self> {
        use DataType as T;
        let width = data_type.primitive_width();
        Some(match data_type {
            T::Dictionary(_, values) if !matches!(**values, T::Dictionary(..)) => Self::of(values)?,
            T::Boolean => Self::Boolean,
            T::Binary | T::LargeBinary | T::BinaryView | T::FixedSizeBinary(_) => Self::Bytes,
            T::Interval(IntervalUnit::DayTime | IntervalUnit::MonthDayNano) => {
                Self::Interval(width?)
            }
            _ if data_type.is_string() => Self::Bytes,
            _ if data_type.is_floating() => Self::Float(width?),
            _ if data_type.is_unsigned_integer() => Self::Unsigned(width?),
            _ => Self::Signed(width?),
        })
    }

    /// Turns the bytes of a value, as Arrow holds them, into its key.
    pub fn make_key(self, value: &mut [u8]) {
        let signed = |part: &mut [u8]| {
            part.reverse();
            part[0] ^= SIGN;
        };
        match self {
            Self::Boolean | Self::Bytes => {}
            Self::Unsigned(_) => value.reverse(),
            Self::Signed(_) => signed(value),
            Self::Interval(_) => {
                let (halves, rest) = value.split_at_mut(8);
                halves.chunks_mut(4).chain(rest.chunks_mut(8)).for_each(signed);
            }
            Self::Float(width) => {
                let mut bytes = [0; 8];
                bytes[8 - width..].copy_from_slice(value);
                let key = float_key(u64::from_le_bytes(bytes), width);
                value.copy_from_slice(&key.to_be_bytes()[..width]);
            }
        }
    }

    pub fn key(self, value: &[u8]) -> Key {
        let mut key = value.to_vec();
        self.make_key(&mut key);
        key
    }

    /// The key of NaN, for floats.
    pub fn nan(self) -> Option<Key> {
        if let Self::Float(width) = self { Some(vec![u8::MAX; width]) } else { None }
    }

    /// Its width and its least value, for integers.
    fn integers(self) -> Option<(usize, BigInt)> {
        match self {
            Self::Unsigned(width) => Some((width, BigInt::zero())),
            Self::Signed(width) => Some((width, BigInt::from(-1) << (8 * width - 1))),
            _ => None,
        }
    }

    /// `None` unless its values are integers.
    pub fn place_integer(self, integer: BigInt) -> Option<Place> {
        let (width, least) = self.integers()?;
        let rank = integer - least;
        let digits = rank.to_bytes_be().1;
        Some(match width.checked_sub(digits.len()) {
            _ if rank.is_negative() => Place::BelowAll,
            Some(zeros) => Place::At([vec![0; zeros], digits].concat()),
            None => Place::JustAbove(vec![u8::MAX; width]),
        })
    }

    /// The inverse of `make_key`. `None` where several values share the key, or none has it.
    pub fn value(self, key: &[u8]) -> Option<Vec<u8>> {
        let flipped = |top: u8, others: u8| {
            let mut value: Vec<_> = key.iter().rev().map(|byte| byte ^ others).collect();
            *value.last_mut()? ^= top;
            Some(value)
        };
        match self {
            Self::Bytes => Some(key.to_vec()),
            Self::Unsigned(width) if width == key.len() => flipped(0, 0),
            Self::Signed(width) if width == key.len() => flipped(SIGN, 0),
            Self::Float(width) if width == key.len() && key[0] < SIGN => flipped(0, u8::MAX),
            Self::Float(width) if width == key.len() && Some(key) != self.nan().as_deref() => {
                flipped(SIGN, 0).filter(|value| value.iter().any(|&byte| byte > 0))
            }
            _ => None,
        }
    }
}

/// The float and its key are in the top bytes.
fn float_key(bits: u64, width: usize) -> u64 {
    const SIGN: u64 = 1 << 63;
    let exponent_bits = match width {
        2 => 5,
        4 => 8,
        _ => 11,
    };
    let infinity = (u64::MAX << (64 - exponent_bits)) >> 1;
    match bits & !SIGN {
        0 => SIGN,
        magnitude if magnitude > infinity => u64::MAX,
        _ if bits & SIGN == 0 => bits | SIGN,
        _ => !bits,
    }
}
