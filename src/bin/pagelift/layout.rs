//! Page sizes, row group sizes and codecs, as people write them.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use pagelift::parquet::basic::{BrotliLevel, Compression, GzipLevel, ZstdLevel};

use crate::options::parse_bytes;

/// Below this a page is mostly its header. Its size has to fit 31 bits after any overshoot.
const PAGE_BYTES: RangeInclusive<u64> = 256..=1 << 30;
/// From here on, `M` more likely means megabytes than millions of rows.
const AMBIGUOUS_ROWS: u64 = 32_000_000;

/// A size that prints in the largest binary unit that divides it.
#[derive(Debug, Clone, Copy)]
pub struct ExactBytes(pub u64);

impl fmt::Display for ExactBytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let step = (self.0.trailing_zeros() / 10).min(3);
        write!(f, "{} {}", self.0 >> (10 * step), ["B", "KiB", "MiB", "GiB"][step as usize])
    }
}

pub fn parse_page_size(text: &str) -> Result<u64, String> {
    let [least, most] = [PAGE_BYTES.start(), PAGE_BYTES.end()].map(|&bytes| ExactBytes(bytes));
    let bytes = parse_bytes(text).ok().filter(|bytes| PAGE_BYTES.contains(bytes));
    bytes.ok_or_else(|| {
        format!("expected a size from {least} to {most}, such as 64KiB, 1MB or 65536")
    })
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum GroupSize {
    Rows(u64),
    /// Of pages before compression.
    Bytes(u64),
}

impl GroupSize {
    pub fn rows(self, row_bytes: f64) -> u64 {
        match self {
            Self::Rows(rows) => rows,
            Self::Bytes(bytes) => ((bytes as f64 / row_bytes) as u64).max(1),
        }
    }
}

impl FromStr for GroupSize {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().to_lowercase();
        let rows = |text: &str| parse_size::Config::new().parse_size(text.trim()).ok();
        let size = match text.strip_suffix("rows") {
            Some(count) => rows(count).map(Self::Rows),
            None if text.ends_with('b') => parse_bytes(&text).ok().map(Self::Bytes),
            None => match rows(&text) {
                Some(count) if count >= AMBIGUOUS_ROWS && text.ends_with(char::is_alphabetic) => {
                    return Err(format!(
                        "it could be rows or bytes; write {text}b or \"{text} rows\""
                    ));
                }
                count => count.map(Self::Rows),
            },
        };
        size.filter(|size| !matches!(size, Self::Rows(0) | Self::Bytes(0))).ok_or_else(|| {
            "expected rows, such as 100000, 250k or 1M, or a size such as 128MiB".into()
        })
    }
}

#[derive(Debug, Clone, Copy, Eq)]
pub struct CodecChoice {
    pub name: &'static str,
    pub level: Option<i32>,
    /// Whether the level is only the usual one, since none was asked for.
    is_level_usual: bool,
}

impl PartialEq for CodecChoice {
    fn eq(&self, other: &Self) -> bool {
        (self.name, self.level) == (other.name, other.level)
    }
}

/// All of them, and the usual one.
type Levels = (RangeInclusive<i32>, i32);

const CODECS: [(&str, Option<Levels>); 6] = [
    ("none", None),
    ("snappy", None),
    ("lz4", None),
    ("zstd", Some((1..=22, 3))),
    ("gzip", Some((0..=9, 6))),
    ("brotli", Some((0..=11, 4))),
];

impl CodecChoice {
    /// With its usual level.
    pub fn like(stored: Compression) -> Option<Self> {
        codec_name(stored).parse().ok()
    }

    /// Unless a level was asked for, it has the one that the kernels reach.
    pub fn for_device(self) -> Self {
        let is_lowered = self.is_level_usual && matches!(self.name, "zstd" | "gzip");
        Self { level: if is_lowered { Some(1) } else { self.level }, ..self }
    }

