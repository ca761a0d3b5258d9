//! The stages of a read, one at a time, for `pagelift bench` and the benchmarks. It is not public API.
#![allow(missing_docs)]

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rayon::prelude::*;

use super::progress::Probe;
use super::{Engine, ReadBuilder};
use crate::array::{DeviceBuffer, DeviceSpan};
use crate::codec::Codec;
use crate::decode::Body;
use crate::device::StreamHandle;
use crate::error::{Error, Result};
use crate::plan::RowGroup;

/// Pages start at multiples of this, which some other decompressors need.
const PAGE_ALIGNMENT: usize = 16;

/// Staging and upload alone.
pub fn upload_time(mut read: ReadBuilder) -> Result<Duration> {
    read.probe = Probe::Upload;
    let start = Instant::now();
    let mut reader = read.without_waiting().build()?;
    while let Some((_, result)) = reader.next_ended() {
        result.transpose()?;
    }
    Ok(start.elapsed())
}

/// Decoding alone, with one wave on the device at a time.
pub fn decode_time(mut read: ReadBuilder) -> Result<Duration> {
    read.probe = Probe::Decode;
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
    /// From each buffer's bytes and decompressed size.
    pub fn new(engine: &Engine, codec: Codec, pages: &[(Vec<u8>, u32)]) -> Result<Self> {
        let mut packed =
            Vec::with_capacity(pages.iter().map(|(bytes, _)| bytes.len() + PAGE_ALIGNMENT).sum());
        let mut output_bytes = 0;
        let ranges: Vec<_> = pages
            .iter()
            .map(|(bytes, size)| {
                let ranges = (
                    packed.len() as u64..(packed.len() + bytes.len()) as u64,
                    output_bytes..output_bytes + u64::from(*size),
                );
                packed.extend(bytes);
                packed.resize(packed.len().next_multiple_of(PAGE_ALIGNMENT), 0);
                output_bytes = ranges.1.end.next_multiple_of(PAGE_ALIGNMENT as u64);
                ranges
            })
            .collect();
        let (input, output) = (engine.upload(&packed)?, engine.allocate(output_bytes)?);
        let pages = ranges
            .into_iter()
            .map(|(from, to)| (input.span().slice(from), output.span().slice(to)))
            .collect();
        Ok(Self { codec, pages, output, _input: input })
    }

    /// The compressed pages of a read, for each codec that it has.
    pub fn load(engine: &Engine, read: &ReadBuilder) -> Result<Vec<Self>> {
        let groups: Vec<_> = RowGroup::all(&read.scan()?).collect();
        let read_group = |group: &RowGroup| {
            let (file, mut bodies) = (group.file.file.source.open()?, Vec::new());
            for column in 0..group.file.columns.len() {
                for (chunk, page) in group
                    .chunks(column)?
                    .iter()
                    .flat_map(|chunk| chunk.all_pages().map(move |page| (chunk, page)))
                {
                    if let Body { codec: Some(codec), file_range, bytes } = Body::of(chunk, page)? {
                        let mut stored = vec![0; (file_range.end - file_range.start) as usize];
                        file.read_at(file_range.start, &mut stored)?;
                        bodies.push((codec, (stored, bytes)));
                    }
                }
            }
            Ok(bodies)
        };
        let mut by_codec = BTreeMap::<_, Vec<_>>::new();
        for (codec, page) in
            groups.par_iter().map(read_group).collect::<Result<Vec<_>>>()?.into_iter().flatten()
        {
            by_codec.entry(codec).or_default().push(page);
        }
        by_codec.into_iter().map(|(codec, pages)| Self::new(engine, codec, &pages)).collect()
    }

    pub fn output_bytes(&self) -> u64 {
        self.pages.iter().map(|(_, output)| output.len()).sum()
    }

    /// The scratch that the batch runs fastest with, or `limit` if that is less and works.
    pub fn allocate_scratch(&self, engine: &Engine, limit: u64) -> Result<DeviceBuffer> {
        let batch = engine.decompression(self.codec, self.pages.iter().copied())?;
        engine.allocate(limit.clamp(batch.min_scratch_bytes(), batch.scratch_bytes()))
    }

    /// From the list of pages on the host until their statuses are back, so planning counts.
    pub fn decompress_time(
        &mut self,
        engine: &Engine,
        scratch: &mut DeviceBuffer,
    ) -> Result<Duration> {
        let start = Instant::now();
        let batch = engine.decompression(self.codec, self.pages.iter().copied())?;
        // SAFETY: the spans are distinct parts of buffers that are borrowed until after the wait.
        let results = unsafe { batch.launch(scratch.span(), StreamHandle::DEFAULT) }?.wait()?;
        let elapsed = start.elapsed();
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
