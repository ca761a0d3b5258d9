//! Places a wave in its scratch memory, and writes the descriptors that its kernels read.

use std::borrow::Cow;
use std::collections::BTreeMap;

use bytemuck::Zeroable;

use super::output::Destination;
use super::page::Body;
use super::wave::{Piece, Wave, WavePage};
use crate::abi::Ptr;
use crate::abi::decode::{ColumnTask, DecodeArgs, PAGE_SLACK_BYTES, PageTask};
use crate::abi::kernel::BLOCK_THREADS;
use crate::codec::{Capacity, Jobs, Schedule};
use crate::device::Bump;
use crate::plan::PageKind;

#[derive(Debug)]
pub struct WaveLayout<'a> {
    pub(super) wave: &'a Wave,
    /// Where the wave's stretches go.
    pub staged: Ptr<u8>,
    pub(super) columns: Vec<ColumnTask>,
    pub(super) pages: Vec<PageTask>,
    pub(super) schedules: Vec<Schedule<'static>>,
    /// Its tiles are all of the wave's: first those of fixed width, then the strings.
    pub(super) args: DecodeArgs,
    pub(super) fixed_tiles: u32,
    pub(super) share_blocks: u32,
}

/// For each codec, its jobs and their pages' places in the wave. `addresses(place)` gives a page's
/// input and output.
fn jobs_by_codec(wave: &Wave, addresses: impl Fn(usize) -> (u64, u64)) -> Vec<(Jobs, Vec<usize>)> {
    let mut by_codec = BTreeMap::new();
    for (place, page) in wave.pages.iter().enumerate() {
        let Body { codec: Some(codec), file_range, bytes } = &page.plan.body else { continue };
        let (jobs, places) = by_codec
            .entry(*codec)
            .or_insert_with(|| (Jobs::with_capacity(*codec, wave.pages.len()), Vec::new()));
        let (input, output) = addresses(place);
        jobs.push(input, (file_range.end - file_range.start) as u32, output, *bytes);
        places.push(place);
    }
    by_codec.into_values().collect()
}

impl Wave {
    /// The scratch, up to `limit` and beyond the wave's own, that would speed up its large pages.
    pub fn extra_bytes(&self, capacity: Capacity, limit: u64) -> u64 {
        jobs_by_codec(self, |_| (0, 0)).into_iter().fold(0, |extra, (jobs, _)| {
            let counted = Schedule::one_round_bytes(&jobs);
            let schedule =
                Schedule::new(Cow::Owned(jobs), capacity, Bump::new(0, counted + limit - extra));
            limit.min(extra + schedule.wanted_bytes() - counted)
        })
    }
}

impl<'a> WaveLayout<'a> {
    /// `scratch` has at least the wave's `scratch_bytes`, and `destinations` is one for each piece.
    pub(super) fn new(
        wave: &'a Wave,
        destinations: &[Destination],
        capacity: Capacity,
        mut scratch: Bump,
    ) -> Self {
        let tiles_of = |piece: &Piece| {
            wave.pages[piece.pages.clone()].iter().map(|page| page.plan.tiles()).sum::<u32>()
        };
        let tile_count: u32 = wave.pieces.iter().map(tiles_of).sum();
        let fixed_tiles =
            wave.pieces.iter().filter(|piece| !piece.format.is_string()).map(tiles_of).sum();
        let (piece_count, page_count) = (wave.pieces.len() as u64, wave.pages.len() as u64);
        // What is uploaded together, or fetched together, lies together. The descriptors are also
        // the slack before the first page.
        let args = DecodeArgs {
            columns: scratch.take(piece_count),
            pages: scratch.take(page_count),
            reports: scratch.take(piece_count),
            faults: scratch.take(page_count),
            indexes: scratch.take(page_count),
            tile_pages: scratch.take(tile_count.into()),
            tile_bytes: scratch.take(tile_count.into()),
            tile_count,
            page_count: page_count as u32,
            ..Zeroable::zeroed()
        };
        let staged = scratch.take(wave.staged_bytes);
        let mut layout = Self {
            wave,
            staged,
            columns: Vec::new(),
            pages: Vec::new(),
            schedules: Vec::new(),
            args,
            fixed_tiles,
            share_blocks: 0,
        };

        let mut next_tile = [0, fixed_tiles];
        for (piece, destination) in wave.pieces.iter().zip(destinations) {
            let next_tile = &mut next_tile[usize::from(piece.format.is_string())];
            let column = column_task(piece, destination, *next_tile, tiles_of(piece));
            for page in &wave.pages[piece.pages.clone()] {
                let task = layout.page_task(page, &column, *next_tile, &mut scratch);
                layout.pages.push(task);
                *next_tile += page.plan.tiles();
                layout.share_blocks += (page.plan.arrays.shares as u32).div_ceil(BLOCK_THREADS);
            }
            layout.columns.push(column);
        }
        scratch.take::<u8>(PAGE_SLACK_BYTES.into());
        layout.schedule_codecs(capacity, scratch);
        layout
    }

