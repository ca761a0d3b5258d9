//! Deals pages, in order, to waves: runs of pages that are on the device at the same time.

use std::ops::Range;
use std::sync::Arc;

use super::format::Format;
use super::page::PagePlan;
use crate::abi::decode::{ColumnReport, ColumnTask, Conversion, ValueEncoding};
use crate::error::Result;
use crate::plan::Chunk;

/// Covers the alignment of a wave's arrays, the slack around its pages and each codec's fixed part.
const WAVE_BYTES: u64 = 2 << 10;
const PIECE_BYTES: u64 = (size_of::<ColumnTask>() + size_of::<ColumnReport>()) as u64;

/// Consecutive rows of one output array that one wave decodes.
#[derive(Debug, Clone)]
pub struct Piece {
    pub output: usize,
    /// Its number among the pieces of that array.
    pub number: u32,
    pub format: Format,
    pub rows: Range<u32>,
    /// In the wave's list.
    pub pages: Range<usize>,
}

#[derive(Debug, Clone)]
pub struct WavePage {
    pub plan: PagePlan,
    /// In the wave's list.
    pub dictionary: usize,
    /// Where the page's header is among the wave's staged bytes.
    pub staged_at: u64,
}

/// Consecutive bytes of a file.
#[derive(Debug, Clone)]
pub struct Stretch {
    /// The first chunk that it has bytes of.
    pub chunk: Arc<Chunk>,
    pub file_range: Range<u64>,
}

impl Stretch {
    pub fn bytes(&self) -> u64 {
        self.file_range.end - self.file_range.start
    }
}

#[derive(Debug, Default)]
pub struct Wave {
    pub pieces: Vec<Piece>,
    pub pages: Vec<WavePage>,
    /// What to stage, end to end.
    pub stretches: Vec<Stretch>,
    pub staged_bytes: u64,
    /// The scratch that the wave cannot do without, less `WAVE_BYTES`.
    page_bytes: u64,
}

impl Wave {
    pub fn scratch_bytes(&self) -> u64 {
        WAVE_BYTES + self.page_bytes
    }

    /// The decompressed size of its largest page.
    pub fn largest_page_bytes(&self) -> u32 {
        self.pages.iter().map(|page| page.plan.body.bytes).max().unwrap_or(0)
    }

    /// The scratch of a wave of only this page, and its dictionary.
    pub fn bytes_alone(page: &PagePlan, dictionary: Option<&PagePlan>) -> u64 {
        WAVE_BYTES
            + PIECE_BYTES
            + page.scratch_bytes()
            + dictionary.map_or(0, PagePlan::scratch_bytes)
    }

    fn push(&mut self, plan: PagePlan, dictionary: usize) {
        let (range, staged_at) = (plan.page.file_range(), self.staged_bytes);
        self.staged_bytes += range.end - range.start;
        self.page_bytes += plan.scratch_bytes();
        match self.stretches.last_mut() {
            Some(last)
                if Arc::ptr_eq(&last.chunk.file, &plan.chunk.file)
                    && last.file_range.end == range.start =>
            {
                last.file_range.end = range.end
            }
            _ => self.stretches.push(Stretch { chunk: plan.chunk.clone(), file_range: range }),
        }
        self.pages.push(WavePage { plan, dictionary, staged_at });
    }
}

/// The dictionary page that has to be in the same wave as `page`, with all of its rows.
pub fn dictionary_for(page: &PagePlan, format: &Format) -> Result<Option<PagePlan>> {
    let is_needed =
        page.encoding == ValueEncoding::Dictionary && format.conversion != Conversion::Keys;
    page.chunk
        .dictionary
        .as_ref()
        .filter(|_| is_needed)
        .map(|dictionary| PagePlan::new(&page.chunk, dictionary, format))
        .transpose()
}

#[derive(Debug)]
pub struct WaveBuilder {
    /// A wave only exceeds this with a single page and its dictionary.
    target_bytes: u64,
    waves: Vec<Wave>,
    open: Wave,
    /// The last dictionary page in the open wave.
    dictionary: Option<usize>,
    last_piece: Option<(usize, u32)>,
}

impl WaveBuilder {
    pub fn new(target_bytes: u64) -> Self {
        Self {
            target_bytes,
            waves: Vec::new(),
            open: Wave::default(),
            dictionary: None,
            last_piece: None,
        }
    }

    /// Adds the next page of an output array. Arrays come one after another.
    pub fn add(&mut self, output: usize, format: &Format, page: PagePlan) -> Result<()> {
        let rows = page.output_row..page.output_row + page.rows.len() as u32;
        let continues = |wave: &Wave| {
            wave.pieces
                .last()
                .is_some_and(|piece| piece.output == output && piece.format == *format)
        };
        let has_dictionary = continues(&self.open)
            && self
                .dictionary
                .is_some_and(|index| Arc::ptr_eq(&self.open.pages[index].plan.chunk, &page.chunk));
        let mut dictionary = if has_dictionary { None } else { dictionary_for(&page, format)? };
        let added = Wave::bytes_alone(&page, dictionary.as_ref()) - WAVE_BYTES;
        if !self.open.pages.is_empty() && self.open.scratch_bytes() + added > self.target_bytes {
            self.waves.push(std::mem::take(&mut self.open));
            self.dictionary = None;
            dictionary = dictionary_for(&page, format)?;
        }

        let wave = &mut self.open;
        if !continues(wave) {
            let number = self
                .last_piece
                .filter(|&(last, _)| last == output)
                .map_or(0, |(_, number)| number + 1);
            self.last_piece = Some((output, number));
            wave.pieces.push(Piece {
                output,
                number,
                format: *format,
                rows: rows.clone(),
                pages: wave.pages.len()..0,
            });
            wave.page_bytes += PIECE_BYTES;
        }
        if let Some(dictionary) = dictionary {
            self.dictionary = Some(wave.pages.len());
            wave.push(dictionary.select(&(0..0)), 0);
        }
        wave.push(page, self.dictionary.unwrap_or(0));
        if let Some(piece) = wave.pieces.last_mut() {
            (piece.rows.end, piece.pages.end) = (rows.end, wave.pages.len());
        }
        Ok(())
    }

    /// There is always at least one wave, which may be empty.
    pub fn finish(mut self) -> Vec<Wave> {
        self.waves.push(self.open);
        self.waves
    }
}
