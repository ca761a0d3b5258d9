//! What the writer of a Parquet file is known to get wrong, by the footer's `created_by`.

/// Major and minor.
type Version = (u32, u32);

/// The columns that a flaw affects.
#[derive(Debug, Clone, Copy)]
enum Columns {
    All,
    Floats,
    Unsigned,
    /// Those stored as byte arrays of any kind.
    Bytes,
    /// Decimals stored as byte arrays.
    WideDecimals,
    /// Those that the writer may have been given as dictionary arrays.
    Categories,
    /// The same, if they are stored as byte arrays.
    TextCategories,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Statistic {
    Bounds,
    NullCounts,
}

/// How `created_by` starts, the first version without the flaw, and what is false before that.
type Flaw = (&'static str, Version, Columns, Statistic);

/// No version is known to be free of the flaw.
const NEVER: Version = (u32::MAX, 0);

/// docs/filters.md has this table too. An entry too many only costs pruning.
const FLAWS: &[Flaw] = {
    use {Columns::*, Statistic::*};
    &[
        // A NaN spoils the bounds of its page, or of the whole chunk.
        ("Polars", (2, 1), Floats, Bounds),
        ("Arrow2", NEVER, Floats, Bounds),
        ("parquet-mr", (1, 10), Floats, Bounds),
        ("parquet-cpp", (1, 4), Floats, Bounds),
        ("parquet-rs", (5, 0), Floats, Bounds),
        ("impala", (3, 0), Floats, Bounds),
        ("DuckDB", (1, 3), Floats, Bounds),
        // Values are compared as signed, or as plain bytes, where their type says otherwise.
        ("Polars", (2, 0), WideDecimals, Bounds),
        ("Arrow2", NEVER, WideDecimals, Bounds),
        ("parquet-mr", (1, 10), Bytes, Bounds),
        ("parquet-mr", (1, 10), Unsigned, Bounds),
        ("parquet-cpp", (1, 3), Bytes, Bounds),
        ("parquet-cpp", (1, 3), Unsigned, Bounds),
        ("parquet-cpp", (4, 0), WideDecimals, Bounds),
        ("parquet-rs", (5, 0), Unsigned, Bounds),
        ("parquet-rs", (21, 0), WideDecimals, Bounds),
        // The statistics are of a part of the rows, or follow the order of the categories.
        ("parquet-cpp", (11, 0), TextCategories, Bounds),
        ("parquet-cpp", (11, 0), TextCategories, NullCounts),
        ("fastparquet", NEVER, Categories, Bounds),
        // Nulls are miscounted.
        ("Polars", (2, 0), All, NullCounts),
        ("Arrow2", NEVER, All, NullCounts),
    ]
};

/// What decides whether a flaw affects a column chunk.
#[derive(Debug, Clone, Copy)]
pub struct ColumnTraits {
    pub is_float: bool,
    pub is_unsigned: bool,
    pub is_decimal: bool,
    pub is_bytes: bool,
    pub may_be_categories: bool,
}

/// The statistics of a column chunk, and of its pages, that can be believed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Trust {
    pub bounds: bool,
    pub null_counts: bool,
}

/// The program that wrote a file.
#[derive(Debug, Clone, Copy)]
pub struct Writer<'a> {
    created_by: &'a str,
}

impl<'a> Writer<'a> {
    /// Takes a footer's `created_by`.
    pub fn new(created_by: Option<&'a str>) -> Self {
        Self { created_by: created_by.unwrap_or_default().trim_start() }
    }

    fn is(self, name: &str) -> bool {
        self.created_by.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name))
    }

    /// A writer that names no version counts as its oldest.
    fn version(self) -> Version {
        let text = self.created_by.split_once(" version ").map_or("", |(_, rest)| rest);
        let mut numbers = text
            .trim_start_matches('v')
            .split(|next: char| !next.is_ascii_digit())
            .map(|digits| digits.parse().unwrap_or(0));
        (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
    }

    /// Which of its statistics hold for such a column.
    pub fn trust(self, column: ColumnTraits) -> Trust {
        let is_affected = |columns| match columns {
            Columns::All => true,
            Columns::Floats => column.is_float,
            Columns::Unsigned => column.is_unsigned,
            Columns::Bytes => column.is_bytes,
            Columns::WideDecimals => column.is_bytes && column.is_decimal,
            Columns::Categories => column.may_be_categories,
            Columns::TextCategories => column.may_be_categories && column.is_bytes,
        };
        let holds = |wanted| {
            !FLAWS.iter().any(|&(name, mended_in, columns, statistic)| {
                statistic == wanted
                    && is_affected(columns)
                    && self.is(name)
                    && self.version() < mended_in
            })
        };
        Trust { bounds: holds(Statistic::Bounds), null_counts: holds(Statistic::NullCounts) }
    }

    /// Whether its `BIT_PACKED` levels fill each byte from the bottom, against the specification.
    pub fn packs_levels_from_bottom(self) -> bool {
        self.is("impala")
    }

    /// Whether the dictionary page of a dictionary array of strings is that array's own
    /// dictionary. Other writers list the values as they meet them.
    pub fn keeps_dictionaries(self, has_views: bool) -> bool {
        self.is("Polars") || self.is("pagelift") || (self.is("parquet-cpp") && !has_views)
    }

    /// Whether it stores categories as dictionary pages without saying so in an Arrow schema.
    pub fn has_unmarked_categories(self) -> bool {
        self.is("fastparquet")
    }
}
