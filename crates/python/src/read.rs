//! A read that has been described, and one that is under way.

use pagelift::ffi::ArrowDeviceArrayStream;
use pagelift::{Cancellation, Engine, ReadBuilder, Reader};
use parking_lot::Mutex;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::capsules::{self, Capsule, Schema, refuse_keywords};
use crate::errors::exception;
use crate::process::{Unforked, interruptible};
use crate::table::Table;

#[pyclass(frozen, module = "pagelift._native")]
pub struct Read {
    described: Unforked<(Engine, ReadBuilder)>,
    /// Whether its bytes come from a file object or a file system of Python's.
    calls_python: bool,
}

impl Read {
    pub fn new(engine: &Engine, read: ReadBuilder, calls_python: bool) -> Self {
        Self { described: Unforked::new((engine.clone(), read)), calls_python }
    }

    fn run<T: Send>(
        &self,
        py: Python<'_>,
        cancellation: &Cancellation,
        work: impl FnOnce(ReadBuilder) -> pagelift::Result<T> + Send,
    ) -> PyResult<T> {
        let read = self.described.get()?.1.clone().cancellation(cancellation);
        interruptible(py, cancellation, || work(read))
    }
}

#[pymethods]
impl Read {
    fn schema(&self, py: Python<'_>) -> PyResult<Schema> {
        self.run(py, &Cancellation::new(), |read| read.schema().map(Schema))
    }

    /// Each as JSON, with its rows.
    fn splits(&self, py: Python<'_>, count: usize) -> PyResult<Vec<(String, u64)>> {
        let splits = self.run(py, &Cancellation::new(), |read| read.splits(count))?;
        let describe = |split| {
            let text = serde_json::to_string(&split)
                .map_err(|error| PyValueError::new_err(error.to_string()));
            Ok((text?, pagelift::Split::total_rows(&split)))
        };
        splits.into_iter().map(describe).collect()
    }

    fn table(&self, py: Python<'_>) -> PyResult<Table> {
        let (engine, read) = self.described.get()?;
        Table::read(py, engine, read)
    }

    fn batches(&self, py: Python<'_>) -> PyResult<Batches> {
        let cancellation = Cancellation::new();
        let reader = self.run(py, &cancellation, ReadBuilder::build)?;
        Ok(Batches {
            schema: Schema(reader.schema().clone()),
            engine: Unforked::new(self.described.get()?.0.clone()),
            reader: Unforked::new(Mutex::new(Some(reader))),
            cancellation,
            calls_python: self.calls_python,
        })
    }
}

#[pyclass(frozen, module = "pagelift._native")]
pub struct Batches {
    schema: Schema,
    engine: Unforked<Engine>,
    /// `None` once it has been closed or exported.
    reader: Unforked<Mutex<Option<Reader>>>,
    cancellation: Cancellation,
    calls_python: bool,
}

impl Batches {
    fn take(&self, py: Python<'_>) -> PyResult<Option<Reader>> {
        let reader = self.reader.get()?;
        Ok(py.detach(|| reader.lock().take()))
    }
}

#[pymethods]
impl Batches {
    #[getter]
    fn schema(&self) -> Schema {
        Schema(self.schema.0.clone())
    }

    #[getter]
    fn device(&self) -> PyResult<String> {
        Ok(self.engine.get()?.device().to_string())
    }

    fn next(&self, py: Python<'_>) -> PyResult<Option<Table>> {
        let (engine, reader) = (self.engine.get()?, self.reader.get()?);
        // A batch that is ready is not worth a thread.
        let is_ready = |reader: &&mut Reader| reader.size_hint().0 > 0;
        let ready =
            reader.try_lock().and_then(|mut reader| reader.as_mut().filter(is_ready)?.next());
        let batch = match ready {
            Some(batch) => Some(batch.map_err(exception)?),
            None => interruptible(py, &self.cancellation, || {
                reader.lock().as_mut().and_then(Iterator::next).transpose()
            })?,
        };
        Ok(batch.map(|batch| Table::new(engine, self.schema.0.clone(), vec![batch])))
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        let reader = self.take(py)?;
        py.detach(|| drop(reader));
        Ok(())
    }

    #[pyo3(signature = (**keywords))]
    fn export<'py>(
        &self,
        py: Python<'py>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Capsule<'py>> {
        refuse_keywords(keywords)?;
        let reader = self
            .take(py)?
            .ok_or_else(|| PyValueError::new_err("the batches have been closed or exported"))?;
        // A consumer may hold the GIL while it waits, which such a read's own threads need.
        let stream = if self.calls_python {
            ArrowDeviceArrayStream::waiting_in(reader, |work| Python::attach(|py| py.detach(work)))
        } else {
            reader.into()
        };
        capsules::device_stream(py, stream)
    }
}
