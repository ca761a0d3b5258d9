//! Generated data. A name, a scale and a seed decide the rows, however many files they are in.

mod events;
mod numbers;
mod text;

use std::ops::Range;

use anyhow::Result;
use fastrand::Rng;
use pagelift::arrow::array::RecordBatch;
use pagelift::arrow::error::ArrowError;
use tpchgen::generators::LineItemGenerator;
use tpchgen_arrow::LineItemArrow;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Dataset {
    /// TPC-H's largest table, whose values no seed changes
    Lineitem,
    /// Documents of about 10 KB in a made-up language
    #[value(aliases = ["long-text", "long_text"])]
    Text,
    /// Unit vectors of 1,024 floats
    Embeddings,
    /// Structs, lists of structs and maps, with nulls
    #[value(aliases = ["nested", "nested-events", "nested_events"])]
    Events,
    /// Sensor readings, sorted by time
    #[value(aliases = ["time-series", "time_series"])]
    Timeseries,
}

pub type Batch = Result<RecordBatch, ArrowError>;

/// Makes these rows from a generator that no other block shares.
type Block = fn(Range<u64>, &mut Rng) -> Batch;

/// A block is this part of the rows at scale 1: about 4 MB.
const BLOCKS_PER_SCALE: u64 = 250;
/// TPC-H needs a supplier.
const MIN_SCALE: f64 = 0.0001;
const MAX_SCALE: f64 = 100_000.0;

pub fn parse_scale(text: &str) -> Result<f64, String> {
    let scale = text.trim().parse().ok().filter(|scale| (MIN_SCALE..=MAX_SCALE).contains(scale));
    scale.ok_or_else(|| format!("expected a number from {MIN_SCALE} to {MAX_SCALE}"))
}

impl Dataset {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// At scale 1, which is about 1 GB as Arrow.
    fn recipe(self) -> (u64, Option<Block>) {
        match self {
            Self::Lineitem => (6_001_215, None),
            Self::Text => (100_000, Some(text::block)),
            Self::Embeddings => (250_000, Some(numbers::embeddings)),
            Self::Events => (6_000_000, Some(events::block)),
            Self::Timeseries => (40_000_000, Some(numbers::timeseries)),
        }
    }

    /// Only about right for lineitem.
    pub fn rows(self, scale: f64) -> u64 {
        (self.recipe().0 as f64 * scale).round() as u64
    }

    /// One of `parts` runs of the rows. It has at least one batch, which may be empty.
    pub fn part(
        self,
        scale: f64,
        seed: u64,
        part: u16,
        parts: u16,
    ) -> Box<dyn Iterator<Item = Batch>> {
        let (unit_rows, Some(make)) = self.recipe() else {
            let empty = RecordBatch::new_empty(LineItemArrow::schema_ref());
            let rows = LineItemArrow::new(LineItemGenerator::new(
                scale,
                i32::from(part) + 1,
                parts.into(),
            ));
            return Box::new([Ok(empty)].into_iter().chain(rows));
        };
        let [start, end] =
            [0, 1].map(|next| self.rows(scale) * (u64::from(part) + next) / u64::from(parts));
        let block_rows = unit_rows / BLOCKS_PER_SCALE;
        let block = move |number: u64| {
            let first = number * block_rows;
            // A hash of the seed, so that neighbouring seeds share no block.
            let mut rng = Rng::with_seed(Rng::with_seed(seed).u64(..) ^ number).fork();
            let rows = start.max(first) - first..end.min(first + block_rows) - first;
            Ok(make(first..first + block_rows, &mut rng)?.slice(rows.start as usize, rows.count()))
        };
        Box::new((start / block_rows..=end.saturating_sub(1).max(start) / block_rows).map(block))
    }
}

/// From 0 to `count`, where number n is about 1 / (n + 1) as likely as the first.
fn zipf(count: usize, rng: &mut Rng) -> usize {
    ((count as f32).powf(rng.f32()) as usize).clamp(1, count) - 1
}

/// Close to a standard normal value: the sum of four uniform ones.
fn normal(rng: &mut Rng) -> f32 {
    let quarters: [u16; 4] = bytemuck::cast(rng.u64(..));
    (quarters.into_iter().map(f32::from).sum::<f32>() / f32::from(u16::MAX) - 2.0) * 3f32.sqrt()
}
