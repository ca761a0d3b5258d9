//! Dictionary arrays that the `parquet` crate does not read: those of numbers that are stored as
//! bytes, such as decimals, halves and intervals. It reads their values, and they get keys here.

use std::sync::Arc;

use arrow::array::{ArrayData, make_array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, FieldRef, Fields, Schema};
use arrow::error::ArrowError;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::Type as Physical;

use crate::plan::tree;

pub fn is_refused(stored: Physical, data_type: &DataType) -> bool {
    matches!(stored, Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY)
        && matches!(data_type, DataType::Dictionary(_, values) if values.is_primitive())
}

/// The same footer, with no dictionaries of numbers.
pub fn without_keys(footer: &ArrowReaderMetadata) -> Result<ArrowReaderMetadata, ArrowError> {
    fn plain(field: &FieldRef) -> FieldRef {
        let data_type = match field.data_type() {
            DataType::Dictionary(_, values) if values.is_primitive() => (**values).clone(),
            other => tree::with_children(other, plain),
        };
        tree::retyped(field, data_type)
    }
    let schema = Schema::new(Fields::from_iter(footer.schema().fields().iter().map(plain)));
    let options = ArrowReaderOptions::new().with_schema(Arc::new(schema));
    Ok(ArrowReaderMetadata::try_new(footer.metadata().clone(), options)?)
}

/// Gives an array that was read [`without_keys`] its type.
pub fn add_keys(data: ArrayData, to: &DataType) -> Result<ArrayData, ArrowError> {
    let (data, children) = match (to, data.data_type().primitive_width()) {
        _ if data.data_type() == to => return Ok(data),
        // As bytes, every type has a cast, and floats are told apart as on a card.
        (DataType::Dictionary(keys, values), Some(width)) => {
            let bytes = DataType::FixedSizeBinary(width as i32);
            let keyed = DataType::Dictionary(keys.clone(), Box::new(bytes.clone()));
            let bytes = make_array(data.into_builder().data_type(bytes).build()?);
            let keyed = cast(&bytes, &keyed)?.to_data();
            let entries = keyed.child_data()[0].clone().into_builder().align_buffers(true);
            (keyed, vec![entries.data_type((**values).clone()).build()?])
        }
        _ => {
            let children = data.child_data().iter().zip(tree::children(to));
            let children =
                children.map(|(child, field)| add_keys(child.clone(), field.data_type()));
            (data.clone(), children.collect::<Result<_, _>>()?)
        }
    };
    data.into_builder().data_type(to.clone()).child_data(children).build()
}
