//! A batch of which only some rows are returned.
//!
//! The filter's columns are read first. Of the others, only pages with a row that passed are.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock, mpsc};

use arrow::buffer::BooleanBuffer;

use super::task::{Pending, Task, answer};
use crate::array::{DeviceArray, DeviceBatch};
use crate::decode::BatchDecoder;
use crate::error::{Error, Result};
use crate::filter::Predicate;
use crate::plan::{BatchPlan, FileRows, RowSet, Segment};
use crate::sieve::{Picked, Sieve, Sifting, Unsifted, bits_of, sift_on_host};

/// A sieve's waves may take this fraction of the budget, which leaves the rest for its values.
pub const WAVE_DIVISOR: u64 = 2;
/// A sieve that runs out of room starts again with so many times as much.
const ROOM_GROWTH: u64 = 4;

/// Where the stored columns of a sieve come from.
enum Stored {
    Pages(Vec<Segment>),
    Arrays(Vec<DeviceArray>),
}

/// Some columns that have been started.
struct Share {
    sifting: Arc<Sifting>,
    stored: Stored,
    room_bytes: u64,
    result: Pending,
}

impl Task {
    /// `None` if the read is given up. A batch without rows has no columns either.
    pub fn pick(&self, plan: &BatchPlan) -> Result<Option<DeviceBatch>> {
        let (scan, files) = (&self.progress.scan, plan.files());
        let mask =
            bits_of(&plan.wanted(), files.iter().map(|file| file.rows.end - file.rows.start).sum());
        let mut columns = BTreeMap::new();
        let rows = match plan {
            BatchPlan::Parquet(segments) => {
                self.pick_pages(Picked { segments: segments.clone(), mask }, &mut columns)?
            }
            BatchPlan::Ipc(rows) => {
                let Some(whole) = self.message_rows(rows)? else { return Ok(None) };
                let sifting = self.sifting(
                    (0..scan.columns.len()).collect(),
                    files,
                    mask,
                    scan.predicate.is_some(),
                );
                let arrays = sifting
                    .places()
                    .into_iter()
                    .map(|place| whole.columns[place].clone())
                    .collect();
                self.finish(self.start_share(sifting, Stored::Arrays(arrays), 0)?, &mut columns)?
            }
        };
        Ok(rows.map(|num_rows| DeviceBatch {
            schema: scan.schema.clone(),
            columns: columns.into_values().collect(),
            num_rows,
        }))
    }

    /// Adds the columns by number, and returns how many rows they have.
    fn pick_pages(
        &self,
        mut picked: Picked,
        done: &mut BTreeMap<usize, DeviceArray>,
    ) -> Result<Option<usize>> {
        let (scan, file) = (&self.progress.scan, picked.segments[0].group.file_number);
        if let Some(tested) = scan.predicate.as_ref().map(Predicate::columns) {
            let places = scan.places(&tested, file);
            if !self.prepare(&mut picked, &places)? || picked.segments.is_empty() {
                return Ok(Some(0));
            }
            picked = picked.narrow(&picked.cover(&places)?);
            let share = self.start_pages(&picked, tested, true)?;
            let sifting = share.sifting.clone();
            let Some(passed) = self.finish(share, done)?.and(sifting.passed.get()) else {
                return Ok(None);
            };
            picked.mask = passed.clone();
        }
        let others: Vec<_> =
            (0..scan.schema.fields().len()).filter(|column| !done.contains_key(column)).collect();
        if !self.prepare(&mut picked, &scan.places(&others, file))? || picked.segments.is_empty() {
            return Ok(Some(0));
        }
        let (mut shares, mut result) = (Vec::new(), Ok(Some(picked.mask.count_set_bits())));
        for (cover, columns) in self.deal(&picked, others)? {
            match self.start_pages(&picked.narrow(&cover), columns, false) {
                Ok(share) => shares.push(share),
                Err(error) => result = result.and(Err(error)),
            }
        }
        // All are waited for, so that a reader that has ended has nothing running.
        shares.into_iter().map(|share| self.finish(share, done)).fold(result, Result::and)
    }

    /// Drops the segments that have no wanted row, and finds the pages of the others. False if the
    /// read is given up.
    fn prepare(&self, picked: &mut Picked, places: &[usize]) -> Result<bool> {
        *picked = picked.narrow(&picked.cover(&[])?);
        self.find_pages(&picked.segments, places)
    }

