//! Starts the work for one unit.

use std::slice;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef};
use arrow::compute::concat;
use arrow::datatypes::SchemaRef;
use parking_lot::Mutex;
use rayon::ThreadPool;
use rayon::prelude::*;

use super::pipeline::{Decoded, Reply, Submitter};
use super::progress::Progress;
use crate::array::{DeviceArray, DeviceBatch, DeviceBuffer};
use crate::array::{Splice, place, splice_all};
use crate::codec::Checksums;
use crate::cpu;
use crate::decode::UnitDecoder;
use crate::decode::ipc::{MessageDecoder, MessagePlan};
use crate::error::{Error, Location, Result};
use crate::io::map_waiting;
use crate::scan::ipc::{ArrayPlan, Dictionary, IpcFile, Message};
use crate::scan::{MessageRows, Scan, Segment, Unit};
use pagelift_device::PooledStream;

/// Fewer pages are not worth waking a thread for: their headers take about a microsecond each.
const PAGES_PER_TASK: u64 = 128;
/// A unit that the device is not waiting for reads up to so many headers on its own thread.
const PAGES_PER_THREAD: u64 = 8192;

/// An IPC record batch that several units take their rows from, once the first has decoded it.
pub type SharedMessage = Arc<Mutex<Option<DeviceBatch>>>;

/// It is set once a unit needs no more of the cores, so that a later one may be planned.
pub type Turn = Arc<OnceLock<()>>;

pub struct Task {
    /// `None` on the CPU device.
    pub submitter: Option<Submitter>,
    pub threads: Arc<ThreadPool>,
    /// The one that the unit is of.
    pub scan: Arc<Scan>,
    /// Of the columns that are decoded of the unit's files.
    pub schema: SchemaRef,
    pub checksums: Checksums,
    pub progress: Arc<Progress>,
    pub message: SharedMessage,
    /// Where the values of some of those columns go.
    pub placed: Vec<(usize, DeviceBuffer)>,
    /// Whether the reader has nothing else under way.
    pub is_first: bool,
    pub turn: Turn,
}

impl Drop for Task {
    fn drop(&mut self) {
        self.turn.get_or_init(|| ());
    }
}

/// A job that has been started.
pub struct Pending(pub Receiver<Decoded>);

impl Pending {
    pub fn start(start: impl FnOnce(&Reply) -> Result<()>) -> Result<Self> {
        let (reply, result) = mpsc::channel();
        start(&reply).map(|()| Self(result))
    }

    /// Its one batch; `None` if it is given up.
    pub fn wait(self) -> Result<Option<DeviceBatch>> {
        Ok(self.0.recv().ok().transpose()?.and_then(|mut batches| batches.pop()))
    }
}

impl Task {
    /// If this succeeds, the result is sent to `reply`, unless the read is given up first. It has
    /// the read's columns if it `is_selected`, and otherwise those of its files.
    pub fn start(&self, unit: &Unit, is_selected: bool, reply: &Reply) -> Result<()> {
        let _range = nvtx::range!("pagelift plan");
        let finished = match unit {
            _ if self.progress.is_cancelled() => None,
            _ if is_selected => self.select(unit)?,
            Unit::Parquet(segments) => return self.start_rows(segments, reply),
            Unit::Ipc(messages) if messages[0].is_whole() => {
                let wholes: Vec<_> = messages.iter().map(|rows| rows.message.clone()).collect();
                return self.start_messages(&messages[0].file, &wholes, None, reply);
            }
            Unit::Ipc(messages) => self.message_rows(&messages[0])?,
        };
        if let Some(batch) = finished {
            answer(reply, vec![batch]);
        }
        Ok(())
    }

