//! `pagelift read`.

use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use indicatif::{HumanBytes, HumanCount, ProgressBar, ProgressFinish, ProgressStyle};

use pagelift::Reader;
use pagelift::arrow::array::RecordBatch;
use pagelift::arrow::ipc::writer::StreamWriter;
use pagelift::arrow::util::pretty::pretty_format_batches_with_schema;
use serde::Serialize;
use tempfile::NamedTempFile;

use crate::choices::Choices;
use crate::options::{Common, describe};

#[derive(Debug, clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    choices: Choices,
    /// Show the first rows as a table; with --json, on standard error
    #[arg(long, value_name = "N")]
    head: Option<usize>,
    /// Save the rows as an Arrow IPC stream
    #[arg(long, value_name = "OUT.arrows")]
    output: Option<PathBuf>,
}

#[derive(Debug, Serialize)]
struct Report {
    device: String,
    rows: u64,
    file_bytes: u64,
    arrow_bytes: u64,
    seconds: f64,
    pages: u64,
    host_pages: u64,
    peak_scratch_bytes: u64,
    bytes_read: u64,
    row_groups_pruned: u64,
    rows_pruned: u64,
}

/// A stream that takes its name only when it is complete.
struct Output<'a> {
    path: &'a Path,
    writer: StreamWriter<BufWriter<NamedTempFile>>,
}

impl<'a> Output<'a> {
    fn create(path: &'a Path, reader: &Reader) -> Result<Self> {
        if let Ok(existing) = path.metadata() {
            ensure!(existing.is_file(), "it is not a regular file");
            let is_same = |input: &Path| {
                input.metadata().is_ok_and(|input| {
                    (input.dev(), input.ino()) == (existing.dev(), existing.ino())
                })
            };
            ensure!(!reader.paths().any(is_same), "it is one of the files being read");
        }
        let folder = std::path::absolute(path)?.with_file_name("");
        // The permissions of any new file, before the umask.
        let file = tempfile::Builder::new()
            .permissions(PermissionsExt::from_mode(0o666))
            .tempfile_in(folder)?;
        Ok(Self { path, writer: StreamWriter::try_new_buffered(file, reader.schema())? })
    }

    fn finish(self) -> Result<()> {
        self.writer.into_inner()?.into_inner()?.persist(self.path)?;
        Ok(())
    }
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let Arguments { common, choices, head, output: output_path } = arguments;
    let cannot_write =
        || format!("cannot write {}", output_path.as_deref().unwrap_or(Path::new("")).display());
    let engine = common.engine()?;
    let start = Instant::now();
    let mut reader = choices.open(engine.read(&common.files))?;
    let schema = reader.schema().clone();
    let mut output = output_path
        .as_deref()
        .map(|path| Output::create(path, &reader))
        .transpose()
        .with_context(cannot_write)?;

    let style = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len} rows")?;
    let bar = ProgressBar::new(reader.total_rows())
        .with_style(style)
        .with_finish(ProgressFinish::AndClear);
    let (mut rows, mut arrow_bytes, mut shown) = (0, 0, Vec::<RecordBatch>::new());
    for batch in &mut reader {
        let batch = batch?;
        let to_show = head.unwrap_or(0).saturating_sub(rows).min(batch.num_rows());
        if to_show > 0 || output.is_some() {
            let host = batch.to_host()?;
            output
                .iter_mut()
                .try_for_each(|output| output.writer.write(&host))
                .with_context(cannot_write)?;
            shown.extend((to_show > 0).then(|| host.slice(0, to_show)));
        }
        rows += batch.num_rows();
        arrow_bytes += batch.size_bytes();
        bar.set_position(rows as u64);
    }
    output.map_or(Ok(()), Output::finish).with_context(cannot_write)?;
    drop(bar);

    let metrics = reader.metrics();
    let report = Report {
        device: engine.device().to_string(),
        rows: rows as u64,
        file_bytes: metrics.file_bytes,
        arrow_bytes,
        seconds: start.elapsed().as_secs_f64(),
        pages: metrics.pages,
        host_pages: metrics.host_pages,
        peak_scratch_bytes: metrics.peak_scratch_bytes,
        bytes_read: metrics.bytes_read,
        row_groups_pruned: metrics.row_groups_pruned,
        rows_pruned: metrics.rows_pruned,
    };
    if head.is_some() {
        let table = pretty_format_batches_with_schema(schema, &shown)?;
        if common.json {
            writeln!(io::stderr(), "{table}")
        } else {
            writeln!(io::stdout(), "{table}")
        }?;
    }
    let text = if common.json {
        serde_json::to_string(&report)?
    } else {
        summary(&report, &describe(&engine))
    };
    Ok(writeln!(io::stdout(), "{text}")?)
}

fn summary(report: &Report, device: &str) -> String {
    format!(
        "{} rows on {device} in {:.3} s: {} in {} pages became {} of Arrow, with {} of scratch",
        HumanCount(report.rows),
        report.seconds,
        HumanBytes(report.file_bytes),
        HumanCount(report.pages),
        HumanBytes(report.arrow_bytes),
        HumanBytes(report.peak_scratch_bytes),
    )
}
