//! Uploads the buffers of a message, or decompresses them, straight into their allocations.

use std::ops::Range;
use std::sync::OnceLock;

use arrow::array::new_empty_array;
use arrow::datatypes::DataType;
use bytemuck::pod_collect_to_vec;

use super::MessagePlan;
use super::validate::{most_scratch_bytes, validate};
use crate::abi::codec::Outcome;
use crate::abi::fault::Fault;
use crate::array::{DeviceArray, DeviceBatch, DeviceBuffer};
use crate::codec::{Checksums, Codec, Jobs, Schedule};
use crate::decode::{Job, Worker};
use crate::device::{Arena, Bump, Mailbox, Stream};
use crate::error::{Location, Result};
use crate::plan::ipc::{ArrayPlan, BufferPlan, Compression};
use crate::reshape::place;
use crate::schema::Slots;
use crate::source::Stretch;

#[derive(Debug)]
struct Entry {
    plan: BufferPlan,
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
            Bump::size_of::<u8>(self.stored_bytes())
                + Schedule::bytes_for(codec, self.plan.bytes as u32)
        })
    }
}

#[derive(Debug)]
pub struct MessageDecoder {
    plan: MessagePlan,
    checksums: Checksums,
    /// In the order of `ArrayPlan::all_buffers`.
    entries: Vec<Entry>,
    waves: Vec<Range<usize>>,
}

impl MessageDecoder {
    /// Plans waves of about `wave_bytes`.
    pub fn plan(plan: MessagePlan, checksums: Checksums, wave_bytes: u64) -> Self {
        let buffers =
            plan.columns.iter().enumerate().flat_map(|(column, array)| {
                array.all_buffers().map(move |buffer| (column, buffer))
            });
        let entries: Vec<_> = buffers
            .map(|(column, buffer)| Entry { plan: buffer.clone(), column, memory: OnceLock::new() })
            .collect();
        // Stored buffers need no scratch, but count so that several workers share them.
        let (mut waves, mut bytes) = (Vec::<Range<usize>>::new(), 0);
        for (place, entry) in entries.iter().enumerate() {
            let added = entry.scratch_bytes().max(entry.stored_bytes());
            match waves.last_mut().filter(|_| bytes + added <= wave_bytes) {
                Some(wave) => (wave.end, bytes) = (place + 1, bytes + added),
                None => {
                    waves.push(place..place + 1);
                    bytes = Schedule::FIXED_BYTES + added;
                }
            }
        }
        Self { plan, checksums, entries, waves }
    }

    /// The buffer that needs the most scratch, and how much; or what validation does, if more.
    pub fn largest_demand(&self) -> Option<(u64, Box<Location>)> {
        let largest = self.entries.iter().max_by_key(|entry| entry.scratch_bytes());
        let needed = Schedule::FIXED_BYTES + largest.map_or(0, Entry::scratch_bytes);
        let column =
            largest.map(|entry| entry.column).or((!self.plan.columns.is_empty()).then_some(0))?;
        Some((needed.max(most_scratch_bytes(&self.plan)), self.plan.location(column)))
    }

    fn entries_of(&self, wave: usize) -> impl Iterator<Item = &Entry> + Clone {
        self.entries[self.waves[wave].clone()].iter()
    }

    /// The compressed entries of a wave, which have one codec, at `addresses(entry)`.
    fn jobs(&self, wave: usize, mut addresses: impl FnMut(&Entry) -> (u64, u64)) -> Vec<Jobs> {
        let Some(codec) = self.entries_of(wave).find_map(Entry::codec) else { return Vec::new() };
        let mut jobs = Jobs::with_capacity(codec, self.waves[wave].len());
        jobs.checksums = self.checksums;
        for entry in self.entries_of(wave).filter(|entry| entry.codec().is_some()) {
            let (input, output) = addresses(entry);
            jobs.push(input, entry.stored_bytes() as u32, output, entry.plan.bytes as u32);
        }
        vec![jobs]
    }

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
            let loaded = plan.dictionary_id.and_then(|id| self.plan.dictionaries.get(&id));
            array.children = vec![loaded.map_or_else(
                || place(&new_empty_array(values).to_data(), Some(stream)),
                |values| Ok(values.clone()),
            )?];
        }
        Ok(array)
    }
}

impl Job for MessageDecoder {
    fn wave_count(&self) -> usize {
        self.waves.len()
    }

    fn scratch_bytes(&self, wave: usize) -> u64 {
        Schedule::FIXED_BYTES + self.entries_of(wave).map(Entry::scratch_bytes).sum::<u64>()
    }

    fn compressed(&self, wave: usize) -> Vec<Jobs> {
        self.jobs(wave, |_| (0, 0))
    }

    unsafe fn run(&self, wave: usize, worker: &mut Worker) -> Result<()> {
        let (source, mut scratch, mut stretches) =
            (&self.plan.file.source, worker.scratch, Vec::new());
        for entry in self.entries_of(wave) {
            let memory = DeviceBuffer::new(worker.mailbox.stream.allocate(entry.plan.bytes)?);
            let to = entry.memory.get_or_init(|| memory).span().address();
            stretches.extend(
                entry
                    .codec()
                    .is_none()
                    .then(|| Stretch::of_file(source, entry.plan.file_range.clone(), to)),
            );
        }
        let jobs = self.jobs(wave, |entry| {
            let staged = scratch.take::<u8>(entry.stored_bytes()).0;
            stretches.push(Stretch::of_file(source, entry.plan.file_range.clone(), staged));
            (staged, DeviceBuffer::ptr_or_null::<u8>(entry.memory.get()).0)
        });
        let schedule = Schedule::side_by_side(jobs, worker.capacity, scratch).pop();
        let compressed = self.entries_of(wave).filter(|entry| entry.codec().is_some());
        // SAFETY: everything lies in the scratch, or in allocations that `self` keeps.
        let outcomes = unsafe {
            worker.mailbox.send(schedule.iter().flat_map(Schedule::parcels).collect())?;
            let goes_on = worker.stage(stretches)?;
            let Some(schedule) = schedule.filter(|_| goes_on) else {
                return worker.mailbox.stream.synchronize();
            };
            schedule.launch(&worker.mailbox.stream)?;
            worker.mark_decompressed()?;
            worker.mailbox.fetch(
                schedule.outcomes().0,
                (compressed.clone().count() * size_of::<Outcome>()) as u64,
            )?
        };
        for (entry, Outcome { fault, written }) in compressed.zip(pod_collect_to_vec(outcomes)) {
            let is_short = u64::from(written) != entry.plan.bytes;
            if let Some(fault) = Fault::from_code(fault).or(is_short.then_some(Fault::SizeMismatch))
            {
                return Err(self.plan.damaged(entry.column, fault));
            }
        }
        worker.note_decompression()
    }

    fn finish(
        self: Box<Self>,
        mailbox: &mut Mailbox,
        arena: &Arena,
        peak: &mut u64,
    ) -> Result<DeviceBatch> {
        let mut buffers = self.entries.iter().filter_map(|entry| entry.memory.get().cloned());
        let columns = self
            .plan
            .columns
            .iter()
            .map(|column| self.array(column, &mut buffers, &mailbox.stream));
        let columns: Vec<_> = columns.collect::<Result<_>>()?;
        validate(&self.plan, &columns, mailbox, arena, peak)?;
        Ok(DeviceBatch {
            schema: self.plan.schema,
            columns,
            num_rows: self.plan.message.rows as usize,
        })
    }
}
