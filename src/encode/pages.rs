//! Cuts the pieces of a wave into pages, and has the device write and compress them.

use bytemuck::Zeroable;
use parquet::basic::Encoding;
use parquet::bloom_filter::Sbbf;

use super::compress::compress_pages;
use super::dictionary::index_bits;
use super::entries::{Column, Role, Wave};
use super::piece::{Bound, EncodedPage, EncodedPiece, Piece, stored_arrays};
use crate::abi::encode::{
    BodyEncoding, BodyTask, DELTA_BLOCK_VALUES, PageBound, RUN_VALUES, RowSample, ValueList,
};
use crate::abi::{Ptr, kernel};
use crate::array::DeviceSpan;
use crate::error::Result;
use crate::format::LENGTH_BYTES;
use crate::format::runs::width_for;
use crate::select::Workspace;
use pagelift_device::{HostPool, Stream, Table};

/// A page ends at a sampled row, so it misses its size by about this fraction.
const SAMPLES_PER_PAGE: u64 = 16;
/// More than the header and the value of a run, or the header of a block of deltas.
const HEADER_BYTES: u64 = 16;
const BLOOM_BLOCK_WORDS: usize = 8;

/// A page that is to be written.
struct Planned {
    task: BodyTask,
    /// The place of its piece in the wave.
    piece: usize,
    /// `None` for a dictionary page.
    encoding: Option<Encoding>,
    rows: u32,
    /// The most that its body can take.
    capacity: u64,
}

/// Encodes pieces, and returns once their pages are in pinned host memory.
///
/// # Safety
/// The stream has been lent scratch memory, and the pieces' arrays are on its device.
pub unsafe fn encode_on_device(
    pieces: &[Piece],
    stream: &Stream,
    pool: &HostPool,
) -> Result<Vec<EncodedPiece>> {
    // SAFETY: the bodies are in lasting scratch, and all else that is kept is on the host.
    let Bodies { planned, reports, blooms } =
        unsafe { stream.reusing_scratch(|| write_bodies(pieces, stream)) }?;
    let spans = reports.iter().zip(&planned).map(|(report, page)| {
        (
            DeviceSpan::new(report.to.0, report.bytes.into()),
            pieces[page.piece].leaf.settings.compression,
        )
    });
    // SAFETY: the spans are in the stream's scratch.
    let bodies = unsafe { compress_pages(&Vec::from_iter(spans), stream, pool) }?;
    let piece = |(piece, bloom): (&Piece, _)| EncodedPiece {
        number: piece.number,
        pages: Vec::new(),
        bloom,
        is_from_host: false,
    };
    let mut encoded: Vec<_> = pieces.iter().zip(blooms).map(piece).collect();
    for ((page, report), body) in planned.into_iter().zip(reports).zip(bodies) {
        let bound =
            |own: &PageBound| Bound::new(&own.bytes[..own.bytes.len().min(own.size as usize)]);
        encoded[page.piece].pages.push(EncodedPage {
            encoding: page.encoding,
            entries: report.entry_count,
            rows: page.rows,
            nulls: report.entry_count - report.value_count,
            nans: report.nan_count,
            bounds: (report.has_bounds != 0).then(|| [&report.least, &report.greatest].map(bound)),
            uncompressed_bytes: report.bytes,
            body,
        });
    }
    Ok(encoded)
}

/// Pages that have been written on the device, and are not compressed yet.
struct Bodies {
    planned: Vec<Planned>,
    reports: Vec<BodyTask>,
    /// One for each piece.
    blooms: Vec<Option<Sbbf>>,
}

