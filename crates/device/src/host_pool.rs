//! Pinned memory that batches and pages are downloaded to. Pinning is slow, so freed blocks are kept.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::{Device, Pinned};
use crate::error::Result;

const MIN_BLOCK_BYTES: usize = 64 << 10;
const MAX_KEPT_BYTES: usize = 4 << 30;
/// A kept block is only used for a request of at least this fraction of it.
const MAX_WASTE_FACTOR: usize = 8;
/// All blocks together take at most this multiple of the most that was in use at once. Otherwise
/// requests that keep growing would leave a block of each size behind.
const MAX_PEAK_FACTOR: usize = 2;

#[derive(Debug)]
pub struct HostPool {
    device: Arc<dyn Device>,
    blocks: Arc<Mutex<Blocks>>,
}

#[derive(Debug, Default)]
struct Blocks {
    /// The free blocks, from the one that has been free the longest.
    kept: Vec<Pinned>,
    /// The bytes of the blocks that are in use, and the most that they have been.
    lent_bytes: usize,
    peak_bytes: usize,
}

impl Blocks {
    fn kept_bytes(&self) -> usize {
        self.kept.iter().map(Pinned::len).sum()
    }

    fn take_kept(&mut self, bytes: usize) -> Option<Pinned> {
        let kept = &mut self.kept;
        let fits = (0..kept.len())
            .filter(|&place| (bytes..=MAX_WASTE_FACTOR * bytes).contains(&kept[place].len()));
        fits.min_by_key(|&place| kept[place].len()).map(|place| kept.remove(place))
    }

    fn give_back(&mut self, block: Pinned) {
        self.lent_bytes -= block.len();
        self.kept.push(block);
        let room = MAX_KEPT_BYTES.min(MAX_PEAK_FACTOR * self.peak_bytes - self.lent_bytes);
        while self.kept_bytes() > room {
            self.kept.remove(0);
        }
    }
}

/// It goes back to its pool on drop.
#[derive(Debug)]
pub struct HostBlock {
    memory: Option<Pinned>,
    pool: Weak<Mutex<Blocks>>,
}

impl HostPool {
    pub fn new(device: &Arc<dyn Device>) -> Self {
        Self { device: device.clone(), blocks: Arc::default() }
    }

    /// With at least so many bytes, of any contents.
    pub fn take(&self, bytes: usize) -> Result<HostBlock> {
        let bytes = bytes.max(MIN_BLOCK_BYTES);
        let found = self.blocks.lock().take_kept(bytes);
        // Rounding up by an eighth or so lets batches of about one size share blocks.
        let pin =
            || Pinned::new(&self.device, bytes.next_multiple_of(bytes.next_power_of_two() / 8));
        let (memory, mut blocks) = (found.map_or_else(pin, Ok)?, self.blocks.lock());
        blocks.lent_bytes += memory.len();
        blocks.peak_bytes = blocks.peak_bytes.max(blocks.lent_bytes);
        Ok(HostBlock { memory: Some(memory), pool: Arc::downgrade(&self.blocks) })
    }

    pub fn kept_bytes(&self) -> u64 {
        self.blocks.lock().kept_bytes() as u64
    }

    pub fn trim(&self) {
        let mut blocks = self.blocks.lock();
        blocks.kept.clear();
        blocks.peak_bytes = blocks.lent_bytes;
    }
}

impl HostBlock {
    pub fn as_mut_slice(&mut self) -> &mut [u8] {
        self.memory.as_mut().map_or(&mut [], Pinned::as_mut_slice)
    }
}

impl AsRef<[u8]> for HostBlock {
    fn as_ref(&self) -> &[u8] {
        self.memory.as_ref().map_or(&[], Pinned::as_slice)
    }
}

impl Drop for HostBlock {
    fn drop(&mut self) {
        if let Some((pool, memory)) = self.pool.upgrade().zip(self.memory.take()) {
            pool.lock().give_back(memory);
        }
    }
}
