//! Launches the kernels of a wave, in order: `prepare`, staging, `decompress`, `decode`.

use super::batch::BatchDecoder;
use super::layout::WaveLayout;
use super::wave::Wave;
use crate::abi::decode::{ColumnReport, DecodeArgs};
use crate::abi::fault::Fault;
use crate::abi::kernel::{self, BLOCK_WARPS};
use crate::codec::Capacity;
use crate::device::{Bump, Stream};
use crate::error::Result;

impl BatchDecoder {
    /// Allocates the wave's outputs and queues its descriptors. They go ahead of the pages, so that
    /// no small upload has to wait its turn on a busy link between two kernels.
    ///
    /// # Safety
    /// `scratch` and `self` stay valid until the stream is synchronised. `is_shared` is true unless
    /// this is the batch's only wave.
    pub unsafe fn prepare<'a>(
        &self,
        wave: &'a Wave,
        is_shared: bool,
        capacity: Capacity,
        scratch: Bump,
        stream: &Stream,
    ) -> Result<WaveLayout<'a>> {
        let destinations: Result<Vec<_>> = wave
            .pieces
            .iter()
            .map(|piece| self.outputs[piece.output].destination(stream, is_shared))
            .collect();
        let layout = WaveLayout::new(wave, &destinations?, capacity, scratch);
        // SAFETY: the layout has put each of these in `scratch`.
        unsafe {
            stream.upload(layout.args.columns, &layout.columns)?;
            stream.upload(layout.args.pages, &layout.pages)?;
            stream.upload(
                layout.args.reports,
                &bytemuck::zeroed_vec::<ColumnReport>(layout.columns.len()),
            )?;
            layout.schedules.iter().try_for_each(|schedule| schedule.upload(stream))?;
        }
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

    /// # Safety
    /// As for [`Self::decompress`], after it; `batch` is the one that prepared this layout.
    pub unsafe fn decode(&self, batch: &BatchDecoder, stream: &Stream) -> Result<()> {
        let string_tiles = self.args.tile_count - self.fixed_tiles;
        // SAFETY: the descriptors point into the wave's scratch and the batch's outputs, and the
        // string data has the size that was measured.
        unsafe {
            let launch_tiles = |kernel, first_tile, tile_count: u32, args| {
                stream.launch(
                    kernel,
                    tile_count.div_ceil(BLOCK_WARPS),
                    &DecodeArgs { first_tile, tile_count, ..args },
                )
            };
            stream.launch(kernel::index_pages, self.pages.len() as u32, &self.args)?;
            launch_tiles(kernel::write_fixed, 0, self.fixed_tiles, self.args)?;
            if string_tiles > 0 {
                launch_tiles(kernel::measure_strings, self.fixed_tiles, string_tiles, self.args)?;
                stream.launch(kernel::place_strings, self.columns.len() as u32, &self.args)?;
            }
            self.check(stream)?;

            let reports = stream.download(self.args.reports, self.columns.len())?;
            for ((piece, column), report) in self.wave.pieces.iter().zip(&self.columns).zip(reports)
            {
                let output = &batch.outputs[piece.output];
                output.add_nulls(report.nulls);
                if piece.format.is_string() {
                    let strings =
                        output.add_strings(piece.rows.clone(), report.string_bytes, stream)?;
                    launch_tiles(
                        kernel::write_strings,
                        column.first_tile,
                        column.tile_count,
                        DecodeArgs { strings, buffer_index: piece.number, ..self.args },
                    )?;
                }
            }
            if string_tiles > 0 { self.check(stream) } else { Ok(()) }
        }
    }

    /// Waits for the kernels, and fails with the first page that has a fault.
    ///
    /// # Safety
    /// The wave's scratch is valid.
    unsafe fn check(&self, stream: &Stream) -> Result<()> {
        // A download would spin for as long as the kernels run.
        stream.synchronize()?;
        // SAFETY: the caller's promise.
        let faults = unsafe { stream.download(self.args.faults, self.pages.len()) }?;
        let failed = faults
            .into_iter()
            .zip(&self.wave.pages)
            .find_map(|(code, page)| Some((Fault::from_code(code)?, &page.plan)));
        failed
            .map_or(Ok(()), |(fault, plan)| Err(plan.chunk.damaged(Some(plan.page.number), fault)))
    }
}
