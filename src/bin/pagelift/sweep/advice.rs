//! The layout that loads fastest from storage of a given speed.

use std::fmt;
use std::str::FromStr;

use indicatif::HumanBytes;
use serde::Serialize;

use super::measure::{Candidate, Outcome};
use crate::layout::ExactBytes;
use crate::timing::Spread;
use crate::write::STEPS_PER_PAGE;

/// No two loads differ by less, whatever their runs' spread.
const LEAST_NOISE: f64 = 0.01;
/// Other writers' own number of values between checks of a page's size.
const USUAL_WRITE_BATCH: u64 = 1024;

/// In bytes a second. Its units are powers of ten, as those of disks and networks are.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Bandwidth(f64);

impl FromStr for Bandwidth {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let (amount, is_per_second) = text
            .strip_suffix("/s")
            .or(text.strip_suffix("/S"))
            .map_or((text, false), |amount| (amount, true));
        if is_per_second && amount.ends_with('b') && amount.contains(char::is_uppercase) {
            let number = &amount[..amount.len() - 1];
            return Err(format!("it could be bits or bytes; write {number}bit/s or {number}B/s"));
        }
        let bits = ["bit", "bits", "bps"].into_iter().find_map(|unit| amount.strip_suffix(unit));
        let count = parse_size::parse_size(bits.unwrap_or(amount.trim_end_matches("ps")).trim());
        match count {
            Ok(count @ 1000..) => Ok(Self(count as f64 / if bits.is_some() { 8.0 } else { 1.0 })),
            _ => Err("expected a speed such as 500MB/s, 3GB/s or 25Gbit/s".into()),
        }
    }
}

impl fmt::Display for Bandwidth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} GB/s", self.0 / 1e9)
    }
}

