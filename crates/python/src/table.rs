//! The columns of a whole read, or of one batch.

use arrow::datatypes::SchemaRef;
use pagelift::internal::batch_of;
use pagelift::{DeviceBatch, Engine};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::capsules::{self, Capsule, Schema, refuse_keywords};
use crate::column::Column;
use crate::process::Unforked;

#[pyclass(frozen, module = "pagelift._native")]
pub struct Table {
    engine: Unforked<Engine>,
    schema: SchemaRef,
    columns: Vec<Py<Column>>,
    #[pyo3(get)]
    num_rows: usize,
}

impl Table {
    pub fn new(
        py: Python<'_>,
        engine: &Engine,
        schema: SchemaRef,
        batches: &[DeviceBatch],
    ) -> PyResult<Self> {
        let column = |index: usize| {
            let chunks = batches.iter().map(|batch| batch.columns()[index].clone()).collect();
            Py::new(py, Column::new(engine, schema.fields()[index].clone(), chunks))
        };
        Ok(Self {
            engine: Unforked::new(engine.clone()),
            columns: (0..schema.fields().len()).map(column).collect::<PyResult<_>>()?,
            num_rows: batches.iter().map(DeviceBatch::num_rows).sum(),
            schema,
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
    fn columns(&self, py: Python<'_>) -> Vec<Py<Column>> {
        self.columns.iter().map(|column| column.clone_ref(py)).collect()
    }

    #[pyo3(signature = (**keywords))]
    fn export<'py>(
        &self,
        py: Python<'py>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<(Capsule<'py>, Capsule<'py>)> {
        refuse_keywords(keywords)?;
        let columns =
            self.columns.iter().map(|column| column.get().whole(py)).collect::<PyResult<_>>()?;
        // SAFETY: they are the columns of this schema's batches.
        let batch = unsafe { batch_of(self.schema.clone(), columns, self.num_rows) };
        let array = self.engine.get()?.export_batch(&batch);
        Ok((capsules::schema(py, &*self.schema)?, capsules::device_array(py, array)?))
    }
}
