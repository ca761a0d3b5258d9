//! pandas keeps a `RangeIndex` in a schema's metadata, and in no column. It gives those labels to
//! any table that has as many rows, so they must not travel with other rows than the file's own.

use arrow::datatypes::Schema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

const KEY: &str = "pandas";

#[derive(Deserialize)]
struct Indexes {
    /// Each is a column's name, or describes a range.
    index_columns: Vec<Value>,
}

/// The schema without its range. It is `None` if it has none, or only the one that pandas gives to
/// any frame.
pub fn without_range_index(schema: &Schema) -> Option<Schema> {
    let text = schema.metadata().get(KEY)?;
    let is_labelled = |own: &Value| {
        own["kind"] == "range" && !(own["name"].is_null() && own["start"] == 0 && own["step"] == 1)
    };
    serde_json::from_str::<Indexes>(text).ok()?.index_columns.into_iter().find(is_labelled)?;
    let mut described: Map<String, Value> = serde_json::from_str(text).ok()?;
    described.insert("index_columns".into(), json!([]));
    let mut changed = schema.clone();
    changed.metadata.insert(KEY.to_owned(), Value::from(described).to_string());
    Some(changed)
}
