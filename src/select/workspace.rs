//! Masks and temporary arrays, on a stream that allocates from a lease.

use arrow::buffer::BooleanBuffer;

use crate::abi::Ptr;
use crate::abi::kernel::{self, BLOCK_THREADS};
use crate::abi::select::{Mask, SumTask};
use crate::error::Result;
use pagelift_device::{Parcel, Stream, Table};

/// A mask whose ranks have been worked out.
#[derive(Debug, Clone, Copy)]
pub struct Ranked {
    pub mask: Mask,
    pub ones: u64,
}

/// While it lives, its stream allocates from scratch memory, which is not freed before the lease
/// ends. So the addresses of temporary arrays need no owners.
pub struct Workspace<'a> {
    pub stream: &'a Stream,
}

impl Drop for Workspace<'_> {
    fn drop(&mut self) {
        // A device that has failed says so at its next use too.
        let _ = self.stream.synchronize();
    }
}

impl<'a> Workspace<'a> {
    /// # Safety
    /// The stream has been lent scratch memory that outlives the result.
    pub unsafe fn new(stream: &'a Stream) -> Self {
        Self { stream }
    }

    pub fn temporary<T>(&self, count: u64) -> Result<Ptr<T>> {
        Ok(self.stream.allocate(count * size_of::<T>() as u64)?.ptr())
    }

    /// A mask with unspecified bits.
    pub fn blank_mask(&self, rows: u64) -> Result<Mask> {
        self.mask_of(self.temporary(words_and_tiles(rows).0)?, rows)
    }

    fn mask_of(&self, bits: Ptr<u32>, rows: u64) -> Result<Mask> {
        let (words, tiles) = words_and_tiles(rows);
        Ok(Mask {
            bits,
            word_ranks: self.temporary(words)?,
            tile_ranks: self.temporary(tiles + 1)?,
            rows,
        })
    }

    pub fn upload_masks<'b>(
        &self,
        all: impl Iterator<Item = &'b BooleanBuffer> + Clone,
    ) -> Result<Vec<Mask>> {
        let words_of = |bits: &BooleanBuffer| words_and_tiles(bits.len() as u64).0 as usize;
        let mut words = vec![0u32; all.clone().map(words_of).sum()];
        let (to, mut masks, mut done) = (self.temporary(words.len() as u64)?, Vec::new(), 0);
        for bits in all {
            let bytes = &bits.sliced()[..bits.len().div_ceil(8)];
            bytemuck::cast_slice_mut(&mut words[done..])[..bytes.len()].copy_from_slice(bytes);
            masks.push(self.mask_of(to.add(done), bits.len() as u64)?);
            done += words_of(bits);
        }
        // SAFETY: the place has just been sized.
        Ok(unsafe { self.stream.send(vec![Parcel::new(to, &words)]) }.map(|()| masks)?)
    }

    /// Ranks masks that each have these ones, or else waits to learn how many they have.
    ///
    /// # Safety
    /// The masks are from this workspace.
    pub unsafe fn rank(&self, masks: &[Mask], ones: Option<u64>) -> Result<Vec<Ranked>> {
        let mut sums = Sums::default();
        for &mask in masks {
            sums.rank(mask);
        }
        // SAFETY: `mask_of` has sized their arrays.
        let totals = unsafe {
            match ones {
                Some(ones) => sums.launch(self.stream).map(|()| vec![ones; masks.len()]),
                None => sums.run(self.stream),
            }
        }?;
        Ok(masks.iter().zip(totals).map(|(&mask, ones)| Ranked { mask, ones }).collect())
    }

    /// # Safety
    /// As for [`Self::rank`].
    pub unsafe fn download_mask(&self, Ranked { mask, ones }: Ranked) -> Result<BooleanBuffer> {
        let rows = mask.rows as usize;
        Ok(match ones {
            0 => BooleanBuffer::new_unset(rows),
            _ if ones == mask.rows => BooleanBuffer::new_set(rows),
            _ => {
                // SAFETY: it has a bit for each row, in whole words.
                let words = unsafe { self.stream.fetch(mask.bits, rows.div_ceil(32)) }?;
                BooleanBuffer::new(words.into(), 0, rows)
            }
        })
    }
}

/// Masks to rank and sizes to add up, in two launches.
///
/// # Safety of the unsafe methods
/// The masks and the sizes are temporary arrays of the stream's workspace.
#[derive(Debug, Default)]
pub struct Sums {
    masks: Table<Mask>,
    sums: Table<SumTask>,
}

impl Sums {
    /// Returns the place of its ones among the totals.
    pub fn rank(&mut self, mask: Mask) -> usize {
        let tiles = words_and_tiles(mask.rows).1;
        self.masks.push(mask, tiles);
        self.add_up(mask.tile_ranks, tiles)
    }

    /// Turns `count` sizes, which have one more place, into the sums before each. Returns the place
    /// of their total among the totals.
    pub fn add_up(&mut self, sizes: Ptr<u64>, count: u64) -> usize {
        self.sums.push(SumTask { sizes, count, total: 0 }, 1);
        self.sums.tasks.len() - 1
    }

    unsafe fn launch(self, stream: &Stream) -> Result<()> {
        // SAFETY: the arrays last as long as the lease.
        unsafe {
            self.masks.launch(kernel::rank_words, stream)?;
            Ok(self.sums.launch(kernel::sum_sizes, stream).map(drop)?)
        }
    }

    /// Waits for the totals, if there are any.
    pub unsafe fn run(self, stream: &Stream) -> Result<Vec<u64>> {
        // SAFETY: the arrays last as long as the lease.
        let sums = unsafe {
            self.masks.launch(kernel::rank_words, stream)?;
            self.sums.run(kernel::sum_sizes, stream)?
        };
        Ok(sums.into_iter().map(|sum| sum.total).collect())
    }
}

fn words_and_tiles(rows: u64) -> (u64, u64) {
    let words = rows / u64::from(u32::BITS) + 1;
    (words, words.div_ceil(BLOCK_THREADS.into()))
}
