//! Deals pages, in order, to waves: runs of pages that are on the device at the same time.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::format::Format;
use super::page::PagePlan;
use crate::abi::decode::{ColumnReport, ColumnTask, Conversion, ValueEncoding};
use crate::abi::levels::NodeTask;
use crate::codec::{Checksums, Jobs};
use crate::error::Result;
use crate::io::Stager;
use crate::io::Transfer;
use crate::scan::{Body, open_on_host};

/// Covers the alignment of a wave's arrays, the slack around its pages and each codec's fixed part.
const WAVE_BYTES: u64 = 12 << 8;

fn piece_bytes(format: &Format) -> u64 {
    let node_bytes = size_of::<NodeTask>() + size_of::<ColumnReport>();
    (size_of::<ColumnTask>() + size_of::<ColumnReport>() + format.node_count() * node_bytes) as u64
}

/// Consecutive rows of one output array that one wave decodes.
#[derive(Debug, Clone)]
pub struct Piece {
    pub output: usize,
    /// Its number among the pieces of that array.
    pub number: u32,
    pub format: Format,
    /// Of no meaning in a nested column, whose pieces have arrays of their own.
    pub rows: Range<u32>,
    /// In the wave's list.
    pub pages: Range<usize>,
}

#[derive(Debug, Clone)]
pub struct WavePage {
    pub plan: PagePlan,
    /// In the wave's list.
    pub dictionary: usize,
    /// Where the page starts among the wave's staged bytes.
    pub staged_at: u64,
}

#[derive(Debug, Default)]
pub struct Wave {
    pub pieces: Vec<Piece>,
    pub pages: Vec<WavePage>,
    /// Their places, in the order of their bytes in the files. Many small files are then staged with
    /// one read of each, and not one of each column.
    pub staging_order: Vec<usize>,
    pub staged_bytes: u64,
    /// The scratch that the wave cannot do without, less `WAVE_BYTES`.
    page_bytes: u64,
    /// Those of its nested pages, whose slots are counted in 31 bits.
    entries: u64,
}

impl Wave {
    pub fn scratch_bytes(&self) -> u64 {
        WAVE_BYTES + self.page_bytes
    }

    /// For each codec, its jobs and their pages' places in the wave. `addresses(place)` gives a
    /// page's input and output.
    pub fn jobs_by_codec(
        &self,
        checksums: Checksums,
        addresses: impl Fn(usize) -> (u64, u64),
    ) -> Vec<(Jobs, Vec<usize>)> {
        let mut by_codec = BTreeMap::new();
        for (place, page) in self.pages.iter().enumerate() {
            let Body { codec: Some(codec), file_range, bytes, .. } = &page.plan.body else {
                continue;
            };
            let empty = || {
                (Jobs { checksums, ..Jobs::with_capacity(*codec, self.pages.len()) }, Vec::new())
            };
            let ((jobs, places), (input, output)) =
                (by_codec.entry(*codec).or_insert_with(empty), addresses(place));
            jobs.push(input, (file_range.end - file_range.start) as u32, output, *bytes);
            places.push(place);
        }
        by_codec.into_values().collect()
    }

    /// What to stage at the address `staged`. The pages that need the host are opened here.
    pub fn transfers(
        &self,
        staged: u64,
        checksums: Checksums,
        stager: &Stager,
    ) -> Result<Vec<Transfer>> {
        let (mut transfers, mut on_host) = (Vec::new(), Vec::new());
        for &place in &self.staging_order {
            let WavePage { plan, staged_at, .. } = &self.pages[place];
            let to = staged + staged_at;
            if plan.body.is_host {
                on_host.push((place, plan, to));
            } else {
                Transfer::append(
                    &mut transfers,
                    &plan.chunk.file.file.source,
                    plan.page.file_range(),
                    to,
                );
            }
        }
        if !on_host.is_empty() {
            on_host.sort_by_key(|(place, ..)| *place);
            let opened = on_host.par_iter().map(|(_, plan, to)| {
                Ok(Transfer::of_memory(open_on_host(&plan.chunk, &plan.page, checksums)?, *to))
            });
            // Collected in two steps, so that the error is that of the first bad page.
            for transfer in stager.install(|| opened.collect::<Vec<Result<_>>>()) {
                transfers.push(transfer?);
            }
        }
        Ok(transfers)
    }

    /// The scratch of a wave of only this page, and its dictionary.
    pub fn bytes_alone(format: &Format, page: &PagePlan, dictionary: Option<&PagePlan>) -> u64 {
        WAVE_BYTES
            + piece_bytes(format)
            + page.scratch_bytes()
            + dictionary.map_or(0, PagePlan::scratch_bytes)
    }

    fn push(&mut self, plan: PagePlan, dictionary: usize) {
        self.staged_bytes += plan.staged_bytes();
        self.page_bytes += plan.scratch_bytes();
        self.entries += plan.entries();
        self.pages.push(WavePage { plan, dictionary, staged_at: 0 });
    }

    fn place_pages(&mut self) {
        let key = |(place, page): (usize, &WavePage)| {
            (Arc::as_ptr(&page.plan.chunk.file), page.plan.page.offset, place)
        };
        let mut keys: Vec<_> = self.pages.iter().enumerate().map(key).collect();
        keys.sort();
        self.staging_order = keys.into_iter().map(|(.., place)| place).collect();
        self.staging_order.iter().fold(0, |staged_at, &place| {
            self.pages[place].staged_at = staged_at;
            staged_at + self.pages[place].plan.staged_bytes()
        });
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
        let rows = page.output_rows.clone();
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
        let added = Wave::bytes_alone(format, &page, dictionary.as_ref()) - WAVE_BYTES;
        let is_full = self.open.scratch_bytes() + added > self.target_bytes
            || self.open.entries + page.entries() > i32::MAX as u64;
        if is_full && !self.open.pages.is_empty() {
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
                format: format.clone(),
                rows: rows.clone(),
                pages: wave.pages.len()..0,
            });
            wave.page_bytes += piece_bytes(format);
        }
        if let Some(dictionary) = dictionary {
            self.dictionary = Some(wave.pages.len());
            wave.push(PagePlan { rows: 0..0, ..dictionary }, 0);
        }
        wave.push(page, self.dictionary.unwrap_or(0));
        if let Some(piece) = wave.pieces.last_mut() {
            (piece.rows.end, piece.pages.end) = (rows.end, wave.pages.len());
        }
        Ok(())
    }

    pub fn finish(mut self) -> Vec<Wave> {
        self.waves.extend((!self.open.pages.is_empty()).then_some(self.open));
        self.waves.iter_mut().for_each(Wave::place_pages);
        self.waves
    }
}
