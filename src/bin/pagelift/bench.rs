//! `pagelift bench`.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::HumanBytes;
use pagelift::internal::{ResidentPages, decode_time, upload_time};
use pagelift::{DeviceChoice, Engine, ReadBuilder};
use serde::Serialize;

use crate::options::{Common, describe};

#[derive(Debug, clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    common: Common,
    /// Timed runs of each stage, after one to warm up
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,
}

/// The stages that the CPU device does not have are null.
#[derive(Debug, Default, Serialize)]
struct Report {
    device: String,
    gpu: Option<String>,
    file_bytes: u64,
    page_bytes: u64,
    arrow_bytes: u64,
    upload_seconds: Option<f64>,
    decompress_seconds: Option<f64>,
    codec_scratch_bytes: Option<u64>,
    decode_seconds: Option<f64>,
    read_seconds: f64,
    cpu_read_seconds: f64,
}

impl Arguments {
    fn median(&self, mut run: impl FnMut() -> pagelift::Result<Duration>) -> Result<f64> {
        run()?;
        let mut times = (0..self.runs).map(|_| run()).collect::<Result<Vec<_>, _>>()?;
        times.sort();
        Ok(times[times.len() / 2].as_secs_f64())
    }

    /// Freeing the batches is not timed.
    fn read_seconds(&self, read: &ReadBuilder) -> Result<f64> {
        self.median(|| {
            let start = Instant::now();
            let _batches = read.clone().read_all()?;
            Ok(start.elapsed())
        })
    }

    fn time_stages(&self, engine: &Engine, read: &ReadBuilder, report: &mut Report) -> Result<()> {
        report.upload_seconds = Some(self.median(|| upload_time(read.clone()))?);
        report.decode_seconds = Some(self.median(|| decode_time(read.clone()))?);
        let (mut seconds, mut scratch_bytes) = (0.0, 0);
        let limit = self.common.scratch.unwrap_or(u64::MAX);
        for mut pages in ResidentPages::load(engine, read)? {
            let mut scratch = pages.allocate_scratch(engine, limit)?;
            seconds += self.median(|| pages.decompress_time(engine, &mut scratch))?;
            scratch_bytes = scratch.len().max(scratch_bytes);
        }
        (report.decompress_seconds, report.codec_scratch_bytes) =
            (Some(seconds), Some(scratch_bytes));
        Ok(())
    }
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let engine = arguments.common.engine()?;
    let read = engine.read(&arguments.common.files);
    let mut reader = read.clone().build()?;
    let arrow_bytes =
        reader.by_ref().map(|batch| batch.map(|batch| batch.size_bytes())).sum::<Result<_, _>>()?;
    let mut report = Report {
        device: engine.device().to_string(),
        gpu: engine.gpu_name().map(Into::into),
        file_bytes: reader.metrics().file_bytes,
        page_bytes: reader.metrics().page_bytes,
        arrow_bytes,
        read_seconds: arguments.read_seconds(&read)?,
        ..Report::default()
    };
    report.cpu_read_seconds = report.read_seconds;
    if engine.device() != DeviceChoice::Cpu {
        arguments.time_stages(&engine, &read, &mut report)?;
        let cpu = Engine::builder().device(DeviceChoice::Cpu).build()?;
        report.cpu_read_seconds = arguments.read_seconds(&cpu.read(&arguments.common.files))?;
    }
    match arguments.common.json {
        true => Ok(writeln!(io::stdout(), "{}", serde_json::to_string(&report)?)?),
        false => Ok(print_table(&report, &describe(&engine))?),
    }
}

fn print_table(report: &Report, device: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    let [file, pages, arrow] =
        [report.file_bytes, report.page_bytes, report.arrow_bytes].map(HumanBytes);
    writeln!(out, "{device}: {file} in the files, {pages} decompressed, {arrow} as Arrow")?;
    let stages = [
        ("upload", report.upload_seconds, report.file_bytes),
        ("decompress", report.decompress_seconds, report.page_bytes),
        ("decode", report.decode_seconds, report.arrow_bytes),
        ("whole read", Some(report.read_seconds), report.arrow_bytes),
        ("CPU reader", Some(report.cpu_read_seconds), report.arrow_bytes),
    ];
    for (name, seconds, bytes) in stages {
        if let Some(seconds) = seconds.filter(|seconds| *seconds > 0.0) {
            writeln!(
                out,
                "{name:<11}{:>10.2} ms{:>9.1} GB/s of output",
                seconds * 1e3,
                bytes as f64 / seconds / 1e9
            )?;
        }
    }
    report
        .codec_scratch_bytes
        .map_or(Ok(()), |bytes| writeln!(out, "codec scratch: {}", HumanBytes(bytes)))
}
