//! The files of a read, from `_files.Input`.

use std::path::PathBuf;
use std::sync::Arc;
use std::thread;

use arrow::array::{AsArray, UInt64Array};
use pagelift::Input;
use pagelift::roaring::{RoaringBitmap, RoaringTreemap};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::capsules::import_array;
use crate::storage::{Callee, PythonFile, host_bytes};

/// The first two bytes of a Roaring bitmap of 32 bits. One of 64 starts with a small count.
const ROARING_COOKIES: [[u8; 2]; 2] = [12346u16.to_le_bytes(), 12347u16.to_le_bytes()];

/// Making a bitmap of so many positions takes longer than starting a thread.
const POSITIONS_PER_THREAD: usize = 1 << 15;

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

    /// The input, and the positions that have yet to be deleted from it.
    fn input(&self) -> PyResult<(Input, Vec<UInt64Array>)> {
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
        let mut positions = Vec::new();
        for rows in &self.deleted {
            if let Ok(bytes) = rows.cast::<PyBytes>() {
                input = input.deletion_vector(bitmap(bytes.as_bytes())?);
            } else {
                let array = import_array(rows)?.as_primitive_opt().cloned();
                positions.push(
                    array.ok_or_else(|| PyTypeError::new_err("positions are unsigned integers"))?,
                );
            }
        }
        Ok((input, positions))
    }
}

/// A read cannot start before its bitmaps are made, so several threads share many positions.
pub fn inputs_of(sources: &[Described<'_>]) -> PyResult<Vec<Input>> {
    let mut files = sources.iter().map(Described::input).collect::<PyResult<Vec<_>>>()?;
    // The arrays are only borrowed here, since releasing one may need the GIL.
    let delete = |files: &mut [(Input, Vec<UInt64Array>)]| {
        for (input, arrays) in files {
            for positions in arrays {
                *input = input.clone().deleted_rows(positions.values().iter().copied());
            }
        }
    };
    let positions: usize = files.iter().flat_map(|(_, arrays)| arrays).map(UInt64Array::len).sum();
    if positions < 2 * POSITIONS_PER_THREAD {
        delete(&mut files);
    } else {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let share = files.len().div_ceil(cores.min(positions / POSITIONS_PER_THREAD));
        thread::scope(|scope| {
            for own in files.chunks_mut(share) {
                scope.spawn(move || delete(own));
            }
        });
    }
    Ok(files.into_iter().map(|(input, _)| input).collect())
}

fn bitmap(mut rest: &[u8]) -> PyResult<RoaringTreemap> {
    let parsed = if ROARING_COOKIES.iter().any(|cookie| rest.starts_with(cookie)) {
        RoaringBitmap::deserialize_from(&mut rest)
            .map(|low| RoaringTreemap::from_bitmaps([(0, low)]))
    } else {
        RoaringTreemap::deserialize_from(&mut rest)
    };
    parsed.ok().filter(|_| rest.is_empty()).ok_or_else(|| {
        PyValueError::new_err(
            "deleted_rows has bytes that are no Roaring bitmap in its portable format",
        )
    })
}
