//! `pagelift generate`.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use glob::Pattern;
use indicatif::HumanCount;
use pagelift::arrow::datatypes::SchemaRef;
use pagelift::parquet::arrow::ArrowWriter;
use pagelift::parquet::file::properties::WriterProperties;
use pagelift::write::Output;
use pagelift::{DeviceChoice, Engine};
use rayon::prelude::*;

use crate::datasets::{Batch, Dataset, parse_scale};
use crate::layout::CodecChoice;
use crate::options::{engine, progress};
use crate::output::write_whole;
use crate::write::{CRATE_WRITER, device_writer, finish_footer};

/// Long rows reach this before the writer's 1,048,576.
const MAX_GROUP_BYTES: usize = 256 << 20;

#[derive(Debug, clap::Args)]
pub struct Arguments {
    #[arg(value_name = "NAME", ignore_case = true)]
    pub dataset: Dataset,
    /// It is made if need be
    #[arg(long, value_name = "DIR")]
    pub out: PathBuf,
    /// 1 is about 1 GB as Arrow, and TPC-H's scale factor 1
    #[arg(long, default_value = "1", value_parser = parse_scale)]
    pub scale: f64,
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
    /// They are written in parallel [default: one for each unit of scale]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    pub files: Option<u16>,
    /// none, snappy, lz4, zstd, gzip or brotli; with a level, such as zstd:3
    #[arg(long, default_value = "zstd")]
    pub codec: CodecChoice,
    /// auto, cuda, cuda:N, cpu or emulator
    #[arg(long, default_value_t)]
    pub device: DeviceChoice,
    /// Replace the files of this dataset that DIR has
    #[arg(long)]
    pub force: bool,
}

/// A file that has been written.
pub struct Generated {
    pub path: PathBuf,
    rows: u64,
    writer: String,
}

impl Arguments {
    /// Returns the rows, and the name of the writer.
    fn fill(
        &self,
        engine: &Engine,
        schema: SchemaRef,
        batches: impl Iterator<Item = Batch>,
        file: &File,
    ) -> Result<(u64, String)> {
        if engine.device() != DeviceChoice::Cpu {
            let write = engine.write(Output::sink(file.try_clone()?), schema);
            let mut writer = write.compression(self.codec.for_device().compression()).build()?;
            for batch in batches {
                writer.write_host(&batch?)?;
            }
            let written = writer.finish()?;
            return Ok((written.files[0].rows, device_writer(engine, &written)));
        }
        let properties = WriterProperties::builder()
            .set_compression(self.codec.compression())
            .set_max_row_group_bytes(Some(MAX_GROUP_BYTES));
        let mut writer =
            ArrowWriter::try_new(BufWriter::new(file), schema, Some(properties.build()))?;
        for batch in batches {
            writer.write(&batch?)?;
        }
        let rows = writer.close()?.file_metadata().num_rows() as u64;
        finish_footer(file, None).map(|()| (rows, CRATE_WRITER.into()))
    }

    pub fn write(&self) -> Result<Vec<Generated>> {
        let engine = engine(self.device, None)?;
        let Self { dataset, out, scale, seed, .. } = self;
        fs::create_dir_all(out).with_context(|| format!("cannot make {}", out.display()))?;
        let (files, bar) =
            (self.files.unwrap_or(scale.ceil() as u16), progress(dataset.rows(*scale), "rows")?);
        let write = |part: u16, path: &Path| {
            write_whole(path, self.force, |file| {
                let mut batches = dataset.part(*scale, *seed, part, files).peekable();
                let schema = batches
                    .peek()
                    .and_then(|first| first.as_ref().ok())
                    .context("no schema")?
                    .schema();
                let count =
                    |batch: &Batch| bar.inc(batch.as_ref().map_or(0, |own| own.num_rows() as u64));
                self.fill(&engine, schema, batches.inspect(count), file.as_file())
            })
        };
        let path_of = |part: u16| {
            let number = if files == 1 { String::new() } else { format!("-{part:05}") };
            out.join(format!("{}{number}.parquet", dataset.name()))
        };
        // Files of an earlier run that this one does not replace would be read with the new ones.
        let (paths, mut stale): (BTreeSet<_>, _) =
            ((0..files).map(path_of).collect(), self.existing()?);
        if let Some(path) = stale.first().filter(|_| !self.force) {
            bail!("cannot write {}: it exists; --force replaces it", path.display());
        }
        stale.retain(|path| !paths.contains(path));
        let file = |part| {
            write(part, &path_of(part)).map(|(rows, writer)| Generated {
                path: path_of(part),
                rows,
                writer,
            })
        };
        let written =
            (0..files).into_par_iter().with_max_len(1).map(file).collect::<Result<_>>()?;
        for path in stale {
            fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
        }
        Ok(written)
    }

    /// The files that have a name which this command could have given them.
    fn existing(&self) -> Result<BTreeSet<PathBuf>> {
        let own = Pattern::new(&format!("{}-{}.parquet", self.dataset.name(), "[0-9]".repeat(5)))?;
        let is_own =
            |name: &str| own.matches(name) || name == format!("{}.parquet", self.dataset.name());
        let entries = fs::read_dir(&self.out)?.flatten();
        Ok(entries
            .filter(|entry| entry.file_name().to_str().is_some_and(is_own))
            .map(|entry| entry.path())
            .collect())
    }
}

pub fn run(arguments: &Arguments) -> Result<()> {
    for Generated { path, rows, writer } in arguments.write()? {
        writeln!(io::stdout(), "{}: {} rows, by {writer}", path.display(), HumanCount(rows))?;
    }
    Ok(())
}
