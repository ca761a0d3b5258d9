//! Parquet marks a field as null wherever a struct around it is, also if it cannot be null itself.

use arrow::array::{ArrayData, new_null_array};
use arrow::datatypes::DataType;

use super::DeviceArray;
use super::place;
use crate::error::Result;
use crate::schema::tree;
use pagelift_device::Stream;

/// Takes the bitmaps from all such fields below `array`, whose rows then hold zeros there. `stream`
/// is `None` on the CPU device.
pub fn drop_masked_nulls(array: &mut DeviceArray, stream: Option<&Stream>) -> Result<()> {
    for (child, field) in array.children.iter_mut().zip(tree::children(&array.data_type)) {
        if !field.is_nullable() && child.validity.take().is_some() {
            child.null_count = 0;
            // A key of zero needs an entry.
            if let (DataType::Dictionary(_, values), [entries]) =
                (&child.data_type, &mut child.children[..])
                && entries.is_empty()
            {
                let zero: ArrayData =
                    new_null_array(values, 1).to_data().into_builder().nulls(None).build()?;
                *entries = place(&zero, stream)?;
            }
        }
        drop_masked_nulls(child, stream)?;
    }
    Ok(())
}
