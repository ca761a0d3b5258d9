//! Times taken several times over.

use std::time::{Duration, Instant};

use anyhow::Result;
use pagelift::internal::ResidentPages;
use pagelift::{Engine, ReadBuilder};
use serde::Serialize;

/// In seconds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Spread {
    pub median: f64,
    pub min: f64,
    pub max: f64,
}

impl Spread {
    pub fn of_one(time: Duration) -> Self {
        let seconds = time.as_secs_f64();
        Self { median: seconds, min: seconds, max: seconds }
    }

    /// Of at least one run, after one to warm up.
    pub fn of(runs: u16, mut run: impl FnMut() -> pagelift::Result<Duration>) -> Result<Self> {
        let mut times = Vec::new();
        for _ in 0..=runs {
            times.push(run()?.as_secs_f64());
        }
        let times = &mut times[1..];
        times.sort_by(f64::total_cmp);
        Ok(Self { median: times[times.len() / 2], min: times[0], max: times[times.len() - 1] })
    }
}

/// Freeing the batches is not timed.
pub fn read_time(read: &ReadBuilder) -> pagelift::Result<Duration> {
    let start = Instant::now();
    let _batches = read.clone().read_all()?;
    Ok(start.elapsed())
}

/// All pages of each codec as one batch, already on the device. With the scratch that it took.
pub fn decompression(
    engine: &Engine,
    read: &ReadBuilder,
    scratch_limit: u64,
    runs: u16,
) -> Result<(Spread, u64)> {
    let mut batches = Vec::new();
    for pages in ResidentPages::load(engine, read)? {
        batches.push((pages.allocate_scratch(engine, scratch_limit)?, pages));
    }
    let time =
        || batches.iter_mut().map(|(scratch, pages)| pages.decompress_time(engine, scratch)).sum();
    let spread = Spread::of(runs, time)?;
    Ok((spread, batches.iter().map(|(scratch, _)| scratch.len()).max().unwrap_or(0)))
}
