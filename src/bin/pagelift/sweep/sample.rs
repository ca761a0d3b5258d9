//! The rows that a sweep rewrites: row groups from all over its input.

use std::fs::File;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use indicatif::ProgressBar;
use pagelift::arrow::array::{Array, RecordBatch};
use pagelift::internal::{StoredFile, StoredGroup, StoredScan};
use pagelift::parquet::file::metadata::ParquetMetaData;
use pagelift::write::Writer;
use pagelift::{Engine, Input, ReadBuilder};
use rayon::prelude::*;

use crate::layout::Layout;
use crate::write::{Original, Part, row_bytes};

/// Steps of this share of the input visit it evenly, wherever they stop.
const GOLDEN_RATIO: f64 = 0.618_033_988_749_895;
/// Most writers' row groups have this many rows, or about this size.
const USUAL_GROUP_ROWS: u64 = 1 << 20;
const USUAL_GROUP_BYTES: f64 = (256 << 20) as f64;
/// A chunk's last page is not full, and a dictionary may come first.
const PAGES_PER_CHUNK: u64 = 3;

pub struct Sample {
    scan: StoredScan,
    parts: Vec<Part>,
    /// The parts' values, read from the input.
    batches: Vec<RecordBatch>,
    pub rows: u64,
    pub arrow_bytes: u64,
}

impl Sample {
    /// About `max_bytes` as Arrow, of the files that have the first one's Parquet schema.
    pub fn take(cpu: &Engine, files: &[PathBuf], max_bytes: u64) -> Result<Self> {
        let scan = StoredScan::open(&cpu.read(files))?;
        let files: Vec<_> = scan.files().collect();
        let schema = |file: usize| files[file].metadata.file_metadata().schema().get_fields();
        let mut groups: Vec<_> = scan.groups().enumerate().collect();
        let Some(first) = groups.first().map(|(_, group)| group.file_number()) else {
            bail!("there are no rows to sweep")
        };
        let all = groups.len();
        groups.retain(|(_, group)| schema(group.file_number()) == schema(first));
        if groups.len() < all {
            eprintln!(
                "{} of {all} row groups are left out: their schema is not that of {}",
                all - groups.len(),
                files[first].path.display()
            );
        }
        let turn = |number: usize| (number as f64 * GOLDEN_RATIO).fract();
        groups.sort_by(|(a, _), (b, _)| turn(*a).total_cmp(&turn(*b)));

        let (mut chosen, mut arrow_bytes) = (Vec::new(), 0);
        for (number, group) in groups {
            if arrow_bytes >= max_bytes.max(1) {
                break;
            }
            let (batches, bytes) =
                read_some(cpu, files[group.file_number()], &group, max_bytes - arrow_bytes)?;
            let rows = batches.iter().map(|batch| batch.num_rows() as u64).sum();
            chosen.push((number, Part { group, rows }, batches));
            arrow_bytes += bytes;
        }
        chosen.sort_by_key(|(number, ..)| *number);
        let (parts, batches): (Vec<_>, Vec<_>) =
            chosen.into_iter().map(|(_, part, batches)| (part, batches)).unzip();
        let rows = parts.iter().map(|part| part.rows).sum();
        Ok(Self { scan, parts, batches: batches.concat(), rows, arrow_bytes })
    }

    /// That of the file whose schema and encodings all layouts have.
    fn file(&self) -> StoredFile<'_> {
        self.scan.files().nth(self.parts[0].group.file_number()).expect("a group has its file")
    }

    /// Writes its rows to an empty file, and returns the name of the writer.
    pub fn copy(&self, engine: &Engine, layout: Layout, file: &File) -> Result<String> {
        let original = Original {
            like: self.file(),
            parts: Box::new(self.parts.iter().cloned()),
            rows: self.rows,
            schema: self.batches[0].schema(),
            feed: &|writer: &mut Writer| {
                self.batches.iter().try_for_each(|batch| writer.write_host(batch))
            },
        };
        original.copy(engine, layout, file, &ProgressBar::hidden())
    }

    pub fn metadata(&self) -> &ParquetMetaData {
        self.file().metadata
    }

    pub fn row_bytes(&self) -> f64 {
        row_bytes(self.metadata()).iter().sum()
    }

    /// The usual number, or more if the largest column could not fill such pages otherwise.
    pub fn group_rows_for(&self, page_bytes: u64) -> u64 {
        let widest = row_bytes(self.metadata()).into_iter().fold(0.0, f64::max);
        let usual = USUAL_GROUP_ROWS.min((USUAL_GROUP_BYTES / self.row_bytes()) as u64);
        let needed = ((PAGES_PER_CHUNK * page_bytes) as f64 / widest) as u64;
        usual.max(needed.min(self.rows)).next_power_of_two()
    }

    /// Fails unless the read gives the sample's values.
    pub fn verify(&self, engine: &Engine, read: &ReadBuilder) -> Result<()> {
        let (mut expected, mut row) = (self.batches.iter().cloned(), 0);
        let mut rest: Option<RecordBatch> = None;
        for batch in read.clone().build()? {
            let mut found = engine.download(&batch?)?;
            while found.num_rows() > 0 {
                let Some(own) = rest.take().or_else(|| expected.next()) else {
                    bail!("it has too many rows")
                };
                let rows = own.num_rows().min(found.num_rows());
                let differs = |&column: &usize| {
                    own.column(column).slice(0, rows).to_data()
                        != found.column(column).slice(0, rows).to_data()
                };
                if let Some(column) = (0..own.num_columns()).into_par_iter().find_first(differs) {
                    bail!(
                        "column {:?} has other values in rows {row} to {}",
                        own.schema().field(column).name(),
                        row + rows
                    );
                }
                rest = (rows < own.num_rows()).then(|| own.slice(rows, own.num_rows() - rows));
                (found, row) = (found.slice(rows, found.num_rows() - rows), row + rows);
            }
        }
        ensure!(row as u64 == self.rows, "it has {row} rows of {}", self.rows);
        Ok(())
    }
}

/// The first rows of a group, until they have `max_bytes`. With their size.
fn read_some(
    cpu: &Engine,
    file: StoredFile,
    group: &StoredGroup,
    max_bytes: u64,
) -> Result<(Vec<RecordBatch>, u64)> {
    let (mut batches, mut bytes) = (Vec::new(), 0);
    for batch in
        cpu.read([Input::file(file.path).row_groups([group.index()])]).read_ahead(0).build()?
    {
        let batch = batch?;
        let row_bytes = batch.size_bytes().max(1) as f64 / batch.num_rows() as f64;
        let rows =
            (((max_bytes - bytes) as f64 / row_bytes).ceil() as usize).clamp(1, batch.num_rows());
        batches.push(batch.to_host()?.slice(0, rows));
        bytes += (rows as f64 * row_bytes).ceil() as u64;
        if bytes >= max_bytes {
            break;
        }
    }
    Ok((batches, bytes))
}
