//! Launches the kernels of a wave, in order.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use super::job::{Probe, Worker};
use super::layout::{ValueLayout, lay_out, place_staged};
use super::leaf::Target;
use super::levels::LevelLayouts;
use super::nested::PieceOutput;
use super::output::{Destination, Output};
use super::page::PagePlan;
use super::unit::UnitDecoder;
use super::wave::{Piece, Wave};
use crate::abi::Ptr;
use crate::abi::decode::{BLOCK_VALUES, ColumnReport, DecodeArgs, ValueEncoding};
use crate::abi::fault::Fault;
use crate::abi::kernel::{self, BLOCK_THREADS, BLOCK_WARPS, Kernel};
use crate::array::Slabs;
use crate::codec::Schedule;
use crate::error::Result;
use crate::format::limits::MAX_OUTPUT_BYTES;
use pagelift_device::{Parcel, Stream};

/// For each piece that is nested, its output, and the report of its first shell.
type PieceOutputs = Vec<Option<(Arc<PieceOutput>, usize)>>;

impl UnitDecoder {
    /// # Safety
    /// As for `Work::run`.
    pub(super) unsafe fn run_wave(&self, wave: &Wave, worker: &mut Worker) -> Result<()> {
        let (stream, mut scratch) = (worker.stream, worker.scratch);
        let staged = place_staged(wave, &mut scratch);
        // The pages go first, so that the host prepares the rest while they are on the link.
        // SAFETY: the scratch has room for them.
        if !unsafe { worker.stage(wave.transfers(staged.0, self.checksums, worker.stager)?) }? {
            return Ok(());
        }
        self.allocate(stream)?;
        let scratch = worker.lease_rest()?.unwrap_or(scratch);
        let destination = |piece: &Piece| match &self.targets[piece.output] {
            Target::Flat(output) => output.destination(),
            Target::Nested(_) => Destination::NOWHERE,
        };
        let destinations: Vec<_> = wave.pieces.iter().map(destination).collect();
        let (mut values, mut levels, schedules) = lay_out(
            wave,
            staged,
            &destinations,
            self.mask.as_ref(),
            self.checksums,
            worker.capacity,
            scratch,
        );
        let reports = bytemuck::zeroed_vec(values.report_count);
        let mut parcels = vec![
            Parcel::new(values.mask.at, &values.mask.words),
            Parcel::new(values.check_args.checks, &values.checks),
        ];
        parcels.extend(values.parcels());
        parcels.push(Parcel::new(values.args.reports, &reports));
        parcels.extend(
            levels.parcels().into_iter().chain(schedules.iter().flat_map(Schedule::parcels)),
        );
        // SAFETY: the layouts have put everything in the scratch and the batch's outputs, and the
        // steps come in their order, on one stream.
        unsafe {
            stream.send(parcels)?;
            stream.launch(kernel::sum_pages, values.check_blocks, &values.check_args)?;
            schedules.iter().try_for_each(|schedule| schedule.launch(stream))?;
            worker.mark_decompressed()?;
            if worker.probe == Probe::Decode {
                stream.set_urgent(true);
                stream.synchronize()?;
            }
            let (_range, start) = (nvtx::range!("pagelift decode"), Instant::now());
            let nested = self.flatten(&mut levels, &mut values, stream)?;
            values.index_and_measure(stream)?;
            worker.release_passing()?;
            self.decode(&mut values, &nested, stream)?;
            worker.decode_time = start.elapsed();
        }
        worker.note_decompression()
    }

    /// # Safety
    /// As for `run_wave`, after decompression has been queued.
    unsafe fn flatten(
        &self,
        levels: &mut LevelLayouts,
        values: &mut ValueLayout,
        stream: &Stream,
    ) -> Result<PieceOutputs> {
        let mut nested = vec![None; values.columns.len()];
        if levels.is_empty() {
            return Ok(nested);
        }
        // SAFETY: the pages are in the wave's scratch, and their decompression is earlier on the
        // stream.
        unsafe { levels.count(&mut values.pages, stream) }?;
        let nested_of = |piece: &Piece| match &self.targets[piece.output] {
            Target::Nested(nested) => nested,
            Target::Flat(_) => unreachable!("a nested piece has a nested output"),
        };
        let node_reports = values.args.reports.add(nested.len());
        for (place, first_node, own) in
            levels.allocate(&mut values.pages, nested_of, node_reports, stream)?
        {
            let (destination, column) = (own.values.destination(), &mut values.columns[place]);
            (column.validity, column.values) = (destination.validity, destination.values);
            nested[place] = Some((own, nested.len() + first_node));
        }
        values.number_tiles();
        // SAFETY: the counts have been waited for, and the batch keeps their outputs.
        unsafe {
            stream.send(values.parcels().into_iter().chain(levels.parcels()).collect())?;
            levels.write(stream)?;
        }
        Ok(nested)
    }

