//! The arguments of the kernels that turn the levels of nested columns into offsets and validity.
//!
//! An *entry* is a repetition level with its definition level. The *depth* of an array is the number
//! of lists above it, and an entry has a *slot* at each depth where it adds a row to the arrays.

use super::Ptr;
use super::codec::Outcome;
use super::decode::{ColumnReport, LevelLayout, PageCheck, RunMark, ValidityWord};

pagelift_device::shared! {
    constants {
        /// As a `first_row`: from the first entry, which may continue a row.
        PAGE_START = u32::MAX;
    }
    enums {}
    structs {
        /// A list or struct above a leaf, for the pages of one piece. What is not written is null.
        NodeTask {
            /// Zeroed.
            validity: Ptr<u32>,
            offsets: Ptr<u8>,
            report: Ptr<ColumnReport>,
            /// The level from which it is not null. A list has items from the next one.
            definition: u32,
            /// Zero for a struct.
            offset_bytes: u32,
            slots: u32,
            items: u32,
        }
        /// A page's slots at one depth: those from `begin` to `end` go to the piece's `output`.
        SlotRange {
            begin: u32,
            end: u32,
            total: u32,
            output: u32,
        }
        /// Pairs are for the repetition levels, then the definition levels.
        LevelPage {
            /// V2: both kinds of levels, end to end.
            levels: Ptr<u8>,
            body: Ptr<u8>,
            outcome: Ptr<Outcome>,
            check: Ptr<PageCheck>,
            marks: [Ptr<RunMark>; 2],
            /// For each depth, the slots of each tile and later those before it, and then of all.
            tile_slots: Ptr<u32>,
            /// For each depth.
            ranges: Ptr<SlotRange>,
            /// From the root down.
            nodes: Ptr<NodeTask>,
            /// For the leaf's slots; null if it cannot be null.
            validity: Ptr<ValidityWord>,
            layouts: [LevelLayout; 2],
            separate_bytes: [u32; 2],
            max_levels: [u32; 2],
            body_bytes: u32,
            entries: u32,
            node_count: u32,
            first_tile: u32,
            /// The wanted rows, among those that start in the page. The end may be past them.
            first_row: u32,
            end_row: u32,
            starts_chunk: u32,
            starts_piece: u32,
        }
        /// What `mark_levels` learns about a page.
        LevelIndex {
            streams: [Ptr<u8>; 2],
            /// The bytes of the body in front of the values.
            values_at: u32,
            is_ready: u32,
            fault: u32,
            unused: u32,
        }
        LevelArgs {
            pages: Ptr<LevelPage>,
            indexes: Ptr<LevelIndex>,
            page_count: u32,
            tile_count: u32,
        }
    }
}
