//! The options of a read that its splits take along.

use serde::{Deserialize, Serialize};

use super::input::Partition;
use super::types::OutputTypes;
use crate::filter::Filter;

/// What decides a read's schema and which rows pass. A column that a file lacks is left out of it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Choices {
    pub columns: Option<Vec<String>>,
    pub types: OutputTypes,
    pub filter: Option<Filter>,
    pub row_index: Option<String>,
    /// For a split, those of the whole read.
    pub partitions: Vec<Partition>,
}

impl Choices {
    pub(super) fn filter_columns(&self) -> Vec<&str> {
        self.filter.iter().flat_map(Filter::columns).collect()
    }
}
