//! The arguments of the kernels that turn Arrow arrays into pages.

use super::Ptr;
use super::select::TestedColumn;

pagelift_device::shared! {
    constants {
        /// The numbers that one thread block sums.
        PREFIX_TILE = 2048;
        /// The entries or values that one thread block of a `LeafTask` takes.
        LEAF_BLOCK_ITEMS = 1024;
        /// The values of one run of the hybrid encoding, which one warp writes.
        RUN_VALUES = 256;
        /// The values of a block of `DELTA_BINARY_PACKED`, which one warp writes.
        DELTA_BLOCK_VALUES = 128;
        /// The most bytes of a bound that a page reports: enough for a stored one, and a character more.
        REPORTED_BOUND_BYTES = 96;
    }
    enums {
        PathKind {
            Struct,
            /// It has offsets, and if it is a list view sizes too.
            List,
            FixedList,
        }
        /// How the bytes that Arrow has of a value become those that `PLAIN` has.
        PlainForm {
            /// They are cut, or filled up with zeros.
            Unsigned,
            /// They are cut, or filled up with the sign.
            Signed,
            BigEndian,
            DayTime,
            MonthDayNano,
            Boolean,
            ByteArray,
        }
        BodyEncoding {
            Plain,
            Indices,
            DeltaBinaryPacked,
            ByteStreamSplit,
        }
        /// Why a leaf cannot be written.
        Refusal {
            None,
            /// A field that cannot be null is.
            Null,
            /// An interval is negative, or has a part of a millisecond.
            Interval,
        }
    }
    structs {
        /// Turns `count` numbers, which have one more place, into the sums before each.
        PrefixTask {
            numbers: Ptr<u32>,
            /// One for each tile, and one more.
            tile_sums: Ptr<u64>,
            count: u64,
            total: u64,
        }
        /// A struct or a list above a leaf.
        PathNode {
            validity: Ptr<u32>,
            offsets: Ptr<u8>,
            sizes: Ptr<u8>,
            /// For a list, the entries before each of its slots, and then all.
            entries_before: Ptr<u32>,
            slots: u32,
            kind: PathKind,
            /// The bytes of an offset, or the items of a list of a fixed size.
            width: u32,
            is_nullable: u32,
        }
        EntryLevels {
            repetition: u8,
            definition: u8,
        }
        /// Values that are not null, by their numbers.
        ValueList {
            column: TestedColumn,
            /// The slot of each in the leaf's array; null if that is its number.
            slots: Ptr<u32>,
            form: PlainForm,
            /// The bytes that `PLAIN` has of each, unless they are booleans or byte arrays.
            plain_bytes: u32,
        }
        /// The entries, the values and the bytes of strings before a row.
        RowSample {
            entries: u32,
            values: u32,
            bytes: u32,
        }
        /// Some rows of one Parquet column. An *entry* is what has levels: a value, a null or an empty list.
        LeafTask {
            values: ValueList,
            /// From the top down.
            nodes: Ptr<PathNode>,
            /// Those of each entry; null if each row is one value.
            levels: Ptr<EntryLevels>,
            /// The values before each entry, and then all. Null if `levels` is.
            values_before: Ptr<u32>,
            /// For byte arrays, the bytes before each value, and then all.
            bytes_before: Ptr<u32>,
            /// A hash table that holds, plus one, the first value that is equal to each.
            firsts: Ptr<u32>,
            /// For each value, its place in that table, and later its index in the dictionary.
            indices: Ptr<u32>,
            /// The distinct values before each value.
            distinct_before: Ptr<u32>,
            /// The slot of each distinct value.
            distinct_slots: Ptr<u32>,
            samples: Ptr<RowSample>,
            /// The bytes of the distinct byte arrays.
            distinct_bytes: u64,
            node_count: u32,
            /// The list whose entries are being counted.
            counted_node: u32,
            is_nullable: u32,
            rows: u32,
            entry_count: u32,
            value_count: u32,
            table_mask: u32,
            /// Hashing stops once there are more than `max_distinct`, or they have more bytes than allowed.
            distinct_count: u32,
            max_distinct: u32,
            max_distinct_bytes: u32,
            rows_per_sample: u32,
            /// A `Refusal`.
            refusal: u32,
        }
        /// The start of a value as `PLAIN` has it, without any length.
        PageBound {
            bytes: [u8; REPORTED_BOUND_BYTES as usize],
            /// The length of all of it.
            size: u64,
        }
        /// One thread block writes the body of a V1 data page, or of a dictionary page.
        BodyTask {
            values: ValueList,
            /// Those of the page's entries. If it is null, each has `max_definition`.
            levels: Ptr<EntryLevels>,
            /// For `BodyEncoding::Indices`, one for each value; if it is null, the array's own keys.
            indices: Ptr<u32>,
            /// The blocks of a bloom filter, or null.
            bloom: Ptr<u32>,
            to: Ptr<u8>,
            entry_count: u32,
            first_value: u32,
            value_count: u32,
            encoding: BodyEncoding,
            max_repetition: u32,
            max_definition: u32,
            index_bits: u32,
            bloom_blocks: u32,
            /// Whether it is to report bounds, and then whether it has.
            has_bounds: u32,
            /// What it has written.
            bytes: u32,
            nan_count: u64,
            least: PageBound,
            greatest: PageBound,
        }
    }
}
