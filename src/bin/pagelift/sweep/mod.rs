//! `pagelift sweep`.

mod advice;
mod charts;
mod measure;
mod results;
mod sample;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use pagelift::{DeviceChoice, Engine, Input};
use rayon::prelude::*;

use self::advice::{Advice, Bandwidth};
use self::measure::{Bench, Candidate};
use self::results::Heading;
use self::sample::Sample;
use crate::datasets::Dataset;
use crate::layout::{CodecChoice, GroupSize, Layout, parse_page_size};
use crate::options::{cpu_engine, describe, engine, parse_bytes, progress};
use crate::{generate, interrupt};

/// What a dataset has at scale 1, at least.
const SCALE_BYTES: f64 = 0.9e9;
const MIN_SCALE: f64 = 0.001;

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// Parquet files, folders of them, patterns or URLs
    #[arg(value_name = "FILE", required_unless_present = "dataset")]
    files: Vec<PathBuf>,
    /// Generated data in place of files
    #[arg(long, value_name = "NAME", ignore_case = true, conflicts_with = "files")]
    dataset: Option<Dataset>,
    /// For results.csv, results.json and report.html, which are replaced
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Of data and dictionary pages, before compression
    #[arg(long, value_name = "SIZES", value_delimiter = ',', value_parser = parse_page_size, default_value = "16KiB,64KiB,256KiB,1MiB,4MiB")]
    page_sizes: Vec<u64>,
    /// Rows, such as 1M, or sizes before compression, such as 128MiB [default: 1,048,576 rows or
    /// 256MiB, and more where the page size needs it]
    #[arg(long, value_name = "SIZES", value_delimiter = ',')]
    row_groups: Vec<GroupSize>,
    /// none, snappy, lz4, zstd, gzip or brotli; with a level, such as zstd:3
    #[arg(long, value_delimiter = ',', default_value = "snappy,lz4,zstd")]
    codecs: Vec<CodecChoice>,
    /// Scratch budgets. The advice is for the first [default: 2GiB, or a quarter of free memory]
    #[arg(long, value_name = "SIZES", value_delimiter = ',', value_parser = parse_bytes)]
    scratch: Vec<u64>,
    /// Of the storage that the advice is for, such as 500MB/s or 25Gbit/s
    #[arg(long, value_name = "SPEED", default_value = "5GB/s")]
    bandwidth: Bandwidth,
    /// How much of the data to rewrite, as Arrow
    #[arg(long, value_name = "SIZE", default_value = "1GiB", value_parser = parse_bytes)]
    sample: u64,
    /// Timed runs of each stage, after one to warm up
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,
    /// auto, cuda, cuda:N, cpu or emulator
    #[arg(long, default_value_t)]
    device: DeviceChoice,
    /// Keep each layout's file, in a folder of its own below DIR/layouts
    #[arg(long)]
    keep_files: bool,
}

impl Arguments {
    fn engines(&self) -> Result<Vec<Engine>> {
        let first = engine(self.device, self.scratch.first().copied())?;
        let others = self.scratch.iter().skip(1).filter(|_| first.device() != DeviceChoice::Cpu);
        let others = others.map(|&budget| engine(first.device(), Some(budget)));
        Ok([Ok(first.clone())].into_iter().chain(others).collect::<Result<_, _>>()?)
    }

    /// What the input is called, and its files.
    fn input(&self, temporary: &Path) -> Result<(String, Vec<PathBuf>)> {
        let Some(dataset) = self.dataset else {
            let names: Vec<_> = self
                .files
                .iter()
                .map(|path| Input::file(path).name().display().to_string())
                .collect();
            return Ok((names.join(", "), self.files.clone()));
        };
        let scale = (self.sample as f64 / SCALE_BYTES).max(MIN_SCALE);
        // Not by the cores, so that the sample is the same on every machine.
        let files = Some((16.0 * scale).ceil() as u16);
        let codec = "lz4".parse().map_err(anyhow::Error::msg)?;
        let written = generate::Arguments {
            dataset,
            out: temporary.into(),
            scale,
            seed: 0,
            files,
            codec,
            device: DeviceChoice::Cpu,
            force: false,
        }
        .write()?;
        Ok((dataset.name(), written.into_iter().map(|file| file.path).collect()))
    }

    fn candidates(&self, sample: &Sample, device: DeviceChoice) -> Vec<Candidate> {
        let mut all = Vec::new();
        let given: Vec<_> =
            self.row_groups.iter().map(|size| size.rows(sample.row_bytes())).collect();
        for &codec in &self.codecs {
            let codec = if device == DeviceChoice::Cpu { codec } else { codec.for_device() };
            for &page_bytes in &self.page_sizes {
                let usual = given.is_empty().then(|| sample.group_rows_for(page_bytes));
                for group_rows in given.iter().copied().chain(usual) {
                    let candidate = Candidate { page_bytes, group_rows, codec };
                    all.extend((!all.contains(&candidate)).then_some(candidate));
                }
            }
        }
        all
    }
}

