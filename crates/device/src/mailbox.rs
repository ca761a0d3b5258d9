//! Pinned memory for one stream's descriptors and reports.
//!
//! A copy to or from ordinary memory blocks its thread, and holds up other threads' driver calls,
//! until its turn on the link has come.

use std::any::Any;
use std::sync::Arc;

use bytemuck::Pod;

use super::{Bump, Device, Pinned};
use crate::abi::Ptr;
use crate::error::Result;

const MIN_BYTES: usize = 512 << 10;

/// An array, and the place that a [`Bump`] or an allocation has for it on the device.
#[derive(Debug, Clone, Copy)]
pub struct Parcel<'a> {
    pub to: Ptr<u8>,
    pub bytes: &'a [u8],
}

impl<'a> Parcel<'a> {
    pub fn new<T: Pod>(to: Ptr<T>, values: &'a [T]) -> Self {
        Self { to: Ptr::at(to.0), bytes: bytemuck::cast_slice(values) }
    }

    /// Where the next array of a [`Bump`] starts.
    pub(super) fn padded_end(&self) -> u64 {
        (self.to.0 + self.bytes.len() as u64).next_multiple_of(Bump::ALIGNMENT)
    }
}

/// What the work that is queued on a stream needs until it has finished.
#[derive(Debug, Default)]
pub struct Mailbox {
    /// Each block is larger than the one before, and only the last has room left.
    blocks: Vec<Pinned>,
    used_bytes: usize,
    pub kept: Vec<Box<dyn Any + Send>>,
}

impl Mailbox {
    /// Pinned bytes that nothing else uses until [`Self::clear`].
    pub fn take(&mut self, device: &Arc<dyn Device>, bytes: usize) -> Result<&mut [u8]> {
        let mut start = self.used_bytes.next_multiple_of(Bump::ALIGNMENT as usize);
        if self.blocks.last().is_none_or(|block| start + bytes > block.len()) {
            let size = (start + bytes).next_power_of_two().max(MIN_BYTES);
            self.blocks.push(Pinned::new(device, size)?);
            start = 0;
        }
        self.used_bytes = start + bytes;
        let block = self.blocks.last_mut().expect("one was added if there was none");
        Ok(&mut block.as_mut_slice()[start..][..bytes])
    }

    /// The stream's work has finished.
    pub fn clear(&mut self) {
        self.blocks.drain(..self.blocks.len().saturating_sub(1));
        self.kept.clear();
        self.used_bytes = 0;
    }
}
