//! Pinned memory for one stream's descriptors and reports.
//!
//! A copy to or from ordinary memory blocks its thread, and holds up other threads' driver calls,
//! until its turn on the link has come.

use std::sync::Arc;

use bytemuck::Pod;

use super::{Bump, Device, Event, Pinned, Stream};
use crate::abi::Ptr;
use crate::error::Result;

const MIN_BYTES: usize = 512 << 10;

/// An array, and where on the device it goes.
#[derive(Debug, Clone, Copy)]
pub struct Parcel<'a> {
    pub to: Ptr<u8>,
    pub bytes: &'a [u8],
}

impl<'a> Parcel<'a> {
    pub fn new<T: Pod>(to: Ptr<T>, values: &'a [T]) -> Self {
        Self { to: Ptr::at(to.0), bytes: bytemuck::cast_slice(values) }
    }

    fn end(&self) -> u64 {
        self.to.0 + self.bytes.len() as u64
    }
}

#[derive(Debug)]
pub struct Mailbox {
    pub stream: Stream,
    /// Recorded before and after a wave's decompression.
    pub marks: [Event; 2],
    device: Arc<dyn Device>,
    memory: Option<Pinned>,
}

impl Mailbox {
    pub fn new(device: &Arc<dyn Device>) -> Result<Self> {
        Ok(Self {
            stream: Stream::new(device)?,
            marks: [Event::timed(device)?, Event::timed(device)?],
            device: device.clone(),
            memory: None,
        })
    }

    fn reserve(&mut self, bytes: usize) -> Result<(&Stream, &mut [u8])> {
        let memory = match self.memory.take() {
            Some(memory) if memory.len() >= bytes => memory,
            _outgrown => self.stream.synchronize().and_then(|()| {
                Pinned::new(&self.device, bytes.next_power_of_two().max(MIN_BYTES))
            })?,
        };
        Ok((&self.stream, &mut self.memory.insert(memory).as_mut_slice()[..bytes]))
    }

    /// Queues the parcels. Those that follow each other in a [`Bump`] go as one copy.
    ///
    /// # Safety
    /// As for [`Stream::upload`]; and the stream has been synchronised since the last call.
    pub unsafe fn send(&mut self, mut parcels: Vec<Parcel>) -> Result<()> {
        parcels.retain(|parcel| !parcel.bytes.is_empty());
        let runs = parcels.chunk_by(|a, b| a.end().next_multiple_of(Bump::ALIGNMENT) == b.to.0);
        let size = |run: &[Parcel]| (run[run.len() - 1].end() - run[0].to.0) as usize;
        let (stream, mut memory) = self.reserve(runs.clone().map(size).sum())?;
        for run in runs {
            let (image, rest) = memory.split_at_mut(size(run));
            for parcel in run {
                image[(parcel.to.0 - run[0].to.0) as usize..][..parcel.bytes.len()]
                    .copy_from_slice(parcel.bytes);
            }
            // SAFETY: the caller's promise; between the parcels there is only alignment padding.
            unsafe { stream.upload(run[0].to, image) }?;
            memory = rest;
        }
        Ok(())
    }

    /// Waits for the queued work, and fetches `bytes` from `from`.
    ///
    /// # Safety
    /// As for [`Stream::download`].
    pub unsafe fn fetch(&mut self, from: u64, bytes: u64) -> Result<&[u8]> {
        let (stream, memory) = self.reserve(bytes as usize)?;
        // SAFETY: the caller's promise. What was sent from this memory has left it by then.
        unsafe { stream.download_into(memory, Ptr::at(from)) }?;
        Ok(memory)
    }
}
