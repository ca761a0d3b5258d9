//! What is known of a file's columns without opening it: its constants, its folders and its bounds.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use arrow::util::display::array_value_to_string;

use super::projection::{Kind, Projection};
use super::statistics::Contents;
use crate::error::{Error, Result};
use crate::filter::{Domain, Test, key_at};
use crate::io::Input;
use crate::schema::Value;

/// One value for all rows of a file, by the places of their columns in the read.
pub type Constants = BTreeMap<usize, ArrayRef>;

fn text_value(text: Option<&str>) -> Value {
    Value(Arc::new(StringArray::from(vec![text])))
}

impl Projection {
    /// The values that stand for columns whatever the file stores.
    pub(super) fn constants(&self, input: &Input) -> Result<Constants> {
        let mut constants = self.folder_values(input, |_| self.trusts_folders)?;
        for (name, value) in &input.constants {
            for &column in &self.keyed[name] {
                constants.insert(column, self.cast(input, column, value, "a constant")?);
            }
        }
        // The file name is the last of the columns that are returned.
        let last_shown = self.schema.fields().len().checked_sub(1);
        if let Some(column) = last_shown.filter(|&last| self.columns[last].kind == Kind::FileName) {
            constants.insert(column, text_value(Some(&input.listed_name())).0);
        }
        Ok(constants)
    }

    /// For the columns that `takes_it`, the value of the innermost folder with their key.
    pub(super) fn folder_values(
        &self,
        input: &Input,
        takes_it: impl Fn(usize) -> bool,
    ) -> Result<Constants> {
        let by_column = input.partitions.iter().flat_map(|(key, text)| {
            self.keyed[key].iter().map(move |&column| (column, text.as_deref()))
        });
        let innermost = BTreeMap::from_iter(by_column.filter(|(column, _)| takes_it(*column)));
        let cast = |(column, text)| {
            Ok((column, self.cast(input, column, &text_value(text), "its folder")?))
        };
        innermost.into_iter().map(cast).collect()
    }

    fn cast(&self, input: &Input, column: usize, value: &Value, giver: &str) -> Result<ArrayRef> {
        let field = self.columns[column].field();
        let cast = value.cast(field.data_type());
        cast.filter(|cast| field.is_nullable() || cast.logical_null_count() == 0).ok_or_else(|| {
            let shown = match value.0.len() {
                1 if value.0.logical_null_count() > 0 => "a null".into(),
                1 => format!(
                    "the value {:?}",
                    array_value_to_string(&value.0, 0).unwrap_or_default()
                ),
                count => format!("{count} values in place of one"),
            };
            let (name, data_type) = (field.name(), field.data_type());
            let nulls = if field.is_nullable() { "" } else { " and cannot be null" };
            Error::InvalidFile {
                path: input.path.clone(),
                reason: format!(
                    "{giver} gives {name:?} {shown}, but that column is {data_type}{nulls}"
                ),
            }
        })
    }

    /// False if no row of the file can pass the filter.
    pub fn may_pass(&self, input: &Input, uses_bounds: bool) -> Result<bool> {
        let Some(predicate) = &self.predicate else { return Ok(true) };
        let constants = self.constants(input)?;
        let contents = |column: usize| match constants.get(&column) {
            _ if self.columns[column].depth > 0 => None,
            Some(value) => Some(Contents::of_value(Some(value))),
            None => self.bounded(input, column).filter(|_| uses_bounds),
        };
        let mut may_pass = |test: &Test| {
            Ok(test.column().and_then(contents).is_none_or(|contents| contents.may_pass(test)))
        };
        predicate.fold(&mut may_pass, &|parts, needs_all| parts.contains(&!needs_all) != needs_all)
    }

    fn bounded(&self, input: &Input, column: usize) -> Option<Contents> {
        let (_, bounds) =
            input.bounds.iter().find(|(name, _)| self.keyed[name].contains(&column))?;
        let data_type = self.columns[column].field().data_type();
        let [least, greatest] = bounds.each_ref().map(|bound| key_at(&bound.cast(data_type)?, 0));
        let keys = Contents::keys_between(Domain::of(data_type)?, least.zip(greatest), false, true);
        Some(Contents { keys, has_nulls: true })
    }
}
