//! The files of a read, from `_files.Input`.

use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::UInt64Type;
use pagelift::Input;
use pagelift::roaring::{RoaringBitmap, RoaringTreemap};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::capsules::import_array;
use crate::storage::{Callee, PythonFile, host_bytes};

/// The first two bytes of a Roaring bitmap of 32 bits. One of 64 starts with a small count.
const ROARING_COOKIES: [[u8; 2]; 2] = [12346u16.to_le_bytes(), 12347u16.to_le_bytes()];

#[derive(FromPyObject)]
pub struct Described<'py> {
    /// A path, a `pyarrow.Buffer` or a `FileObject`.
    source: Bound<'py, PyAny>,
    size: Option<u64>,
    constants: Vec<(String, Bound<'py, PyAny>)>,
    bounds: Vec<(String, Bound<'py, PyAny>, Bound<'py, PyAny>)>,
    /// Each is a Roaring bitmap's bytes, or an array of positions.
    deleted: Vec<Bound<'py, PyAny>>,
}

impl Described<'_> {
    pub fn is_file_object(&self) -> bool {
        self.source.extract::<PathBuf>().is_err() && matches!(host_bytes(&self.source), Ok(None))
    }

    pub fn input(&self) -> PyResult<Input> {
        let mut input = if let Ok(path) = self.source.extract::<PathBuf>() {
            Input::file(path)
        } else if let Some(bytes) = host_bytes(&self.source)? {
            Input::bytes("<bytes>", bytes)
        } else {
            let (callee, size) =
                (Callee::new(&self.source), self.source.getattr("size")?.extract()?);
            let file = PythonFile { callee, path: None, size, version: None };
            Input::source(self.source.getattr("name")?.extract::<PathBuf>()?, Arc::new(file))
        };
        if let Some(size) = self.size {
            input = input.size(size);
        }
        for (name, value) in &self.constants {
            input = input.constant(name, import_array(value)?);
        }
        for (name, least, greatest) in &self.bounds {
            input = input.bounds(name, import_array(least)?, import_array(greatest)?);
        }
        self.deleted.iter().try_fold(input, without)
    }
}

fn without(input: Input, rows: &Bound<'_, PyAny>) -> PyResult<Input> {
    let Ok(bytes) = rows.cast::<PyBytes>() else {
        let array = import_array(rows)?;
        let positions = array
            .as_primitive_opt::<UInt64Type>()
            .ok_or_else(|| PyTypeError::new_err("positions are unsigned integers"))?;
        return Ok(input.deleted_rows(positions.values().iter().copied()));
    };
    let mut rest = bytes.as_bytes();
    let parsed = if ROARING_COOKIES.iter().any(|cookie| rest.starts_with(cookie)) {
        RoaringBitmap::deserialize_from(&mut rest)
            .map(|low| RoaringTreemap::from_bitmaps([(0, low)]))
    } else {
        RoaringTreemap::deserialize_from(&mut rest)
    };
    let bitmap = parsed.ok().filter(|_| rest.is_empty()).ok_or_else(|| {
        PyValueError::new_err(
            "deleted_rows has bytes that are no Roaring bitmap in its portable format",
        )
    })?;
    Ok(input.deletion_vector(bitmap))
}
