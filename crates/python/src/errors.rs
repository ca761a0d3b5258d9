//! pagelift's errors as Python's own exceptions, with the same messages.

use std::io;

use pagelift::Error;
use pyo3::PyErr;
use pyo3::exceptions::{PyMemoryError, PyNotImplementedError, PyRuntimeError, PyValueError};

pub fn exception(error: impl Into<Error>) -> PyErr {
    let error = error.into();
    let message = error.to_string();
    match error {
        Error::Io { cause, .. } => io::Error::new(cause.kind(), message).into(),
        Error::OutOfMemory { .. } | Error::BudgetTooSmall { .. } => PyMemoryError::new_err(message),
        Error::Unsupported { .. } => PyNotImplementedError::new_err(message),
        Error::Unavailable { .. } | Error::Device(_) | Error::Cancelled | Error::Internal(_) => {
            PyRuntimeError::new_err(message)
        }
        _ => PyValueError::new_err(message),
    }
}
