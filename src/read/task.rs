//! Starts the work for one batch, on one of the engine's threads.

use std::sync::{Arc, mpsc};

use arrow::array::{Array, ArrayRef};
use arrow::compute::concat;
use arrow::datatypes::SchemaRef;

use super::cpu;
use super::pipeline::{Reply, Submitter};
use super::progress::Progress;
use crate::array::{DeviceArray, DeviceBatch};
use crate::codec::Checksums;
use crate::decode::{BatchDecoder, Job, largest_demand};
use crate::device::Stream;
use crate::error::{Error, Result};
use crate::ipc::{MessageDecoder, MessagePlan};
use crate::plan::ipc::{ArrayPlan, Dictionary, IpcFile, Message};
use crate::plan::{BatchPlan, Segment};
use crate::reshape::place;

pub struct Task {
    /// `None` on the CPU device.
    pub submitter: Option<Submitter>,
    /// Of the columns that the batch's files have.
    pub schema: SchemaRef,
    pub checksums: Checksums,
    pub progress: Arc<Progress>,
}

impl Task {
    /// If this succeeds, the batch is sent to `reply`, unless the read is given up first.
    pub fn start(&self, plan: &BatchPlan, reply: &Reply) -> Result<()> {
        let _range = nvtx::range!("pagelift plan");
        match plan {
            _ if self.progress.is_cancelled() => Ok(()),
            BatchPlan::Parquet(segments) => self.start_rows(segments, reply),
            BatchPlan::Ipc { file, message, .. } => self.start_message(file, message, None, reply),
        }
    }

    fn start_rows(&self, segments: &[Segment], reply: &Reply) -> Result<()> {
        self.progress.scan_headers(segments, self.submitter.is_none())?;
        let Some(submitter) = &self.submitter else {
            return cpu::read_batch(&self.schema, segments, self.checksums)
                .map(|batch| answer(reply, batch));
        };
        for Segment { group, .. } in segments.iter().filter(|segment| !segment.is_whole()) {
            // Its other batches wait here. Workers never wait for these threads, so that ends.
            let _surveying = group.survey.lock();
            if let Some(survey) =
                BatchDecoder::survey(group, self.checksums, submitter.wave_bytes())?
            {
                let Some(_) = wait(|reply| self.submit_rows(submitter, survey, segments, reply))?
                else {
                    return Ok(());
                };
            }
        }
        let decoder =
            BatchDecoder::plan(&self.schema, segments, self.checksums, submitter.wave_bytes())?;
        self.submit_rows(submitter, decoder, segments, reply)
    }

    fn submit_rows(
        &self,
        submitter: &Submitter,
        decoder: BatchDecoder,
        segments: &[Segment],
        reply: &Reply,
    ) -> Result<()> {
        let budget = submitter.budget();
        if (0..decoder.wave_count()).any(|wave| decoder.scratch_bytes(wave) > budget) {
            let demands: Vec<_> = segments
                .iter()
                .map(|segment| largest_demand(&segment.group))
                .collect::<Result<_>>()?;
            if let Some((needed, location)) =
                demands.into_iter().flatten().max_by_key(|(bytes, _)| *bytes)
            {
                return Err(Error::BudgetTooSmall { location, budget, needed });
            }
        }
        submitter.submit(Box::new(decoder), &self.progress, reply)
    }

    /// A record batch, or else a part of `dictionary`.
    fn start_message(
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
                wait(|reply| self.start_message(file, message, Some(dictionary), reply))?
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
        let stream =
            self.submitter.as_ref().map(|submitter| Stream::new(submitter.device())).transpose()?;
        place(&joined, stream.as_ref()).map(Some)
    }
}

fn answer(reply: &Reply, batch: DeviceBatch) {
    // The reader may be gone.
    let _ = reply.send(Ok(batch));
}

/// Starts a job and waits for it. `None` if it is given up.
fn wait(start: impl FnOnce(&Reply) -> Result<()>) -> Result<Option<DeviceBatch>> {
    let (reply, result) = mpsc::channel();
    start(&reply)?;
    drop(reply);
    result.recv().ok().transpose()
}
