//! Packing between slices of ordinary host memory. A card takes them in steps.

use std::ops::{Range, RangeBounds};
use std::sync::Arc;

use pagelift::{DeviceBuffer, DeviceSpan};
use pagelift_device::{Device, Stream};

use crate::cpu;
use crate::error::{Error, Result};
use crate::format::container::{Assembler, Container};
use crate::format::zfp::Zfp;
use crate::format::{Format, other_header, steps};
use crate::gpu::zfp::Origins;
use crate::gpu::{Operation, chunks};
use crate::plan::Plan;

/// Of raw data. A larger step would not be faster.
const STEP_BYTES: u64 = 128 << 20;

/// Calls `work` for consecutive parts of `range`, and halves them for as long as memory runs out.
/// `work` has then changed nothing. Parts start at multiples of `unit` from the range's start.
fn in_steps(
    mut range: Range<u64>,
    unit: u64,
    unit_bytes: u64,
    mut work: impl FnMut(Range<u64>) -> Result<()>,
) -> Result<()> {
    let mut units = STEP_BYTES.div_ceil(unit_bytes).min((range.end - range.start).div_ceil(unit));
    while let Some(step) = steps(range.clone(), units.max(1) * unit).next() {
        match work(step.clone()) {
            Err(Error::Engine(pagelift::Error::OutOfMemory { .. })) if units > 1 => units /= 2,
            result => range.start = result.map(|()| step.end)?,
        }
    }
    Ok(())
}

fn part(bytes: &[u8], range: Range<u64>) -> &[u8] {
    &bytes[range.start as usize..range.end as usize]
}

fn part_mut(bytes: &mut [u8], range: Range<u64>) -> &mut [u8] {
    &mut bytes[range.start as usize..range.end as usize]
}

/// The device memory of one step.
struct Step<'a> {
    device: &'a Arc<dyn Device>,
    stream: Stream,
    input: DeviceBuffer,
    output: DeviceBuffer,
    scratch: DeviceBuffer,
}

impl<'a> Step<'a> {
    fn new(
        plan: &Plan,
        device: &'a Arc<dyn Device>,
        input: &[u8],
        output_bytes: u64,
    ) -> Result<Self> {
        let (scratch, output) =
            (plan.engine.allocate(plan.scratch_bytes())?, plan.engine.allocate(output_bytes)?);
        Ok(Self {
            device,
            stream: Stream::new(device)?,
            input: plan.engine.upload(input)?,
            output,
            scratch,
        })
    }

    /// `queue` is given the input and the output. Returns the bytes that chunks have taken.
    fn run(
        &self,
        queue: impl FnOnce(&Operation, DeviceSpan, DeviceSpan) -> Result<()>,
    ) -> Result<u64> {
        // SAFETY: the scratch and the stream outlive the wait.
        unsafe {
            let operation = Operation::new(self.device, self.scratch.span(), self.stream.handle())?;
            operation.finish(queue(&operation, self.input.span(), self.output.span()))
        }
    }

    /// The start of the output.
    fn fetch(&self, to: &mut [u8]) -> Result<()> {
        assert!(to.len() as u64 <= self.output.len());
        // SAFETY: the output has that many bytes, and both outlive the wait.
        Ok(self.stream.settle(|| unsafe {
            self.device.download(to, self.output.span().address(), self.stream.handle())
        })?)
    }
}

impl Plan {
    /// Compresses host memory, and returns the size of the result. `output` has room for
    /// [`Self::max_compressed_size`].
    ///
    /// A card takes it in steps, which get smaller if its memory runs out. Chunks end up in order.
    pub fn compress_slice(&self, input: &[u8], output: &mut [u8]) -> Result<u64> {
        self.check_compression(input.len() as u64, output.len() as u64)?;
        match &self.format {
            Format::Container(container) => self.write_container(container, input, output),
            Format::Zfp(zfp) => self.write_zfp(zfp, input, output).map(|()| zfp.stream_bytes()),
        }
    }

    /// Decompresses a range of elements to the start of `output`, and returns their size. Only the
    /// parts of `packed` that hold them are read.
    pub fn decompress_slice(
        &self,
        packed: &[u8],
        elements: impl RangeBounds<u64>,
        output: &mut [u8],
    ) -> Result<u64> {
        let (elements, bytes) =
            self.check_decompression(packed.len() as u64, elements, output.len() as u64)?;
        let output = &mut output[..bytes as usize];
        match &self.format {
            Format::Container(container) if packed.starts_with(&container.header()) => {
                self.read_container(container, packed, &elements, output)
            }
            Format::Zfp(zfp) if zfp.starts(packed) => self.read_zfp(zfp, packed, elements, output),
            _ => Err(other_header()),
        }?;
        Ok(bytes)
    }

    /// The plan of a container of only these chunks.
    fn narrowed(&self, container: &Container, chunks: &Range<u64>) -> (Self, Container) {
        (
            Self { format: Format::Container(container.part(chunks)), ..self.clone() },
            container.part(chunks),
        )
    }

