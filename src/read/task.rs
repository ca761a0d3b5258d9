//! Starts the work for one batch, on one of the engine's threads.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};

use arrow::array::{Array, ArrayRef};
use arrow::compute::concat;
use arrow::datatypes::{FieldRef, SchemaRef};
use parking_lot::Mutex;
use rayon::prelude::*;

use super::pipeline::{Reply, Submitter};
use super::progress::Progress;
use crate::array::{DeviceArray, DeviceBatch};
use crate::codec::Checksums;
use crate::cpu;
use crate::decode::{BatchDecoder, Job, largest_demand};
use crate::device::Stream;
use crate::error::{Error, Result};
use crate::ipc::{MessageDecoder, MessagePlan};
use crate::plan::ipc::{ArrayPlan, Dictionary, IpcFile, Message};
use crate::plan::{BatchPlan, MessageRows, Segment};
use crate::reshape::{place, splice};

/// About two milliseconds of headers. A thread that waits for a finer task takes up a later batch
/// meanwhile, and the batches then start out of order.
pub const CHUNKS_PER_TASK: usize = 32;

/// An IPC record batch that several batches take their rows from, once the first has decoded it.
pub type SharedMessage = Arc<Mutex<Option<DeviceBatch>>>;

pub struct Task {
    /// `None` on the CPU device.
    pub submitter: Option<Submitter>,
    /// Of the columns that the batch's files have.
    pub schema: SchemaRef,
    pub checksums: Checksums,
    pub progress: Arc<Progress>,
    pub message: SharedMessage,
}

/// A job that has been started.
pub struct Pending(pub Receiver<Result<DeviceBatch>>);

impl Pending {
    pub fn start(start: impl FnOnce(&Reply) -> Result<()>) -> Result<Self> {
        let (reply, result) = mpsc::channel();
        start(&reply).map(|()| Self(result))
    }

    /// `None` if it is given up.
    pub fn wait(self) -> Result<Option<DeviceBatch>> {
        self.0.recv().ok().transpose()
    }
}

impl Task {
    /// If this succeeds, the batch is sent to `reply`, unless the read is given up first. It has
    /// the read's columns if it `is_picked`, and otherwise those of its files.
    pub fn start(&self, plan: &BatchPlan, is_picked: bool, reply: &Reply) -> Result<()> {
        let _range = nvtx::range!("pagelift plan");
        match plan {
            _ if self.progress.is_cancelled() => Ok(()),
            _ if is_picked => self
                .pick(plan)
                .map(|batch| batch.into_iter().for_each(|batch| answer(reply, batch))),
            BatchPlan::Parquet(segments) => self.start_rows(segments, reply),
            BatchPlan::Ipc(rows) if rows.is_whole() => {
                self.start_message(&rows.file, &rows.message, None, reply)
            }
            BatchPlan::Ipc(rows) => {
                if let Some(batch) = self.message_rows(rows)? {
                    answer(reply, batch);
                }
                Ok(())
            }
        }
    }

    /// With the columns of its file. `None` if the read is given up.
    pub fn message_rows(
        &self,
        MessageRows { file, message, rows, .. }: &MessageRows,
    ) -> Result<Option<DeviceBatch>> {
        let mut shared = self.message.lock();
        if shared.is_none() {
            *shared =
                Pending::start(|reply| self.start_message(file, message, None, reply))?.wait()?;
        }
        let Some(whole) = shared.clone() else { return Ok(None) };
        drop(shared);
        let stream = self.new_stream()?;
        let cut = |(field, column): (&FieldRef, _)| {
            splice(field, &[(column, rows.clone())], stream.as_ref())
        };
        let columns =
            whole.schema.fields().iter().zip(&whole.columns).map(cut).collect::<Result<_>>()?;
        Ok(Some(DeviceBatch { columns, num_rows: (rows.end - rows.start) as usize, ..whole }))
    }

    /// `None` on the CPU device.
    fn new_stream(&self) -> Result<Option<Stream>> {
        self.submitter.as_ref().map(|submitter| Stream::new(submitter.device())).transpose()
    }

    fn start_rows(&self, segments: &[Segment], reply: &Reply) -> Result<()> {
        let columns: Vec<_> = (0..self.schema.fields().len()).collect();
        if !self.find_pages(segments, &columns)? {
            return Ok(());
        }
        self.progress.count_pages(segments, &columns, self.submitter.is_none())?;
        let Some(submitter) = &self.submitter else {
            return self.read_on_cpu(segments, &columns).map(|batch| answer(reply, batch));
        };
        let decoder = BatchDecoder::plan(
            &self.schema,
            &columns,
            segments,
            self.checksums,
            submitter.wave_bytes(),
        )?;
        self.check_budget(&decoder, segments, 1)?;
        submitter.submit(Box::new(decoder), &self.progress, reply)
    }

