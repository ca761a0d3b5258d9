//! The columns that the names of folders give to the rows of their files.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};

use super::choices::Choices;
use crate::io::{Input, Partition};

/// A key of some folders, as a column that no file stores.
#[derive(Debug, Clone)]
pub struct PartitionKey {
    pub field: FieldRef,
    /// If it is text, all of its values in ascending order.
    pub texts: Vec<String>,
}

/// The type of a column whose files have one text each.
pub fn text_type() -> DataType {
    DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8))
}

fn is_integer(text: &str) -> bool {
    text.parse::<i64>().is_ok_and(|integer| integer.to_string() == text)
}

/// For each key in order, one value that is enough to give it its type.
fn typical_partitions(inputs: &[Input], others: &[Partition]) -> Vec<Partition> {
    let mut typical = Vec::<Partition>::new();
    for (key, value) in others.iter().chain(inputs.iter().flat_map(|input| &input.partitions)) {
        let text = value.as_ref().filter(|value| !is_integer(value));
        match typical.iter_mut().find(|(known, _)| known == key) {
            Some((_, known)) => *known = known.take().or_else(|| text.cloned()),
            None => typical.push((key.clone(), text.cloned())),
        }
    }
    typical
}

impl Choices {
    /// Lets a read of only some of these inputs give each partition key the type that all would.
    pub fn keep_partition_types(&mut self, inputs: &[Input]) {
        self.partitions = typical_partitions(inputs, &self.partitions);
    }
}

/// A key whose values all are integers as Rust prints them is an `Int64`, and any other is text.
/// `others` count as if more files had them.
pub fn partition_keys(inputs: &[Input], others: &[Partition]) -> Vec<PartitionKey> {
    let all = others.iter().chain(inputs.iter().flat_map(|input| &input.partitions));
    let column = |(key, text): Partition| {
        let own = all.clone().filter(|(own, _)| text.is_some() && *own == key);
        let texts = BTreeSet::from_iter(own.filter_map(|(_, value)| value.as_ref()));
        let data_type = if text.is_none() { DataType::Int64 } else { text_type() };
        let texts = texts.into_iter().cloned().collect();
        PartitionKey { field: Arc::new(Field::new(key, data_type, true)), texts }
    };
    typical_partitions(inputs, others).into_iter().map(column).collect()
}
