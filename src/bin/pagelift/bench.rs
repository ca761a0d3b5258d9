//! `pagelift bench`.

use std::io::{self, Write};

use anyhow::Result;
use indicatif::HumanBytes;
use pagelift::internal::{decode_time, upload_time};
use pagelift::{DeviceChoice, Engine, ReadBuilder};
use serde::Serialize;

use crate::options::{Common, cpu_engine, describe};
use crate::timing::{self, Spread, read_time};

#[derive(Debug, clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    common: Common,
    /// Timed runs of each stage, after one to warm up
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,
    /// Leave out the single stages and the CPU reader
    #[arg(long)]
    only_read: bool,
}

/// The stages that the CPU device does not have are null, as is what `--only-read` leaves out.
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
    cpu_read_seconds: Option<f64>,
}

impl Arguments {
    fn read_seconds(&self, read: &ReadBuilder) -> Result<f64> {
        Ok(Spread::of(self.runs, || read_time(read))?.median)
    }

    fn time_stages(&self, engine: &Engine, read: &ReadBuilder, report: &mut Report) -> Result<()> {
        report.upload_seconds = Some(Spread::of(self.runs, || upload_time(read.clone()))?.median);
        report.decode_seconds = Some(Spread::of(self.runs, || decode_time(read.clone()))?.median);
        let limit = self.common.scratch.unwrap_or(u64::MAX);
        let (time, scratch_bytes) = timing::decompression(engine, read, limit, self.runs)?;
        (report.decompress_seconds, report.codec_scratch_bytes) =
            (Some(time.median), Some(scratch_bytes));
        report.cpu_read_seconds = Some(self.read_seconds(&cpu_engine()?.read(&self.common.files))?);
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
    match engine.device() {
        _ if arguments.only_read => {}
        DeviceChoice::Cpu => report.cpu_read_seconds = Some(report.read_seconds),
        _ => arguments.time_stages(&engine, &read, &mut report)?,
    }
    if arguments.common.json {
        Ok(writeln!(io::stdout(), "{}", serde_json::to_string(&report)?)?)
    } else {
        Ok(print_table(&report, &describe(&engine))?)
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
        ("CPU reader", report.cpu_read_seconds, report.arrow_bytes),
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
