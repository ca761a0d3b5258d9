//! The emulator's allocations, each with exact bounds.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

/// As the CUDA driver aligns allocations.
const ALIGNMENT: u64 = 256;
/// It reads as a large count, a flagged position and a wild pointer.
pub const JUNK: u8 = 0xa5;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Space {
    Device,
    Pinned,
}

struct Region {
    space: Space,
    bytes: u64,
    /// The buffers of a slab, from its start; or none.
    buffers: Vec<Range<u64>>,
    /// Only reached through its exposed address.
    _storage: Vec<u8>,
}

#[derive(Default)]
pub struct Memory(BTreeMap<u64, Region>);

/// The bytes are left out, since every batch refers to its device and they may be gigabytes.
impl fmt::Debug for Memory {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Memory").field("regions", &self.0.len()).finish_non_exhaustive()
    }
}

impl Memory {
    pub fn allocate(&mut self, space: Space, bytes: u64) -> crate::Result<u64> {
        let mut storage = bytemuck::try_zeroed_vec::<u8>((bytes + ALIGNMENT) as usize)
            .map_err(|()| crate::Error::OutOfMemory { bytes })?;
        let address = (storage.as_mut_ptr().expose_provenance() as u64).next_multiple_of(ALIGNMENT);
        self.0.insert(address, Region { space, bytes, buffers: Vec::new(), _storage: storage });
        Ok(address)
    }

    /// Device memory that someone else owns.
    pub fn adopt(&mut self, address: u64, bytes: u64) {
        self.0.insert(
            address,
            Region { space: Space::Device, bytes, buffers: Vec::new(), _storage: Vec::new() },
        );
    }

    pub fn subdivide(&mut self, address: u64, ranges: &[Range<u64>]) {
        if let Some(region) = self.0.get_mut(&address) {
            region.buffers = ranges.to_vec();
        }
    }

    /// Like [`Self::find`], but in a slab it is the one buffer that holds them.
    pub fn find_buffer(&self, space: Space, address: u64, bytes: u64) -> Option<Range<u64>> {
        let whole = self.find(space, address, bytes)?;
        let buffers = &self.0[&whole.start].buffers;
        let (start, place) = (whole.start, address - whole.start);
        if buffers.is_empty() {
            return Some(whole);
        }
        let own = buffers.get(buffers.partition_point(|buffer| buffer.end <= place))?;
        (own.start <= place && place + bytes <= own.end)
            .then_some(start + own.start..start + own.end)
    }

    pub fn free(&mut self, address: u64) {
        self.0.remove(&address);
    }

    pub fn device_bytes(&self) -> u64 {
        self.0
            .values()
            .filter(|region| region.space == Space::Device)
            .map(|region| region.bytes)
            .sum()
    }

    /// The allocation that holds all of `bytes` from `address`.
    pub fn find(&self, space: Space, address: u64, bytes: u64) -> Option<Range<u64>> {
        let (&start, region) = self.0.range(..=address).next_back()?;
        let end = start + region.bytes;
        (region.space == space && address.checked_add(bytes)? <= end).then_some(start..end)
    }

    pub fn slice(&mut self, space: Space, address: u64, bytes: u64) -> Result<&mut [u8], String> {
        self.find(space, address, bytes)
            .ok_or_else(|| format!("a copy of {bytes} bytes at {address:#x} is out of bounds"))?;
        // SAFETY: the range is inside live storage, and `self` is borrowed for as long as the
        // slice.
        Ok(unsafe {
            std::slice::from_raw_parts_mut(
                std::ptr::with_exposed_provenance_mut(address as usize),
                bytes as usize,
            )
        })
    }

    /// In either space.
    pub fn reachable(&mut self, address: u64, bytes: u64) -> Result<&mut [u8], String> {
        let is_pinned = self.find(Space::Pinned, address, bytes).is_some();
        self.slice(if is_pinned { Space::Pinned } else { Space::Device }, address, bytes)
    }

    pub fn spoil(&mut self, address: u64, bytes: u64) {
        if let Ok(memory) = self.slice(Space::Device, address, bytes) {
            memory.fill(JUNK);
        }
    }
}
