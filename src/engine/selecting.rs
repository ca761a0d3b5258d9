//! A unit of which only some rows are returned.
//!
//! The filter's columns are read first. Of the others, only pages with a row that passed are.
//! Flat columns are then decoded straight to the rows that are kept. The others are decoded into
//! scratch memory, and gathered from there.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};

use super::task::{Pending, Task, answer};
use crate::array::{DeviceArray, DeviceBatch};
use crate::decode::UnitDecoder;
use crate::error::{Error, Result};
use crate::filter::Predicate;
use crate::scan::Unit;
use crate::select::{
    COLUMN_BYTES, Candidates, Cover, Selection, SelectionJob, select_batch_on_host,
};

/// A selection's waves may take this fraction of the budget, which leaves the rest for its values.
pub const WAVE_DIVISOR: u64 = 2;
/// A selection that runs out of room starts again with so many times as much.
const ROOM_GROWTH: u64 = 4;

/// A selection whose job has been started.
struct Running {
    selection: Arc<Selection>,
    /// The stored columns, if they are those of an IPC message.
    arrays: Option<Vec<DeviceArray>>,
    room_bytes: u64,
    result: Pending,
}

impl Task {
    /// `None` if the read is given up. A batch without rows has no columns either.
    pub fn select(&self, unit: &Unit) -> Result<Option<DeviceBatch>> {
        let (scan, mask) = (&self.scan, self.scan.mask(&unit.files(), &unit.wanted()));
        let mut columns = BTreeMap::new();
        let rows = match unit {
            Unit::Parquet(segments) => {
                self.select_pages(Cover::new(segments.clone(), mask), &mut columns)?
            }
            Unit::Ipc(messages) => {
                let Some(whole) = self.message_rows(&messages[0])? else { return Ok(None) };
                let cover = Cover { segments: Vec::new(), files: unit.files(), mask };
                let selection =
                    self.selection(0..scan.columns.len(), cover, scan.predicate.is_some());
                let arrays =
                    selection.stored().map(|(place, _)| whole.columns[place].clone()).collect();
                self.finish(self.start_selection(selection.into(), Some(arrays), 0)?, &mut columns)?
            }
        };
        Ok(rows.map(|num_rows| DeviceBatch {
            schema: scan.schema.clone(),
            columns: columns.into_values().collect(),
            num_rows,
        }))
    }

    /// Adds the columns by number, and returns how many rows they have.
    fn select_pages(
        &self,
        mut cover: Cover,
        done: &mut BTreeMap<usize, DeviceArray>,
    ) -> Result<Option<usize>> {
        let (scan, file) = (&self.scan, cover.files[0].file_number);
        if let Some(tested) = scan.predicate.as_ref().map(Predicate::columns) {
            let places = scan.places(&tested, file);
            cover = cover.narrow(&cover.wanted_pages(&[])?);
            if cover.segments.is_empty() || !self.find_pages(&cover.segments, &places)? {
                return Ok(cover.segments.is_empty().then_some(0));
            }
            let pages = cover.wanted_pages(&places)?;
            let running = self.start_pages(self.selection(tested, cover.narrow(&pages), true))?;
            let selection = running.selection.clone();
            let Some(passed) = self.finish(running, done)?.and(selection.passed.get()) else {
                return Ok(None);
            };
            cover = cover.widen(&pages, passed);
        }
        let others: Vec<_> =
            (0..scan.schema.fields().len()).filter(|column| !done.contains_key(column)).collect();
        let places = scan.places(&others, file);
        cover = cover.narrow(&cover.wanted_pages(&[])?).skipping_pages(&places);
        if cover.segments.is_empty() || !self.find_pages(&cover.segments, &places)? {
            return Ok(cover.segments.is_empty().then_some(0));
        }
        let (flat, gathered): (Vec<_>, _) =
            others.into_iter().partition(|&column| self.is_flat(column, file));
        let (dealt, masked) =
            (self.deal(&cover, gathered)?, self.start_masked(&cover, &scan.places(&flat, file))?);
        let running: Vec<_> =
            dealt.into_iter().map(|selection| self.start_pages(selection)).collect();
        // All are waited for, so that a reader that has ended has nothing running.
        let rows = Some(cover.mask.count_set_bits());
        let first: Result<_> = masked.map_or(Ok(rows), |masked| {
            let batch = masked.wait()?;
            Ok(batch.map(|batch| done.extend(flat.into_iter().zip(batch.columns))).and(rows))
        });
        let finished: Vec<_> =
            running.into_iter().map(|running| self.finish(running?, done)).collect();
        finished.into_iter().try_fold(first?, |all, rows| Ok(all.and(rows?)))
    }

    /// Whether kernels decode a column of the read as it is returned, without levels of nesting.
    fn is_flat(&self, column: usize, file: usize) -> bool {
        self.submitter.is_some()
            && self.scan.is_as_decoded(column, file)
            && !self.scan.columns[column].field().data_type().is_nested()
    }

