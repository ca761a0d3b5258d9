//! Sets of row numbers.

use std::ops::Range;

use roaring::{RoaringBitmap, RoaringTreemap};
use serde::{Deserialize, Serialize};

/// So many positions are sorted at a time, which bounds the memory beside the bitmap.
const SORTED_POSITIONS: usize = 1 << 20;

/// The positions may be in any order, and repeat. Appending sorted ones saves the two searches that
/// Roaring makes to insert each.
pub fn bitmap_of(positions: impl IntoIterator<Item = u64>) -> RoaringTreemap {
    let (mut positions, mut all) = (positions.into_iter().peekable(), RoaringTreemap::new());
    while positions.peek().is_some() {
        let mut sorted = Vec::from_iter(positions.by_ref().take(SORTED_POSITIONS));
        sorted.sort_unstable();
        sorted.dedup();
        let bitmaps = sorted.chunk_by(|left, right| left >> 32 == right >> 32).map(|run| {
            let low_halves = RoaringBitmap::from_sorted_iter(run.iter().map(|&row| row as u32));
            ((run[0] >> 32) as u32, low_halves.expect("they ascend within one high half"))
        });
        all |= RoaringTreemap::from_bitmaps(bitmaps);
    }
    all
}

/// Its ranges ascend, are not empty, and do not touch.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "Vec<Range<u64>>")]
pub struct RowSet(Vec<Range<u64>>);

impl From<Vec<Range<u64>>> for RowSet {
    fn from(mut ranges: Vec<Range<u64>>) -> Self {
        ranges.retain(|range| !range.is_empty());
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, last| {
            let touches = next.start <= last.end;
            last.end = if touches { last.end.max(next.end) } else { last.end };
            touches
        });
        Self(ranges)
    }
}

impl FromIterator<Range<u64>> for RowSet {
    fn from_iter<I: IntoIterator<Item = Range<u64>>>(ranges: I) -> Self {
        Vec::from_iter(ranges).into()
    }
}

impl RowSet {
    pub fn all(rows: u64) -> Self {
        std::iter::once(0..rows).collect()
    }

    pub fn ranges(&self) -> &[Range<u64>] {
        &self.0
    }

    pub fn count(&self) -> u64 {
        self.0.iter().map(|range| range.end - range.start).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// From its first row to its last.
    pub fn hull(&self) -> Range<u64> {
        self.0.first().zip(self.0.last()).map_or(0..0, |(first, last)| first.start..last.end)
    }

    /// Its parts that lie inside `bounds`.
    pub fn within(&self, bounds: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let first = self.0.partition_point(|range| range.end <= bounds.start);
        let parts = self.0[first..]
            .iter()
            .map(move |range| range.start.max(bounds.start)..range.end.min(bounds.end));
        parts.take_while(|part| !part.is_empty())
    }

    pub fn intersection(&self, other: &Self) -> Self {
        other.0.iter().flat_map(|range| self.within(range.clone())).collect()
    }

    pub fn union(&self, other: &Self) -> Self {
        self.0.iter().chain(&other.0).cloned().collect()
    }

    /// Passes over up to `skip` rows and keeps up to `take`, and counts both down.
    pub fn page(&self, skip: &mut u64, take: &mut u64) -> Self {
        let cut = |range: &Range<u64>| {
            let start = range.start + (range.end - range.start).min(*skip);
            let end = start + (range.end - start).min(*take);
            (*skip, *take) = (*skip - (start - range.start), *take - (end - start));
            start..end
        };
        self.0.iter().map(cut).collect()
    }

    /// Cuts it wherever more than `max_gap` rows are left out.
    pub fn clusters(&self, max_gap: u64) -> impl Iterator<Item = Self> {
        self.0.chunk_by(move |a, b| b.start - a.end <= max_gap).map(|ranges| Self(ranges.to_vec()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bitmap_has_positions_of_any_order_and_size() {
        let spread =
            (0..SORTED_POSITIONS as u64 + 9).rev().map(|row| ((row % 3) << 32) | (row / 5));
        let positions = spread.chain([u64::MAX, 0]);
        assert_eq!(bitmap_of(positions.clone()), RoaringTreemap::from_iter(positions));
        assert!(bitmap_of([]).is_empty());
    }
}