    fn write_container(
        &self,
        container: &Container,
        input: &[u8],
        output: &mut [u8],
    ) -> Result<u64> {
        let (tuning, mut assembler) =
            (self.tuning.settled(container, input), Assembler::new(container, output));
        in_steps(0..container.chunk_count(), 1, container.chunk_bytes(), |chunks| {
            let raw = part(input, container.raw_range(&chunks));
            let Some((device, kernel)) = self.device().zip(chunks::compressor(container, tuning))
            else {
                assembler.add(&cpu::compress(container, tuning, raw)?);
                return Ok(());
            };
            let (plan, own) = self.narrowed(container, &chunks);
            let step = Step::new(&plan, device, raw, own.max_bytes())?;
            // SAFETY: the step's memory has these sizes, and outlives its work.
            let bytes = step.run(|operation, raw, packed| unsafe {
                operation.compress_chunks(&own, kernel, tuning.passes, raw.address(), packed)
            })?;
            let mut packed = vec![0; (own.chunks_start() + bytes) as usize];
            step.fetch(&mut packed)?;
            assembler.add(&own.chunks(&packed, 0..own.chunk_count())?);
            Ok(())
        })?;
        Ok(assembler.bytes)
    }

    fn read_container(
        &self,
        container: &Container,
        packed: &[u8],
        elements: &Range<u64>,
        output: &mut [u8],
    ) -> Result<()> {
        for piece in container.pieces(elements) {
            let output = part_mut(output, piece.output);
            if piece.is_whole {
                self.read_chunks(container, packed, piece.chunks, output)?;
            } else {
                let mut whole = vec![0; container.raw_range(&piece.chunks).count()];
                self.read_chunks(container, packed, piece.chunks, &mut whole)?;
                output.copy_from_slice(&whole[piece.skipped as usize..][..output.len()]);
            }
        }
        Ok(())
    }

    fn read_chunks(
        &self,
        container: &Container,
        packed: &[u8],
        all: Range<u64>,
        output: &mut [u8],
    ) -> Result<()> {
        let Some(device) = self.device() else {
            return cpu::decompress(container, packed, all, output);
        };
        in_steps(all.clone(), 1, container.chunk_bytes(), |chunks| {
            let (plan, own) = self.narrowed(container, &chunks);
            let mut excerpt = vec![0; own.max_bytes() as usize];
            let mut assembler = Assembler::new(&own, &mut excerpt);
            assembler.add(&container.chunks(packed, chunks.clone())?);
            let bytes = assembler.bytes as usize;
            let step = Step::new(&plan, device, &excerpt[..bytes], own.raw_bytes())?;
            // SAFETY: the step's memory has these sizes, and outlives its work.
            let ran = step.run(|operation, packed, raw| unsafe {
                operation.decompress_chunks(&own, packed, &(0..own.elements), raw.address())
            });
            if let Err(Error::Corrupt { chunk }) = ran {
                return Err(Error::Corrupt { chunk: chunks.start + chunk });
            }
            let start = (chunks.start - all.start) * container.chunk_bytes();
            ran.and_then(|_| step.fetch(part_mut(output, start..start + own.raw_bytes())))
        })
    }

    fn write_zfp(&self, zfp: &Zfp, input: &[u8], output: &mut [u8]) -> Result<()> {
        let header_bytes = zfp.bytes_of(&(0..0)).start as usize;
        output[..header_bytes].copy_from_slice(&zfp.header()[..header_bytes]);
        let Some(device) = self.device() else { return cpu::zfp::compress(zfp, input, output) };
        // A step needs its whole slabs, so a smaller one would save nothing.
        let (unit, width) =
            (zfp.slab().0.next_multiple_of(zfp.group_blocks()), zfp.element_type.bytes());
        in_steps(0..zfp.block_count(), unit, unit * zfp.block_size() as u64 * width, |blocks| {
            let (elements, bytes) = (
                zfp.elements_with(&(blocks.start.saturating_sub(zfp.lead())..blocks.end)),
                zfp.bytes_of(&blocks),
            );
            let step = Step::new(
                self,
                device,
                part(input, elements.start * width..elements.end * width),
                bytes.end - bytes.start,
            )?;
            // SAFETY: the step's memory has those elements and bytes, and outlives its work.
            step.run(|operation, raw, packed| unsafe {
                operation.begin(0, zfp.header(), 0, true)?;
                operation.compress_zfp(
                    zfp,
                    Origins::new(
                        zfp,
                        (raw.address(), elements.start),
                        (packed.address(), bytes.start),
                    ),
                    &blocks,
                )
            })?;
            step.fetch(part_mut(output, bytes))
        })
    }

    fn read_zfp(&self, zfp: &Zfp, packed: &[u8], all: Range<u64>, output: &mut [u8]) -> Result<()> {
        let Some(device) = self.device().filter(|_| !all.is_empty()) else {
            cpu::zfp::decompress(zfp, packed, all, output);
            return Ok(());
        };
        let (slab, width) = (zfp.slab().1, zfp.element_type.bytes());
        in_steps(all.start / slab * slab..all.end, slab, slab * width, |slabs| {
            let elements = slabs.start.max(all.start)..slabs.end;
            let blocks = zfp.blocks_with(&elements);
            let bytes = zfp.bytes_of(&blocks).start..zfp.bit_of(blocks.end).div_ceil(8);
            let wanted = (elements.start - all.start) * width..(elements.end - all.start) * width;
            let step =
                Step::new(self, device, part(packed, bytes.clone()), wanted.end - wanted.start)?;
            // SAFETY: the step's memory has those bytes and elements, and outlives its work.
            step.run(|operation, packed, raw| unsafe {
                operation.begin(0, zfp.header(), 0, false)?;
                operation.decompress_zfp(
                    zfp,
                    Origins::new(
                        zfp,
                        (raw.address(), elements.start),
                        (packed.address(), bytes.start),
                    ),
                    &elements,
                )
            })?;
            step.fetch(part_mut(output, wanted))
        })
    }
}
