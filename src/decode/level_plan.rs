//! What the levels of a nested page take.

use super::nesting::Nesting;
use crate::abi::decode::{LevelLayout, MARK_VALUES, RunMark, TILE_ROWS};
use crate::abi::levels::{LevelIndex, LevelPage, PAGE_START, SlotRange};
use crate::scan::Chunk;
use pagelift_device::Bump;
use std::ops::Range;

/// The levels of a nested data page, and the rows that are wanted of it.
#[derive(Debug, Clone)]
pub struct LevelPlan {
    pub layouts: [LevelLayout; 2],
    pub entries: u64,
    pub depths: u64,
    pub first_row: u32,
    pub end_row: u32,
    /// Among the pages of its output.
    pub ordinal: usize,
}

impl LevelPlan {
    /// With all of its rows.
    pub fn new(nesting: &Nesting, layouts: [LevelLayout; 2], entries: u32) -> Self {
        Self {
            layouts,
            entries: entries.into(),
            depths: nesting.depths() as u64,
            first_row: PAGE_START,
            end_row: u32::MAX,
            ordinal: 0,
        }
    }

    /// Keeps the rows that are among `wanted` of its chunk, where it has the place `place`.
    pub fn select(&mut self, chunk: &Chunk, place: usize, wanted: &Range<u64>, ordinal: usize) {
        self.ordinal = ordinal;
        if let Some(starts) = chunk.row_starts.get() {
            let in_page =
                |row: u64| row.checked_sub(starts[place]).and_then(|row| u32::try_from(row).ok());
            self.first_row = in_page(wanted.start).unwrap_or(PAGE_START);
            self.end_row = in_page(wanted.end).unwrap_or(u32::MAX);
        }
    }

    pub fn tiles(&self) -> u64 {
        self.entries.div_ceil(TILE_ROWS.into())
    }

    pub fn marks(&self) -> u64 {
        self.entries.div_ceil(MARK_VALUES.into())
    }

    pub fn scratch_bytes(&self) -> u64 {
        (size_of::<LevelPage>() + size_of::<LevelIndex>()) as u64
            + self.depths * size_of::<SlotRange>() as u64
            + 2 * Bump::size_of::<RunMark>(self.marks())
            + Bump::size_of::<u32>(self.depths * (self.tiles() + 1))
    }
}