    pub fn read_on_cpu(&self, segments: &[Segment], columns: &[usize]) -> Result<DeviceBatch> {
        self.progress.timed(
            |times| &mut times.decode,
            || cpu::read_batch(&self.schema, columns, segments, self.checksums),
        )
    }

    /// Reads the page headers of these columns in parallel, and finds out which rows the pages have
    /// where a row group is cut. False if the read is given up.
    pub fn find_pages(&self, segments: &[Segment], columns: &[usize]) -> Result<bool> {
        let is_remote = |segment: &Segment| segment.group.file.file.source.is_remote();
        // A remote row group's columns are fetched together, and each row group by a thread.
        let (task_columns, min_tasks) = match segments.iter().any(is_remote) {
            true => (usize::MAX, 1),
            false => (CHUNKS_PER_TASK, CHUNKS_PER_TASK.div_ceil(columns.len().max(1))),
        };
        let tasks: Vec<_> = segments
            .iter()
            .flat_map(|segment| columns.chunks(task_columns).map(move |columns| (segment, columns)))
            .collect();
        let scan = |&(segment, columns): &(&Segment, _)| segment.group.scan(columns, true);
        let scanned: Vec<_> = self.progress.timed(
            |times| &mut times.plan,
            || tasks.par_iter().with_min_len(min_tasks).map(scan).collect(),
        );
        scanned.into_iter().collect::<Result<()>>()?;

        let Some(submitter) = &self.submitter else { return Ok(true) };
        for Segment { group, .. } in segments.iter().filter(|segment| !segment.is_whole()) {
            // Its other batches wait here. Workers never wait for these threads, so that ends.
            let _surveying = group.survey.lock();
            let Some(survey) =
                BatchDecoder::survey(group, columns, self.checksums, submitter.wave_bytes())?
            else {
                continue;
            };
            self.check_budget(&survey, segments, 1)?;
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
        decoder: &BatchDecoder,
        segments: &[Segment],
        divisor: u64,
    ) -> Result<()> {
        let budget = self.submitter.as_ref().map_or(u64::MAX, Submitter::budget);
        if (0..decoder.wave_count()).all(|wave| decoder.scratch_bytes(wave) <= budget / divisor) {
            return Ok(());
        }
        let demands: Vec<_> =
            segments.iter().map(|segment| largest_demand(&segment.group)).collect::<Result<_>>()?;
        match demands.into_iter().flatten().max_by_key(|(bytes, _)| *bytes) {
            Some((needed, location)) => Err(Error::BudgetTooSmall { location, budget, needed }),
            None => Err(Error::OutOfRoom),
        }
    }

    /// A record batch, or else a part of `dictionary`.
    pub fn start_message(
        &self,
        file: &Arc<IpcFile>,
        message: &Arc<Message>,
        dictionary: Option<&Dictionary>,
        reply: &Reply,
    ) -> Result<()> {
        let mut plan = MessagePlan::new(file, message, dictionary, &self.schema)?;
        self.progress.count_buffers(
            plan.columns.iter().flat_map(ArrayPlan::all_buffers),
            self.submitter.is_none(),
        );
        for id in plan
            .columns
            .iter()
            .flat_map(ArrayPlan::all_arrays)
            .filter_map(|array| array.dictionary_id)
        {
            if let Some(dictionary) = file.dictionary(id, message) {
                let Some(values) =
                    self.progress.dictionary(id, dictionary, || self.load(file, dictionary))?
                else {
                    return Ok(());
                };
                plan.dictionaries.insert(id, values);
            }
        }
        let Some(submitter) = &self.submitter else {
            return plan.read_on_host(dictionary).map(|batch| answer(reply, batch));
        };
        let decoder = MessageDecoder::plan(plan, self.checksums, submitter.wave_bytes());
        if let Some((needed, location)) =
            decoder.largest_demand().filter(|demand| demand.0 > submitter.budget())
        {
            return Err(Error::BudgetTooSmall { location, budget: submitter.budget(), needed });
        }
        submitter.submit(Box::new(decoder), &self.progress, reply)
    }

    /// The values of a dictionary. Deltas are joined on the host.
    fn load(&self, file: &Arc<IpcFile>, dictionary: &Dictionary) -> Result<Option<DeviceArray>> {
        let mut parts = Vec::new();
        for message in &dictionary.parts {
            let Some(batch) =
                Pending::start(|reply| self.start_message(file, message, Some(dictionary), reply))?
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
        place(&joined, self.new_stream()?.as_ref()).map(Some)
    }
}

pub fn answer(reply: &Reply, batch: DeviceBatch) {
    // The reader may be gone.
    let _ = reply.send(Ok(batch));
}
