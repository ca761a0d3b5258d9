//! Uploads the buffers of some messages, or decompresses them, straight into their allocations.

use std::ops::Range;
use std::sync::OnceLock;

use arrow::array::new_empty_array;
use arrow::datatypes::DataType;

use super::MessagePlan;
use super::validate::{most_scratch_bytes, validate};
use crate::abi::codec::Outcome;
use crate::abi::fault::Fault;
use crate::array::place;
use crate::array::{DeviceArray, DeviceBatch, DeviceBuffer, Slabs};
use crate::codec::{Checksums, Codec, Jobs, Schedule};
use crate::decode::{Work, Worker};
use crate::error::{Location, Result};
use crate::io::Transfer;
use crate::scan::ipc::{ArrayPlan, BufferPlan, Compression};
use crate::schema::Slots;
use pagelift_device::{Arena, Bump, Stream};

/// Compressed buffers that are no further apart are staged with what lies between them, as one range.
const MAX_GAP_BYTES: u64 = 4 << 10;
/// Each of the two codecs' fixed part, and the alignment of the staged bytes.
const WAVE_BYTES: u64 = 2 * Schedule::FIXED_BYTES + Bump::ALIGNMENT;

#[derive(Debug)]
struct Entry {
    plan: BufferPlan,
    /// The bytes in front of it that are staged too.
    gap_bytes: u64,
    message: usize,
    column: usize,
    memory: OnceLock<DeviceBuffer>,
}

impl Entry {
    fn codec(&self) -> Option<Codec> {
        self.plan.compression.map(|compression| match compression {
            Compression::Lz4Frame => Codec::Lz4Frame,
            Compression::Zstd => Codec::Zstd,
        })
    }

    fn stored_bytes(&self) -> u64 {
        self.plan.file_range.end - self.plan.file_range.start
    }

    fn scratch_bytes(&self) -> u64 {
        self.codec().map_or(0, |codec| {
            self.gap_bytes
                + self.stored_bytes()
                + Schedule::bytes_for(codec, self.plan.bytes as u32)
        })
    }
}

#[derive(Debug)]
pub struct MessageDecoder {
    /// They are of one file.
    plans: Vec<MessagePlan>,
    checksums: Checksums,
    /// In the order of `ArrayPlan::all_buffers`.
    entries: Vec<Entry>,
    waves: Vec<Range<usize>>,
}

impl MessageDecoder {
    /// Plans waves of about `wave_bytes`.
    pub fn plan(plans: Vec<MessagePlan>, checksums: Checksums, wave_bytes: u64) -> Self {
        let mut entries = Vec::new();
        for (message, plan) in plans.iter().enumerate() {
            for (column, array) in plan.columns.iter().enumerate() {
                let entry = |plan: &BufferPlan| Entry {
                    plan: plan.clone(),
                    gap_bytes: 0,
                    message,
                    column,
                    memory: OnceLock::new(),
                };
                entries.extend(array.all_buffers().map(entry));
            }
        }
        let (mut waves, mut bytes, mut staged_end) = (Vec::<Range<usize>>::new(), 0, None);
        for (place, entry) in entries.iter_mut().enumerate() {
            let gap_bytes = staged_end.and_then(|end| entry.plan.file_range.start.checked_sub(end));
            entry.gap_bytes = gap_bytes.filter(|&bytes| bytes <= MAX_GAP_BYTES).unwrap_or(0);
            // Stored buffers need no scratch, but count so that several workers share them.
            let added = |entry: &Entry| entry.scratch_bytes().max(entry.stored_bytes());
            match waves.last_mut().filter(|_| bytes + added(entry) <= wave_bytes) {
                Some(wave) => (wave.end, bytes) = (place + 1, bytes + added(entry)),
                None => {
                    waves.push(place..place + 1);
                    (entry.gap_bytes, staged_end) = (0, None);
                    bytes = WAVE_BYTES + added(entry);
                }
            }
            staged_end = entry.codec().map(|_| entry.plan.file_range.end).or(staged_end);
        }
        Self { plans, checksums, entries, waves }
    }

    /// The buffer that needs the most scratch, and how much; or what validation does, if more.
    pub fn largest_demand(&self) -> Option<(u64, Box<Location>)> {
        let alone = |entry: &Entry| entry.scratch_bytes().saturating_sub(entry.gap_bytes);
        let largest = self.entries.iter().max_by_key(|entry| alone(entry));
        let first_column = (!self.plans[0].columns.is_empty()).then_some((0, 0));
        let (message, column) =
            largest.map(|entry| (entry.message, entry.column)).or(first_column)?;
        let needed = self
            .plans
            .iter()
            .map(most_scratch_bytes)
            .fold(WAVE_BYTES + largest.map_or(0, alone), u64::max);
        Some((needed, self.plans[message].location(column)))
    }

    fn entries_of(&self, wave: usize) -> impl Iterator<Item = &Entry> + Clone {
        self.entries[self.waves[wave].clone()].iter()
    }

    /// For each codec that a wave has, its entries. Each message may have its own.
    fn by_codec(&self, wave: usize) -> impl Iterator<Item = (Codec, impl Iterator<Item = &Entry>)> {
        let entries =
            move |codec| self.entries_of(wave).filter(move |entry| entry.codec() == Some(codec));
        let codecs = [Codec::Lz4Frame, Codec::Zstd]
            .into_iter()
            .filter(move |&codec| entries(codec).next().is_some());
        codecs.map(move |codec| (codec, entries(codec)))
    }