    fn start_masked(
        &self,
        Cover { segments, mask, .. }: &Cover,
        places: &[usize],
    ) -> Result<Option<Pending>> {
        let Some(submitter) = self.submitter.as_ref().filter(|_| !places.is_empty()) else {
            return Ok(None);
        };
        let decoder = UnitDecoder::plan_masked(
            &self.schema,
            places,
            segments,
            mask,
            self.checksums,
            submitter.wave_bytes(),
        )?;
        Pending::start(|reply| self.submit(decoder, submitter, reply)).map(Some)
    }

    /// Gives each column the cover of its own pages, and deals them to selections of a wave's size.
    fn deal(&self, all: &Cover, columns: Vec<usize>) -> Result<Vec<Selection>> {
        let max_bytes = match &self.submitter {
            None => u64::MAX,
            // A unit of one row cannot be cut, so each column has the whole budget.
            Some(_) if all.mask.len() == 1 => 0,
            Some(submitter) => submitter.wave_bytes(),
        };
        let (mut covers, mut dealt) = (HashMap::new(), Vec::<Selection>::new());
        // What the last selection has so far: its bytes, and the place of each of its covers.
        let (mut taken_bytes, mut places) = (0u64, HashMap::new());
        for column in columns {
            let place = self.scan.place(column, all.files[0].file_number);
            let cover = covers
                .entry(all.wanted_pages(place.as_slice())?)
                .or_insert_with_key(|pages| Arc::new(all.narrow(pages)));
            let bytes = place
                .map_or(Ok(0), |place| cover.decoded_bytes(place))?
                .saturating_add(2 * COLUMN_BYTES);
            taken_bytes = taken_bytes.saturating_add(bytes);
            if dealt.is_empty() || taken_bytes > max_bytes {
                dealt.push(Selection {
                    covers: Vec::new(),
                    ..self.selection([], all.clone(), false)
                });
                (taken_bytes, places) = (bytes, HashMap::new());
            }
            let Selection { columns, covers, .. } =
                dealt.last_mut().expect("one was pushed if there was none");
            let place = places.entry(Arc::as_ptr(cover)).or_insert_with(|| {
                covers.push(cover.clone());
                covers.len() - 1
            });
            columns.push((column, *place));
        }
        Ok(dealt)
    }

    fn selection(
        &self,
        columns: impl IntoIterator<Item = usize>,
        cover: Cover,
        is_tested: bool,
    ) -> Selection {
        Selection {
            scan: self.scan.clone(),
            columns: columns.into_iter().map(|column| (column, 0)).collect(),
            covers: vec![cover.into()],
            is_tested,
            passed: OnceLock::new(),
        }
    }

    fn start_pages(&self, selection: Selection) -> Result<Running> {
        let mut value_bytes = 0u64;
        for (place, cover) in selection.stored() {
            value_bytes = value_bytes.saturating_add(cover.decoded_bytes(place)?);
        }
        self.start_selection(selection.into(), None, value_bytes)
    }

    /// `value_bytes` is what the stored columns are expected to take of its scratch.
    fn start_selection(
        &self,
        selection: Arc<Selection>,
        arrays: Option<Vec<DeviceArray>>,
        value_bytes: u64,
    ) -> Result<Running> {
        let room_bytes = value_bytes.saturating_add(selection.own_bytes());
        let columns: Vec<_> =
            selection.stored().map(|(place, cover)| (place, &cover.segments[..])).collect();
        let result = Pending::start(|reply| {
            let Some(submitter) = &self.submitter else {
                let stored = arrays.clone().map_or_else(|| self.read_on_cpu(&columns), Ok)?;
                let select = || self.threads.install(|| select_batch_on_host(&selection, stored));
                return self
                    .progress
                    .timed(|times| &mut times.filter, select)
                    .map(|batch| answer(reply, vec![batch]));
            };
            let candidates = match &arrays {
                Some(arrays) => Candidates::Arrays(arrays.clone()),
                None => {
                    let decoder = UnitDecoder::plan(
                        &self.schema,
                        &columns,
                        self.checksums,
                        submitter.wave_bytes(),
                    )?;
                    self.check_budget(decoder.largest_demand(), WAVE_DIVISOR)?;
                    self.progress.count_pages(decoder.pages(), false);
                    Candidates::Pages(decoder)
                }
            };
            let job = SelectionJob::new(&selection, candidates, room_bytes, submitter.budget());
            submitter.submit(Box::new(job), &self.progress, reply)
        })?;
        Ok(Running { selection, arrays, room_bytes, result })
    }

    /// Adds its columns by number, and returns how many rows they have.
    fn finish(
        &self,
        running: Running,
        done: &mut BTreeMap<usize, DeviceArray>,
    ) -> Result<Option<usize>> {
        let Running { selection, arrays, room_bytes, result } = running;
        let can_grow =
            self.submitter.as_ref().is_some_and(|submitter| room_bytes < submitter.budget());
        match result.wait() {
            Err(Error::OutOfRoom) if can_grow => self
                .finish(self.start_selection(selection, arrays, ROOM_GROWTH * room_bytes)?, done),
            batch => Ok(batch?.map(|batch| {
                done.extend(selection.shown().map(|(column, _)| column).zip(batch.columns));
                batch.num_rows
            })),
        }
    }
}
