//! What would slow a GPU read. docs/page-sizes.md has the measurement behind each threshold.

use indicatif::{HumanBytes, HumanCount};
use serde::Serialize;

use crate::census::{Census, Column};

/// Pages and chunks cost time one by one, which shows once there are this many.
const MANY: u64 = 256;
const TINY_PAGE_BYTES: u64 = 32 << 10;
const TINY_CHUNK_BYTES: u64 = 128 << 10;
const LARGE_PAGE_BYTES: u32 = 4 << 20;
const LEAST_USEFUL_RATIO: f64 = 1.1;
/// A finding is about at least this share of the pages' bytes.
const NOTABLE_SHARE: f64 = 0.25;
const TIGHT_BUDGET_BYTES: u64 = 512 << 20;
const NAMES_SHOWN: usize = 3;

#[derive(Debug, Serialize)]
pub struct Finding {
    pub kind: &'static str,
    pub message: String,
    /// Empty if it is about the whole scan.
    pub columns: Vec<String>,
}

impl Finding {
    fn new(kind: &'static str, message: String) -> Self {
        Self { kind, message, columns: Vec::new() }
    }

    /// `message` is given the columns' names.
    fn about(kind: &'static str, columns: &[&Column], message: impl Fn(&str) -> String) -> Self {
        let mut names: Vec<_> =
            columns.iter().take(NAMES_SHOWN).map(|column| format!("{:?}", column.name)).collect();
        names.extend(
            (columns.len() > NAMES_SHOWN)
                .then(|| format!("and {} more", columns.len() - NAMES_SHOWN)),
        );
        Self {
            kind,
            message: message(&names.join(", ")),
            columns: columns.iter().map(|column| column.name.clone()).collect(),
        }
    }
}

pub fn of(census: &Census, budget: u64) -> Vec<Finding> {
    let findings = [
        scratch(census, budget),
        host_pages(census),
        tiny_parts(census),
        large_pages(census),
        useless_compression(census),
    ];
    findings.into_iter().flatten().collect()
}

fn matching(census: &Census, test: impl Fn(&Column) -> bool) -> Vec<&Column> {
    census.columns.iter().filter(|column| test(column)).collect()
}

fn is_notable(census: &Census, bytes: u64) -> bool {
    bytes > 0 && bytes as f64 >= NOTABLE_SHARE * census.sum(|column| column.page_bytes) as f64
}

fn scratch(census: &Census, budget: u64) -> Option<Finding> {
    let [given, least] = [budget, census.min_scratch_bytes].map(HumanBytes);
    if budget < census.min_scratch_bytes {
        let message = format!(
            "The largest page needs {least} of scratch, so a read with {given} fails. Raise the budget, or write smaller pages."
        );
        return Some(Finding::new("budget_too_small", message));
    }
    (budget < TIGHT_BUDGET_BYTES && census.sum(|column| column.page_bytes) > budget).then(|| {
        let message = format!("With {given} of scratch, few pages are on the card at a time. Raise the budget, or write smaller pages.");
        Finding::new("tight_budget", message)
    })
}

fn host_pages(census: &Census) -> Option<Finding> {
    let (columns, pages) = (
        matching(census, |column| column.host_pages > 0),
        HumanCount(census.sum(|column| column.host_pages)),
    );
    (!columns.is_empty()).then(|| {
        Finding::about("host_pages", &columns, |names| {
            format!("The CPU has to decompress {pages} of the pages, which use Brotli or encryption: {names}. Unencrypted zstd runs on the GPU.")
        })
    })
}

/// Tiny row groups have tiny pages, whatever their writer was asked for.
fn tiny_parts(census: &Census) -> Option<Finding> {
    let (bytes, pages) =
        (census.sum(|column| column.page_bytes), census.sum(|column| column.pages));
    if census.chunks >= MANY && census.row_groups > 1 && bytes / census.chunks < TINY_CHUNK_BYTES {
        let (rows, chunk) =
            (HumanCount(census.rows / census.row_groups), HumanBytes(bytes / census.chunks));
        let message = format!(
            "Row groups average {rows} rows, and {chunk} a column. The CPU plans each chunk and its dictionary by itself. Write larger row groups or files."
        );
        return Some(Finding::new("tiny_row_groups", message));
    }
    (pages >= MANY && pages > 2 * census.chunks && bytes / pages < TINY_PAGE_BYTES).then(|| {
        let message = format!("Pages average {}. The CPU reads each one's header, and falls behind the GPU. Write larger pages, and raise the writer's limit on their rows.", HumanBytes(bytes / pages));
        Finding::new("tiny_pages", message)
    })
}

fn is_compressed(column: &Column) -> bool {
    column.codecs.iter().any(|codec| *codec != "none")
}

fn large_pages(census: &Census) -> Option<Finding> {
    let largest = |column: &Column| {
        column.data_pages.largest_bytes.max(column.dictionary_pages.largest_bytes)
    };
    // Snappy's pages are split at no cost.
    let is_costly =
        |column: &Column| column.codecs.iter().any(|codec| !["none", "snappy"].contains(codec));
    let columns =
        matching(census, |column| is_costly(column) && largest(column) >= LARGE_PAGE_BYTES);
    let sizes = columns.iter().flat_map(|column| column.page_sizes());
    let bytes = sizes.filter(|&bytes| bytes >= LARGE_PAGE_BYTES).map(u64::from).sum();
    let most = HumanBytes(columns.iter().map(|column| largest(column)).max()?.into());
    is_notable(census, bytes).then(|| {
        Finding::about("large_pages", &columns, |names| {
            format!("Pages reach {most}: {names}. So few fill the GPU only if they are split, which takes more work and scratch. Write smaller pages.")
        })
    })
}

fn useless_compression(census: &Census) -> Option<Finding> {
    let columns = matching(census, |column| {
        is_compressed(column) && column.compression_ratio < LEAST_USEFUL_RATIO
    });
    is_notable(census, columns.iter().map(|column| column.page_bytes).sum()).then(|| {
        Finding::about("useless_compression", &columns, |names| {
            format!("Compression saves under a tenth of the bytes of {names}. Stored as they are, they need no decompression and less scratch.")
        })
    })
}