    /// The compressed entries of a wave at `addresses(entry)`.
    fn jobs(&self, wave: usize, mut addresses: impl FnMut(&Entry) -> (u64, u64)) -> Vec<Jobs> {
        let mut all = Vec::new();
        for (codec, entries) in self.by_codec(wave) {
            let mut jobs = Jobs {
                checksums: self.checksums,
                ..Jobs::with_capacity(codec, self.waves[wave].len())
            };
            for entry in entries {
                let (input, output) = addresses(entry);
                jobs.push(input, entry.stored_bytes() as u32, output, entry.plan.bytes as u32);
            }
            all.push(jobs);
        }
        all
    }
}

impl MessagePlan {
    fn array(
        &self,
        plan: &ArrayPlan,
        buffers: &mut dyn Iterator<Item = DeviceBuffer>,
        stream: &Stream,
    ) -> Result<DeviceArray> {
        let mut array = DeviceArray::bare(plan.field.data_type().clone(), plan.len as usize);
        if plan.validity.is_some() {
            (array.validity, array.null_count) = (buffers.next(), plan.null_count as usize);
        }
        array.buffers = buffers.take(plan.buffers.len()).collect();
        if let (0, [Slots::Offsets(width)]) = (plan.len, &Slots::of(&array.data_type)[..]) {
            array.buffers[0] = DeviceBuffer::upload(&vec![0; *width as usize], stream)?;
        }
        array.children = plan
            .children
            .iter()
            .map(|child| self.array(child, buffers, stream))
            .collect::<Result<_>>()?;
        if let DataType::Dictionary(_, values) = &array.data_type {
            let loaded = plan.dictionary_id.and_then(|id| self.dictionaries.get(&id));
            array.children = vec![loaded.map_or_else(
                || place(&new_empty_array(values).to_data(), Some(stream)),
                |values| Ok(values.clone()),
            )?];
        }
        Ok(array)
    }
}

impl Work for MessageDecoder {
    fn wave_count(&self) -> usize {
        self.waves.len()
    }

    fn scratch_bytes(&self, wave: usize) -> u64 {
        WAVE_BYTES + self.entries_of(wave).map(Entry::scratch_bytes).sum::<u64>()
    }

    fn compressed(&self, wave: usize) -> Vec<Jobs> {
        self.jobs(wave, |_| (0, 0))
    }

    unsafe fn run(&self, wave: usize, worker: &mut Worker) -> Result<()> {
        let (source, stream, mut scratch) =
            (&self.plans[0].file.source, worker.stream, worker.scratch);
        let mut slabs = Slabs::new(stream.guard_bytes());
        let outputs = self
            .entries_of(wave)
            .map(|entry| (entry, entry.memory.get_or_init(|| slabs.reserve(entry.plan.bytes))));
        let outputs: Vec<_> = outputs.collect();
        slabs.allocate(stream)?;
        let (mut transfers, mut staged_bytes) = (Vec::new(), 0);
        for (entry, output) in outputs {
            match entry.codec() {
                None => Transfer::append(
                    &mut transfers,
                    source,
                    entry.plan.file_range.clone(),
                    output.span().address(),
                ),
                Some(_) => staged_bytes += entry.gap_bytes + entry.stored_bytes(),
            }
        }
        let mut next = scratch.take::<u8>(staged_bytes).0;
        let jobs = self.jobs(wave, |entry| {
            let Range { start, end } = entry.plan.file_range;
            Transfer::append(&mut transfers, source, start - entry.gap_bytes..end, next);
            next += entry.gap_bytes + entry.stored_bytes();
            (next - entry.stored_bytes(), DeviceBuffer::ptr_or_null::<u8>(entry.memory.get()).0)
        });
        // SAFETY: the transfers go to the scratch, and to allocations that `self` keeps.
        if !unsafe { worker.stage(transfers) }? || jobs.is_empty() {
            return Ok(stream.synchronize()?);
        }
        let schedules = Schedule::side_by_side(jobs, worker.capacity, scratch);
        // SAFETY: the schedules lie in the scratch, and so do their inputs.
        unsafe {
            stream.send(schedules.iter().flat_map(Schedule::parcels).collect())?;
            schedules.iter().try_for_each(|schedule| schedule.launch(stream))?;
        }
        worker.mark_decompressed()?;
        for (schedule, (_, entries)) in schedules.iter().zip(self.by_codec(wave)) {
            let entries: Vec<_> = entries.collect();
            // SAFETY: a schedule has an outcome for each of its jobs.
            let outcomes = unsafe { stream.fetch(schedule.outcomes(), entries.len()) }?;
            for (entry, Outcome { fault, written }) in entries.into_iter().zip(outcomes) {
                let is_short = u64::from(written) != entry.plan.bytes;
                if let Some(fault) =
                    Fault::from_code(fault).or(is_short.then_some(Fault::SizeMismatch))
                {
                    return Err(self.plans[entry.message].damaged(entry.column, fault));
                }
            }
        }
        worker.note_decompression()
    }

    fn finish(
        self: Box<Self>,
        stream: &Stream,
        arena: &Arena,
        peak: &mut u64,
    ) -> Result<Vec<DeviceBatch>> {
        let mut buffers = self.entries.into_iter().filter_map(|entry| entry.memory.into_inner());
        let arrays = |plan: &MessagePlan| {
            plan.columns.iter().map(|column| plan.array(column, &mut buffers, stream)).collect()
        };
        let columns: Vec<_> = self.plans.iter().map(arrays).collect::<Result<_>>()?;
        validate(&self.plans, &columns, stream, arena, peak)?;
        let batch = |(plan, columns): (MessagePlan, _)| DeviceBatch {
            schema: plan.schema,
            columns,
            num_rows: plan.message.rows as usize,
        };
        Ok(self.plans.into_iter().zip(columns).map(batch).collect())
    }
}
