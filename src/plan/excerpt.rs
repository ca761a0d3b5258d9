//! Finds the pages of some rows without reading the others.

use std::ops::Range;

use parquet::file::metadata::ColumnChunkMetaData;

use super::file::first_offset;
use super::indexes::PageMap;

/// The part of a chunk that has some rows.
#[derive(Debug)]
pub struct Excerpt {
    /// All of the chunk, as the footer has it.
    pub whole: Range<u64>,
    /// From the offset index, and the places in it of the pages that are wanted.
    pub mapped: Option<(PageMap, Range<usize>)>,
}

impl Excerpt {
    pub fn new(chunk: &ColumnChunkMetaData, map: Option<PageMap>, rows: Range<u64>) -> Self {
        let (start, is_repeated) = (first_offset(chunk), chunk.column_descr().max_rep_level() > 0);
        let mapped = map.filter(|map| map.offsets[0] >= start).map(|map| {
            let places = places_with(&map.row_starts, &rows, is_repeated);
            (map, places)
        });
        Self { whole: start..start.saturating_add(chunk.compressed_size().max(0) as u64), mapped }
    }

    /// Of its dictionary, and of its data pages.
    pub fn file_ranges(&self) -> [Range<u64>; 2] {
        match &self.mapped {
            Some((map, places)) => [
                self.whole.start..map.offsets[0],
                map.offsets[places.start]..map.offsets[places.end],
            ],
            None => [0..0, self.whole.clone()],
        }
    }
}

/// The pages that may hold a part of these rows. `starts` closes with the end of the last page.
pub fn places_with(starts: &[u64], rows: &Range<u64>, is_repeated: bool) -> Range<usize> {
    // A list can go on in the page in which the next row starts.
    let last_row = rows.end - u64::from(!is_repeated);
    let page_of = |row: u64| starts.partition_point(|&start| start <= row).saturating_sub(1);
    // Pages in front of the first row are damaged, and must be seen to be.
    (if rows.start == 0 { 0 } else { page_of(rows.start) })
        ..(starts.len() - 1).min(page_of(last_row) + 1)
}
