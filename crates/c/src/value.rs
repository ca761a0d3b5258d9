//! `PageliftValue`: a constant, a bound or a default.

use std::ffi::{c_char, c_int};
use std::sync::Arc;

use pagelift::Error;
use pagelift::arrow::array::{ArrayRef, StringArray, make_array};
use pagelift::arrow::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi};

use crate::boundary::{free, give, optional_text, required};

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pagelift_value_from_text(
    text: *const c_char,
    out: *mut Box<ArrayRef>,
) -> c_int {
    let new = || {
        let text = unsafe { optional_text(text) }?;
        Ok(Box::new(Arc::new(StringArray::from(vec![text])) as ArrayRef))
    };
    unsafe { give(out, new) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pagelift_value_from_array(
    schema: Option<&FFI_ArrowSchema>,
    array: Option<&mut FFI_ArrowArray>,
    out: *mut Box<ArrayRef>,
) -> c_int {
    let array = array.map(|array| std::mem::replace(array, FFI_ArrowArray::empty()));
    let new = || {
        let (schema, array) = (live(schema)?, required("array", array)?);
        if array.is_released() || array.len() != 1 {
            let reason = "a value is an array of one row, which has not been released";
            return Err(Error::InvalidArgument(reason.into()));
        }
        let data = unsafe { from_ffi(array, schema) }?;
        data.validate_full()?;
        Ok(Box::new(make_array(data)))
    };
    unsafe { give(out, new) }
}

#[unsafe(no_mangle)]
pub extern "C" fn pagelift_value_free(value: Option<Box<ArrayRef>>) {
    free(value);
}

/// The members of a schema that has been released point to freed memory.
pub(crate) fn live(schema: Option<&FFI_ArrowSchema>) -> pagelift::Result<&FFI_ArrowSchema> {
    let schema = required("schema", schema)?;
    if schema.release().is_none() {
        let reason = "the schema's release is NULL, which means that it has been released";
        return Err(Error::InvalidArgument(reason.into()));
    }
    Ok(schema)
}
