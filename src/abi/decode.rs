//! The arguments of the kernels that turn pages into Arrow buffers.

use super::Ptr;
use super::codec::Outcome;

pagelift_device::shared! {
    constants {
        /// The most rows that one warp decodes.
        TILE_ROWS = 512;
        /// Values between two `RunMark`s.
        MARK_VALUES = 512;
        /// The values of a page that one thread block unpacks: a tile for each warp.
        BLOCK_VALUES = 4096;
        /// The levels of a flat page with more rows are expanded by many thread blocks.
        LARGE_PAGE_ROWS = 1 << 16;
        /// Readable bytes on either side of a page, so that kernels may load whole words.
        PAGE_SLACK_BYTES = 16;
        /// The part of a page whose CRC one thread block computes.
        CRC_SHARE_BYTES = 256 << 10;
    }
    enums {
        ValueEncoding {
            Plain,
            Dictionary,
            Rle,
            DeltaBinaryPacked,
            DeltaLengthByteArray,
            DeltaByteArray,
            ByteStreamSplit,
            Alp,
        }
        /// Where a page keeps its definition levels.
        LevelLayout {
            Absent,
            /// V1: runs, after their length in bytes.
            Prefixed,
            /// V1: the deprecated `BIT_PACKED`.
            BitPacked,
            /// V1: the same as Impala writes it, which fills each byte from its bottom bit.
            BitPackedFromBottom,
            /// V2: runs, outside the compressed body.
            Separate,
            /// A nested column: `write_levels` has already set the page's validity bits.
            Expanded,
        }
        Storage {
            Boolean,
            Fixed,
            /// `FIXED_LEN_BYTE_ARRAY`.
            FixedBytes,
            ByteArray,
        }
        /// How a stored value becomes an Arrow value.
        Conversion {
            Bits,
            /// The stored bytes from `parameter` on.
            Copy,
            /// A signed integer, cut or extended, times `parameter`.
            Integer,
            /// A big-endian two's complement decimal.
            BigEndian,
            /// A Julian day and nanoseconds, in units of `parameter` nanoseconds.
            Int96,
            /// Months, days and milliseconds, of which the last become nanoseconds.
            Interval,
            /// The dictionary index itself.
            Keys,
            Offsets,
            Views,
            /// Only the levels are wanted.
            Nothing,
        }
    }
    structs {
        /// The run that holds a multiple of `MARK_VALUES`.
        RunMark {
            at: u32,
            first_value: u32,
        }
        /// The values that start in one share of a page.
        Share {
            entry: u32,
            exit: u32,
            count: u32,
            first_value: u32,
        }
        /// A tile of a DELTA_BINARY_PACKED stream. One in front of the tiles has the stream's first
        /// value, and its end as `start`.
        DeltaTile {
            /// The sum of its deltas, and later the value before it.
            value: u64,
            /// For lengths: what it adds to their sum if that value is zero, and later the start of
            /// its first byte array.
            start: u32,
            /// Where the block and the 32 deltas are that it begins with.
            block_at: u32,
            group_at: u32,
            miniblocks: u32,
            groups_per_miniblock: u32,
            unused: u32,
        }
        /// Which of 32 rows have a value, or are kept, and how many earlier rows do.
        ValidityWord {
            bits: u32,
            rank: u32,
        }
        /// Consecutive rows of one output array.
        ColumnTask {
            /// Zeroed. Null for a column that cannot have nulls.
            validity: Ptr<u32>,
            /// Values, offsets or views, for all rows of the array. Bits are zeroed.
            values: Ptr<u8>,
            /// The data buffer of its strings, once they have been measured.
            strings: Ptr<u8>,
            /// The number of that buffer among those of a view array.
            buffer_index: u32,
            unused: u32,
            storage: Storage,
            conversion: Conversion,
            /// The width of a value in a page; for byte array decimals, after unpacking.
            stored_bytes: u32,
            value_bytes: u32,
            parameter: u32,
            is_utf8: u32,
            first_tile: u32,
            tile_count: u32,
        }
        ColumnReport {
            string_bytes: u64,
            nulls: u64,
        }
        /// The stored bytes of a page that has a CRC.
        PageCheck {
            data: Ptr<u8>,
            bytes: u32,
            crc: u32,
            first_block: u32,
            /// Starts at zero, and ends there if the two agree.
            residue: u32,
        }
        PageCheckArgs {
            checks: Ptr<PageCheck>,
            count: u32,
            unused: u32,
        }
        /// A page, the rows wanted from it, and its scratch arrays. Those it has no use for are
        /// null.
        PageTask {
            levels: Ptr<u8>,
            body: Ptr<u8>,
            /// From decompressing the body; null if it was not compressed.
            outcome: Ptr<Outcome>,
            check: Ptr<PageCheck>,
            validity: Ptr<ValidityWord>,
            marks: Ptr<RunMark>,
            /// Where each byte array starts, and where the last one ends.
            starts: Ptr<u32>,
            shares: Ptr<Share>,
            prefixes: Ptr<u32>,
            /// For each value with a prefix, the closest earlier one with a shorter prefix.
            parents: Ptr<u32>,
            /// Fixed-width values, for the encodings that have no random access.
            unpacked: Ptr<u8>,
            /// Those of its values or lengths, and then those of any prefixes.
            delta_tiles: Ptr<DeltaTile>,
            /// Null if all the rows that it takes are kept. Otherwise their bits start at `mask_bit`
            /// here, and their ranks stand in for `output_row`.
            mask: Ptr<ValidityWord>,
            mask_bit: u32,
            /// The part of a PLAIN string page in which one thread finds the values.
            share_bytes: u32,
            levels_bytes: u32,
            body_bytes: u32,
            level_layout: LevelLayout,
            encoding: ValueEncoding,
            column: u32,
            /// The page that indices refer to, and its number of entries.
            dictionary: u32,
            dictionary_entries: u32,
            /// Rows in the page, nulls included.
            slots: u32,
            skip: u32,
            take: u32,
            output_row: u32,
            first_tile: u32,
            tile_rows: u32,
            /// The thread blocks that the shares of earlier pages take.
            first_share_block: u32,
            /// The thread blocks that take `BLOCK_VALUES` of it each, if it needs any.
            first_block: u32,
            block_count: u32,
        }
        /// What `index_pages` learns about a page.
        PageIndex {
            values: Ptr<u8>,
            /// Where they are stored, also if `values` is where they are unpacked to.
            encoded: Ptr<u8>,
            values_bytes: u32,
            /// Values that are not null.
            count: u32,
            /// `Plain` if the values are unpacked.
            encoding: ValueEncoding,
            bit_width: u32,
            has_nulls: u32,
            is_ready: u32,
            /// The bytes between one fixed-width value and the next.
            gap_bytes: u32,
            unused: u32,
        }
        DecodeArgs {
            columns: Ptr<ColumnTask>,
            pages: Ptr<PageTask>,
            indexes: Ptr<PageIndex>,
            reports: Ptr<ColumnReport>,
            /// A `Fault` code for each page.
            faults: Ptr<u32>,
            tile_pages: Ptr<u32>,
            /// The page of each thread block that takes `BLOCK_VALUES`.
            block_pages: Ptr<u32>,
            /// The string bytes of each tile, and later those before it in its column.
            tile_bytes: Ptr<u64>,
            first_tile: u32,
            tile_count: u32,
            page_count: u32,
            unused: u32,
        }
        /// Distinct values and their bytes.
        Distinct {
            count: u64,
            bytes: u64,
        }
        /// Turns a decoded array into keys and distinct values.
        EncodeArgs {
            validity: Ptr<u32>,
            /// Null for fixed-width values.
            offsets: Ptr<u8>,
            values: Ptr<u8>,
            /// A zeroed hash table of row numbers plus one.
            table: Ptr<u32>,
            /// The zeroed count of the table's entries.
            entries: Ptr<u32>,
            /// For each block of rows, and then in total.
            distinct: Ptr<Distinct>,
            keys: Ptr<u8>,
            distinct_offsets: Ptr<u8>,
            distinct_values: Ptr<u8>,
            rows: u32,
            /// The width of a value, or of an offset.
            width: u32,
            key_bytes: u32,
            max_entries: u32,
            table_mask: u32,
            /// Whether `distinct_offsets` takes views instead.
            makes_views: u32,
        }
    }
}
