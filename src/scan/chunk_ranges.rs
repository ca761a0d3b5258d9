//! Finds the pages of some rows without reading the others.

use std::ops::Range;

use parquet::file::metadata::ColumnChunkMetaData;

use super::file::first_offset;
use super::indexes::PageMap;
use crate::rows::RowSet;

/// The part of a chunk that has some rows.
#[derive(Debug)]
pub struct ChunkRanges {
    /// All of the chunk, as the footer has it.
    pub whole: Range<u64>,
    /// From the offset index, and the places in it of the pages that are wanted.
    pub mapped: Option<(PageMap, Range<usize>)>,
    /// The places of those that are read, if some between them are skipped.
    pub needed: Option<RowSet>,
    is_repeated: bool,
}

impl ChunkRanges {
    pub fn new(chunk: &ColumnChunkMetaData, map: Option<PageMap>, rows: Range<u64>) -> Self {
        let (start, is_repeated) = (first_offset(chunk), chunk.column_descr().max_rep_level() > 0);
        let mapped = map.filter(|map| map.offsets[0] >= start).map(|map| {
            let places = places_with(&map.row_starts, &rows, is_repeated);
            (map, places)
        });
        Self {
            whole: start..start.saturating_add(chunk.compressed_size().max(0) as u64),
            mapped,
            needed: None,
            is_repeated,
        }
    }

    /// Skips the pages that these rows cannot need, if all leaves of a column have an index. A page
    /// of one leaf may be decoded with all of its rows of the others.
    pub fn skip_pages(leaves: &mut [Self], wanted: &RowSet) {
        let maps = leaves.iter().map(|leaf| Some(&leaf.mapped.as_ref()?.0));
        let Some(maps) = maps.collect::<Option<Vec<_>>>() else { return };
        let pages =
            maps.iter().flat_map(|map| map.row_starts.windows(2)).map(|ends| ends[0]..ends[1]);
        let rows: RowSet =
            pages.filter(|rows| wanted.within(rows.clone()).next().is_some()).collect();
        for Self { mapped, needed, is_repeated, .. } in leaves {
            *needed = mapped.as_ref().map(|(map, _)| {
                let places = rows
                    .ranges()
                    .iter()
                    .map(|rows| places_with(&map.row_starts, rows, *is_repeated));
                places.map(|places| places.start as u64..places.end as u64).collect()
            });
        }
    }

    pub fn skips(&self, place: usize) -> bool {
        self.needed
            .as_ref()
            .is_some_and(|needed| needed.within(place as u64..place as u64 + 1).next().is_none())
    }

    /// What lies in front of the data pages of an index.
    pub fn dictionary_range(&self) -> Range<u64> {
        self.mapped.as_ref().map_or(0..0, |(map, _)| self.whole.start..map.offsets[0])
    }

    /// All that is read of it.
    pub fn file_ranges(&self) -> Vec<Range<u64>> {
        let Some((map, places)) = &self.mapped else { return vec![self.whole.clone()] };
        let pages = places
            .clone()
            .filter(|&place| !self.skips(place))
            .map(|place| map.offsets[place]..map.offsets[place + 1]);
        pages.chain([self.dictionary_range()]).collect::<RowSet>().ranges().into()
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
