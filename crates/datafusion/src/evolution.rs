//! Has the device give a file's columns the table's types, so that it can filter by them.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, FieldRef, Schema};
use datafusion::physical_expr::utils::collect_columns;

use crate::filter::{Filters, is_lossless};

/// Whether a filter on a stored column means what it does on the table's.
pub fn is_alike(stored: &DataType, wanted: &DataType) -> bool {
    is_lossless(stored, wanted) && is_lossless(wanted, stored)
}

/// Whether pagelift's cast is DataFusion's, which would round or truncate where pagelift refuses.
fn widens(from: &DataType, to: &DataType) -> bool {
    use DataType as T;
    match (from, to) {
        (T::Null, _) | (T::Float16, T::Float32) | (T::Float16 | T::Float32, T::Float64) => true,
        (T::Timestamp(from, zone), T::Timestamp(to, other)) => {
            from < to && zone.is_some() == other.is_some()
        }
        (T::Date32, T::Date64 | T::Timestamp(_, None)) => true,
        (_, T::Float32 | T::Float64) => {
            from.is_integer() && from.primitive_width() < to.primitive_width()
        }
        (_, T::Decimal128(..)) if from.is_integer() => {
            let digits = [3, 5, 10, 20][from.primitive_width().unwrap_or(1).ilog2() as usize];
            is_lossless(&T::Decimal128(digits, 0), to)
        }
        _ => is_lossless(from, to),
    }
}

/// The file's schema, with the table's field for each filtered column that the file lacks or has
/// narrower. `None` if there is none such.
pub fn read_schema(stored: &Schema, table: &Schema, filters: &Filters) -> Option<Schema> {
    let tested: HashSet<_> =
        filters.all().flat_map(collect_columns).map(|own| own.name().to_owned()).collect();
    let (mut fields, mut has_evolved) = (stored.fields().to_vec(), false);
    let is_tested =
        |field: &&FieldRef| tested.contains(field.name()) && !field.data_type().is_nested();
    for wanted in table.fields().iter().filter(is_tested) {
        let (to, nullable) = (wanted.data_type(), Arc::new((**wanted).clone().with_nullable(true)));
        match stored.fields().find(wanted.name()) {
            None => fields.push(nullable),
            Some((place, own)) if !is_alike(own.data_type(), to) && widens(own.data_type(), to) => {
                fields[place] = nullable;
            }
            Some(_) => continue,
        }
        has_evolved = true;
    }
    has_evolved.then(|| Schema::new(fields))
}
