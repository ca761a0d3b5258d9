//! Places a wave in its scratch memory, and writes the descriptors that its kernels read.

use bytemuck::Zeroable;

use super::levels::LevelLayouts;
use super::mask::{RowMask, WaveMask};
use super::output::Destination;
use super::wave::{Piece, Wave, WavePage};
use crate::abi::Ptr;
use crate::abi::decode::{
    CRC_SHARE_BYTES, ColumnTask, DecodeArgs, PAGE_SLACK_BYTES, PageCheck, PageCheckArgs, PageTask,
    ValueEncoding,
};
use crate::abi::kernel::BLOCK_THREADS;
use crate::codec::{Capacity, Checksums, Schedule};
use crate::format::PageKind;
use pagelift_device::Bump;

/// The descriptors of the kernels that decode values.
#[derive(Debug)]
pub struct ValueLayout<'a> {
    pub wave: &'a Wave,
    staged: Ptr<u8>,
    pub columns: Vec<ColumnTask>,
    pub pages: Vec<PageTask>,
    pub mask: WaveMask,
    pub checks: Vec<PageCheck>,
    pub check_args: PageCheckArgs,
    pub check_blocks: u32,
    /// Its tiles are all of the wave's: first those of fixed width, then the strings.
    pub args: DecodeArgs,
    /// One for each piece, and then one for each of their nodes.
    pub report_count: usize,
    pub fixed_tiles: u32,
    pub share_blocks: u32,
    /// The thread blocks that take `BLOCK_VALUES` each: those of pages with prefixes, and all.
    pub prefix_blocks: u32,
    pub value_blocks: u32,
}

/// Takes the place of a wave's stored pages off the front of its scratch.
pub fn place_staged(wave: &Wave, scratch: &mut Bump) -> Ptr<u8> {
    scratch.take::<u8>(PAGE_SLACK_BYTES.into());
    // Even where nothing is staged, pages have an address.
    scratch.take(wave.staged_bytes.max(1))
}

/// `scratch` has the rest of the wave's `scratch_bytes`, and `destinations` is one for each piece.
pub fn lay_out<'a>(
    wave: &'a Wave,
    staged: Ptr<u8>,
    destinations: &[Destination],
    mask: Option<&RowMask>,
    checksums: Checksums,
    capacity: Capacity,
    mut scratch: Bump,
) -> (ValueLayout<'a>, LevelLayouts<'a>, Vec<Schedule<'static>>) {
    let mut values = ValueLayout::new(wave, staged, mask, &mut scratch);
    for (piece, destination) in wave.pieces.iter().zip(destinations) {
        for page in &wave.pages[piece.pages.clone()] {
            values.add_page(page, piece, destination, checksums, &mut scratch);
        }
        values.columns.push(column_task(piece, destination));
    }
    values.number_tiles();
    values.number_blocks();
    let mut levels = LevelLayouts::new(wave, &values.pages, &mut scratch);
    scratch.take::<u8>(PAGE_SLACK_BYTES.into());

    let addresses =
        |place: usize| (values.staged_body(&wave.pages[place]), values.pages[place].body.0);
    let (jobs, places): (Vec<_>, Vec<_>) =
        wave.jobs_by_codec(checksums, addresses).into_iter().unzip();
    let schedules = Schedule::side_by_side(jobs, capacity, scratch);
    for (schedule, places) in schedules.iter().zip(places) {
        places
            .into_iter()
            .enumerate()
            .for_each(|(job, place)| values.pages[place].outcome = schedule.outcomes().add(job));
    }
    levels.take_outcomes(&values.pages);
    (values, levels, schedules)
}

impl<'a> ValueLayout<'a> {
    fn new(wave: &'a Wave, staged: Ptr<u8>, mask: Option<&RowMask>, scratch: &mut Bump) -> Self {
        let tile_count = wave.pages.iter().map(|page| u64::from(page.plan.tiles())).sum();
        let check_count = wave.pages.iter().filter(|page| page.plan.has_device_crc()).count();
        let (piece_count, page_count) = (wave.pieces.len(), wave.pages.len() as u64);
        let report_count =
            piece_count + wave.pieces.iter().map(|piece| piece.format.node_count()).sum::<usize>();
        // What is uploaded together, or fetched together, lies together.
        let mask = WaveMask::new(
            mask,
            wave.pages.iter().filter_map(|page| page.plan.masked_rows.as_ref()),
            scratch,
        );
        let checks = scratch.take(check_count as u64);
        let args = DecodeArgs {
            columns: scratch.take(piece_count as u64),
            pages: scratch.take(page_count),
            reports: scratch.take(report_count as u64),
            faults: scratch.take(page_count),
            indexes: scratch.take(page_count),
            tile_pages: scratch.take(tile_count),
            block_pages: scratch
                .take(wave.pages.iter().map(|page| u64::from(page.plan.blocks())).sum()),
            tile_bytes: scratch.take(tile_count),
            page_count: page_count as u32,
            ..Zeroable::zeroed()
        };
        Self {
            wave,
            staged,
            mask,
            columns: Vec::with_capacity(piece_count),
            pages: Vec::with_capacity(wave.pages.len()),
            checks: Vec::new(),
            check_args: PageCheckArgs { checks, count: 0, unused: 0 },
            check_blocks: 0,
            args,
            report_count,
            fixed_tiles: 0,
            share_blocks: 0,
            prefix_blocks: 0,
            value_blocks: 0,
        }
    }

