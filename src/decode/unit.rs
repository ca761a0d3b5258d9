//! The outputs of a unit of Parquet rows, and the waves that fill them.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Schema, SchemaRef};
use parking_lot::Mutex;

use super::assemble::{Assembly, finish_all};
use super::chunk_rows::ChunkRows;
use super::job::{Work, Worker};
use super::leaf::{LeafPlanner, Recipe, Target};
use super::mask::{RowMask, mask_bytes};
use super::page::PagePlan;
use super::wave::{Wave, WavePage, dictionary_for};
use crate::array::{DeviceArray, DeviceBatch, DeviceBuffer, Slabs};
use crate::codec::{Checksums, Jobs};
use crate::error::{Location, Result};
use crate::scan::{Chunk, Page, RowGroup, Segment};
use pagelift_device::{Arena, Bump, Stream};

#[derive(Debug)]
pub struct UnitDecoder {
    /// With no fields for a survey.
    schema: SchemaRef,
    /// For each column, its rows, and the place of its output if that is all of it.
    columns: Vec<(usize, Option<usize>)>,
    /// Those of the batch that it gives as a job.
    rows: usize,
    recipes: Vec<Recipe>,
    pub(super) targets: Vec<Target>,
    pub(super) waves: Vec<Wave>,
    pub(super) mask: Option<RowMask>,
    pub(super) checksums: Checksums,
    /// Whether a wave has allocated the flat outputs.
    is_allocated: Mutex<bool>,
    /// The bytes of string data that the unit has allocated so far.
    pub(super) string_bytes: AtomicU64,
}

impl UnitDecoder {
    /// Plans waves of about `wave_bytes` of scratch. Each column is a place in `schema`, which is
    /// that of the files, with the rows to decode of it. A row group that they cut has been surveyed,
    /// if it needs to be.
    pub fn plan(
        schema: &Schema,
        columns: &[(usize, &[Segment])],
        checksums: Checksums,
        wave_bytes: u64,
    ) -> Result<Self> {
        Self::plan_with(LeafPlanner::new(wave_bytes), schema, columns, checksums)
    }

    /// Plans flat columns, of whose rows only those with a bit in `mask` are written.
    pub fn plan_masked(
        schema: &Schema,
        columns: &[usize],
        segments: &[Segment],
        mask: &BooleanBuffer,
        checksums: Checksums,
        wave_bytes: u64,
    ) -> Result<Self> {
        let planner =
            LeafPlanner { mask: Some(RowMask::new(mask)), ..LeafPlanner::new(wave_bytes) };
        let columns: Vec<_> = columns.iter().map(|&column| (column, segments)).collect();
        Ok(Self {
            rows: mask.count_set_bits(),
            ..Self::plan_with(planner, schema, &columns, checksums)?
        })
    }

    fn plan_with(
        mut planner: LeafPlanner,
        schema: &Schema,
        columns: &[(usize, &[Segment])],
        checksums: Checksums,
    ) -> Result<Self> {
        let (mut recipes, mut planned) = (Vec::new(), Vec::new());
        for &(column, segments) in columns {
            let (field, first_output) = (schema.field(column), planner.targets.len());
            for (number, leaf) in segments[0].group.file.columns[column].leaves.iter().enumerate() {
                let mut parts = Vec::with_capacity(segments.len());
                parts.push(ChunkRows::new(&segments[0], column, number)?);
                for segment in &segments[1..] {
                    parts.push(parts[parts.len() - 1].in_segment(segment, column, number)?);
                }
                recipes.push(planner.add(field.name(), &leaf.path[leaf.path.len() - 1], parts)?);
            }
            let rows = segments.iter().map(Segment::len).sum::<u64>() as u32;
            let rows = planner.mask.as_ref().map_or(rows, |mask| mask.rank(rows)) as usize;
            planned.push((rows, field.data_type().is_primitive().then_some(first_output)));
        }
        let places: Vec<_> = columns.iter().map(|(column, _)| *column).collect();
        Ok(Self::new(schema.project(&places)?.into(), planned, recipes, planner, checksums))
    }

    /// Plans these rows of all columns. `placed` has buffers for the values of some that have a fixed
    /// width.
    pub fn plan_all(
        schema: &Schema,
        segments: &[Segment],
        placed: &[(usize, DeviceBuffer)],
        checksums: Checksums,
        wave_bytes: u64,
    ) -> Result<Self> {
        let columns: Vec<_> = (0..schema.fields().len()).map(|column| (column, segments)).collect();
        let mut decoder = Self::plan(schema, &columns, checksums, wave_bytes)?;
        for (column, buffer) in placed {
            if let Some(Target::Flat(output)) =
                decoder.columns[*column].1.map(|place| &mut decoder.targets[place])
            {
                output.place_values(buffer);
            }
        }
        Ok(Self { rows: segments.iter().map(Segment::len).sum::<u64>() as usize, ..decoder })
    }

    /// A job that only counts levels, to find the rows of a group's pages where their headers do
    /// not tell. `None` if all are known.
    pub fn survey(
        group: &Arc<RowGroup>,
        columns: &[usize],
        checksums: Checksums,
        wave_bytes: u64,
    ) -> Result<Option<Self>> {
        let mut planner = LeafPlanner::new(wave_bytes);
        for part in all_parts(group, columns.iter().copied())? {
            if part.chunk.row_starts.get().is_none() {
                let format = part.format.levels_alone();
                planner.add_output("", &DataType::Null, vec![ChunkRows { format, ..part }])?;
            }
        }
        let is_needed = !planner.targets.is_empty();
        Ok(is_needed.then(|| {
            Self::new(Arc::new(Schema::empty()), Vec::new(), Vec::new(), planner, checksums)
        }))
    }

