//! Pinned memory that batches are downloaded to. Pinning is slow, so freed blocks are kept.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::{Device, Pinned};
use crate::error::Result;

const MIN_BLOCK_BYTES: usize = 64 << 10;
const MAX_KEPT_BYTES: usize = 4 << 30;
/// A kept block is only used for a request of at least this fraction of it.
const MAX_WASTE_FACTOR: usize = 8;

#[derive(Debug)]
pub struct HostPool {
    device: Arc<dyn Device>,
    /// From the one that has been free the longest.
    kept: Arc<Mutex<Vec<Pinned>>>,
}

/// It goes back to its pool on drop.
#[derive(Debug)]
pub struct HostBlock {
    memory: Option<Pinned>,
    pool: Weak<Mutex<Vec<Pinned>>>,
}

impl HostPool {
    pub fn new(device: &Arc<dyn Device>) -> Self {
        Self { device: device.clone(), kept: Arc::default() }
    }

    /// With at least so many bytes, of any contents.
    pub fn take(&self, bytes: usize) -> Result<HostBlock> {
        let (bytes, mut kept) = (bytes.max(MIN_BLOCK_BYTES), self.kept.lock());
        let fits = (0..kept.len())
            .filter(|&place| (bytes..=MAX_WASTE_FACTOR * bytes).contains(&kept[place].len()));
        let found = fits.min_by_key(|&place| kept[place].len()).map(|place| kept.remove(place));
        drop(kept);
        // Rounding up by an eighth or so lets batches of about one size share blocks.
        let pin =
            || Pinned::new(&self.device, bytes.next_multiple_of(bytes.next_power_of_two() / 8));
        Ok(HostBlock {
            memory: Some(found.map_or_else(pin, Ok)?),
            pool: Arc::downgrade(&self.kept),
        })
    }

    pub fn kept_bytes(&self) -> u64 {
        self.kept.lock().iter().map(|block| block.len() as u64).sum()
    }

    pub fn trim(&self) {
        self.kept.lock().clear();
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
        let Some(pool) = self.pool.upgrade() else { return };
        let mut kept = pool.lock();
        kept.extend(self.memory.take());
        while kept.iter().map(Pinned::len).sum::<usize>() > MAX_KEPT_BYTES {
            kept.remove(0);
        }
    }
}