    /// Returns once the wave's work has finished.
    ///
    /// # Safety
    /// As for `flatten`, after it and `index_and_measure`.
    unsafe fn decode(
        &self,
        values: &mut ValueLayout,
        nested: &PieceOutputs,
        stream: &Stream,
    ) -> Result<()> {
        // SAFETY: the reports are in the wave's scratch, which lasts until `run_wave` returns.
        let reports = unsafe { values.collect(stream) }?;
        let (mut slabs, mut strings) = (Slabs::new(stream.guard_bytes()), Vec::new());
        for (place, piece) in values.wave.pieces.iter().enumerate() {
            let output: &Output = match (&nested[place], &self.targets[piece.output]) {
                (Some((own, first_report)), _) => {
                    for (shell, report) in own.shells.iter().zip(&reports[*first_report..]) {
                        shell.nulls.store(report.nulls, Ordering::Relaxed);
                    }
                    &own.values
                }
                (None, Target::Flat(output)) => output,
                (None, Target::Nested(_)) => unreachable!("a nested piece has its own output"),
            };
            let ColumnReport { string_bytes, nulls } = reports[place];
            output.add_nulls(nulls);
            if piece.format.is_string() {
                if self.string_bytes.fetch_add(string_bytes, Ordering::Relaxed) + string_bytes
                    > MAX_OUTPUT_BYTES
                {
                    return Err(output.too_large());
                }
                strings.push((
                    place,
                    output.add_strings(piece.rows.clone(), string_bytes, &mut slabs)?,
                ));
            }
        }
        if strings.is_empty() {
            return Ok(());
        }
        slabs.allocate(stream)?;
        for (place, data) in strings {
            values.columns[place].strings = data.ptr();
        }
        let string_tiles = values.args.tile_count - values.fixed_tiles;
        // SAFETY: the string data has the sizes that were measured, and the outputs keep it.
        unsafe {
            stream.send(vec![Parcel::new(values.args.columns, &values.columns)])?;
            launch_tiles(
                stream,
                kernel::write_strings,
                values.fixed_tiles,
                string_tiles,
                values.args,
            )?;
            values.collect(stream).map(drop)
        }
    }
}

/// # Safety
/// As for [`Stream::launch`].
unsafe fn launch_tiles(
    stream: &Stream,
    kernel: Kernel<DecodeArgs>,
    first_tile: u32,
    tile_count: u32,
    args: DecodeArgs,
) -> Result<()> {
    // SAFETY: only the first tile differs from `args`, whose pointers are valid by this function's
    // contract.
    unsafe {
        Ok(stream.launch(
            kernel,
            tile_count.div_ceil(BLOCK_WARPS),
            &DecodeArgs { first_tile, tile_count, ..args },
        )?)
    }
}

impl ValueLayout<'_> {
    fn parcels(&self) -> [Parcel<'_>; 2] {
        [Parcel::new(self.args.columns, &self.columns), Parcel::new(self.args.pages, &self.pages)]
    }

    /// Queues all but the writing of strings.
    ///
    /// # Safety
    /// The descriptors have been sent, and what they point to is valid.
    unsafe fn index_and_measure(&self, stream: &Stream) -> Result<()> {
        let (args, string_tiles) = (&self.args, self.args.tile_count - self.fixed_tiles);
        let has =
            |is_it: fn(&PagePlan) -> bool| self.wave.pages.iter().any(|page| is_it(&page.plan));
        // SAFETY: each kernel reads the descriptors that have been sent, or an earlier kernel's
        // output.
        unsafe {
            if has(PagePlan::has_large_levels) {
                stream.launch(kernel::mark_large_levels, args.page_count, args)?;
                stream.launch(kernel::expand_large_levels, self.value_blocks, args)?;
            }
            stream.launch(kernel::index_pages, args.page_count, args)?;
            if has(|page| page.arrays.delta_tiles > 0) {
                stream.launch(kernel::sum_deltas, self.value_blocks, args)?;
                stream.launch(kernel::place_deltas, args.page_count, args)?;
                stream.launch(kernel::unpack_deltas, self.value_blocks, args)?;
                stream.launch(
                    kernel::link_prefixes,
                    self.prefix_blocks * (BLOCK_VALUES / BLOCK_THREADS),
                    args,
                )?;
            }
            if has(|page| page.arrays.starts > 0 && page.arrays.unpacked > 0) {
                stream.launch(kernel::unpack_byte_arrays, self.value_blocks, args)?;
            }
            if has(|page| page.encoding == ValueEncoding::Alp) {
                stream.launch(kernel::unpack_alp, self.value_blocks, args)?;
            }
            if self.share_blocks > 0 {
                stream.launch(kernel::guess_shares, self.share_blocks, args)?;
                stream.launch(kernel::join_shares, args.page_count, args)?;
                stream.launch(kernel::place_shares, self.share_blocks, args)?;
            }
            launch_tiles(stream, kernel::write_fixed, 0, self.fixed_tiles, *args)?;
            if string_tiles > 0 {
                launch_tiles(
                    stream,
                    kernel::measure_strings,
                    self.fixed_tiles,
                    string_tiles,
                    *args,
                )?;
                stream.launch(kernel::place_strings, self.columns.len() as u32, args)?;
            }
        }
        Ok(())
    }

    /// Waits for the kernels. Gives their reports, or fails with the first page that has a fault.
    ///
    /// # Safety
    /// The wave's scratch is valid.
    unsafe fn collect(&self, stream: &Stream) -> Result<Vec<ColumnReport>> {
        let DecodeArgs { reports, faults, .. } = self.args;
        // SAFETY: the reports, and the faults that follow them, are in the wave's scratch.
        let fetched = unsafe {
            stream.fetch(
                Ptr::<u8>::at(reports.0),
                (faults.add(self.pages.len()).0 - reports.0) as usize,
            )
        }?;
        let (reports, faults) = fetched.split_at((faults.0 - reports.0) as usize);
        let mut faults = bytemuck::pod_collect_to_vec(faults).into_iter().zip(&self.wave.pages);
        match faults.find_map(|(code, page)| Some((Fault::from_code(code)?, &page.plan))) {
            Some((fault, plan)) => Err(plan.chunk.damaged(Some(plan.page.number), fault)),
            None => Ok(bytemuck::pod_collect_to_vec(reports)),
        }
    }
}