    pub fn pages(&self) -> impl Iterator<Item = (&Chunk, &Page)> {
        self.waves
            .iter()
            .flat_map(|wave| &wave.pages)
            .map(|page| (&*page.plan.chunk, &page.plan.page))
    }

    /// The scratch of its largest wave, and that wave's last page.
    pub fn largest_demand(&self) -> Option<(u64, Box<Location>)> {
        let wave = self.waves.iter().max_by_key(|wave| wave.scratch_bytes())?;
        let PagePlan { chunk, page, .. } = &wave.pages.last()?.plan;
        Some((wave.scratch_bytes(), chunk.location(Some(page.number))))
    }

    /// After all of its waves. Without an arena, `stream` allocates from a lease already.
    pub fn assemble(
        self,
        stream: &Stream,
        arena: Option<(&Arena, &mut u64)>,
    ) -> Result<Vec<DeviceArray>> {
        let Self { schema, columns, recipes, targets, .. } = self;
        if schema.fields().is_empty() {
            // A survey's outputs are in no column.
            for target in &targets {
                if let Target::Nested(nested) = target {
                    nested.settle_rows()?;
                }
            }
            return Ok(Vec::new());
        }
        let outputs = finish_all(targets, stream)?.into_iter();
        let mut assembly = Assembly { recipes: recipes.into_iter(), outputs, stream, arena };
        schema
            .fields()
            .iter()
            .zip(columns)
            .map(|(field, (rows, _))| assembly.column(field, rows))
            .collect()
    }

    /// Allocates the buffers of all flat outputs, unless another wave has.
    pub(super) fn allocate(&self, stream: &Stream) -> Result<()> {
        let mut is_allocated = self.is_allocated.lock();
        if *is_allocated {
            return Ok(());
        }
        let mut slabs = Slabs::new(stream.guard_bytes());
        for target in &self.targets {
            if let Target::Flat(output) = target {
                output.reserve(&mut slabs);
            }
        }
        slabs.allocate(stream)?;
        if self.waves.len() > 1 {
            // The streams of the other waves do not wait for this one.
            stream.synchronize()?;
        }
        *is_allocated = true;
        Ok(())
    }

    fn new(
        schema: SchemaRef,
        columns: Vec<(usize, Option<usize>)>,
        recipes: Vec<Recipe>,
        planner: LeafPlanner,
        checksums: Checksums,
    ) -> Self {
        Self {
            schema,
            columns,
            rows: 0,
            recipes,
            targets: planner.targets,
            mask: planner.mask,
            waves: planner.waves.finish(),
            checksums,
            is_allocated: false.into(),
            string_bytes: 0.into(),
        }
    }
}

impl Work for UnitDecoder {
    fn wave_count(&self) -> usize {
        self.waves.len()
    }

    fn scratch_bytes(&self, wave: usize) -> u64 {
        self.waves[wave].scratch_bytes()
    }

    fn passing_bytes(&self, wave: usize) -> Option<u64> {
        let Wave { pages, staged_bytes, .. } = &self.waves[wave];
        let is_passing = |WavePage { plan, .. }: &WavePage| {
            plan.body.codec.is_some() && plan.page.header.level_bytes() == 0
        };
        pages.iter().all(is_passing).then(|| staged_bytes + 2 * Bump::ALIGNMENT)
    }

    fn compressed(&self, wave: usize) -> Vec<Jobs> {
        self.waves[wave]
            .jobs_by_codec(self.checksums, |_| (0, 0))
            .into_iter()
            .map(|(jobs, _)| jobs)
            .collect()
    }

    unsafe fn run(&self, wave: usize, worker: &mut Worker) -> Result<()> {
        // SAFETY: the worker's scratch and `self`, which owns the wave, last until the next wait.
        unsafe { self.run_wave(&self.waves[wave], worker) }
    }

    fn finish(
        self: Box<Self>,
        stream: &Stream,
        arena: &Arena,
        peak: &mut u64,
    ) -> Result<Vec<DeviceBatch>> {
        let (schema, num_rows) = (self.schema.clone(), self.rows);
        Ok(vec![DeviceBatch {
            schema,
            columns: self.assemble(stream, Some((arena, peak)))?,
            num_rows,
        }])
    }
}

fn all_parts(
    group: &Arc<RowGroup>,
    columns: impl Iterator<Item = usize>,
) -> Result<Vec<ChunkRows>> {
    let whole = Segment { group: group.clone(), rows: 0..group.rows };
    let leaves = columns.flat_map(|column| {
        (0..group.file.columns[column].leaves.len()).map(move |leaf| (column, leaf))
    });
    leaves.map(|(column, leaf)| ChunkRows::new(&whole, column, leaf)).collect()
}

/// The page of a row group that needs the most scratch, and how much, however units cut it.
pub fn largest_demand(
    group: &Arc<RowGroup>,
    may_be_masked: bool,
) -> Result<Option<(u64, Box<Location>)>> {
    let mut largest: Option<(u64, Box<Location>)> = None;
    for ChunkRows { chunk, format, .. } in all_parts(group, 0..group.file.columns.len())?
        .into_iter()
        .filter(|part| part.format.needs_pages())
    {
        for page in &chunk.pages {
            let plan = PagePlan::new(&chunk, page, &format)?;
            let bytes = Wave::bytes_alone(&format, &plan, dictionary_for(&plan, &format)?.as_ref())
                + u64::from(may_be_masked) * mask_bytes(page.header.values.into());
            if largest.as_ref().is_none_or(|(most, _)| bytes > *most) {
                largest = Some((bytes, chunk.location(Some(page.number))));
            }
        }
    }
    Ok(largest)
}
