//! INT96 timestamps have no unit of their own, so a read may choose one.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Fields, Schema, TimeUnit};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::Type as Physical;

/// The same footer, with every INT96 column in `unit`.
pub fn with_int96_unit(
    footer: &ArrowReaderMetadata,
    unit: TimeUnit,
) -> parquet::errors::Result<ArrowReaderMetadata> {
    let mut leaves = footer.parquet_schema().columns().iter().map(|column| column.physical_type());
    let fields: Fields = footer
        .schema()
        .fields()
        .iter()
        .map(|field| retype_field(field, unit, &mut leaves))
        .collect();
    let schema = Schema::new_with_metadata(fields, footer.schema().metadata().clone());
    ArrowReaderMetadata::try_new(
        footer.metadata().clone(),
        ArrowReaderOptions::new().with_schema(Arc::new(schema)),
    )
}

fn retype_field(
    field: &FieldRef,
    unit: TimeUnit,
    leaves: &mut dyn Iterator<Item = Physical>,
) -> FieldRef {
    Arc::new(field.as_ref().clone().with_data_type(retype(field.data_type(), unit, leaves)))
}

/// Arrow's leaves come in the order of Parquet's.
fn retype(
    data_type: &DataType,
    unit: TimeUnit,
    leaves: &mut dyn Iterator<Item = Physical>,
) -> DataType {
    use DataType as T;
    let mut child = |field| retype_field(field, unit, leaves);
    match data_type {
        T::Struct(fields) => T::Struct(fields.iter().map(child).collect()),
        T::List(item) => T::List(child(item)),
        T::LargeList(item) => T::LargeList(child(item)),
        T::ListView(item) => T::ListView(child(item)),
        T::LargeListView(item) => T::LargeListView(child(item)),
        T::FixedSizeList(item, size) => T::FixedSizeList(child(item), *size),
        T::Map(entries, is_sorted) => T::Map(child(entries), *is_sorted),
        T::Dictionary(keys, values) => {
            T::Dictionary(keys.clone(), Box::new(retype(values, unit, leaves)))
        }
        leaf => match (leaves.next(), leaf) {
            (Some(Physical::INT96), T::Timestamp(_, zone)) => T::Timestamp(unit, zone.clone()),
            _ => leaf.clone(),
        },
    }
}
