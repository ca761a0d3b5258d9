//! The index columns that pandas names in a schema's metadata.

use arrow::datatypes::Schema;
use serde_json::Value;

/// Those that the schema itself lacks. A range index has no column, and is described by an object.
pub fn missing_index_columns(schema: &Schema) -> Vec<String> {
    let described = schema.metadata().get("pandas").map(|text| serde_json::from_str::<Value>(text));
    let Some(Ok(described)) = described else { return Vec::new() };
    let names = described["index_columns"].as_array().into_iter().flatten();
    let names = names.filter_map(Value::as_str);
    names.filter(|name| schema.column_with_name(name).is_none()).map(String::from).collect()
}
