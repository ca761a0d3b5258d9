//! The options of a read that its splits take along.

use serde::{Deserialize, Serialize};

use crate::filter::Filter;
use crate::io::Partition;
use crate::schema::{MatchColumns, OutputTypes, ReadSchema, Value};

/// What decides a read's schema and which rows pass.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Choices {
    pub columns: Option<Vec<String>>,
    pub schema: Option<ReadSchema>,
    pub match_columns: MatchColumns,
    /// By the names of their fields.
    pub defaults: Vec<(String, Value)>,
    pub types: OutputTypes,
    pub filter: Option<Filter>,
    pub pruning: Pruning,
    pub row_index: Option<String>,
    pub file_name: Option<String>,
    /// For a split, enough of those of the whole read to give each key its type.
    pub partitions: Vec<Partition>,
}

/// Which of a file's metadata a filter may use to leave rows unread. By default all of it is used,
/// and `true` and `false` convert into all and none.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pruning {
    /// The statistics of row groups.
    pub statistics: bool,
    /// The statistics of pages.
    pub page_index: bool,
    /// Bloom filters.
    pub bloom_filters: bool,
    /// Dictionary pages that hold all values of their chunks.
    #[serde(default)]
    pub dictionaries: bool,
}

impl From<bool> for Pruning {
    fn from(uses_all: bool) -> Self {
        Self {
            statistics: uses_all,
            page_index: uses_all,
            bloom_filters: uses_all,
            dictionaries: uses_all,
        }
    }
}

impl Default for Pruning {
    fn default() -> Self {
        true.into()
    }
}

impl Choices {
    pub(super) fn filter_columns(&self) -> Vec<&str> {
        self.filter.iter().flat_map(Filter::columns).collect()
    }

    /// The columns and fields that the read has to look at; `None` for all.
    pub(super) fn needed_names(&self) -> Option<Vec<&str>> {
        Some(
            self.columns
                .as_ref()?
                .iter()
                .map(String::as_str)
                .chain(self.filter_columns())
                .collect(),
        )
    }
}