    /// Where the body of a page is staged, before any decompression.
    fn staged_body(&self, page: &WavePage) -> u64 {
        self.staged.0 + page.staged_at + (page.plan.body.file_range.start - page.plan.page.offset)
    }

    fn page_task(
        &self,
        page: &WavePage,
        column: &ColumnTask,
        first_tile: u32,
        scratch: &mut Bump,
    ) -> PageTask {
        let (plan, header) = (&page.plan, &page.plan.page.header);
        let levels_bytes = if let PageKind::V2 { definition_bytes, .. } = header.kind {
            definition_bytes
        } else {
            0
        };
        PageTask {
            levels: Ptr::at(self.staged_body(page) - u64::from(levels_bytes)),
            body: match plan.body.codec {
                None => Ptr::at(self.staged_body(page)),
                Some(_) if plan.is_direct => {
                    column.values.add(plan.output_row as usize * column.value_bytes as usize)
                }
                Some(_) => scratch.take(plan.body.bytes.into()),
            },
            outcome: Ptr::NULL,
            validity: scratch.take(plan.arrays.validity),
            marks: scratch.take(plan.arrays.marks),
            starts: scratch.take(plan.arrays.starts),
            shares: scratch.take(plan.arrays.shares),
            prefixes: scratch.take(plan.arrays.prefixes),
            parents: scratch.take(plan.arrays.prefixes),
            unpacked: scratch.take(plan.arrays.unpacked),
            levels_bytes,
            body_bytes: plan.body.bytes,
            level_layout: plan.level_layout,
            encoding: plan.encoding,
            column: self.columns.len() as u32,
            dictionary: page.dictionary as u32,
            dictionary_entries: plan
                .chunk
                .dictionary
                .map_or(0, |dictionary| dictionary.header.values),
            slots: header.values,
            skip: plan.rows.start,
            take: if plan.is_direct { 0 } else { plan.rows.len() as u32 },
            output_row: plan.output_row,
            first_tile,
            tile_rows: plan.tile_rows,
            first_share_block: self.share_blocks,
        }
    }

    /// Each codec may use whatever the later ones do not need.
    fn schedule_codecs(&mut self, capacity: Capacity, mut scratch: Bump) {
        let batches = jobs_by_codec(self.wave, |place| {
            (self.staged_body(&self.wave.pages[place]), self.pages[place].body.0)
        });
        let mut reserved: u64 =
            batches.iter().map(|(jobs, _)| Schedule::one_round_bytes(jobs)).sum();
        for (jobs, places) in batches {
            reserved -= Schedule::one_round_bytes(&jobs);
            let schedule = Schedule::new(
                Cow::Owned(jobs),
                capacity,
                Bump::new(scratch.position(), scratch.remaining() - reserved),
            );
            scratch.take::<u8>(schedule.scratch_end - scratch.position());
            for (job, place) in places.into_iter().enumerate() {
                self.pages[place].outcome = schedule.outcomes().add(job);
            }
            self.schedules.push(schedule);
        }
    }
}

fn column_task(
    piece: &Piece,
    destination: &Destination,
    first_tile: u32,
    tile_count: u32,
) -> ColumnTask {
    let format = &piece.format;
    ColumnTask {
        validity: destination.validity,
        values: destination.values,
        storage: format.storage,
        conversion: format.conversion,
        stored_bytes: format.stored_bytes,
        value_bytes: format.value_bytes,
        parameter: format.parameter,
        is_utf8: format.is_utf8.into(),
        first_tile,
        tile_count,
    }
}
