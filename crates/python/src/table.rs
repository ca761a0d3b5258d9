//! The columns of a whole read, or of one batch.

use arrow::datatypes::{FieldRef, SchemaRef};
use pagelift::internal::batch_of;
use pagelift::{DeviceBatch, Engine};
use parking_lot::Mutex;
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyDict;

use crate::capsules::{self, Capsule, Schema, refuse_keywords};
use crate::column::Column;
use crate::process::Unforked;

#[pyclass(frozen, module = "pagelift._native")]
pub struct Table {
    engine: Unforked<Engine>,
    schema: SchemaRef,
    /// They are moved to the columns when the first of those is asked for.
    batches: Unforked<Mutex<Vec<DeviceBatch>>>,
    columns: PyOnceLock<Vec<Py<Column>>>,
    #[pyo3(get)]
    num_rows: usize,
}

impl Table {
    pub fn new(engine: &Engine, schema: SchemaRef, batches: Vec<DeviceBatch>) -> Self {
        Self {
            engine: Unforked::new(engine.clone()),
            schema,
            num_rows: batches.iter().map(DeviceBatch::num_rows).sum(),
            batches: Unforked::new(batches.into()),
            columns: PyOnceLock::new(),
        }
    }

    fn columns(&self, py: Python<'_>) -> PyResult<&Vec<Py<Column>>> {
        self.columns.get_or_try_init(py, || {
            let (engine, batches) =
                (self.engine.get()?, std::mem::take(&mut *self.batches.get()?.lock()));
            let column = |(index, field): (usize, &FieldRef)| {
                let chunks = batches.iter().map(|batch| batch.columns()[index].clone()).collect();
                Py::new(py, Column::new(engine, field.clone(), chunks))
            };
            self.schema.fields().iter().enumerate().map(column).collect()
        })
    }
}

#[pymethods]
impl Table {
    #[getter]
    fn schema(&self) -> Schema {
        Schema(self.schema.clone())
    }

    #[getter]
    fn names(&self) -> Vec<&str> {
        self.schema.fields().iter().map(|field| &**field.name()).collect()
    }

    #[getter]
    fn device(&self) -> PyResult<String> {
        Ok(self.engine.get()?.device().to_string())
    }

    #[getter]
    fn num_columns(&self) -> usize {
        self.schema.fields().len()
    }

    fn column(&self, py: Python<'_>, place: usize) -> PyResult<Py<Column>> {
        let column = self.columns(py)?.get(place).ok_or_else(|| PyIndexError::new_err(place))?;
        Ok(column.clone_ref(py))
    }

    #[pyo3(signature = (**keywords))]
    fn export<'py>(
        &self,
        py: Python<'py>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<(Capsule<'py>, Capsule<'py>)> {
        refuse_keywords(keywords)?;
        let columns = self
            .columns(py)?
            .iter()
            .map(|column| column.get().whole(py))
            .collect::<PyResult<_>>()?;
        // SAFETY: they are the columns of this schema's batches.
        let batch = unsafe { batch_of(self.schema.clone(), columns, self.num_rows) };
        let array = self.engine.get()?.export_batch(&batch);
        Ok((capsules::schema(py, &*self.schema)?, capsules::device_array(py, array)?))
    }
}