    /// Columns that need the same rows share a sieve, as far as they fit a wave's size.
    fn deal(&self, picked: &Picked, columns: Vec<usize>) -> Result<Vec<(Vec<RowSet>, Vec<usize>)>> {
        let max_bytes = match &self.submitter {
            None => u64::MAX,
            // A batch of one row cannot be cut, so each column has the whole budget.
            Some(_) if picked.mask.len() == 1 => 0,
            Some(submitter) => submitter.wave_bytes(),
        };
        let mut dealt = Vec::<(Vec<RowSet>, Vec<usize>, u64)>::new();
        for column in columns {
            let place =
                self.progress.scan.columns[column].place_in(picked.segments[0].group.file_number);
            let (cover, bytes) = (
                picked.cover(place.as_slice())?,
                place.map_or(Ok(0), |place| picked.decoded_bytes(place))?,
            );
            match dealt
                .iter_mut()
                .rfind(|(own, _, taken)| taken.saturating_add(bytes) <= max_bytes && *own == cover)
            {
                Some((_, columns, taken)) => {
                    columns.push(column);
                    *taken += bytes;
                }
                None => dealt.push((cover, vec![column], bytes)),
            }
        }
        Ok(dealt.into_iter().map(|(cover, columns, _)| (cover, columns)).collect())
    }

    fn sifting(
        &self,
        columns: Vec<usize>,
        files: Vec<FileRows>,
        wanted: BooleanBuffer,
        is_tested: bool,
    ) -> Arc<Sifting> {
        Arc::new(Sifting {
            scan: self.progress.scan.clone(),
            columns,
            files,
            wanted,
            is_tested,
            passed: OnceLock::new(),
        })
    }

    fn start_pages(&self, picked: &Picked, columns: Vec<usize>, is_tested: bool) -> Result<Share> {
        let files = picked.segments.iter().map(FileRows::from).collect();
        let sifting = self.sifting(columns, files, picked.mask.clone(), is_tested);
        self.progress.count_pages(&picked.segments, &sifting.places(), self.submitter.is_none())?;
        let decoded = sifting.places().into_iter().try_fold(0u64, |sum, place| {
            picked.decoded_bytes(place).map(|bytes| sum.saturating_add(bytes))
        })?;
        self.start_share(sifting, Stored::Pages(picked.segments.clone()), decoded)
    }

    /// `value_bytes` is what the stored columns are expected to take of its scratch.
    fn start_share(
        &self,
        sifting: Arc<Sifting>,
        stored: Stored,
        value_bytes: u64,
    ) -> Result<Share> {
        let (room_bytes, places) =
            (value_bytes.saturating_add(sifting.own_bytes()), sifting.places());
        let (reply, result) = mpsc::channel();
        let Some(submitter) = &self.submitter else {
            let arrays = match &stored {
                Stored::Pages(segments) => self.read_on_cpu(segments, &places)?.columns,
                Stored::Arrays(arrays) => arrays.clone(),
            };
            answer(
                &reply,
                self.progress
                    .timed(|times| &mut times.filter, || sift_on_host(&sifting, arrays))?,
            );
            return Ok(Share { sifting, stored, room_bytes, result: Pending(result) });
        };
        let unsifted = match &stored {
            Stored::Arrays(arrays) => Unsifted::Arrays(arrays.clone()),
            Stored::Pages(segments) => {
                let decoder = BatchDecoder::plan(
                    &self.schema,
                    &places,
                    segments,
                    self.checksums,
                    submitter.wave_bytes(),
                )?;
                self.check_budget(&decoder, segments, WAVE_DIVISOR)?;
                Unsifted::Pages(decoder)
            }
        };
        submitter.submit(
            Box::new(Sieve::new(&sifting, unsifted, room_bytes, submitter.budget())),
            &self.progress,
            &reply,
        )?;
        Ok(Share { sifting, stored, room_bytes, result: Pending(result) })
    }

    /// Adds its columns by number, and returns how many rows they have.
    fn finish(
        &self,
        share: Share,
        done: &mut BTreeMap<usize, DeviceArray>,
    ) -> Result<Option<usize>> {
        let Share { sifting, stored, room_bytes, result } = share;
        let can_grow =
            self.submitter.as_ref().is_some_and(|submitter| room_bytes < submitter.budget());
        match result.wait() {
            Err(Error::OutOfRoom) if can_grow => {
                self.finish(self.start_share(sifting, stored, ROOM_GROWTH * room_bytes)?, done)
            }
            batch => Ok(batch?.map(|batch| {
                done.extend(sifting.shown().zip(batch.columns));
                batch.num_rows
            })),
        }
    }
}
