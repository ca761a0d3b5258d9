//! results.json, results.csv and report.html.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use indicatif::{HumanBytes, HumanCount};
use minijinja::value::Serde;
use minijinja::{Environment, context};
use serde::Serialize;

use super::advice::Advice;
use super::charts::{self, Series};
use super::measure::{Outcome, Reads};
use crate::layout::ExactBytes;
use crate::output::write_whole;
use crate::timing::Spread;

/// What the report says besides the outcomes.
#[derive(Debug, Serialize)]
pub struct Heading {
    /// What was timed.
    pub device: String,
    pub layouts: usize,
    pub runs: u16,
    #[serde(skip)]
    pub by_row_group: bool,
}

/// A sentence that names what made the files.
pub fn writers(outcomes: &[Outcome]) -> String {
    let names = BTreeSet::from_iter(outcomes.iter().map(|outcome| &*outcome.writer));
    format!(
        "The files were written by {}. Other writers give other sizes.",
        Vec::from_iter(names).join(" and by ")
    )
}

/// Replaces all three. There is at least one outcome.
pub fn write(
    folder: &Path,
    heading: &Heading,
    outcomes: &[Outcome],
    advice: Option<&Advice>,
) -> Result<()> {
    let files = [
        ("results.json", serde_json::to_vec_pretty(outcomes)?),
        ("results.csv", csv(outcomes)?),
        ("report.html", html(heading, outcomes, advice)?.into_bytes()),
    ];
    for (name, bytes) in files {
        write_whole(&folder.join(name), true, |file| Ok(file.write_all(&bytes)?))?;
    }
    Ok(())
}

/// A spreadsheet would run a cell that starts like a formula.
fn inert(text: &str) -> String {
    let is_formula =
        text.starts_with(['\t', '\r', '\n']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula { format!("'{text}") } else { text.into() }
}

fn csv_row(outcome: &Outcome, reads: &Reads) -> Vec<(String, String)> {
    fn or_empty(value: Option<impl ToString>) -> String {
        value.map_or(String::new(), |value| value.to_string())
    }
    let plain = [
        ("source", inert(&outcome.source)),
        ("device", outcome.device.clone()),
        ("gpu", or_empty(outcome.gpu.as_ref())),
        ("codec", outcome.codec.into()),
        ("level", or_empty(outcome.level)),
        ("page_size", outcome.page_size.to_string()),
        ("row_group_rows", outcome.row_group_rows.to_string()),
        ("rows", outcome.rows.to_string()),
        ("row_groups", outcome.row_groups.to_string()),
        ("arrow_bytes", outcome.arrow_bytes.to_string()),
        ("file_bytes", outcome.file_bytes.to_string()),
        ("page_bytes", outcome.page_bytes.to_string()),
        ("pages", outcome.pages.to_string()),
        ("typical_page_bytes", outcome.typical_page_bytes.to_string()),
        ("largest_page_bytes", outcome.largest_page_bytes.to_string()),
        ("largest_page_column", inert(&outcome.largest_page_column)),
        ("min_scratch_bytes", outcome.min_scratch_bytes.to_string()),
        ("scratch_bytes", or_empty(reads.scratch_bytes)),
        ("peak_scratch_bytes", or_empty(reads.peak_scratch_bytes)),
    ];
    let times = [
        ("decompress", reads.decompress_seconds),
        ("decode", reads.decode_seconds),
        ("read", reads.read_seconds),
        ("cpu_read", Some(outcome.cpu_read_seconds)),
    ];
    let spread = |(stage, time): (&str, Option<Spread>)| {
        [
            ("", time.map(|time| time.median)),
            ("_min", time.map(|time| time.min)),
            ("_max", time.map(|time| time.max)),
        ]
        .map(|(end, value)| (format!("{stage}_seconds{end}"), or_empty(value)))
    };
    plain
        .map(|(name, value)| (name.to_owned(), value))
        .into_iter()
        .chain(times.into_iter().flat_map(spread))
        .chain([("writer".into(), outcome.writer.clone())])
        .collect()
}

/// A row for each layout and budget.
fn csv(outcomes: &[Outcome]) -> Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    let rows = outcomes
        .iter()
        .flat_map(|outcome| outcome.reads.iter().map(|reads| csv_row(outcome, reads)));
    for (number, row) in rows.enumerate() {
        if number == 0 {
            writer.write_record(row.iter().map(|(name, _)| name))?;
        }
        writer.write_record(row.iter().map(|(_, value)| value))?;
    }
    Ok(writer.into_inner()?)
}

fn html(heading: &Heading, outcomes: &[Outcome], advice: Option<&Advice>) -> Result<String> {
    let mut environment = Environment::new();
    environment.add_filter("bytes", |bytes: u64| HumanBytes(bytes).to_string());
    environment.add_filter("exact_bytes", |bytes: u64| ExactBytes(bytes).to_string());
    environment.add_filter("grouped", |count: u64| HumanCount(count).to_string());
    environment.add_filter("ms", |seconds: f64| format!("{:.1}", seconds * 1e3));
    // The name's ending turns escaping on.
    environment.add_template("report.html", include_str!("report.html"))?;
    let series = Series::all(outcomes, heading.by_row_group);
    let legend: Vec<_> = series.iter().map(|own| (&own.name, own.css_colour())).collect();
    let values = context! {
        heading => Serde(heading),
        writers => writers(outcomes),
        outcomes => Serde(outcomes),
        advice => Serde(advice),
        legend => Serde(legend),
        charts => Serde(charts::all(&series)?),
    };
    Ok(environment.get_template("report.html")?.render(values)?)
}
