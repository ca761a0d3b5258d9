//! The pieces that `pagelift._filters` makes a filter from.

use arrow::array::Array;
use pagelift::Literal;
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
        let column = pagelift::Filter::column(column);
        let value = literals(value)?.pop().unwrap_or(Literal::NULL).unrounded();
        Ok(Self(match operator {
            "=" | "==" => column.eq(value),
            "!=" => column.ne(value),
            "<" => column.lt(value),
            "<=" => column.le(value),
            ">" => column.gt(value),
            ">=" => column.ge(value),
            _ => {
                return Err(PyValueError::new_err(format!(
                    "unknown operator {operator:?}; expected =, ==, !=, <, <=, >, >=, in or not in"
                )));
            }
        }))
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
