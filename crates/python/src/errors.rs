//! pagelift's errors as Python's own exceptions, with the same messages.

use std::io;

use pagelift::Error;
use pyo3::PyErr;
use pyo3::exceptions::{PyMemoryError, PyNotImplementedError, PyRuntimeError, PyValueError};

pyo3::import_exception!(io, UnsupportedOperation);

/// The remedies that messages name for Rust and the program, and the same in Python.
const KEYWORDS: [(&str, &str); 10] = [
    ("; write smaller batches", "; write smaller tables, or raise `scratch=`"),
    ("`--int96-unit` or `ReadBuilder::int96_unit`", "`int96_unit=`"),
    ("`--checksums off` or `Checksums::Off`", "`checksums=\"off\"`"),
    ("`--keys` or `ReadBuilder::decryption`", "`decryption=`"),
    ("works for the whole read", "works for the whole read, and `scratch=` sets it"),
    ("`--schema` or `ReadBuilder::read_schema`", "`schema=`"),
    ("`ReadBuilder::storage_options`", "`storage_options=`"),
    (
        "this store has no storage option",
        "for what storage_options= cannot say, give a `filesystem=`: there is no option",
    ),
    ("https, http or file", "https, http or file, or else a `filesystem=` that knows it"),
    (
        "name its current files one by one, as that format's own library lists them",
        "read a Delta table by its own folder, and an Iceberg table as pyiceberg's `Table`",
    ),
];

pub fn exception(error: impl Into<Error>) -> PyErr {
    let error = error.into();
    let message =
        KEYWORDS.iter().fold(error.to_string(), |text, (rust, python)| text.replace(rust, python));
    match error {
        Error::Io { cause, .. } if cause.kind() == io::ErrorKind::Unsupported => {
            UnsupportedOperation::new_err(message)
        }
        Error::Io { cause, .. } => io::Error::new(cause.kind(), message).into(),
        Error::OutOfMemory { .. } | Error::BudgetTooSmall { .. } => PyMemoryError::new_err(message),
        Error::Unsupported { .. } => PyNotImplementedError::new_err(message),
        Error::Unavailable { .. } | Error::Device(_) | Error::Cancelled | Error::Internal(_) => {
            PyRuntimeError::new_err(message)
        }
        _ => PyValueError::new_err(message),
    }
}
