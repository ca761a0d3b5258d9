//! Launches the kernels of a wave, in order: `prepare`, staging, `decompress`, `decode`.

use super::batch::BatchDecoder;
use super::layout::WaveLayout;
use super::wave::Wave;
use crate::abi::decode::{ColumnReport, DecodeArgs, ValueEncoding};
use crate::abi::fault::Fault;
use crate::abi::kernel::{self, BLOCK_WARPS};
use crate::codec::{Capacity, Schedule};
use crate::device::{Bump, Mailbox, Parcel, Stream};
use crate::error::Result;

impl BatchDecoder {
    /// Allocates the wave's outputs and queues its descriptors. They go ahead of the pages, so that
    /// no small upload has to wait its turn on a busy link between two kernels.
    ///
    /// # Safety
    /// The mailbox's stream is idle, and `scratch` and `self` stay valid until it is synchronised.
    /// `is_shared` is true unless this is the batch's only wave.
    pub unsafe fn prepare<'a>(
        &self,
        wave: &'a Wave,
        is_shared: bool,
        capacity: Capacity,
        scratch: Bump,
        mailbox: &mut Mailbox,
    ) -> Result<WaveLayout<'a>> {
        let destinations: Result<Vec<_>> = wave
            .pieces
            .iter()
            .map(|piece| self.outputs[piece.output].destination(&mailbox.stream, is_shared))
            .collect();
        let layout = WaveLayout::new(wave, &destinations?, capacity, scratch);
        let (args, reports) = (layout.args, bytemuck::zeroed_vec(layout.columns.len()));
        let mut parcels = vec![
            Parcel::new(args.columns, &layout.columns),
            Parcel::new(args.pages, &layout.pages),
            Parcel::new(args.reports, &reports),
        ];
        parcels.extend(layout.schedules.iter().flat_map(Schedule::parcels));
        // SAFETY: the layout has put each of these in `scratch`.
        unsafe { mailbox.send(parcels) }?;
        Ok(layout)
    }
}

impl WaveLayout<'_> {
    /// # Safety
    /// As for `prepare`, on the same stream, after the wave's stretches have been queued.
    pub unsafe fn decompress(&self, stream: &Stream) -> Result<()> {
        // SAFETY: the jobs lie in the wave's scratch and the batch's outputs.
        self.schedules.iter().try_for_each(|schedule| unsafe { schedule.launch(stream) })
    }

    /// Returns once the wave's work has finished.
    ///
    /// # Safety
    /// As for [`Self::decompress`], after it; `batch` is the one that prepared this layout.
    pub unsafe fn decode(&self, batch: &BatchDecoder, mailbox: &mut Mailbox) -> Result<()> {
        let _range = nvtx::range!("pagelift decode");
        let string_tiles = self.args.tile_count - self.fixed_tiles;
        // SAFETY: the descriptors point into the wave's scratch and the batch's outputs, and the
        // string data has the size that was measured.
        unsafe {
            let launch_tiles = |stream: &Stream, kernel, first_tile, tile_count: u32, args| {
                stream.launch(
                    kernel,
                    tile_count.div_ceil(BLOCK_WARPS),
                    &DecodeArgs { first_tile, tile_count, ..args },
                )
            };
            let stream = &mailbox.stream;
            stream.launch(kernel::index_pages, self.args.page_count, &self.args)?;
            if self.pages.iter().any(|page| page.encoding == ValueEncoding::Alp) {
                stream.launch(kernel::unpack_alp, self.args.page_count, &self.args)?;
            }
            if self.share_blocks > 0 {
                stream.launch(kernel::guess_shares, self.share_blocks, &self.args)?;
                stream.launch(kernel::join_shares, self.args.page_count, &self.args)?;
                stream.launch(kernel::place_shares, self.share_blocks, &self.args)?;
            }
            launch_tiles(stream, kernel::write_fixed, 0, self.fixed_tiles, self.args)?;
            if string_tiles > 0 {
                launch_tiles(
                    stream,
                    kernel::measure_strings,
                    self.fixed_tiles,
                    string_tiles,
                    self.args,
                )?;
                stream.launch(kernel::place_strings, self.columns.len() as u32, &self.args)?;
            }

            let (reports, stream) = (self.collect(mailbox)?, &mailbox.stream);
            for ((piece, column), report) in self.wave.pieces.iter().zip(&self.columns).zip(reports)
            {
                let output = &batch.outputs[piece.output];
                output.add_nulls(report.nulls);
                if piece.format.is_string() {
                    let strings =
                        output.add_strings(piece.rows.clone(), report.string_bytes, stream)?;
                    let args = DecodeArgs { strings, buffer_index: piece.number, ..self.args };
                    launch_tiles(
                        stream,
                        kernel::write_strings,
                        column.first_tile,
                        column.tile_count,
                        args,
                    )?;
                }
            }
            if string_tiles > 0 { self.collect(mailbox).map(drop) } else { Ok(()) }
        }
    }

    /// Waits for the kernels. Gives their reports, or fails with the first page that has a fault.
    ///
    /// # Safety
    /// The wave's scratch is valid.
    unsafe fn collect(&self, mailbox: &mut Mailbox) -> Result<Vec<ColumnReport>> {
        let DecodeArgs { reports, faults, .. } = self.args;
        // SAFETY: the caller's promise. The faults follow the reports.
        let fetched =
            unsafe { mailbox.fetch(reports.0, faults.add(self.pages.len()).0 - reports.0) }?;
        let (reports, faults) = fetched.split_at((faults.0 - reports.0) as usize);
        let mut faults = bytemuck::pod_collect_to_vec(faults).into_iter().zip(&self.wave.pages);
        match faults.find_map(|(code, page)| Some((Fault::from_code(code)?, &page.plan))) {
            Some((fault, plan)) => Err(plan.chunk.damaged(Some(plan.page.number), fault)),
            None => Ok(bytemuck::pod_collect_to_vec(reports)),
        }
    }
}
