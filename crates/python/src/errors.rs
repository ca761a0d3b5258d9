//! pagelift's errors as Python's own exceptions, with the same messages.

use std::io;

use pagelift::Error;
use pyo3::PyErr;
use pyo3::exceptions::{PyMemoryError, PyNotImplementedError, PyRuntimeError, PyValueError};

/// The remedies that messages name for Rust and the program, and the same in Python.
const KEYWORDS: [(&str, &str); 4] = [
    ("`--int96-unit` or `ReadBuilder::int96_unit`", "`int96_unit=`"),
    ("`--checksums off` or `Checksums::Off`", "`checksums=\"off\"`"),
    ("`--keys` or `ReadBuilder::decryption`", "`decryption=`"),
    ("works for the whole read", "works for the whole read, and `scratch=` sets it"),
];

pub fn exception(error: impl Into<Error>) -> PyErr {
    let error = error.into();
    let message =
        KEYWORDS.iter().fold(error.to_string(), |text, (rust, python)| text.replace(rust, python));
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