    /// Where the body of a page is staged, before any decompression.
    fn staged_body(&self, page: &WavePage) -> u64 {
        self.staged.0 + page.staged_at + page.plan.staged_before_body()
    }

    fn add_check(&mut self, page: &WavePage, crc: u32) -> Ptr<PageCheck> {
        let (header, check) =
            (&page.plan.page.header, self.check_args.checks.add(self.checks.len()));
        let (data, bytes) = (
            Ptr::at(self.staged_body(page) - u64::from(header.level_bytes())),
            header.compressed_bytes,
        );
        self.checks.push(PageCheck {
            data,
            bytes,
            crc,
            first_block: self.check_blocks,
            residue: 0,
        });
        self.check_args.count += 1;
        self.check_blocks += bytes.div_ceil(CRC_SHARE_BYTES).max(1);
        check
    }

    fn add_page(
        &mut self,
        page: &WavePage,
        piece: &Piece,
        destination: &Destination,
        checksums: Checksums,
        scratch: &mut Bump,
    ) {
        let (plan, header) = (&page.plan, &page.plan.page.header);
        let levels_bytes = if let PageKind::V2 { definition_bytes, .. } = header.kind {
            definition_bytes
        } else {
            0
        };
        let crc = header.crc.filter(|_| plan.has_device_crc() && checksums != Checksums::Off);
        let task = PageTask {
            levels: Ptr::at(self.staged_body(page) - u64::from(levels_bytes)),
            body: match plan.body.codec {
                None => Ptr::at(self.staged_body(page)),
                Some(_) if plan.is_direct => destination
                    .values
                    .add(plan.output_rows.start as usize * piece.format.value_bytes as usize),
                Some(_) => scratch.take(plan.body.bytes.into()),
            },
            outcome: Ptr::NULL,
            check: crc.map_or(Ptr::NULL, |crc| self.add_check(page, crc)),
            validity: scratch.take(plan.arrays.validity),
            marks: scratch.take(plan.arrays.marks),
            starts: scratch.take(plan.arrays.starts),
            shares: scratch.take(plan.arrays.shares),
            prefixes: scratch.take(plan.arrays.prefixes),
            parents: scratch.take(plan.arrays.prefixes),
            unpacked: scratch.take(plan.arrays.unpacked),
            delta_tiles: scratch.take(plan.arrays.delta_tiles),
            mask: plan.masked_rows.as_ref().map_or(Ptr::NULL, |rows| self.mask.word_of(rows.start)),
            mask_bit: plan.masked_rows.as_ref().map_or(0, |rows| rows.start % 32),
            share_bytes: plan.arrays.share_bytes,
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
            output_row: plan.output_rows.start,
            first_tile: 0,
            tile_rows: plan.tile_rows,
            first_share_block: self.share_blocks,
            first_block: 0,
            block_count: plan.blocks(),
        };
        self.pages.push(task);
        self.share_blocks += (plan.arrays.shares as u32).div_ceil(BLOCK_THREADS);
    }

    fn number_blocks(&mut self) {
        for has_prefixes in [true, false] {
            self.prefix_blocks = self.value_blocks;
            for page in self
                .pages
                .iter_mut()
                .filter(|page| (page.encoding == ValueEncoding::DeltaByteArray) == has_prefixes)
            {
                page.first_block = self.value_blocks;
                self.value_blocks += page.block_count;
            }
        }
    }

    /// Follows the rows that the pages take, which are at most those that were planned.
    pub fn number_tiles(&mut self) {
        let mut next = 0;
        for are_strings in [false, true] {
            self.fixed_tiles = next;
            let pieces = self.wave.pieces.iter().zip(&mut self.columns);
            for (piece, column) in
                pieces.filter(|(piece, _)| piece.format.is_string() == are_strings)
            {
                column.first_tile = next;
                for page in &mut self.pages[piece.pages.clone()] {
                    page.first_tile = next;
                    next += page.take.div_ceil(page.tile_rows);
                }
                column.tile_count = next - column.first_tile;
            }
        }
        self.args.tile_count = next;
    }
}

fn column_task(piece: &Piece, destination: &Destination) -> ColumnTask {
    let format = &piece.format;
    ColumnTask {
        validity: destination.validity,
        values: destination.values,
        strings: Ptr::NULL,
        buffer_index: piece.number,
        unused: 0,
        storage: format.storage,
        conversion: format.conversion,
        stored_bytes: format.stored_bytes,
        value_bytes: format.value_bytes,
        parameter: format.parameter,
        is_utf8: format.is_utf8.into(),
        first_tile: 0,
        tile_count: 0,
    }
}