    /// With the columns of its file. `None` if the read is given up.
    pub fn message_rows(
        &self,
        MessageRows { file, message, rows, .. }: &MessageRows,
    ) -> Result<Option<DeviceBatch>> {
        let mut shared = self.message.lock();
        if shared.is_none() {
            *shared = Pending::start(|reply| {
                self.start_messages(file, slice::from_ref(message), None, reply)
            })?
            .wait()?;
        }
        let Some(whole) = shared.clone() else { return Ok(None) };
        drop(shared);
        let columns = whole.schema.fields().iter().zip(&whole.columns);
        let cuts: Vec<_> = columns
            .map(|(field, column)| Splice::new(field, vec![(column, rows.clone())]))
            .collect();
        let columns = splice_all(&cuts, self.new_stream()?.as_deref())?;
        Ok(Some(DeviceBatch { columns, num_rows: (rows.end - rows.start) as usize, ..whole }))
    }

    /// `None` on the CPU device.
    fn new_stream(&self) -> Result<Option<PooledStream<'_>>> {
        self.submitter.as_ref().map(Submitter::stream).transpose()
    }

    fn start_rows(&self, segments: &[Segment], reply: &Reply) -> Result<()> {
        let columns: Vec<_> = (0..self.schema.fields().len()).collect();
        if !self.find_pages(segments, &columns)? {
            return Ok(());
        }
        let Some(submitter) = &self.submitter else {
            let columns = self.read_on_cpu(&Vec::from_iter(
                columns.into_iter().map(|column| (column, segments)),
            ))?;
            let num_rows = segments.iter().map(Segment::len).sum::<u64>() as usize;
            answer(reply, vec![DeviceBatch { schema: self.schema.clone(), columns, num_rows }]);
            return Ok(());
        };
        let decoder = UnitDecoder::plan_all(
            &self.schema,
            segments,
            &self.placed,
            self.checksums,
            submitter.wave_bytes(),
        )?;
        self.submit(decoder, submitter, reply)
    }

    pub fn submit(&self, decoder: UnitDecoder, submitter: &Submitter, reply: &Reply) -> Result<()> {
        self.check_budget(decoder.largest_demand(), 1)?;
        self.progress.count_pages(decoder.pages(), false);
        submitter.submit(Box::new(decoder), &self.progress, reply)
    }

    pub fn read_on_cpu(&self, columns: &[(usize, &[Segment])]) -> Result<Vec<DeviceArray>> {
        for (column, Segment { group, rows }) in columns
            .iter()
            .flat_map(|&(column, segments)| segments.iter().map(move |segment| (column, segment)))
        {
            let pages = group.chunks(column)?.iter().flat_map(|chunk| {
                chunk
                    .dictionary
                    .iter()
                    .chain(&chunk.pages[chunk.pages_with(rows)])
                    .map(|page| (&**chunk, page))
            });
            self.progress.count_pages(pages, true);
        }
        self.progress.timed(
            |times| &mut times.decode,
            || self.threads.install(|| cpu::read_columns(&self.schema, columns, self.checksums)),
        )
    }

    /// Reads the page headers of these columns.
    fn scan(&self, segments: &[Segment], columns: &[usize]) -> Result<()> {
        let groups: Vec<_> =
            segments.chunk_by(Segment::shares_group).map(|own| &own[0].group).collect();
        if groups.iter().any(|group| group.file.file.source.is_remote()) {
            return map_waiting(&groups, |group| group.scan(columns, true)).map(drop);
        }
        groups.iter().try_for_each(|group| group.prefetch(columns))?;
        let tasks: Vec<_> = groups
            .iter()
            .flat_map(|group| {
                columns
                    .chunks(group.columns_per_scan(PAGES_PER_TASK))
                    .map(move |columns| (group, columns))
            })
            .collect();
        let pages =
            groups.iter().map(|group| group.likely_pages().saturating_mul(columns.len() as u64));
        let max_pages = if self.is_first { 2 * PAGES_PER_TASK } else { PAGES_PER_THREAD };
        if tasks.len() == 1 || pages.fold(0, u64::saturating_add) <= max_pages {
            return tasks.iter().try_for_each(|(group, columns)| group.scan(columns, true));
        }
        let scans = tasks.par_iter();
        let scans = scans.map(|(group, columns)| group.scan(columns, true));
        // Collected in two steps, so that the error is that of the first bad chunk.
        self.threads.install(|| scans.collect::<Vec<_>>()).into_iter().collect()
    }

    /// Finds the pages of these columns, and which rows they have where a row group is cut. False if
    /// the read is given up.
    pub fn find_pages(&self, segments: &[Segment], columns: &[usize]) -> Result<bool> {
        self.progress.timed(|times| &mut times.plan, || self.scan(segments, columns))?;
        let Some(submitter) = &self.submitter else { return Ok(true) };
        for Segment { group, .. } in segments.iter().filter(|segment| !segment.is_whole()) {
            // Its other units wait here. Workers never wait for these threads, so that ends.
            let _surveying = group.survey.lock();
            let Some(survey) =
                UnitDecoder::survey(group, columns, self.checksums, submitter.wave_bytes())?
            else {
                continue;
            };
            self.check_budget(survey.largest_demand(), 1)?;
            if Pending::start(|reply| submitter.submit(Box::new(survey), &self.progress, reply))?
                .wait()?
                .is_none()
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Refuses a wave that needs more than the budget over `divisor`.
    pub fn check_budget(
        &self,
        largest_demand: Option<(u64, Box<Location>)>,
        divisor: u64,
    ) -> Result<()> {
        let budget = self.submitter.as_ref().map_or(u64::MAX, Submitter::budget);
        match largest_demand.filter(|(needed, _)| *needed > budget / divisor) {
            Some((needed, location)) => Err(Error::BudgetTooSmall { location, budget, needed }),
            None => Ok(()),
        }
    }

    /// Record batches, or else parts of `dictionary`.
    fn start_messages(
        &self,
        file: &Arc<IpcFile>,
        messages: &[Arc<Message>],
        dictionary: Option<&Dictionary>,
        reply: &Reply,
    ) -> Result<()> {
        let plan = |message| MessagePlan::new(file, message, dictionary, &self.schema);
        let mut plans = if file.source.is_remote() {
            map_waiting(messages, plan)?
        } else {
            file.source.prefetch(messages.iter().map(|message| message.body.clone()))?;
            messages.iter().map(plan).collect::<Result<_>>()?
        };
        for plan in &mut plans {
            let buffers = plan.columns.iter().flat_map(ArrayPlan::all_buffers);
            self.progress.count_buffers(buffers, self.submitter.is_none());
            let arrays = plan.columns.iter().flat_map(ArrayPlan::all_arrays);
            for id in arrays.filter_map(|array| array.dictionary_id) {
                let Some(dictionary) = file.dictionary(id, &plan.message) else { continue };
                let loaded =
                    self.progress.dictionary(id, dictionary, || self.load(file, dictionary))?;
                let Some(values) = loaded else { return Ok(()) };
                plan.dictionaries.insert(id, values);
            }
        }
        let Some(submitter) = &self.submitter else {
            let reads = plans.par_iter().map(|plan| plan.read_on_host(dictionary));
            let batches: Result<_> =
                self.threads.install(|| reads.collect::<Vec<_>>()).into_iter().collect();
            return batches.map(|batches| answer(reply, batches));
        };
        let decoder = MessageDecoder::plan(plans, self.checksums, submitter.wave_bytes());
        self.check_budget(decoder.largest_demand(), 1)?;
        submitter.submit(Box::new(decoder), &self.progress, reply)
    }

    /// The values of a dictionary. Deltas are joined on the host.
    fn load(&self, file: &Arc<IpcFile>, dictionary: &Dictionary) -> Result<Option<DeviceArray>> {
        let mut parts = Vec::new();
        for message in &dictionary.parts {
            let Some(batch) = Pending::start(|reply| {
                self.start_messages(file, slice::from_ref(message), Some(dictionary), reply)
            })?
            .wait()?
            else {
                return Ok(None);
            };
            parts.extend(batch.columns);
        }
        if parts.len() == 1 {
            return Ok(parts.pop());
        }
        let parts: Vec<ArrayRef> = parts.iter().map(DeviceArray::to_host).collect::<Result<_>>()?;
        let joined = concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())?.to_data();
        place(&joined, self.new_stream()?.as_deref()).map(Some)
    }
}

pub fn answer(reply: &Reply, batches: Vec<DeviceBatch>) {
    // The reader may be gone.
    let _ = reply.send(Ok(batches));
}