#[derive(Debug, Serialize)]
pub struct Advice {
    pub sentences: Vec<String>,
    /// The layouts that cannot be told from the best.
    pub ties: Vec<String>,
    /// For each writer.
    pub settings: Vec<(&'static str, String)>,
    /// Its place among the outcomes.
    pub best: usize,
}

impl Advice {
    /// For the first budget. `None` if that reads no layout.
    pub fn new(outcomes: &[Outcome], bandwidth: Bandwidth) -> Option<Self> {
        // Fetching and reading overlap, so a load takes as long as the slower.
        let load = |(place, outcome): (usize, &Outcome)| {
            let (read, fetch) =
                (outcome.reads[0].read_seconds?, outcome.file_bytes as f64 / bandwidth.0);
            Some((
                place,
                Spread {
                    median: read.median.max(fetch),
                    min: read.min.max(fetch),
                    max: read.max.max(fetch),
                },
            ))
        };
        let mut loads: Vec<_> = outcomes.iter().enumerate().filter_map(load).collect();
        loads.sort_by(|(_, a), (_, b)| a.median.total_cmp(&b.median));
        let ((best, time), others) = loads.split_first()?;
        let is_tied = |(_, other): &&(usize, Spread)| {
            other.min <= time.max.max(time.median * (1.0 + LEAST_NOISE))
        };
        let ties: Vec<_> = others
            .iter()
            .filter(is_tied)
            .map(|(place, _)| outcomes[*place].candidate.to_string())
            .collect();

        let outcome = &outcomes[*best];
        let budget = outcome.reads[0]
            .scratch_bytes
            .map_or(String::new(), |bytes| format!(" and {} of scratch", ExactBytes(bytes)));
        let is_storage_bound = outcome.reads[0].read_seconds?.median < time.median;
        let mut sentences = vec![
            format!("For storage at {bandwidth}{budget}: {}.", outcome.candidate),
            format!(
                "The sample takes {} and would load in {:.1} ms, which the {} sets.",
                HumanBytes(outcome.file_bytes),
                time.median * 1e3,
                if is_storage_bound { "storage" } else { "reader" }
            ),
        ];
        sentences.extend(match (ties.len(), others.first()) {
            (_, None) => None,
            (0, Some((_, next))) => Some(format!(
                "The next best takes {:.0}% longer.",
                100.0 * (next.median / time.median - 1.0)
            )),
            (tied, _) => Some(format!(
                "The difference to {tied} of the other {} layouts is within the noise.",
                others.len()
            )),
        });
        if u64::from(outcome.largest_page_bytes) < outcome.page_size / 2 {
            let largest = HumanBytes(outcome.largest_page_bytes.into());
            sentences.push(format!("The sample or its row groups were too small to fill such pages: the largest has {largest}."));
        }
        Some(Self { sentences, ties, settings: settings(outcome), best: *best })
    }
}

fn settings(outcome: &Outcome) -> Vec<(&'static str, String)> {
    let Candidate { page_bytes: page, group_rows: rows, codec } = outcome.candidate;
    let row_bytes = outcome.page_bytes.div_ceil(outcome.rows).max(1);
    let batch = (page / STEPS_PER_PAGE / row_bytes).clamp(1, USUAL_WRITE_BATCH);
    let (name, most_rows) = (codec.name, i32::MAX);
    let with_level = |text: &dyn Fn(i32) -> String| codec.level.map(text).unwrap_or_default();
    let parquet_name = match name {
        "none" => "uncompressed",
        "lz4" => "lz4_raw",
        other => other,
    };

    let level = with_level(&|level| format!(" compression_level={level},"));
    let pyarrow = format!(
        "pq.write_table(table, path, compression=\"{name}\",{level} row_group_size={rows},\n    \
         data_page_size={page}, dictionary_pagesize_limit={page},\n    \
         max_rows_per_page={most_rows}, write_batch_size={batch})"
    );

    let level_key = match name {
        "zstd" => "parquet.compression.codec.zstd.level",
        "gzip" => "zlib.compress.level",
        _ => "compression.brotli.quality",
    };
    let level = with_level(&|level| match (name, level) {
        ("gzip", 6) => String::new(),
        ("gzip", _) => format!("\n    # The level is Hadoop's {level_key}."),
        _ => format!("\n    .option(\"{level_key}\", {level})"),
    });
    // Spark ends a row group by its stored size.
    let block = rows.saturating_mul(outcome.file_bytes.div_ceil(outcome.rows));
    let spark = format!(
        "(df.write.option(\"compression\", \"{parquet_name}\"){level}\n    \
         .option(\"parquet.block.size\", {block})\n    \
         .option(\"parquet.page.size\", {page})\n    \
         .option(\"parquet.dictionary.page.size\", {page})\n    \
         .option(\"parquet.page.row.count.limit\", {most_rows})\n    \
         .option(\"parquet.page.size.row.check.min\", {})\n    \
         .parquet(path))",
        batch.min(100)
    );

    let level = if name == "zstd" {
        with_level(&|level| format!(" COMPRESSION_LEVEL {level},"))
    } else {
        String::new()
    };
    let duckdb = format!(
        "COPY rows TO 'out.parquet' (FORMAT parquet, COMPRESSION '{parquet_name}',{level} ROW_GROUP_SIZE {rows});\n\
         -- DuckDB chooses its own page size; `pagelift rewrite` can change it."
    );

    let level_type = name[..1].to_uppercase() + &name[1..];
    let level = with_level(&|level| format!("({level_type}Level::try_new({level})?)"));
    let parquet_rs = format!(
        "WriterProperties::builder()\n    \
         .set_compression(Compression::{}{level})\n    \
         .set_max_row_group_row_count(Some({rows}))\n    \
         .set_data_page_size_limit({page})\n    \
         .set_dictionary_page_size_limit({page})\n    \
         .set_data_page_row_count_limit(usize::MAX)\n    \
         .set_write_batch_size({batch})\n    \
         .build()",
        parquet_name.to_uppercase()
    );

    let pagelift = format!(
        "pagelift rewrite IN OUT --page-size {} --row-group {rows} --codec {codec}",
        ExactBytes(page).to_string().replace(' ', "")
    );
    vec![
        ("pagelift", pagelift),
        ("pyarrow", pyarrow),
        ("Spark", spark),
        ("DuckDB", duckdb),
        ("parquet-rs", parquet_rs),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sweep::measure::Reads;

    #[test]
    fn bandwidths_are_bits_or_bytes() {
        for text in ["2GB/s", "2 gb/s", "2000MB", "2GBps", "2e9", "16Gbit/s", "16Gbps", " 16 gbps"]
        {
            assert_eq!(text.parse(), Ok(Bandwidth(2e9)), "{text}");
        }
        assert!("25Gb/s".parse::<Bandwidth>().unwrap_err().contains("25Gbit/s or 25GB/s"));
        assert!(["3", "0GB/s", "fast"].iter().all(|text| text.parse::<Bandwidth>().is_err()));
    }

    fn outcome(codec: &str, megabytes: u64, [min, median, max]: [f64; 3]) -> Outcome {
        let candidate =
            Candidate { page_bytes: 1 << 20, group_rows: 1000, codec: codec.parse().unwrap() };
        let read = Spread { median, min, max };
        Outcome {
            candidate,
            source: String::new(),
            device: "cpu".into(),
            gpu: None,
            codec: candidate.codec.name,
            writer: String::new(),
            level: candidate.codec.level,
            page_size: 1 << 20,
            row_group_rows: 1000,
            rows: 1000,
            row_groups: 1,
            arrow_bytes: 1,
            file_bytes: megabytes * 1_000_000,
            page_bytes: 1,
            pages: 1,
            typical_page_bytes: 1 << 20,
            largest_page_bytes: 1 << 20,
            largest_page_column: String::new(),
            min_scratch_bytes: 1,
            cpu_read_seconds: read,
            reads: vec![Reads { read_seconds: Some(read), ..Reads::default() }],
        }
    }

    #[test]
    fn slow_storage_wants_small_files_and_fast_storage_quick_ones() {
        let outcomes = [
            outcome("zstd", 100, [0.029, 0.03, 0.031]),
            outcome("snappy", 150, [0.009, 0.01, 0.012]),
            outcome("lz4", 160, [0.011, 0.013, 0.014]),
        ];
        let [slow, fast] =
            [1e9, 1e11].map(|speed| Advice::new(&outcomes, Bandwidth(speed)).unwrap());
        assert_eq!((slow.best, slow.ties.len(), fast.best, fast.ties.len()), (0, 0, 1, 1));
        assert!(
            slow.sentences
                .concat()
                .contains("100.0 ms, which the storage sets.The next best takes 50% longer")
        );
        assert!(fast.ties[0].starts_with("lz4") && fast.sentences[2].contains("within the noise"));
    }
}
