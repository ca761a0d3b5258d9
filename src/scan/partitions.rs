//! The values that the names of folders give to the rows of their files.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{Array, StringArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field};

use super::unify::{Column, Origin};
use crate::error::{Error, Result};
use crate::io::{Input, Partition};
use crate::schema::nullable;

impl Input {
    /// The value of the innermost folder with this key, unless that is null.
    fn partition(&self, key: &str) -> Option<&String> {
        self.partitions.iter().rfind(|(own, _)| own == key)?.1.as_ref()
    }
}

fn integer(text: &str) -> Option<i64> {
    text.parse::<i64>().ok().filter(|integer| integer.to_string() == text)
}

/// For each key in order, one value that is enough to give it its type.
pub fn typical_partitions(inputs: &[Input], others: &[Partition]) -> Vec<Partition> {
    let mut typical = Vec::<Partition>::new();
    for (key, value) in others.iter().chain(inputs.iter().flat_map(|input| &input.partitions)) {
        let text = value.as_ref().filter(|value| integer(value).is_none());
        match typical.iter_mut().find(|(known, _)| known == key) {
            Some((_, known)) => *known = known.take().or_else(|| text.cloned()),
            None => typical.push((key.clone(), text.cloned())),
        }
    }
    typical
}

/// A key whose values all are integers as Rust prints them is an `Int64`, and any other is text.
/// `others` count as if more files had them.
pub fn partition_columns(inputs: &[Input], others: &[Partition]) -> Vec<Column> {
    let all = others.iter().chain(inputs.iter().flat_map(|input| &input.partitions));
    let column = |(key, text): &Partition| {
        let known =
            all.clone().filter(|(own, _)| own == key).filter_map(|(_, value)| value.as_ref());
        let (data_type, texts) = if text.is_none() {
            (DataType::Int64, Vec::new())
        } else {
            let texts: BTreeSet<_> = known.cloned().collect();
            (
                DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8)),
                Vec::from_iter(texts),
            )
        };
        let number = |text: &String| {
            texts.binary_search(text).map_or_else(|_| integer(text), |key| Some(key as i64))
        };
        let origins = inputs
            .iter()
            .map(|input| Origin::Partition(input.partition(key).and_then(number)))
            .collect();
        Column { texts, ..Column::new(Arc::new(Field::new(key, data_type, true)), origins) }
    };
    typical_partitions(inputs, others).iter().map(column).collect()
}

/// Gives the files that lack a stored column the values of their folders, as the column's type.
pub fn fill_from_folders(column: &mut Column, inputs: &[Input]) -> Result<()> {
    let (name, data_type) = (column.field.name(), column.field.data_type());
    let mut texts = Vec::new();
    for (origin, input) in column.origins.iter_mut().zip(inputs) {
        if let (Origin::Missing, Some(text)) = (*origin, input.partition(name)) {
            *origin = Origin::Constant(texts.len());
            texts.push((text, input));
        }
    }
    if texts.is_empty() {
        return Ok(());
    }
    // The files that store the column may have only nulls, and no type.
    let data_type = if data_type.is_null() { &DataType::Utf8 } else { data_type };
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    let parse = |texts: &[(&String, &Input)]| {
        let texts = StringArray::from_iter_values(texts.iter().map(|(text, _)| text));
        cast_with_options(&texts, data_type, &strict).ok().filter(|values| values.null_count() == 0)
    };
    let constants = parse(&texts).ok_or_else(|| {
        let (text, input) = texts.chunks(1).find(|one| parse(one).is_none()).unwrap_or(&texts)[0];
        Error::InvalidFile {
            path: input.path.clone(),
            reason: format!("its folder gives {name:?} the value {text:?}, but other files store that column as {data_type}"),
        }
    })?;
    // The folders say nothing of the order of categories.
    let field = nullable(&column.field).as_ref().clone().with_data_type(data_type.clone());
    (column.field, column.constants) =
        (Arc::new(field.with_dict_is_ordered(false)), Some(constants));
    Ok(())
}
