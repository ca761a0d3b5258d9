//! Codecs, element types and cascaded passes.

use std::fmt;
use std::str::FromStr;

use crate::abi::{MAX_PASSES, Number, PACKED_SCHEMES, PASS_COUNTS};
use crate::error::{Error, Result, require};

/// An enum whose cases have a number in the header, and names: the first is the one that it prints.
macro_rules! named {
    ($(#[$doc:meta])* $enum:ident, $what:literal { $($(#[$case_doc:meta])* $case:ident = $code:literal $names:expr,)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $enum {
            $($(#[$case_doc])* $case = $code,)*
        }

        impl $enum {
            const NAMES: &[(Self, &[&str])] = &[$((Self::$case, &$names),)*];

            pub(crate) fn from_code(code: u8) -> Option<Self> {
                Self::NAMES.iter().map(|(case, _)| *case).find(|case| *case as u8 == code)
            }
        }

        impl fmt::Display for $enum {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self { $(Self::$case => $names[0],)* })
            }
        }

        impl FromStr for $enum {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self> {
                let found = Self::NAMES.iter().find(|(_, names)| names.contains(&&*text.trim().to_lowercase()));
                found.map(|(case, _)| *case).ok_or_else(|| {
                    let names = [$($names[0],)*].join(", ");
                    Error::InvalidArgument(format!("unknown {} {text:?}; expected one of {names}", $what))
                })
            }
        }
    };
}

named! {
    /// How data is compressed. It parses from, and prints as, its name.
    Codec, "codec" {
        /// LZ4 blocks.
        Lz4 = 1 ["lz4"],
        /// Snappy's raw format.
        Snappy = 2 ["snappy"],
        /// zstd frames.
        Zstd = 3 ["zstd"],
        /// Deflate with no wrapper.
        Deflate = 4 ["deflate"],
        /// Run-length, delta and bit-packing passes over integers.
        Cascaded = 5 ["cascaded"],
        /// The bit planes that numbers or their differences need. Floats may be rounded first.
        Bitplane = 6 ["bitplane"],
        /// zfp at a fixed rate, with its own header.
        Zfp = 7 ["zfp"],
    }
}

named! {
    /// Little-endian numbers. It parses from Rust's names and NumPy's.
    #[allow(missing_docs)]
    ElementType, "type" {
        U8 = 1 ["u8", "uint8"],
        I8 = 2 ["i8", "int8"],
        U16 = 3 ["u16", "uint16"],
        I16 = 4 ["i16", "int16"],
        U32 = 5 ["u32", "uint32"],
        I32 = 6 ["i32", "int32"],
        U64 = 7 ["u64", "uint64"],
        I64 = 8 ["i64", "int64"],
        F16 = 9 ["f16", "float16", "half"],
        F32 = 10 ["f32", "float32"],
        F64 = 11 ["f64", "float64", "double"],
    }
}

impl ElementType {
    /// The size of one element.
    pub fn bytes(self) -> u64 {
        match self {
            Self::U8 | Self::I8 => 1,
            Self::U16 | Self::I16 | Self::F16 => 2,
            Self::U32 | Self::I32 | Self::F32 => 4,
            Self::U64 | Self::I64 | Self::F64 => 8,
        }
    }

    pub(crate) fn bits(self) -> u32 {
        8 * self.bytes() as u32
    }

    pub(crate) fn number(self) -> Number {
        match self {
            Self::U8 | Self::U16 | Self::U32 | Self::U64 => Number::Unsigned,
            Self::I8 | Self::I16 | Self::I32 | Self::I64 => Number::Signed,
            Self::F16 | Self::F32 | Self::F64 => Number::Float,
        }
    }

    /// Of a float.
    pub(crate) fn mantissa_bits(self) -> u32 {
        match self {
            Self::F16 => 10,
            Self::F32 => 23,
            _ => 52,
        }
    }

    /// Of a float's exponent.
    pub(crate) fn bias(self) -> i32 {
        (1 << (self.bits() - self.mantissa_bits() - 2)) - 1
    }
}

/// What [`Codec::Cascaded`] does. Each pass takes run lengths and then deltas, as long as their
/// counts last.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Passes {
    pub(crate) run_length: u32,
    pub(crate) delta: u32,
    pub(crate) packs_bits: bool,
}

impl Passes {
    /// Each count is 0, 1 or 2.
    pub fn new(run_length: u32, delta: u32, packs_bits: bool) -> Result<Self> {
        require!(
            run_length.max(delta) <= MAX_PASSES,
            "there can be 0 to {MAX_PASSES} passes of each kind"
        );
        Ok(Self { run_length, delta, packs_bits })
    }

    pub(crate) fn of_scheme(code: u32) -> Self {
        Self {
            run_length: code % PASS_COUNTS,
            delta: code / PASS_COUNTS % PASS_COUNTS,
            packs_bits: code < PACKED_SCHEMES,
        }
    }

    pub(crate) fn scheme(self) -> u32 {
        self.run_length + PASS_COUNTS * self.delta + PACKED_SCHEMES * u32::from(!self.packs_bits)
    }
}
