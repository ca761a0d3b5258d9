//! Deals the rows of a batch to Hive partitions. Only the keys go to the host.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, make_array};
use arrow::datatypes::{DataType, Schema, SchemaRef};
use arrow::row::{RowConverter, SortField};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rayon::prelude::*;

use super::scatter::{Rows, scatter};
use crate::array::{DeviceBatch, download_all};
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::io::HIVE_NULL;
use crate::schema::{StringLayout, strict_cast, value_type};

const ESCAPED_IN_VALUES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
/// Readers compare a folder's value as text, so times are spelled as SQL does, and sort as text.
const VALUE_FORMAT: FormatOptions = FormatOptions::new()
    .with_datetime_format(Some("%F"))
    .with_timestamp_format(Some("%F %T%.f"))
    .with_timestamp_tz_format(Some("%F %T%.f%:z"));
/// The rows whose keys one thread compares.
const BLOCK_ROWS: usize = 1 << 14;

#[derive(Debug)]
pub struct Partitioner {
    keys: Vec<usize>,
    stored: Vec<usize>,
    /// The columns that are no keys.
    pub stored_schema: SchemaRef,
}

impl Partitioner {
    pub fn new(schema: &Schema, names: &[String]) -> Result<Self> {
        let key = |name: &String| {
            let unknown =
                || Error::unknown_column("the written schema".as_ref(), name, schema.fields());
            let (place, field) = schema.column_with_name(name).ok_or_else(unknown)?;
            let values = value_type(field.data_type());
            let is_bytes = StringLayout::of(values).is_some()
                || matches!(values, DataType::FixedSizeBinary(_));
            if name.is_empty() {
                return Err(Error::InvalidArgument("a partition key needs a name".into()));
            }
            if values.is_nested() || (is_bytes && !values.is_string()) {
                return Err(Error::InvalidArgument(format!(
                    "column {name:?} is {values}, which cannot name a folder"
                )));
            }
            Ok(place)
        };
        let keys: Vec<_> = names.iter().map(key).collect::<Result<_>>()?;
        let stored =
            Vec::from_iter((0..schema.fields().len()).filter(|place| !keys.contains(place)));
        Ok(Self { stored_schema: Arc::new(schema.project(&stored)?), keys, stored })
    }

    pub fn has_keys(&self) -> bool {
        !self.keys.is_empty()
    }

    /// Returns each subfolder that gets rows, with those.
    pub fn deal(&self, engine: &Engine, batch: &DeviceBatch) -> Result<Vec<(String, Rows)>> {
        let columns = self.stored.iter().map(|&place| batch.columns[place].clone()).collect();
        let stored =
            Arc::new(DeviceBatch { schema: self.stored_schema.clone(), columns, ..*batch });
        if self.keys.is_empty() {
            return Ok(vec![(String::new(), (stored, 0..batch.num_rows as u64))]);
        }
        let keys = Vec::from_iter(self.keys.iter().map(|&place| batch.columns[place].clone()));
        let keys = download_all(&keys, engine.new_stream()?.as_deref().zip(engine.host_pool()))?;
        let keys = Vec::from_iter(keys.into_iter().map(make_array));
        let (labels, first_rows) = engine.threads().install(|| label_rows(&keys))?;
        let dealt = scatter(engine, stored, labels, first_rows.len())?;
        let named = |(label, rows): (usize, Rows)| {
            Ok((self.subfolder(&batch.schema, &keys, first_rows[label])?, rows))
        };
        dealt.into_iter().map(named).collect()
    }

    fn subfolder(&self, schema: &Schema, keys: &[ArrayRef], row: usize) -> Result<String> {
        let folder = |(&place, key): (&usize, &ArrayRef)| {
            let name = escaped_name(schema.field(place).name());
            Ok(format!("{name}={}/", escaped_value(&key.slice(row, 1))?))
        };
        self.keys.iter().zip(keys).map(folder).collect()
    }
}

/// DuckDB and Polars do not decode a key's name, so as little as possible of it is escaped. Readers
/// pass over a folder whose name starts with a dot or an underscore.
fn escaped_name(name: &str) -> String {
    let escape = |(place, own): (usize, char)| {
        let is_hiding = place == 0 && matches!(own, '.' | '_');
        if is_hiding || own.is_ascii_control() || "%/=?\\".contains(own) {
            format!("%{:02X}", u32::from(own))
        } else {
            own.into()
        }
    };
    name.char_indices().map(escape).collect()
}

/// The one row of an array, as a folder's name has it.
fn escaped_value(key: &dyn Array) -> Result<String> {
    if key.logical_null_count() > 0 {
        return Ok(HIVE_NULL.into());
    }
    let values = strict_cast(key, value_type(key.data_type()))?;
    let shown = match values.data_type() {
        DataType::Timestamp(unit, Some(_)) => DataType::Timestamp(*unit, Some("+00:00".into())),
        DataType::Duration(_) => DataType::Int64,
        other => other.clone(),
    };
    let shown = strict_cast(&values, &shown)?;
    let text = ArrayFormatter::try_new(&shown, &VALUE_FORMAT)?.value(0).try_to_string()?;
    let escaped = utf8_percent_encode(&text, ESCAPED_IN_VALUES).to_string();
    Ok(if escaped == HIVE_NULL { escaped.replacen('_', "%5F", 1) } else { escaped })
}

/// Numbers keys as they first appear. Returns the number of each, and where each number appears first.
fn number<K: Hash + Eq>(keys: impl Iterator<Item = K>) -> (Vec<usize>, Vec<usize>) {
    let (mut numbers, mut firsts) = (HashMap::new(), Vec::new());
    let number_of = |(place, key)| {
        *numbers.entry(key).or_insert_with(|| {
            firsts.push(place);
            firsts.len() - 1
        })
    };
    (keys.enumerate().map(number_of).collect(), firsts)
}

/// The same for the rows of these columns. Blocks of rows are numbered in parallel, and then their
/// distinct keys together.
fn label_rows(keys: &[ArrayRef]) -> Result<(Vec<usize>, Vec<usize>)> {
    let converter = RowConverter::new(
        keys.iter().map(|key| SortField::new(key.data_type().clone())).collect(),
    )?;
    let block = |start: usize| {
        let rows = BLOCK_ROWS.min(keys[0].len() - start);
        let encoded = converter
            .convert_columns(&Vec::from_iter(keys.iter().map(|key| key.slice(start, rows))))?;
        let (labels, firsts) = number(encoded.iter());
        let distinct =
            Vec::from_iter(firsts.into_iter().map(|row| (start + row, encoded.row(row).owned())));
        Ok((labels, distinct))
    };
    let blocks: Vec<_> =
        (0..keys[0].len()).into_par_iter().step_by(BLOCK_ROWS).map(block).collect::<Result<_>>()?;
    let distinct = Vec::from_iter(blocks.iter().flat_map(|(_, distinct)| distinct));
    let (numbers, firsts) = number(distinct.iter().map(|(_, key)| key));
    let (mut rest, mut all) = (&numbers[..], Vec::with_capacity(keys[0].len()));
    for (labels, distinct) in &blocks {
        let own = rest.split_off(..distinct.len()).expect("each has been numbered");
        all.extend(labels.iter().map(|&label| own[label]));
    }
    Ok((all, firsts.into_iter().map(|first| distinct[first].0).collect()))
}