    pub fn compression(self) -> Compression {
        let level = self.level.unwrap_or(0);
        match self.name {
            "snappy" => Compression::SNAPPY,
            "lz4" => Compression::LZ4_RAW,
            "zstd" => Compression::ZSTD(ZstdLevel::try_new(level).unwrap_or_default()),
            "gzip" => Compression::GZIP(GzipLevel::try_new(level as u32).unwrap_or_default()),
            "brotli" => Compression::BROTLI(BrotliLevel::try_new(level as u32).unwrap_or_default()),
            _ => Compression::UNCOMPRESSED,
        }
    }
}

pub fn codec_name(stored: Compression) -> &'static str {
    match stored {
        Compression::UNCOMPRESSED => "none",
        Compression::SNAPPY => "snappy",
        Compression::LZ4 | Compression::LZ4_RAW => "lz4",
        Compression::ZSTD(_) => "zstd",
        Compression::GZIP(_) => "gzip",
        Compression::BROTLI(_) => "brotli",
        Compression::LZO => "lzo",
    }
}

impl fmt::Display for CodecChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)?;
        self.level.map_or(Ok(()), |level| write!(f, ":{level}"))
    }
}

impl FromStr for CodecChoice {
    type Err = String;

    /// `zstd`, `zstd:3`, or `ZSTD(3)` as parquet-rs prints it.
    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().trim_end_matches(')').to_lowercase();
        let (name, level) = text
            .split_once([':', '('])
            .map_or((&*text, None), |(name, level)| (name.trim(), Some(level.trim())));
        let name = match name {
            "uncompressed" => "none",
            "lz4_raw" | "lz4-raw" => "lz4",
            other => other,
        };
        let choice = CODECS.into_iter().find(|(own, _)| *own == name).and_then(|(name, levels)| {
            let is_level_usual = level.is_none();
            let level = match (level, levels) {
                (None, levels) => levels.map(|(_, usual)| usual),
                (Some(text), levels) => Some(
                    text.parse()
                        .ok()
                        .filter(|level| levels.is_some_and(|(all, _)| all.contains(level)))?,
                ),
            };
            Some(Self { name, level, is_level_usual })
        });
        choice.ok_or_else(|| {
            let accepted = CODECS.map(|(name, levels)| match levels {
                Some((all, _)) => format!("{name}[:{}-{}]", all.start(), all.end()),
                None => name.into(),
            });
            format!("expected one of {}", accepted.join(", "))
        })
    }
}

/// What a file is rewritten to. `None` keeps what the input has.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Layout {
    pub page_bytes: u64,
    pub group_rows: Option<u64>,
    pub codec: Option<CodecChoice>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn row_groups_are_rows_or_bytes() {
        for text in ["1000000", "1_000_000", "1M", "1e6", "1000k", " 1m rows "] {
            assert_eq!(text.parse(), Ok(GroupSize::Rows(1_000_000)), "{text}");
        }
        for text in ["128MiB", "128mb", "128 MB"] {
            assert_eq!(text.parse(), Ok(GroupSize::Bytes(128 << 20)), "{text}");
        }
        assert!("128M".parse::<GroupSize>().unwrap_err().contains("rows or bytes"));
        assert!("0".parse::<GroupSize>().is_err());
    }

    #[test]
    fn codecs_have_several_spellings() {
        let spelt = |text: &str| text.parse::<CodecChoice>().map(|codec| codec.to_string()).ok();
        let good = [
            ("ZSTD", "zstd:3"),
            ("Zstd(19)", "zstd:19"),
            ("LZ4_RAW", "lz4"),
            ("uncompressed", "none"),
        ];
        good.into_iter().for_each(|(text, usual)| assert_eq!(spelt(text).as_deref(), Some(usual)));
        ["zstd:23", "zstd:", "snappy:1", "lzo", ""]
            .into_iter()
            .for_each(|text| assert_eq!(spelt(text), None));
    }
}
