//! Deals the rows of a batch to Hive partitions. Only the keys go to the host.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanBufferBuilder};
use arrow::datatypes::{DataType, Schema, SchemaRef};
use arrow::row::{RowConverter, SortField};
use arrow::util::display::array_value_to_string;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::array::{DeviceArray, DeviceBatch};
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::io::HIVE_NULL;
use crate::schema::{StringLayout, value_type};
use crate::select::{COLUMN_BYTES, gather_rows, select_on_host};

/// Readers pass over a folder whose name starts with a dot, so a key has its dots escaped too.
const ESCAPED_IN_KEYS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
const ESCAPED_IN_VALUES: &AsciiSet = &ESCAPED_IN_KEYS.remove(b'.');

/// Some rows of a batch of the stored columns, and the subfolder that they go to.
pub type Dealt = (String, Arc<DeviceBatch>, Range<u64>);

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

    pub fn deal(&self, engine: &Engine, batch: &DeviceBatch) -> Result<Vec<Dealt>> {
        let columns = self.stored.iter().map(|&place| batch.columns[place].clone()).collect();
        let stored =
            Arc::new(DeviceBatch { schema: self.stored_schema.clone(), columns, ..*batch });
        if self.keys.is_empty() {
            return Ok(vec![(String::new(), stored, 0..batch.num_rows as u64)]);
        }
        let keys: Vec<ArrayRef> =
            self.keys.iter().map(|&place| batch.columns[place].to_host()).collect::<Result<_>>()?;
        let converter = RowConverter::new(
            keys.iter().map(|key| SortField::new(key.data_type().clone())).collect(),
        )?;
        let (encoded, mut places, mut partitions) =
            (converter.convert_columns(&keys)?, HashMap::new(), Vec::<Vec<usize>>::new());
        for (row, key) in encoded.iter().enumerate() {
            let place = *places.entry(key).or_insert(partitions.len());
            partitions.extend((place == partitions.len()).then(Vec::new));
            partitions[place].push(row);
        }
        let deal = |rows: Vec<usize>| {
            let (subfolder, hull) =
                (self.subfolder(&batch.schema, &keys, rows[0])?, rows[0]..rows[rows.len() - 1] + 1);
            if hull.len() == rows.len() {
                return Ok((subfolder, stored.clone(), hull.start as u64..hull.end as u64));
            }
            let gathered = DeviceBatch {
                schema: stored.schema.clone(),
                columns: gather(engine, &stored, &rows)?,
                num_rows: rows.len(),
            };
            Ok((subfolder, Arc::new(gathered), 0..rows.len() as u64))
        };
        partitions.into_iter().map(deal).collect()
    }

    fn subfolder(&self, schema: &Schema, keys: &[ArrayRef], row: usize) -> Result<String> {
        let folder = |(&place, key): (&usize, &ArrayRef)| {
            let text = array_value_to_string(key, row)?;
            let value = match utf8_percent_encode(&text, ESCAPED_IN_VALUES).to_string() {
                _ if key.slice(row, 1).logical_null_count() > 0 => HIVE_NULL.into(),
                value if value == HIVE_NULL => value.replacen('_', "%5F", 1),
                value => value,
            };
            Ok(format!(
                "{}={value}/",
                utf8_percent_encode(schema.field(place).name(), ESCAPED_IN_KEYS)
            ))
        };
        self.keys.iter().zip(keys).map(folder).collect()
    }
}

fn gather(engine: &Engine, batch: &DeviceBatch, rows: &[usize]) -> Result<Vec<DeviceArray>> {
    let mut mask = BooleanBufferBuilder::new(batch.num_rows);
    mask.resize(batch.num_rows);
    for &row in rows {
        mask.set_bit(row, true);
    }
    let mask = mask.finish();
    let Some((budget, _)) = engine.scratch_limits() else {
        return batch.columns.iter().map(|column| select_on_host(column, &mask)).collect();
    };
    let bytes = batch.num_rows as u64 + (batch.columns.len() as u64 + 4) * COLUMN_BYTES;
    // SAFETY: the writer has checked the batch's device, and a gather's results are output memory.
    let gathered =
        unsafe { engine.with_scratch(bytes, |stream, _| gather_rows(batch, &mask, stream)) };
    gathered.map_err(|error| match error {
        Error::OutOfRoom => Error::InvalidArgument(format!(
            "a scratch budget of {budget} bytes is too small to partition a batch of {} rows; write smaller batches",
            batch.num_rows
        )),
        other => other,
    })
}