/// # Safety
/// As for [`encode_on_device`].
unsafe fn write_bodies(pieces: &[Piece], stream: &Stream) -> Result<Bodies> {
    let arrays = stored_arrays(pieces, Some(stream))?;
    // SAFETY: the stream has scratch, and the arrays are dropped after the workspace.
    let workspace = unsafe { Workspace::new(stream) };
    // SAFETY: as above.
    let mut wave = unsafe { Wave::new(pieces, &arrays, &workspace) }?;
    wave.build_dictionaries()?;
    let mut planned = wave.plan_pages()?;

    let bloom_words = pieces.iter().map(|piece| {
        Ok(piece.empty_bloom()?.map_or(0, |own| own.num_blocks() * BLOOM_BLOCK_WORDS))
    });
    let bloom_words: Vec<usize> = bloom_words.collect::<Result<_>>()?;
    let all_words = bloom_words.iter().sum::<usize>();
    let blooms = workspace.temporary::<u32>(all_words as u64)?;
    let bloom_starts = Vec::from_iter(
        bloom_words.iter().scan(0, |next, words| Some(std::mem::replace(next, *next + words))),
    );
    let bodies = stream.allocate_lasting(planned.iter().map(|page| page.capacity).sum())?.ptr();
    let (mut table, mut before) = (Table::default(), 0);
    for Planned { task, piece, encoding, capacity, .. } in &mut planned {
        task.to = bodies.add(before);
        before += *capacity as usize;
        if bloom_words[*piece] > 0 && encoding.is_some() {
            task.bloom = blooms.add(bloom_starts[*piece]);
            task.bloom_blocks = (bloom_words[*piece] / BLOOM_BLOCK_WORDS) as u32;
        }
        table.push(*task, 1);
    }
    // SAFETY: each page has room for the most that its entries and values can take, and each filter
    // has its blocks.
    let (reports, words) = unsafe {
        if all_words > 0 {
            stream.zero(blooms.0, (all_words * size_of::<u32>()) as u64)?;
        }
        let reports = table.run(kernel::encode_pages, stream)?;
        (reports, if all_words > 0 { stream.fetch(blooms, all_words)? } else { Vec::new() })
    };
    let bloom = |(start, count): (usize, usize)| {
        (count > 0).then(|| Sbbf::new(bytemuck::cast_slice(&words[start..][..count])))
    };
    let blooms = bloom_starts.into_iter().zip(bloom_words).map(bloom).collect();
    Ok(Bodies { planned, reports, blooms })
}

/// The most that the hybrid encoding takes, with a length or a width in front.
fn hybrid_capacity(count: u32, bits: u64) -> u64 {
    u64::from(count.div_ceil(8)) * bits
        + u64::from(count / RUN_VALUES + 1) * HEADER_BYTES
        + LENGTH_BYTES as u64
}

impl Wave<'_> {
    fn plan_pages(&mut self) -> Result<Vec<Planned>> {
        let places = self.places(|column| column.role != Role::Entries);
        let samples_of =
            |column: &Column| column.task.rows.div_ceil(column.task.rows_per_sample) + 1;
        let mut count = 0;
        for &place in &places {
            let column = &mut self.columns[place];
            column.task.rows_per_sample = column.rows_per_sample();
            count += samples_of(column) as usize;
        }
        let (samples_at, mut before) = (self.workspace.temporary::<RowSample>(count as u64)?, 0);
        for &place in &places {
            self.columns[place].task.samples = samples_at.add(before);
            before += samples_of(&self.columns[place]) as usize;
        }
        let stream = self.workspace.stream;
        // SAFETY: each column has just been given the room of its samples.
        let samples = unsafe {
            self.table(&places, samples_of).launch(kernel::sample_rows, stream)?;
            stream.fetch(samples_at, count)
        }?;
        let (mut rest, mut planned) = (&samples[..], Vec::new());
        for column in &self.columns {
            planned.extend(column.dictionary_page());
            if column.role != Role::Entries {
                let own = rest.split_off(..samples_of(column) as usize).expect("they were counted");
                column.add_data_pages(own, &mut planned);
            }
            column.count(
                planned
                    .iter()
                    .rev()
                    .take_while(|page| page.piece == column.piece.0)
                    .map(|page| page.capacity)
                    .max()
                    .unwrap_or(0),
            )?;
        }
        Ok(planned)
    }
}

