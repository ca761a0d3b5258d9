//! `PageliftInput`: a file, and what the caller knows of it.

use std::ffi::{c_char, c_int};
use std::sync::Arc;

use pagelift::arrow::array::ArrayRef;
use pagelift::roaring::RoaringTreemap;
use pagelift::{Error, Input};

use crate::boundary::{array, change, free, give, path, required, text};
use crate::callbacks::{Source, SourceTable};

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pagelift_input_from_path(
    file: *const c_char,
    out: *mut Box<Input>,
) -> c_int {
    unsafe { give(out, || Ok(Box::new(Input::file(path("path", file)?)))) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pagelift_input_from_source(
    name: *const c_char,
    source: Option<&SourceTable>,
    out: *mut Box<Input>,
) -> c_int {
    let source = required("source", source).and_then(|table| unsafe { Source::new(table) });
    unsafe { give(out, || Ok(Box::new(Input::source(path("name", name)?, Arc::new(source?))))) }
}

#[unsafe(no_mangle)]
pub extern "C" fn pagelift_input_free(input: Option<Box<Input>>) {
    free(input);
}

#[unsafe(no_mangle)]
pub extern "C" fn pagelift_input_size(input: Option<&mut Input>, bytes: u64) -> c_int {
    change(input, |input| Ok(input.size(bytes)))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pagelift_input_row_groups(
    input: Option<&mut Input>,
    indices: *const u64,
    count: u64,
) -> c_int {
    change(input, |input| {
        let indices = unsafe { array("indices", indices, count) }?;
        Ok(input.row_groups(indices.iter().map(|&index| index as usize)))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn pagelift_input_byte_range(
    input: Option<&mut Input>,
    start: u64,
    end: u64,
) -> c_int {
    change(input, |input| {
        if end < start {
            return Err(Error::InvalidArgument(format!(
                "the byte range starts at {start} and ends at {end}; give its end, not its length"
            )));
        }
        Ok(input.byte_range(start..end))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pagelift_input_constant(
    input: Option<&mut Input>,
    column: *const c_char,
    value: Option<&ArrayRef>,
) -> c_int {
    change(input, |input| {
        Ok(input.constant(unsafe { text("column", column) }?, required("value", value)?))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pagelift_input_bounds(
    input: Option<&mut Input>,
    column: *const c_char,
    least: Option<&ArrayRef>,
    greatest: Option<&ArrayRef>,
) -> c_int {
    change(input, |input| {
        let column = unsafe { text("column", column) }?;
        Ok(input.bounds(column, required("least", least)?, required("greatest", greatest)?))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pagelift_input_deleted_rows(
    input: Option<&mut Input>,
    rows: *const u64,
    count: u64,
) -> c_int {
    change(input, |input| {
        Ok(input.deleted_rows(unsafe { array("rows", rows, count) }?.iter().copied()))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pagelift_input_deletion_vector(
    input: Option<&mut Input>,
    bitmap: *const u8,
    bytes: u64,
) -> c_int {
    change(input, |input| {
        let mut rest = unsafe { array("bitmap", bitmap, bytes) }?;
        match RoaringTreemap::deserialize_from(&mut rest) {
            Ok(rows) if rest.is_empty() => Ok(input.deletion_vector(rows)),
            _ => Err(Error::InvalidArgument(
                "the deletion vector is not a Roaring bitmap in the portable 64-bit format; \
                 leave out a table format's length, magic number and checksum"
                    .into(),
            )),
        }
    })
}
