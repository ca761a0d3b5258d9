//! The outputs of a batch of Parquet rows, and the waves that fill them.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use arrow::datatypes::{DataType, Schema, SchemaRef};

use super::assemble::Assembly;
use super::job::{Job, Worker};
use super::leaf::{LeafPlanner, Part, Recipe};
use super::output::Target;
use super::page::PagePlan;
use super::wave::{Wave, dictionary_for};
use crate::array::DeviceBatch;
use crate::codec::{Checksums, Jobs};
use crate::device::{Arena, Mailbox, Stream};
use crate::error::{Location, Result};
use crate::plan::{RowGroup, Segment};

#[derive(Debug)]
pub struct BatchDecoder {
    /// With no fields for a survey.
    schema: SchemaRef,
    rows: usize,
    recipes: Vec<Recipe>,
    pub(super) targets: Vec<Target>,
    pub(super) waves: Vec<Wave>,
    pub(super) checksums: Checksums,
    /// Of all its columns, so far.
    pub(super) string_bytes: AtomicU64,
}

impl BatchDecoder {
    /// Plans a batch in waves of about `wave_bytes` of scratch. A row group that it cuts has been
    /// surveyed, if it needs to be. `columns` are places in `schema`, which is that of the files.
    pub fn plan(
        schema: &Schema,
        columns: &[usize],
        segments: &[Segment],
        checksums: Checksums,
        wave_bytes: u64,
    ) -> Result<Self> {
        let (mut planner, mut recipes) = (LeafPlanner::new(wave_bytes), Vec::new());
        for (column, field) in columns.iter().map(|&column| (column, schema.field(column))) {
            for (number, leaf) in segments[0].group.file.columns[column].leaves.iter().enumerate() {
                let parts = segments
                    .iter()
                    .map(|segment| Part::new(segment, column, number))
                    .collect::<Result<_>>()?;
                recipes.push(planner.add(field.name(), &leaf.path[leaf.path.len() - 1], parts)?);
            }
        }
        let rows = segments.iter().map(Segment::len).sum::<u64>() as usize;
        Ok(Self::new(schema.project(columns)?.into(), rows, recipes, planner, checksums))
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
                planner.add_output("", &DataType::Null, vec![Part { format, ..part }])?;
            }
        }
        let is_needed = !planner.targets.is_empty();
        Ok(is_needed
            .then(|| Self::new(Arc::new(Schema::empty()), 0, Vec::new(), planner, checksums)))
    }

    /// After all of its waves. Without an arena, `stream` allocates from a lease already.
    pub fn assemble(
        self,
        stream: &Stream,
        arena: Option<(&Arena, &mut u64)>,
    ) -> Result<DeviceBatch> {
        let Self { schema, rows, recipes, targets, .. } = self;
        let mut assembly = Assembly {
            recipes: recipes.into_iter(),
            targets: targets.into_iter(),
            rows,
            stream,
            arena,
        };
        let columns =
            schema.fields().iter().map(|field| assembly.column(field)).collect::<Result<_>>()?;
        // A survey's outputs are in no column.
        for target in assembly.targets {
            if let Target::Nested(fragments) = target {
                fragments.settle_rows()?;
            }
        }
        Ok(DeviceBatch { schema, columns, num_rows: rows })
    }

    fn new(
        schema: SchemaRef,
        rows: usize,
        recipes: Vec<Recipe>,
        planner: LeafPlanner,
        checksums: Checksums,
    ) -> Self {
        Self {
            schema,
            rows,
            recipes,
            targets: planner.targets,
            waves: planner.waves.finish(),
            checksums,
            string_bytes: 0.into(),
        }
    }
}

impl Job for BatchDecoder {
    fn wave_count(&self) -> usize {
        self.waves.len()
    }

    fn scratch_bytes(&self, wave: usize) -> u64 {
        self.waves[wave].scratch_bytes()
    }

    fn compressed(&self, wave: usize) -> Vec<Jobs> {
        self.waves[wave]
            .jobs_by_codec(self.checksums, |_| (0, 0))
            .into_iter()
            .map(|(jobs, _)| jobs)
            .collect()
    }

    unsafe fn run(&self, wave: usize, worker: &mut Worker) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.run_wave(&self.waves[wave], worker) }
    }

    fn finish(
        self: Box<Self>,
        mailbox: &mut Mailbox,
        arena: &Arena,
        peak: &mut u64,
    ) -> Result<DeviceBatch> {
        self.assemble(&mailbox.stream, Some((arena, peak)))
    }
}

fn all_parts(group: &Arc<RowGroup>, columns: impl Iterator<Item = usize>) -> Result<Vec<Part>> {
    let whole = Segment { group: group.clone(), rows: 0..group.rows };
    let leaves = columns.flat_map(|column| {
        (0..group.file.columns[column].leaves.len()).map(move |leaf| (column, leaf))
    });
    leaves.map(|(column, leaf)| Part::new(&whole, column, leaf)).collect()
}

/// The page of a row group that needs the most scratch, and how much, however batches cut it.
pub fn largest_demand(group: &Arc<RowGroup>) -> Result<Option<(u64, Box<Location>)>> {
    let mut largest: Option<(u64, Box<Location>)> = None;
    for Part { chunk, format, .. } in all_parts(group, 0..group.file.columns.len())?
        .into_iter()
        .filter(|part| part.format.needs_pages())
    {
        for page in &chunk.pages {
            let plan = PagePlan::new(&chunk, page, &format)?;
            let bytes = Wave::bytes_alone(&format, &plan, dictionary_for(&plan, &format)?.as_ref());
            if largest.as_ref().is_none_or(|(most, _)| bytes > *most) {
                largest = Some((bytes, chunk.location(Some(page.number))));
            }
        }
    }
    Ok(largest)
}