fn what_is_timed(engine: &Engine) -> String {
    match engine.device() {
        DeviceChoice::Cpu => "No GPU was used: these are the CPU reader's times. A GPU may rank the layouts otherwise.".into(),
        DeviceChoice::Emulator => "No GPU was used: these are the emulator's times, which say nothing about a GPU's.".into(),
        _ => format!("Timed on {}.", describe(engine)),
    }
}

/// Returns the file, and the name of its writer.
fn write_layout(
    engine: &Engine,
    sample: &Sample,
    candidate: Candidate,
    folder: &Path,
) -> Result<(PathBuf, String)> {
    let Candidate { page_bytes, group_rows, codec } = candidate;
    let path =
        folder.join(format!("{}-{page_bytes}-{group_rows}", codec.to_string().replace(':', "")));
    let layout = Layout { page_bytes, group_rows: Some(group_rows), codec: Some(codec) };
    let writer = sample.copy(engine, layout, &File::create_new(&path)?)?;
    Ok((path, writer))
}

fn keep(file: &Path, out: &Path) -> io::Result<()> {
    let folder = out.join("layouts").join(file.file_name().unwrap_or_default());
    fs::create_dir_all(&folder)?;
    fs::rename(file, folder.join("sample.parquet"))
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let Arguments { out, runs, .. } = arguments;
    let cannot_write = || format!("cannot write in {}", out.display());
    fs::create_dir_all(out).with_context(cannot_write)?;
    // Beside the results, since the system's temporary folder is often small or in memory.
    let temporary =
        interrupt::temporary(|| tempfile::tempdir_in(out)).with_context(cannot_write)?;
    let (cpu, engines) = (cpu_engine()?, arguments.engines()?);
    // The budgets that are swept may be too small to write with.
    let writing = match arguments.scratch[..] {
        [] => engines[0].clone(),
        _ => engine(engines[0].device(), None)?,
    };
    let (source, files) = arguments.input(temporary.path())?;
    let sample = Sample::take(&cpu, &files, arguments.sample)?;
    let (candidates, bench) = (
        arguments.candidates(&sample, engines[0].device()),
        Bench { source, sample: &sample, cpu: &cpu, engines: &engines, runs: *runs },
    );
    let heading = Heading {
        device: what_is_timed(&engines[0]),
        layouts: candidates.len(),
        runs: *runs,
        by_row_group: arguments.row_groups.len() > 1,
    };

    let (bar, mut outcomes, mut advice) =
        (progress(candidates.len() as u64, "layouts")?, Vec::new(), None);
    // Nothing is written while a read is timed, and only one round's files exist at once.
    for round in candidates.chunks(rayon::current_num_threads()) {
        bar.set_message(format!("(writing {})", round.len()));
        let write =
            |candidate: &Candidate| write_layout(&writing, &sample, *candidate, temporary.path());
        let paths: Vec<_> = round.par_iter().with_max_len(1).map(write).collect::<Result<_>>()?;
        bar.set_message("(timing)");
        for (candidate, (path, writer)) in round.iter().zip(paths) {
            outcomes.push(bench.measure(*candidate, &path, writer)?);
            if arguments.keep_files { keep(&path, out) } else { fs::remove_file(&path) }?;
            advice = Advice::new(&outcomes, arguments.bandwidth);
            results::write(out, &heading, &outcomes, advice.as_ref())?;
            bar.inc(1);
            if bar.is_hidden() {
                eprintln!("{}/{}: {candidate}", outcomes.len(), candidates.len());
            }
        }
    }
    drop(bar);
    Ok(print(&heading, &results::writers(&outcomes), advice.as_ref(), out)?)
}

fn print(
    heading: &Heading,
    writers: &str,
    advice: Option<&Advice>,
    folder: &Path,
) -> io::Result<()> {
    let mut out = io::stdout().lock();
    writeln!(out, "{}\n{writers}\n", heading.device)?;
    match advice {
        None => writeln!(out, "No layout can be read within the first budget.")?,
        Some(Advice { sentences, settings, .. }) => {
            writeln!(out, "{}", sentences.join("\n"))?;
            for (writer, text) in settings {
                writeln!(out, "\n{writer}:\n  {}", text.replace('\n', "\n  "))?;
            }
        }
    }
    writeln!(out, "\nThe charts are in {}.", folder.join("report.html").display())
}
