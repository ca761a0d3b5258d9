//! The arguments of the kernels that test rows, and of those that copy the chosen ones.

use super::Ptr;
use super::arrow::SlotKind;

pagelift_device::shared! {
    constants {
        /// In place of a step: the row has passed.
        PASS = u32::MAX;
        /// In place of a step: the row has failed.
        FAIL = u32::MAX - 1;
        /// In a pattern, in place of a byte: any bytes or none, one byte, and one character of UTF-8.
        ANY_RUN = 256;
        ANY_BYTE = 257;
        ANY_CHARACTER = 258;
        /// The rows, items or units that one thread block selects from.
        SELECT_BLOCK_ROWS = 2048;
    }
    enums {
        /// Where an array's values are, and how they become keys.
        KeyKind {
            /// Every value has the empty key.
            Presence,
            /// No row has a value.
            Nulls,
            Boolean,
            Unsigned,
            Signed,
            Float,
            Interval,
            FixedBytes,
            Offsets,
            Views,
        }
    }
    structs {
        /// The values of a flat array.
        Values {
            validity: Ptr<u32>,
            /// Bits, fixed-width values, offsets or views.
            slots: Ptr<u8>,
            /// The buffers that hold the bytes of strings.
            data: Ptr<Ptr<u8>>,
            kind: KeyKind,
            /// Of a slot.
            width: u32,
        }
        TestedColumn {
            values: Values,
            /// Of a dictionary array, or else null.
            indices: Ptr<u8>,
            index_validity: Ptr<u32>,
            /// For a field of a struct, the bitmaps of the structs around it.
            parents: Ptr<Ptr<u32>>,
            parent_count: u32,
            index_bytes: u32,
        }
        /// A key, as big-endian words that are filled up with zeros.
        Cut {
            words: Ptr<u64>,
            bytes: u64,
        }
        /// One test of a filter. The steps that it leads to have lower numbers.
        Step {
            column: Ptr<TestedColumn>,
            /// If it is null, a value passes if an odd number of the cuts are at or below it.
            other: Ptr<TestedColumn>,
            cuts: Ptr<Cut>,
            cut_count: u32,
            /// A bit each for less, equal and greater than `other`.
            orderings: u32,
            passes_null: u32,
            on_pass: u32,
            on_fail: u32,
            /// Whether the value is matched with a pattern instead. The one cut has a token in each word.
            has_pattern: u32,
        }
        /// Chosen rows. Its arrays also have a place for the row after the last.
        Mask {
            bits: Ptr<u32>,
            /// For each word, the ones before it in its tile, which has a word for each thread.
            word_ranks: Ptr<u32>,
            /// The ones before each tile, and then all.
            tile_ranks: Ptr<u64>,
            rows: u64,
        }
        /// Clears the bits of the rows that fail.
        TestArgs {
            mask: Mask,
            steps: Ptr<Step>,
            first_step: u32,
            unused: u32,
        }
        /// Turns each size into the sum of those before it, and puts the total after them.
        SumTask {
            sizes: Ptr<u64>,
            count: u64,
            /// A copy of the total, for the host.
            total: u64,
        }
        /// Chooses the items of the chosen lists.
        ItemTask {
            lists: Mask,
            items: Mask,
            /// Null for lists of a fixed size.
            offsets: Ptr<u8>,
            /// The width of an offset, or else that size.
            width: u64,
        }
        SelectTask {
            mask: Mask,
            /// For `SlotKind::Offset`, which are those of lists.
            items: Mask,
            from: Ptr<u8>,
            /// Zeroed, for bits.
            to: Ptr<u8>,
            /// A row has `units` of `unit_bytes` each, and a thread copies one.
            units: u64,
            unit_bytes: u32,
            kind: SlotKind,
        }
        StringTask {
            mask: Mask,
            from: Values,
            /// For each thread block, its bytes, and later those before it.
            block_bytes: Ptr<u64>,
            slots: Ptr<u8>,
            data: Ptr<u8>,
        }
    }
}
