//! The arguments of the kernel that gives numbers and times another type.

use super::Ptr;

pagelift_device::shared! {
    constants {
        /// The values that one thread block casts.
        CAST_BLOCK_VALUES = 4096;
    }
    enums {
        /// Decimals, dates and times are signed integers here.
        NumberKind {
            Signed,
            Unsigned,
            Float,
        }
    }
    structs {
        NumberType {
            kind: NumberKind,
            bytes: u32,
        }
        /// A value does not fit if it is out of range, or if it would change and may not be rounded.
        NumberCast {
            from: NumberType,
            to: NumberType,
            /// For a decimal that becomes a float, the bits of the double that it is divided by.
            float_divisor: u64,
            /// The magnitudes of the greatest and the least integer of the result, low limbs first.
            greatest: [u32; 8],
            least: [u32; 8],
            /// An integer is multiplied or divided by `factor` and by ten to the power of `tens`.
            factor: u32,
            tens: u32,
            divides: u32,
            /// Whether the result is a float that may be rounded.
            rounds: u32,
        }
        CastTask {
            from: Ptr<u8>,
            validity: Ptr<u32>,
            to: Ptr<u8>,
            count: u32,
            /// It starts at `count`, and is lowered to the first row whose value does not fit.
            misfit: u32,
            cast: NumberCast,
        }
    }
}
