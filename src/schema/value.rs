//! The values and the schema that a caller gives to a read. A split holds each as an Arrow IPC
//! stream in Base64.

use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, Datum, RecordBatch, make_array, new_null_array};
use arrow::buffer::MutableBuffer;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, SchemaRef};
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::types::{StringLayout, value_type};
use crate::abi::cast::NumberCast;
use crate::error::catch_panic;

/// Arrow's cast, which fails where it would otherwise give a null.
pub fn strict_cast(array: &dyn Array, to: &DataType) -> Result<ArrayRef, ArrowError> {
    cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })
}

/// Casts numbers or times in host memory. The error is the first row whose value does not fit.
pub fn cast_on_host(from: &ArrayData, cast: NumberCast) -> Result<MutableBuffer, usize> {
    let [from_bytes, to_bytes] = [cast.from.bytes, cast.to.bytes].map(|bytes| bytes as usize);
    let (mut to, apply) = (MutableBuffer::from_len_zeroed(from.len() * to_bytes), cast.on_host());
    let values = from.buffers()[0][from.offset() * from_bytes..].chunks_exact(from_bytes);
    let mut pairs = values.zip(to.chunks_exact_mut(to_bytes)).enumerate();
    let misfit = pairs.position(|(row, (value, to))| from.is_valid(row) && !apply(value, to));
    misfit.map_or(Ok(to), Err)
}

/// A constant or a default: an array that should have one row.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Value(pub ArrayRef);

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        *self.0 == *other.0
    }
}

impl Value {
    pub fn new(datum: impl Datum) -> Self {
        Self(make_array(datum.get().0.to_data()))
    }

    /// The same value as a column of this type holds it, without a dictionary. Text is parsed.
    /// `None` if there is no such value.
    pub fn cast(&self, to: &DataType) -> Option<ArrayRef> {
        let (from, to) = (value_type(self.0.data_type()), value_type(to));
        let value = strict_cast(&self.0, from).ok().filter(|value| value.len() == 1)?;
        if value.logical_null_count() > 0 {
            return Some(new_null_array(to, 1));
        }
        if let Some(cast) = NumberCast::between(from, to) {
            let bytes = cast_on_host(&value.to_data(), cast).ok()?;
            let data = ArrayData::builder(to.clone()).len(1).add_buffer(bytes.into());
            return data.build().ok().map(make_array);
        }
        let cast = strict_cast(&value, to).ok().filter(|cast| cast.logical_null_count() == 0)?;
        // Arrow rounds and truncates in some casts, which the way back shows.
        let keeps_value = || strict_cast(&cast, from).is_ok_and(|back| *back == *value);
        (StringLayout::of(from).is_some() || keeps_value()).then_some(cast)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct ReadSchema(pub SchemaRef);

/// The text is empty for a type that IPC cannot hold, and then does not decode.
fn encode(batch: Result<RecordBatch, ArrowError>) -> String {
    let write = |batch: RecordBatch| {
        let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
        writer.write(&batch)?;
        writer.into_inner()
    };
    BASE64_STANDARD.encode(batch.and_then(write).unwrap_or_default())
}

fn decode(text: &str) -> Result<RecordBatch, String> {
    let bytes = BASE64_STANDARD.decode(text).map_err(|error| error.to_string())?;
    let batch = catch_panic(|| StreamReader::try_new(&bytes[..], None)?.next().transpose())?;
    batch.map_err(|error| error.to_string())?.ok_or_else(|| "there is no record batch".into())
}

impl From<Value> for String {
    fn from(value: Value) -> Self {
        encode(RecordBatch::try_from_iter([("", value.0)]))
    }
}

impl TryFrom<String> for Value {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        decode(&text)?
            .columns()
            .first()
            .cloned()
            .map(Self)
            .ok_or_else(|| "there is no value".into())
    }
}

impl From<ReadSchema> for String {
    fn from(schema: ReadSchema) -> Self {
        encode(Ok(RecordBatch::new_empty(schema.0)))
    }
}

impl TryFrom<String> for ReadSchema {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        decode(&text).map(|batch| Self(Arc::clone(batch.schema_ref())))
    }
}
