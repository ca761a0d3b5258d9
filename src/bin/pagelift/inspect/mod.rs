//! `pagelift inspect`.

mod findings;

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use comfy_table::{CellAlignment, Table, presets};
use indicatif::{HumanBytes, HumanCount};
use pagelift::internal::StoredScan;
use serde::Serialize;

use self::findings::Finding;
use crate::census::{Census, Column, PageSizes};
use crate::options::{cpu_engine, parse_bytes};

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// Parquet files, folders of them, patterns or URLs
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The budget to count waves for
    #[arg(long, value_name = "SIZE", default_value = "2GiB", value_parser = parse_bytes)]
    scratch: u64,
    /// The keys of encrypted files
    #[cfg(feature = "encryption")]
    #[arg(long, value_name = "KEYS.json")]
    keys: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Debug, Serialize)]
struct Report {
    files: u64,
    rows: u64,
    row_groups: u64,
    pages: u64,
    host_pages: u64,
    file_bytes: u64,
    page_bytes: u64,
    min_scratch_bytes: u64,
    scratch_bytes: u64,
    /// `None` if the budget is too small.
    waves: Option<u64>,
    findings: Vec<Finding>,
    columns: Vec<Column>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let read = cpu_engine()?.read(&arguments.files);
    #[cfg(feature = "encryption")]
    let read = match &arguments.keys {
        Some(path) => read.decryption(crate::keys::load(path)?),
        None => read,
    };
    let scan = StoredScan::open(&read)?;
    let (census, budget) = (Census::take(&scan)?, arguments.scratch);
    let report = Report {
        files: scan.files().count() as u64,
        rows: census.rows,
        row_groups: census.row_groups,
        pages: census.sum(|column| column.pages),
        host_pages: census.sum(|column| column.host_pages),
        file_bytes: scan.files().map(|file| file.bytes).sum(),
        page_bytes: census.sum(|column| column.page_bytes),
        min_scratch_bytes: census.min_scratch_bytes,
        scratch_bytes: budget,
        waves: (budget >= census.min_scratch_bytes).then(|| scan.waves(budget)).transpose()?,
        findings: findings::of(&census, budget),
        columns: census.columns,
    };
    if arguments.json {
        Ok(writeln!(io::stdout(), "{}", serde_json::to_string(&report)?)?)
    } else {
        Ok(print(&report)?)
    }
}

fn table(columns: &[Column]) -> Table {
    const TEXT_COLUMNS: usize = 3;
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    table.set_header([
        "column",
        "codec",
        "encodings",
        "data pages",
        "median",
        "largest",
        "dictionaries",
        "median",
        "largest",
        "ratio",
    ]);
    let sizes = |sizes: PageSizes| {
        let size = |bytes: u32| {
            if sizes.count > 0 { HumanBytes(bytes.into()).to_string() } else { String::new() }
        };
        [HumanCount(sizes.count).to_string(), size(sizes.median_bytes), size(sizes.largest_bytes)]
    };
    for column in columns {
        let [codecs, encodings] = [&column.codecs, &column.encodings]
            .map(|names| Vec::from_iter(names.iter().copied()).join(", "));
        // A name could hold a terminal's escape codes.
        let texts = [column.name.escape_debug().to_string(), codecs, encodings];
        let cells = [texts, sizes(column.data_pages), sizes(column.dictionary_pages)].concat();
        table.add_row(cells.into_iter().chain([format!("{:.2}", column.compression_ratio)]));
    }
    table
        .column_iter_mut()
        .skip(TEXT_COLUMNS)
        .for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    table
}

fn print(report: &Report) -> io::Result<()> {
    let mut out = io::stdout().lock();
    let [rows, groups, files, pages] =
        [report.rows, report.row_groups, report.files, report.pages].map(HumanCount);
    let [stored, decompressed, least, budget] =
        [report.file_bytes, report.page_bytes, report.min_scratch_bytes, report.scratch_bytes]
            .map(HumanBytes);
    writeln!(out, "{}\n", table(&report.columns).trim_fmt())?;
    writeln!(out, "files: {files} ({stored}); row groups: {groups}; rows: {rows}")?;
    writeln!(out, "pages: {pages} ({decompressed} decompressed)")?;
    writeln!(out, "smallest scratch budget: {least} ({} bytes)", report.min_scratch_bytes)?;
    report
        .waves
        .map_or(Ok(()), |waves| writeln!(out, "waves with {budget}: {}", HumanCount(waves)))?;
    if report.findings.is_empty() {
        return writeln!(out, "\nNothing here would slow a GPU read.");
    }
    report.findings.iter().try_for_each(|finding| writeln!(out, "\n- {}", finding.message))?;
    writeln!(
        out,
        "\ndocs/page-sizes.md has the measurements, and `pagelift sweep` makes them on this data."
    )
}