impl Column<'_> {
    /// The bits of each index, if its data pages have indices.
    fn index_bits(&self) -> Option<u32> {
        match self.role {
            Role::BuiltIndices => Some(index_bits(self.task.distinct_count)),
            Role::OwnIndices(entries) => Some(index_bits(entries)),
            Role::Values | Role::Entries => None,
        }
    }

    fn level_bits(&self) -> [u64; 2] {
        let stored = &self.piece.1.leaf.stored;
        [stored.max_rep_level(), stored.max_def_level()].map(|most| width_for(most as u32).into())
    }

    /// About what a page of the rows between two samples takes. Levels that never change take nothing.
    fn likely_bytes(&self, from: RowSample, to: RowSample) -> u64 {
        let (values, has_levels) = (to.values - from.values, self.task.levels.0 != 0);
        let level_bits =
            u64::from(to.entries - from.entries) * self.level_bits().iter().sum::<u64>();
        let plain = || self.plain_bytes(values, (to.bytes - from.bytes).into());
        u64::from(has_levels) * level_bits / 8
            + self.index_bits().map_or_else(plain, |bits| u64::from(values) * u64::from(bits) / 8)
    }

    /// It divides the most rows of a page, unless that is prime to every small number.
    fn rows_per_sample(&self) -> u32 {
        let (task, settings) = (&self.task, &self.piece.1.leaf.settings);
        let all = RowSample {
            entries: task.entry_count,
            values: task.value_count,
            bytes: self.string_bytes,
        };
        let pages = self.likely_bytes(RowSample::zeroed(), all) / settings.page_bytes + 1;
        let most = (u64::from(task.rows) / pages).min(settings.page_rows) / SAMPLES_PER_PAGE;
        let divisor = (most / 4..=most)
            .rev()
            .find(|&rows| rows > 0 && settings.page_rows.is_multiple_of(rows));
        divisor.unwrap_or(most).max(1) as u32
    }

    fn dictionary_page(&self) -> Option<Planned> {
        let task = &self.task;
        let (slots, count, string_bytes) = match self.role {
            Role::Entries => (Ptr::NULL, task.value_count, self.string_bytes.into()),
            Role::BuiltIndices => (task.distinct_slots, task.distinct_count, task.distinct_bytes),
            Role::Values | Role::OwnIndices(_) => return None,
        };
        let values = ValueList { slots, ..task.values };
        Some(Planned {
            task: BodyTask { values, entry_count: count, value_count: count, ..Zeroable::zeroed() },
            piece: self.piece.0,
            encoding: None,
            rows: 0,
            capacity: self.plain_bytes(count, string_bytes),
        })
    }

    /// Each page takes samples until the next would make it too large, and at least one.
    fn add_data_pages(&self, samples: &[RowSample], planned: &mut Vec<Planned>) {
        let settings = &self.piece.1.leaf.settings;
        let row_at = |sample: usize| {
            (sample as u64 * u64::from(self.task.rows_per_sample)).min(self.task.rows.into())
        };
        let mut first = 0;
        while first + 1 < samples.len() {
            let fits = |&end: &usize| {
                row_at(end) - row_at(first) <= settings.page_rows
                    && self.likely_bytes(samples[first], samples[end]) <= settings.page_bytes
            };
            let end = (first + 2..samples.len()).take_while(fits).last().unwrap_or(first + 1);
            planned.push(self.data_page(
                samples[first],
                samples[end],
                (row_at(end) - row_at(first)) as u32,
            ));
            first = end;
        }
    }

    fn data_page(&self, from: RowSample, to: RowSample, rows: u32) -> Planned {
        let (task, leaf) = (&self.task, &self.piece.1.leaf);
        let (entry_count, value_count) = (to.entries - from.entries, to.values - from.values);
        let plain_bytes = self.plain_bytes(value_count, (to.bytes - from.bytes).into());
        let (encoding, stored, value_bytes) = match (self.index_bits(), leaf.settings.encoding) {
            (Some(bits), _) => (
                BodyEncoding::Indices,
                Encoding::RLE_DICTIONARY,
                hybrid_capacity(value_count, bits.into()),
            ),
            (_, delta @ Encoding::DELTA_BINARY_PACKED) => {
                let block_bytes = self.plain_bytes(DELTA_BLOCK_VALUES, 0) + HEADER_BYTES;
                let blocks = u64::from(value_count / DELTA_BLOCK_VALUES + 1);
                (BodyEncoding::DeltaBinaryPacked, delta, blocks * block_bytes + 2 * HEADER_BYTES)
            }
            (_, split @ Encoding::BYTE_STREAM_SPLIT) => {
                (BodyEncoding::ByteStreamSplit, split, plain_bytes)
            }
            _ => (BodyEncoding::Plain, Encoding::PLAIN, plain_bytes),
        };
        let level_bytes: u64 =
            self.level_bits().iter().map(|&bits| hybrid_capacity(entry_count, bits)).sum();
        Planned {
            task: BodyTask {
                values: task.values,
                levels: if task.levels.0 == 0 {
                    Ptr::NULL
                } else {
                    task.levels.add(from.entries as usize)
                },
                indices: if self.role == Role::BuiltIndices { task.indices } else { Ptr::NULL },
                entry_count,
                first_value: from.values,
                value_count,
                encoding,
                max_repetition: leaf.stored.max_rep_level() as u32,
                max_definition: leaf.stored.max_def_level() as u32,
                index_bits: self.index_bits().unwrap_or(0),
                has_bounds: (leaf.settings.has_statistics && leaf.domain().is_some()).into(),
                ..Zeroable::zeroed()
            },
            piece: self.piece.0,
            encoding: Some(stored),
            rows,
            capacity: level_bytes + value_bytes,
        }
    }
}
