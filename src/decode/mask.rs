//! The rows to keep of flat columns. Their tiles write only those, each to the place of its rank.

use std::ops::Range;

use arrow::buffer::BooleanBuffer;

use crate::abi::Ptr;
use crate::abi::decode::ValidityWord;
use crate::rows::RowSet;
use pagelift_device::Bump;

/// A bit for each row of a unit, with a word for the row after the last.
#[derive(Debug)]
pub struct RowMask(Vec<ValidityWord>);

impl RowMask {
    /// It has fewer than 2^31 rows.
    pub fn new(bits: &BooleanBuffer) -> Self {
        let words =
            bits.bit_chunks().iter_padded().flat_map(|pair| [pair as u32, (pair >> 32) as u32]);
        let ranked = words.chain([0]).scan(0, |rank, bits| {
            *rank += bits.count_ones();
            Some(ValidityWord { bits, rank: *rank - bits.count_ones() })
        });
        Self(ranked.collect())
    }

    /// The kept rows before this one.
    pub fn rank(&self, row: u32) -> u32 {
        let ValidityWord { bits, rank } = self.0[row as usize / 32];
        rank + (bits & !(u32::MAX << (row % 32))).count_ones()
    }
}

/// The most scratch that the mask of so many rows takes.
pub fn mask_bytes(rows: u64) -> u64 {
    (rows / 32 + 2) * size_of::<ValidityWord>() as u64
}

/// The words of a mask that the pages of one wave need.
#[derive(Debug)]
pub struct WaveMask {
    pub words: Vec<ValidityWord>,
    pub at: Ptr<ValidityWord>,
    /// For each run of them, the number of its first word in the unit, and its place here.
    runs: Vec<(u64, usize)>,
}

impl WaveMask {
    pub fn new<'a>(
        mask: Option<&RowMask>,
        page_rows: impl Iterator<Item = &'a Range<u32>>,
        scratch: &mut Bump,
    ) -> Self {
        let word_range =
            |rows: &Range<u32>| u64::from(rows.start / 32)..u64::from(rows.end / 32) + 1;
        let needed: RowSet = page_rows.map(word_range).collect();
        let (mut words, mut runs, all) =
            (Vec::new(), Vec::new(), mask.map_or(&[][..], |mask| &mask.0));
        for &Range { start, end } in needed.ranges() {
            runs.push((start, words.len()));
            words.extend(&all[start as usize..end as usize]);
        }
        Self { at: scratch.take(words.len() as u64), words, runs }
    }

    /// Where the word of a page's first row is.
    pub fn word_of(&self, row: u32) -> Ptr<ValidityWord> {
        let word = u64::from(row / 32);
        let (first, place) = self.runs[self.runs.partition_point(|(first, _)| *first <= word) - 1];
        self.at.add(place + (word - first) as usize)
    }
}
