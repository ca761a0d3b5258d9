//! The stages of a read, one at a time, for `pagelift bench` and the benchmarks. It is not public
//! API.
#![allow(missing_docs)]

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use super::{Engine, ReadBuilder};
use crate::array::{DeviceBuffer, DeviceSpan};
use crate::codec::Codec;
use crate::decode::Probe;
use crate::error::{Error, Result};
use crate::io::Transfer;
use crate::scan::Body;
use pagelift_device::{Stream, StreamHandle};

/// Pages start at multiples of this, which some other decompressors need.
const PAGE_ALIGNMENT: u64 = 16;

/// The device's free memory, once the engine has returned all that it can.
pub fn free_bytes(engine: &Engine) -> Result<u64> {
    engine.trim()?;
    engine.kernel_device().map_or(Ok(0), |device| Ok(device.free_bytes()?))
}

/// Staging and upload alone.
pub fn upload_time(mut read: ReadBuilder) -> Result<Duration> {
    read.settings.probe = Probe::Upload;
    let start = Instant::now();
    let mut reader = read.without_waiting().build()?;
    while let Some((_, result)) = reader.next_ended() {
        result.transpose()?;
    }
    Ok(start.elapsed())
}

/// Decoding alone, with one wave on the device at a time.
pub fn decode_time(mut read: ReadBuilder) -> Result<Duration> {
    read.settings.probe = Probe::Decode;
    let mut reader = read.build()?;
    reader.try_for_each(|batch| batch.map(drop))?;
    let total = *reader.progress.decode_time.lock();
    Ok(total)
}

/// Compressed buffers of one codec on the device, with room for their output.
#[derive(Debug)]
pub struct ResidentPages {
    pub codec: Codec,
    pub pages: Vec<(DeviceSpan, DeviceSpan)>,
    pub output: DeviceBuffer,
    _input: DeviceBuffer,
}

impl ResidentPages {
    /// `sizes` has each page's compressed and decompressed size. Pages are padded to the alignment.
    fn new(
        engine: &Engine,
        codec: Codec,
        input: DeviceBuffer,
        sizes: &[(u64, u64)],
    ) -> Result<Self> {
        let output = engine.allocate(
            sizes.iter().map(|(_, bytes)| bytes.next_multiple_of(PAGE_ALIGNMENT)).sum(),
        )?;
        let cut = |buffer: &DeviceBuffer, at: &mut u64, bytes: u64| {
            let start = std::mem::replace(at, *at + bytes.next_multiple_of(PAGE_ALIGNMENT));
            buffer.span().slice(start..start + bytes)
        };
        let (mut input_at, mut output_at) = (0, 0);
        let pages = sizes
            .iter()
            .map(|&(from, to)| (cut(&input, &mut input_at, from), cut(&output, &mut output_at, to)))
            .collect();
        Ok(Self { codec, pages, output, _input: input })
    }

    /// `count` copies of one stream, which decompresses to `bytes`.
    pub fn repeat(
        engine: &Engine,
        codec: Codec,
        stream: &[u8],
        bytes: u64,
        count: usize,
    ) -> Result<Self> {
        let mut padded = stream.to_vec();
        padded.resize(stream.len().next_multiple_of(PAGE_ALIGNMENT as usize), 0);
        Self::new(
            engine,
            codec,
            engine.upload(&padded.repeat(count))?,
            &vec![(stream.len() as u64, bytes); count],
        )
    }

    /// The compressed pages of a read, for each codec that it has.
    pub fn load(engine: &Engine, read: &ReadBuilder) -> Result<Vec<Self>> {
        let no_kernels = || Error::InvalidArgument("the cpu device has no stages to time".into());
        let resources = engine.0.pipeline.as_ref().ok_or_else(no_kernels)?.resources();
        let mut by_codec = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
        for group in read.scan()?.row_groups() {
            for column in 0..group.file.columns.len() {
                let chunks = group.chunks(column)?.iter();
                for (chunk, page) in
                    chunks.flat_map(|chunk| chunk.all_pages().map(move |page| (chunk, page)))
                {
                    let Body {
                        codec: Some(codec), file_range: Range { start, end }, bytes, ..
                    } = Body::of(chunk, page)?
                    else {
                        continue;
                    };
                    // The padding comes from the file too: at least its footer follows.
                    let file_range = start..start + (end - start).next_multiple_of(PAGE_ALIGNMENT);
                    by_codec.entry(codec).or_default().extend([(
                        Transfer::of_file(&chunk.file.file.source, file_range, 0),
                        (end - start, bytes.into()),
                    )]);
                }
            }
        }
        let stream = Stream::new(&resources.device)?;
        let upload = |(codec, (mut transfers, sizes)): (Codec, (Vec<Transfer>, Vec<_>))| {
            let input = stream.allocate(transfers.iter().map(Transfer::bytes).sum())?;
            transfers.iter_mut().fold(input.address(), |to, transfer| {
                transfer.to = to;
                to + transfer.bytes()
            });
            // SAFETY: the allocation has room for the transfers, and outlives the wait.
            stream.settle(|| unsafe { resources.stager.stage(transfers, &stream) })?;
            Self::new(engine, codec, DeviceBuffer::new(input), &sizes)
        };
        by_codec.into_iter().map(upload).collect()
    }

    pub fn output_bytes(&self) -> u64 {
        self.pages.iter().map(|(_, output)| output.len()).sum()
    }

    /// The scratch that the batch runs fastest with, or `limit` if that is less and works.
    pub fn allocate_scratch(&self, engine: &Engine, limit: u64) -> Result<DeviceBuffer> {
        let batch = engine.decompression(self.codec, self.pages.iter().copied())?;
        engine.allocate(limit.clamp(batch.min_scratch_bytes(), batch.scratch_bytes()))
    }

    /// From the list of pages on the host until the last byte is written, so planning counts.
    pub fn decompress_time(
        &mut self,
        engine: &Engine,
        scratch: &mut DeviceBuffer,
    ) -> Result<Duration> {
        let start = Instant::now();
        let batch = engine.decompression(self.codec, self.pages.iter().copied())?;
        // SAFETY: the spans are distinct parts of buffers that are borrowed until after the wait.
        let pending = unsafe { batch.launch(scratch.span(), StreamHandle::DEFAULT) }?;
        let elapsed = pending.finish().map(|()| start.elapsed())?;
        let results = pending.wait()?;
        match results
            .iter()
            .zip(&self.pages)
            .position(|(result, (_, output))| *result != Ok(output.len()))
        {
            Some(page) => Err(Error::InvalidArgument(format!(
                "{} page {page} gave {:?}",
                self.codec, results[page]
            ))),
            None => Ok(elapsed),
        }
    }
}
