//! The pieces that `pagelift._filters` makes a filter from.

use arrow::array::Array;
use arrow::ipc::root_as_footer;
use pagelift::{Literal, Operand};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::capsules::import_array;
use crate::errors::exception;

#[pyclass(frozen, from_py_object, module = "pagelift._native")]
#[derive(Clone)]
pub struct Filter(pub pagelift::Filter);

fn literals(values: &Bound<'_, PyAny>) -> PyResult<Vec<Literal>> {
    let values = import_array(values)?;
    (0..values.len()).map(|row| Literal::from_array(&values, row).map_err(exception)).collect()
}

fn compare(column: &str, operator: &str, other: Operand) -> PyResult<Filter> {
    let column = pagelift::Filter::column(column);
    Ok(Filter(match operator {
        "=" | "==" => column.eq(other),
        "!=" => column.ne(other),
        "<" => column.lt(other),
        "<=" => column.le(other),
        ">" => column.gt(other),
        ">=" => column.ge(other),
        _ => {
            return Err(PyValueError::new_err(format!(
                "unknown operator {operator:?}; expected =, ==, !=, <, <=, >, >=, in or not in"
            )));
        }
    }))
}

#[pymethods]
impl Filter {
    #[staticmethod]
    fn parse(text: &str) -> PyResult<Self> {
        text.parse().map(Self).map_err(exception)
    }

    /// `value` is an Arrow array of one element. As in pyarrow, a narrower float column is widened
    /// to be compared with it.
    #[staticmethod]
    fn compare(column: &str, operator: &str, value: &Bound<'_, PyAny>) -> PyResult<Self> {
        compare(
            column,
            operator,
            literals(value)?.pop().unwrap_or(Literal::NULL).unrounded().into(),
        )
    }

    #[staticmethod]
    fn compare_columns(left: &str, operator: &str, right: &str) -> PyResult<Self> {
        compare(left, operator, pagelift::Filter::column(right).into())
    }

    /// `function` is the name of one of pyarrow's.
    #[staticmethod]
    #[pyo3(name = "match")]
    fn matching(column: &str, function: &str, pattern: &[u8]) -> PyResult<Self> {
        let column = pagelift::Filter::column(column);
        Ok(Self(match function {
            "starts_with" => column.starts_with(pattern),
            "ends_with" => column.ends_with(pattern),
            "match_substring" => column.contains(pattern),
            _ => column.like(&String::from_utf8_lossy(pattern)).map_err(exception)?,
        }))
    }

    #[staticmethod]
    fn is_nan(column: &str) -> Self {
        Self(pagelift::Filter::column(column).is_nan())
    }

    #[staticmethod]
    fn constant(value: Option<bool>) -> Self {
        Self(pagelift::Filter::constant(value))
    }

    /// The schema's metadata in an IPC file, in order. pyarrow shows only one entry for each key.
    #[staticmethod]
    fn metadata_entries(file: &[u8]) -> PyResult<Vec<(&str, &str)>> {
        let entries = || {
            let (rest, [a, b, c, d, ..]) = file.split_last_chunk::<10>()?;
            let start = rest.len().checked_sub(u32::from_le_bytes([*a, *b, *c, *d]) as usize)?;
            let entries = root_as_footer(&rest[start..]).ok()?.schema()?.custom_metadata()?;
            entries.iter().map(|entry| entry.key().zip(entry.value())).collect::<Option<Vec<_>>>()
        };
        entries().ok_or_else(|| {
            PyValueError::new_err("this pyarrow pickles its expressions in an unknown way")
        })
    }

    #[getter]
    fn columns(&self) -> Vec<&str> {
        self.0.columns()
    }

    #[staticmethod]
    fn is_in(column: &str, values: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self(pagelift::Filter::column(column).is_in(literals(values)?)))
    }

    #[staticmethod]
    fn is_null(column: &str) -> Self {
        Self(pagelift::Filter::column(column).is_null())
    }

    #[staticmethod]
    fn all(filters: Vec<Self>) -> Self {
        Self(pagelift::Filter::all(filters.into_iter().map(|filter| filter.0)))
    }

    #[staticmethod]
    fn any(filters: Vec<Self>) -> Self {
        Self(pagelift::Filter::any(filters.into_iter().map(|filter| filter.0)))
    }

    fn __invert__(&self) -> Self {
        Self(!self.0.clone())
    }
}
