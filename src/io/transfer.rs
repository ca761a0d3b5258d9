//! Bytes on their way to the device.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::{OpenSource, Source};
use crate::error::Result;

#[derive(Debug, Clone)]
enum Origin {
    File(Arc<Source>),
    Memory(Bytes),
}

/// Consecutive bytes of a file or of host memory, and the device address that they go to.
#[derive(Debug, Clone)]
pub struct Transfer {
    origin: Origin,
    range: Range<u64>,
    pub to: u64,
}

impl Transfer {
    pub fn of_file(source: &Arc<Source>, range: Range<u64>, to: u64) -> Self {
        Self { origin: Origin::File(source.clone()), range, to }
    }

    pub fn of_memory(bytes: Bytes, to: u64) -> Self {
        Self { range: 0..bytes.len() as u64, origin: Origin::Memory(bytes), to }
    }

    pub fn bytes(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// Whether `next` goes right behind this one on the device.
    pub fn precedes(&self, next: &Self) -> bool {
        self.to + self.bytes() == next.to
    }

    /// Takes up to `bytes` off the front.
    pub fn take(&mut self, bytes: u64) -> Self {
        let (start, bytes) = (self.range.start, bytes.min(self.bytes()));
        let front = Self { range: start..start + bytes, ..self.clone() };
        (self.range.start, self.to) = (start + bytes, self.to + bytes);
        front
    }

    /// Adds a range of a file to a list, as part of its last transfer if it continues that.
    pub fn append(list: &mut Vec<Self>, source: &Arc<Source>, range: Range<u64>, to: u64) {
        if let Some(last) = list.last_mut()
            && matches!(&last.origin, Origin::File(earlier) if Arc::ptr_eq(earlier, source))
            && last.range.end == range.start
            && last.to + last.bytes() == to
        {
            last.range.end = range.end;
        } else if !range.is_empty() {
            list.push(Self::of_file(source, range, to));
        }
    }

    /// Fills `into` with the transfers, end to end.
    pub fn read_all(transfers: &[Self], mut into: &mut [u8]) -> Result<()> {
        let mut open: Option<OpenSource> = None;
        for Self { origin, range, .. } in transfers {
            let (part, rest) = into.split_at_mut((range.end - range.start) as usize);
            into = rest;
            match origin {
                Origin::Memory(bytes) => {
                    part.copy_from_slice(&bytes[range.start as usize..range.end as usize])
                }
                Origin::File(source) => {
                    if let Some(other) = open.take_if(|open| !std::ptr::eq(open.source, &**source))
                    {
                        other.check_unchanged()?;
                    }
                    let kept = open.take().map_or_else(|| source.open(), Ok)?;
                    open.insert(kept).read_at(range.start, part)?;
                }
            }
        }
        open.map_or(Ok(()), |open| open.check_unchanged())
    }
}
