//! `pagelift read`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result};
use clap::builder::{PathBufValueParser, TypedValueParser};
use indicatif::{HumanBytes, HumanCount};
use pagelift::Reader;
use pagelift::arrow::array::RecordBatch;
use pagelift::arrow::ipc::writer::StreamWriter;
use pagelift::arrow::util::pretty::pretty_format_batches_with_schema;
use serde::Serialize;

use crate::choices::Choices;
use crate::options::{Common, describe, progress};
use crate::output::{keep_inputs, write_whole};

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
    #[arg(long, value_name = "OUT.arrows", value_parser = PathBufValueParser::new().try_map(ipc_path))]
    output: Option<PathBuf>,
}

/// Other programs would take a file with one of Parquet's extensions for Parquet.
fn ipc_path(path: PathBuf) -> Result<PathBuf, String> {
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    if ["parquet", "parq", "pq"].iter().any(|known| extension == *known) {
        return Err(format!(
            "`read` writes an Arrow IPC stream, not Parquet; name it {}, or use `pagelift rewrite`",
            path.with_extension("arrows").display()
        ));
    }
    Ok(path)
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

/// What has gone by.
#[derive(Default)]
struct Totals {
    rows: usize,
    arrow_bytes: u64,
    shown: Vec<RecordBatch>,
}

fn drain(
    reader: &mut Reader,
    head: usize,
    mut output: Option<&mut StreamWriter<impl Write>>,
) -> Result<Totals> {
    let (bar, mut totals) = (progress(reader.total_rows(), "rows")?, Totals::default());
    for batch in reader {
        let batch = batch?;
        let to_show = head.saturating_sub(totals.rows).min(batch.num_rows());
        if to_show > 0 || output.is_some() {
            let host = batch.to_host()?;
            output
                .iter_mut()
                .try_for_each(|output| output.write(&host))
                .context("cannot write the output")?;
            totals.shown.extend((to_show > 0).then(|| host.slice(0, to_show)));
        }
        totals.rows += batch.num_rows();
        totals.arrow_bytes += batch.size_bytes();
        bar.set_position(totals.rows as u64);
    }
    Ok(totals)
}

fn save(reader: &mut Reader, head: usize, path: &Path) -> Result<Totals> {
    keep_inputs(path, reader.paths())?;
    write_whole(path, true, |file| {
        let mut writer = StreamWriter::try_new_buffered(file, reader.schema())?;
        let totals = drain(reader, head, Some(&mut writer))?;
        writer.into_inner()?.flush().context("cannot write the output")?;
        Ok(totals)
    })
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let Arguments { common, choices, head, output } = arguments;
    let engine = common.engine()?;
    let start = Instant::now();
    let mut reader = choices.open(&engine, engine.read(&common.files))?;
    let schema = reader.schema().clone();
    let Totals { rows, arrow_bytes, shown } = match output {
        Some(path) => save(&mut reader, head.unwrap_or(0), path),
        None => drain(&mut reader, head.unwrap_or(0), None::<&mut StreamWriter<io::Sink>>),
    }?;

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
