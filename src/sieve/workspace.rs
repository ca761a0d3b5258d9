//! Masks and temporary arrays, on a stream that allocates from a lease.

use arrow::buffer::BooleanBuffer;
use bytemuck::Pod;

use crate::abi::Ptr;
use crate::abi::kernel::{self, BLOCK_THREADS, Kernel};
use crate::abi::select::{Mask, SumArgs};
use crate::array::DeviceBuffer;
use crate::device::{Mailbox, Parcel};
use crate::error::Result;

/// A mask whose ranks have been worked out.
#[derive(Debug, Clone, Copy)]
pub struct Ranked {
    pub mask: Mask,
    pub ones: u64,
}

/// While it lives, its stream allocates from scratch memory, which is not freed before the lease
/// ends. So the addresses of temporary arrays need no owners.
pub struct Workspace<'a> {
    pub mailbox: &'a mut Mailbox,
    /// They outlive the work that writes them, also when a later step fails.
    outputs: Vec<DeviceBuffer>,
}

impl Drop for Workspace<'_> {
    fn drop(&mut self) {
        // A device that has failed says so at its next use too.
        let _ = self.mailbox.stream.synchronize();
    }
}

impl<'a> Workspace<'a> {
    /// # Safety
    /// The mailbox's stream has been lent scratch memory that outlives the result.
    pub unsafe fn new(mailbox: &'a mut Mailbox) -> Self {
        Self { mailbox, outputs: Vec::new() }
    }

    pub fn temporary<T>(&self, count: u64) -> Result<Ptr<T>> {
        Ok(self.mailbox.stream.allocate(count * size_of::<T>() as u64)?.ptr())
    }

    pub fn output(&mut self, bytes: u64) -> Result<DeviceBuffer> {
        let buffer = DeviceBuffer::new(self.mailbox.stream.allocate_output(bytes)?);
        self.outputs.push(buffer.clone());
        Ok(buffer)
    }

    /// Waits for the queued work, and queues the uploads.
    ///
    /// # Safety
    /// The parcels go to temporary arrays that have room for them.
    pub unsafe fn send(&mut self, parcels: Vec<Parcel>) -> Result<()> {
        // SAFETY: the caller's promise.
        self.mailbox.stream.synchronize().and_then(|()| unsafe { self.mailbox.send(parcels) })
    }

    pub fn upload<T: Pod>(&mut self, values: &[T]) -> Result<Ptr<T>> {
        let to = self.temporary(values.len() as u64)?;
        // SAFETY: it has just been sized.
        unsafe { self.send(vec![Parcel::new(to, values)]) }.map(|()| to)
    }

    /// Waits for the queued work.
    ///
    /// # Safety
    /// `from` is in a temporary array.
    pub unsafe fn fetch(&mut self, from: Ptr<u64>) -> Result<u64> {
        // SAFETY: the caller's promise.
        unsafe { self.mailbox.fetch(from.0, size_of::<u64>() as u64) }
            .map(bytemuck::pod_read_unaligned)
    }

    /// # Safety
    /// As for `Stream::launch`.
    pub unsafe fn launch<Args: Pod>(
        &self,
        kernel: Kernel<Args>,
        threads: u64,
        args: &Args,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            self.mailbox.stream.launch(kernel, threads.div_ceil(BLOCK_THREADS.into()) as u32, args)
        }
    }

    /// Turns `count` sizes into the sums before each, and returns the total.
    ///
    /// # Safety
    /// `sizes` is a temporary array with one more place.
    pub unsafe fn sum(&mut self, sizes: Ptr<u64>, count: u64) -> Result<u64> {
        // SAFETY: the caller's promise.
        unsafe {
            self.launch(kernel::sum_sizes, 1, &SumArgs { sizes, count })?;
            self.fetch(sizes.add(count as usize))
        }
    }

    /// With unspecified bits.
    pub fn blank_mask(&self, rows: u64) -> Result<Mask> {
        let (words, tiles) = words_and_tiles(rows);
        Ok(Mask {
            bits: self.temporary(words)?,
            word_ranks: self.temporary(words)?,
            tile_ranks: self.temporary(tiles + 1)?,
            rows,
        })
    }

    pub fn upload_mask(&mut self, bits: &BooleanBuffer) -> Result<Mask> {
        let (mask, bytes) = (self.blank_mask(bits.len() as u64)?, bits.sliced());
        // SAFETY: the mask has a bit for each row, in whole words.
        unsafe {
            self.send(vec![Parcel::new(Ptr::at(mask.bits.0), &bytes[..bits.len().div_ceil(8)])])
        }
        .map(|()| mask)
    }

    /// # Safety
    /// `mask` is from this workspace.
    pub unsafe fn rank(&mut self, mask: Mask) -> Result<Ranked> {
        let (words, tiles) = words_and_tiles(mask.rows);
        // SAFETY: its arrays have these sizes.
        unsafe {
            self.launch(kernel::rank_words, words, &mask)?;
            Ok(Ranked { mask, ones: self.sum(mask.tile_ranks, tiles)? })
        }
    }

    /// # Safety
    /// As for [`Self::rank`].
    pub unsafe fn download_mask(&mut self, Ranked { mask, ones }: Ranked) -> Result<BooleanBuffer> {
        let rows = mask.rows as usize;
        Ok(match ones {
            0 => BooleanBuffer::new_unset(rows),
            _ if ones == mask.rows => BooleanBuffer::new_set(rows),
            // SAFETY: the caller's promise.
            _ => BooleanBuffer::new(
                unsafe { self.mailbox.fetch(mask.bits.0, mask.rows.div_ceil(8)) }?.into(),
                0,
                rows,
            ),
        })
    }
}

fn words_and_tiles(rows: u64) -> (u64, u64) {
    let words = rows / u64::from(u32::BITS) + 1;
    (words, words.div_ceil(BLOCK_THREADS.into()))
}
