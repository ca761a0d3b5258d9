//! The options of `read` that choose its rows, its columns, their types and its checks.

use std::path::PathBuf;

use anyhow::Result;
use clap::builder::BoolishValueParser;
use clap::{ArgAction, ValueEnum};
use pagelift::arrow::datatypes::TimeUnit;
use pagelift::{
    Checksums, Engine, Error, Filter, MatchColumns, Partitioning, ReadBuilder, Reader, StringLayout,
};

#[derive(Debug, Clone, Copy, ValueEnum)]
enum Unit {
    S,
    Ms,
    #[value(alias = "µs")]
    Us,
    Ns,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum Strings {
    Offsets,
    Large,
    Views,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum Checks {
    /// None
    Off,
    /// Only those of pages, gzip and zlib
    Standard,
    /// Also those of zstd and LZ4 frames
    All,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum Matching {
    Name,
    #[value(alias = "case_insensitive")]
    CaseInsensitive,
    #[value(alias = "field_id")]
    FieldId,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum Folders {
    /// Those below a folder that is read, and those that a pattern matches
    Discovered,
    /// All in a file's path
    Hive,
    /// None
    None,
}

#[derive(Debug, clap::Args)]
pub struct Choices {
    /// Read only these columns, in this order; a.b picks a nested field
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    columns: Option<Vec<String>>,
    /// Read every file as the schema of this Parquet or Arrow IPC file or folder
    #[arg(long, value_name = "PATH")]
    schema: Option<PathBuf>,
    /// How the columns of that schema are found in each file
    #[arg(long, value_name = "HOW", ignore_case = true, default_value = "name")]
    match_columns: Matching,
    /// Which folders named key=value give partition columns
    #[arg(long, value_name = "WHICH", ignore_case = true, default_value = "discovered")]
    partitioning: Folders,
    /// Keep only the rows for which this SQL condition is true, such as "a < 24 AND b IN ('x', 'y')"
    #[arg(long, value_name = "CONDITION", allow_hyphen_values = true)]
    filter: Vec<Filter>,
    /// Whether statistics and bloom filters may leave rows unread; with false, every row is tested
    #[arg(long, value_name = "BOOL", default_value = "true", action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    pruning: bool,
    /// Add a column with each row's number in its file
    #[arg(long, value_name = "NAME")]
    row_index: Option<String>,
    /// Add a column with each row's file
    #[arg(long, value_name = "NAME")]
    file_name: Option<String>,
    /// Pass over this many rows first
    #[arg(long, value_name = "ROWS", default_value_t)]
    offset: u64,
    /// Stop after this many rows
    #[arg(long, value_name = "ROWS")]
    limit: Option<u64>,
    /// Return these columns as dictionary arrays
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    dictionaries: Vec<String>,
    /// The layout of strings and binary values [default: as stored]
    #[arg(long, value_name = "LAYOUT", ignore_case = true)]
    strings: Option<Strings>,
    /// Give lists 64-bit offsets
    #[arg(long)]
    large_lists: bool,
    /// Give decimals 32 or 64 bits where their precision allows
    #[arg(long)]
    narrow_decimals: bool,
    /// The unit of INT96 timestamps
    #[arg(long, value_name = "UNIT", ignore_case = true)]
    int96_unit: Option<Unit>,
    /// Which checksums to verify
    #[arg(long, value_name = "WHICH", ignore_case = true, default_value = "all")]
    checksums: Checks,
    /// The keys of encrypted files, as JSON
    #[cfg(feature = "encryption")]
    #[arg(long, value_name = "KEYS.json")]
    keys: Option<PathBuf>,
}

impl Choices {
    pub fn open(&self, engine: &Engine, read: ReadBuilder) -> Result<Reader> {
        let mut read = self.describe(read)?;
        if let Some(path) = &self.schema {
            let example = self.describe_files(engine.read([path]))?;
            read = read.read_schema(example.schema()?);
        }
        Ok(self.open_columns(&read)?)
    }

    fn describe(&self, read: ReadBuilder) -> Result<ReadBuilder> {
        let read = self.limit.into_iter().fold(read.offset(self.offset), ReadBuilder::limit);
        let read = self.filter.iter().cloned().fold(read, ReadBuilder::filter);
        let read = self.row_index.iter().fold(read, ReadBuilder::row_index);
        let read = self.file_name.iter().fold(read, ReadBuilder::file_name);
        let mut read = read
            .match_columns(match self.match_columns {
                Matching::Name => MatchColumns::Name,
                Matching::CaseInsensitive => MatchColumns::CaseInsensitive,
                Matching::FieldId => MatchColumns::FieldId,
            })
            .pruning(self.pruning)
            .large_lists(self.large_lists)
            .narrow_decimals(self.narrow_decimals)
            .checksums(match self.checksums {
                Checks::Off => Checksums::Off,
                Checks::Standard => Checksums::Standard,
                Checks::All => Checksums::All,
            });
        if let Some(strings) = self.strings {
            read = read.strings(match strings {
                Strings::Offsets => StringLayout::Offsets,
                Strings::Large => StringLayout::LargeOffsets,
                Strings::Views => StringLayout::Views,
            });
        }
        self.describe_files(read)
    }

    /// Gives a read the options that decide which columns its files have.
    fn describe_files(&self, read: ReadBuilder) -> Result<ReadBuilder> {
        let mut read = read.partitioning(match self.partitioning {
            Folders::Discovered => Partitioning::Discovered,
            Folders::Hive => Partitioning::Hive,
            Folders::None => Partitioning::None,
        });
        if let Some(unit) = self.int96_unit {
            read = read.int96_unit(match unit {
                Unit::S => TimeUnit::Second,
                Unit::Ms => TimeUnit::Millisecond,
                Unit::Us => TimeUnit::Microsecond,
                Unit::Ns => TimeUnit::Nanosecond,
            });
        }
        #[cfg(feature = "encryption")]
        if let Some(path) = &self.keys {
            read = read.decryption(crate::keys::load(path)?);
        }
        Ok(read)
    }

    /// `"a, b"` means `a,b`, unless the file really has a column called " b".
    fn open_columns(&self, read: &ReadBuilder) -> pagelift::Result<Reader> {
        let (mut columns, mut dictionaries) = (self.columns.clone(), self.dictionaries.clone());
        loop {
            match columns
                .iter()
                .fold(read.clone(), ReadBuilder::columns)
                .dictionaries(&dictionaries)
                .build()
            {
                Err(Error::UnknownColumn { column, .. }) if column.trim() != column => {
                    let names = columns.iter_mut().flatten().chain(&mut dictionaries);
                    names
                        .filter(|name| **name == column)
                        .for_each(|name| *name = column.trim().to_owned());
                }
                other => return other,
            }
        }
    }
}
