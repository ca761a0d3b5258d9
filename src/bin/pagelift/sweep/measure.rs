//! What is recorded of each layout.

use std::path::Path;

use anyhow::{Context, Result};
use pagelift::internal::{StoredScan, decode_time};
use pagelift::{DeviceChoice, Engine, ReadBuilder};
use serde::Serialize;

use super::sample::Sample;
use crate::census::Census;
use crate::layout::{CodecChoice, ExactBytes};
use crate::timing::{self, Spread, read_time};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Candidate {
    pub page_bytes: u64,
    pub group_rows: u64,
    pub codec: CodecChoice,
}

impl std::fmt::Display for Candidate {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { page_bytes, group_rows, codec } = *self;
        write!(
            f,
            "{codec}, pages of {}, row groups of {} rows",
            ExactBytes(page_bytes),
            indicatif::HumanCount(group_rows)
        )
    }
}

/// One object of results.json.
#[derive(Debug, Clone, Serialize)]
pub struct Outcome {
    #[serde(skip)]
    pub candidate: Candidate,
    pub source: String,
    pub device: String,
    pub gpu: Option<String>,
    /// What made the file.
    pub writer: String,
    pub codec: &'static str,
    pub level: Option<i32>,
    pub page_size: u64,
    pub row_group_rows: u64,
    pub rows: u64,
    pub row_groups: u64,
    pub arrow_bytes: u64,
    pub file_bytes: u64,
    pub page_bytes: u64,
    pub pages: u64,
    pub typical_page_bytes: u32,
    pub largest_page_bytes: u32,
    pub largest_page_column: String,
    pub min_scratch_bytes: u64,
    pub cpu_read_seconds: Spread,
    /// One for each budget. The CPU device has one, with no budget.
    pub reads: Vec<Reads>,
}

/// The times are `None` if the budget is too small, and those of stages on the CPU device.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Reads {
    pub scratch_bytes: Option<u64>,
    pub peak_scratch_bytes: Option<u64>,
    pub decompress_seconds: Option<Spread>,
    pub decode_seconds: Option<Spread>,
    pub read_seconds: Option<Spread>,
}

pub struct Bench<'a> {
    pub source: String,
    pub sample: &'a Sample,
    pub cpu: &'a Engine,
    /// One for each budget.
    pub engines: &'a [Engine],
    pub runs: u16,
}

impl Bench<'_> {
    pub fn measure(&self, candidate: Candidate, file: &Path, writer: String) -> Result<Outcome> {
        let on_cpu = self.cpu.read([file]);
        let census = Census::take(&StoredScan::open(&on_cpu)?)?;
        // Beside a card, more runs of the CPU reader would take most of the sweep's time.
        let cpu_read_seconds = match self.engines[0].device() {
            DeviceChoice::Cpu => Spread::of(self.runs, || read_time(&on_cpu))?,
            _ => Spread::of_one(read_time(&on_cpu)?),
        };
        let (mut reads, mut checker) = (Vec::new(), self.cpu);
        for engine in self.engines {
            let budget = engine.memory_usage()?.scratch_budget;
            reads.push(match engine.device() {
                DeviceChoice::Cpu => {
                    Reads { read_seconds: Some(cpu_read_seconds), ..Reads::default() }
                }
                _ if budget < census.min_scratch_bytes => {
                    Reads { scratch_bytes: Some(budget), ..Reads::default() }
                }
                _ => {
                    checker = if checker.device() == DeviceChoice::Cpu { engine } else { checker };
                    self.time(engine, &engine.read([file]), budget)?
                }
            });
        }
        self.sample
            .verify(checker, &checker.read([file]))
            .with_context(|| format!("checking the copy with {candidate}"))?;

        let sizes = census.columns.iter().map(|column| {
            (
                column.data_pages.largest_bytes.max(column.dictionary_pages.largest_bytes),
                &column.name,
            )
        });
        let (largest_page_bytes, column) = sizes.max().context("there are no columns to sweep")?;
        Ok(Outcome {
            candidate,
            source: self.source.clone(),
            device: self.engines[0].device().to_string(),
            gpu: self.engines[0].gpu_name().map(Into::into),
            writer,
            codec: candidate.codec.name,
            level: candidate.codec.level,
            page_size: candidate.page_bytes,
            row_group_rows: candidate.group_rows,
            rows: census.rows,
            row_groups: census.row_groups,
            arrow_bytes: self.sample.arrow_bytes,
            file_bytes: file.metadata()?.len(),
            page_bytes: census.sum(|column| column.page_bytes),
            pages: census.sum(|column| column.pages),
            typical_page_bytes: census.typical_page_bytes(),
            largest_page_bytes,
            largest_page_column: column.clone(),
            min_scratch_bytes: census.min_scratch_bytes,
            cpu_read_seconds,
            reads,
        })
    }

    fn time(&self, engine: &Engine, read: &ReadBuilder, budget: u64) -> Result<Reads> {
        let mut reader = read.clone().build()?;
        reader.try_for_each(|batch| batch.map(drop))?;
        Ok(Reads {
            scratch_bytes: Some(budget),
            peak_scratch_bytes: Some(reader.metrics().peak_scratch_bytes),
            read_seconds: Some(Spread::of(self.runs, || read_time(read))?),
            decode_seconds: Some(Spread::of(self.runs, || decode_time(read.clone()))?),
            decompress_seconds: Some(timing::decompression(engine, read, budget, self.runs)?.0),
        })
    }
}
