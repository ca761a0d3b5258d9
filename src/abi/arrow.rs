//! The arguments of the kernels that reshape and validate Arrow buffers.

use super::Ptr;

pagelift_device::shared! {
    constants {
        /// The rows that one warp validates.
        CHECK_ROWS = 512;
        /// A view holds a string of up to this length itself.
        INLINE_BYTES = 12;
        /// Views may overlap, so the text that those of one array name is limited, in GiB.
        MAX_VIEWED_GIB = 16;
        /// The part of a buffer that one thread block copies, or counts the ones of.
        COPY_BLOCK_BYTES = 32 << 10;
        /// The integers, bytes or words of bits that one thread block fills.
        FILL_BLOCK_ITEMS = 8192;
    }
    enums {
        /// What a `CopyTask` counts.
        CopyKind {
            Bytes,
            Bits,
            Offsets,
            LargeOffsets,
            Views,
        }
        /// What a `FillTask` writes.
        FillKind {
            Integers,
            /// Its pattern, again and again.
            Bytes,
            /// Bits that are set.
            Ones,
        }
        /// What a buffer holds for each row.
        SlotKind {
            Bit,
            Bytes,
            Offset,
        }
        /// What `validate_arrays` checks of each row.
        Rule {
            /// Nothing: the nulls are counted.
            Nulls,
            /// They ascend, up to `limit`.
            Offsets,
            Views,
            /// They are below `limit`.
            Keys,
            /// With the sizes in `other`, they end by `limit`.
            ListViews,
            /// The type ids have a child, and the offsets in `other` are inside it.
            Union,
            /// They ascend strictly, from above zero to `limit` or further.
            RunEnds,
        }
    }
    structs {
        CopyTask {
            /// For bits, null stands for all ones.
            from: Ptr<u8>,
            /// For bits, it is zeroed. Offsets may be changed in place.
            to: Ptr<u8>,
            count: u64,
            /// What is added to each offset, or to the number of each view's buffer.
            shift: u64,
            /// Where the bits start in the first word of each side.
            from_bit: u32,
            to_bit: u32,
            kind: CopyKind,
            unused: u32,
        }
        CountTask {
            bits: Ptr<u32>,
            count: u64,
            /// The result, which starts at zero.
            ones: u64,
        }
        Lookup {
            offset: Ptr<u8>,
            /// The offset's width, until the offset itself takes its place.
            value: u64,
        }
        LookupArgs {
            lookups: Ptr<Lookup>,
            count: u64,
        }
        RemapArgs {
            from: Ptr<u8>,
            to: Ptr<u8>,
            /// The new key for each old one.
            places: Ptr<u64>,
            place_count: u64,
            count: u64,
            key_bytes: u64,
        }
        /// Writes a tensor's elements, with `fill` in those of null rows.
        DenseArgs {
            from: Ptr<u8>,
            validity: Ptr<u32>,
            /// Null if null rows have elements in `from` too.
            offsets: Ptr<u8>,
            to: Ptr<u8>,
            /// The elements of all rows, of one, and of one item that the offsets count.
            count: u64,
            per_row: u64,
            per_item: u64,
            fill: u64,
            width: u32,
            offset_bytes: u32,
            /// Whether an element of `from` is a bit.
            is_packed: u32,
            unused: u32,
        }
        ListArgs {
            offsets: Ptr<u8>,
            validity: Ptr<u32>,
            /// If it is null, the sizes are compared with `fixed_size`, and `misfits` is raised.
            sizes: Ptr<u8>,
            misfits: Ptr<u32>,
            count: u64,
            offset_bytes: u32,
            fixed_size: u32,
        }
        /// Gives each list room for all its items, though the null ones have none.
        SpreadArgs {
            list_offsets: Ptr<u32>,
            /// Null for bits that are all ones.
            from: Ptr<u8>,
            to: Ptr<u8>,
            /// The slots of `to`; for `SlotKind::Bytes`, its bytes.
            count: u64,
            /// The same, for one item and for one list.
            per_item: u64,
            per_list: u64,
            kind: SlotKind,
            offset_bytes: u32,
        }
        /// Writes values that follow from a few numbers into a zeroed buffer.
        FillTask {
            to: Ptr<u8>,
            pattern: Ptr<u8>,
            /// The first integer, byte or bit that it writes, and how many.
            start: u64,
            count: u64,
            /// The first integer's value, and what each further one adds to it.
            first: u64,
            step: u64,
            /// The bytes of an integer, or of the pattern.
            width: u32,
            kind: FillKind,
        }
        /// A view's data buffer; or for a union's type id, the child's length and a non-null `data`.
        Extent {
            data: Ptr<u8>,
            size: u64,
        }
        ArrayCheck {
            validity: Ptr<u32>,
            values: Ptr<u8>,
            other: Ptr<u8>,
            extents: Ptr<Extent>,
            rows: u64,
            limit: u64,
            /// Starts at zero. The nulls, or the bytes of text that views name.
            total: u64,
            rule: Rule,
            width: u32,
            is_utf8: u32,
            first_tile: u32,
            fault: u32,
            unused: u32,
        }
        ValidateArgs {
            checks: Ptr<ArrayCheck>,
            check_count: u32,
            tile_count: u32,
        }
    }
}
