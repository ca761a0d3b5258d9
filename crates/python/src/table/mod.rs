//! The columns of a whole read, or of one batch.

mod categories;
mod pandas;

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, SchemaRef};
use pagelift::internal::{batch_of, concat, read_table};
use pagelift::{Cancellation, DeviceBatch, Engine, ReadBuilder};
use parking_lot::Mutex;
use pyo3::exceptions::{PyIndexError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyDict;

use crate::capsules::{self, Capsule, HostArray, Schema, import_array, refuse_keywords};
use crate::column::Column;
use crate::process::{Unforked, detached, interruptible};
use crate::tensor::Tensor;

#[pyclass(frozen, module = "pagelift._native")]
pub struct Table {
    engine: Unforked<Engine>,
    schema: SchemaRef,
    /// They are moved to the columns when the first of those is asked for.
    batches: Unforked<Mutex<Vec<DeviceBatch>>>,
    columns: PyOnceLock<Vec<Py<Column>>>,
    #[pyo3(get)]
    num_rows: usize,
    /// The read that gave the table. It is kept only if it left out columns of a pandas index.
    read: Unforked<Option<ReadBuilder>>,
}

impl Table {
    pub fn new(engine: &Engine, schema: SchemaRef, batches: Vec<DeviceBatch>) -> Self {
        Self {
            engine: Unforked::new(engine.clone()),
            schema,
            num_rows: batches.iter().map(DeviceBatch::num_rows).sum(),
            batches: Unforked::new(batches.into()),
            columns: PyOnceLock::new(),
            read: Unforked::new(None),
        }
    }

    /// Runs the whole read.
    pub fn read(py: Python<'_>, engine: &Engine, read: &ReadBuilder) -> PyResult<Self> {
        let cancellation = Cancellation::new();
        let own = read.clone().cancellation(&cancellation);
        let (schema, batches) = interruptible(py, &cancellation, || read_table(own))?;
        let lacks_index = !pandas::missing_index_columns(&schema).is_empty();
        let read = Unforked::new(lacks_index.then(|| read.clone()));
        Ok(Self { read, ..Self::new(engine, schema, batches) })
    }

    /// A table on the same device, with the same metadata.
    fn with_columns(&self, py: Python<'_>, own: Vec<Py<Column>>, rows: usize) -> PyResult<Self> {
        let fields = Vec::from_iter(own.iter().map(|column| column.get().field.clone()));
        let schema = arrow::datatypes::Schema::new(fields);
        let schema = Arc::new(schema.with_metadata(self.schema.metadata().clone()));
        let table = Self { num_rows: rows, ..Self::new(self.engine.get()?, schema, Vec::new()) };
        table.columns.get_or_init(py, || own);
        Ok(table)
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

    /// The rows of this table and then of the others. Nothing is copied yet.
    fn followed_by(&self, py: Python<'_>, others: Vec<PyRef<'_, Self>>) -> PyResult<Self> {
        let (engine, mut rows) = (self.engine.get()?, self.num_rows);
        let chunks = self.columns(py)?.iter().map(|column| column.get().chunks());
        let mut chunks = chunks.collect::<PyResult<Vec<_>>>()?;
        for other in others {
            if other.schema.fields() != self.schema.fields() || other.device()? != self.device()? {
                return Err(PyValueError::new_err("the tables differ in their schema or device"));
            }
            for (chunks, column) in chunks.iter_mut().zip(other.columns(py)?) {
                chunks.extend(column.get().chunks()?);
            }
            rows += other.num_rows;
        }
        let columns = self.schema.fields().iter().zip(chunks);
        let columns =
            columns.map(|(field, own)| Py::new(py, Column::new(engine, field.clone(), own)));
        self.with_columns(py, columns.collect::<PyResult<_>>()?, rows)
    }

    /// A tensor with a row for each of these columns, made by one copy. The columns have one type
    /// of numbers or booleans, and each comes with the fill value that `Column::tensor` takes.
    fn matrix(
        &self,
        py: Python<'_>,
        columns: Vec<(usize, Option<Bound<'_, PyAny>>)>,
    ) -> PyResult<Tensor> {
        let (engine, mut arrays, mut types) = (self.engine.get()?, Vec::new(), Vec::new());
        for (place, fill) in &columns {
            let column = self.column(py, *place)?;
            arrays.extend(column.get().numbers(py, fill.as_ref())?);
            types.push(column.get().field.data_type().clone());
        }
        types.dedup();
        let [element] = &types[..] else {
            return Err(PyValueError::new_err("the columns of a matrix need one type"));
        };
        let stored = if *element == DataType::Boolean { &DataType::UInt8 } else { element };
        let joined =
            detached(py, || concat(engine, &Field::new("", stored.clone(), false), &arrays))?;
        let shape = [columns.len() as u64, self.num_rows as u64];
        Ok(Tensor::new(engine, &joined.buffers()[0], element, &shape))
    }

    /// For each dictionary array of the schema, depth first, the entries that each batch has.
    fn dictionaries(&self, py: Python<'_>) -> PyResult<Vec<Vec<HostArray>>> {
        let mut found = Vec::<Vec<HostArray>>::new();
        for column in self.columns(py)? {
            let first = found.len();
            found.resize_with(first + categories::count(column.get().field.data_type()), Vec::new);
            for chunk in column.get().chunks()? {
                for (found, entries) in found[first..].iter_mut().zip(categories::entries(&chunk)) {
                    let field = Field::new("", entries.data_type().clone(), true);
                    found.push(HostArray(Arc::new(field), detached(py, || entries.to_host())?));
                }
            }
        }
        Ok(found)
    }

    /// The table with each key of a dictionary array as its value's place in a vocabulary. There is
    /// a name and an Arrow array for each of those that `dictionaries` lists.
    fn recoded(
        &self,
        py: Python<'_>,
        vocabularies: Vec<(String, Bound<'_, PyAny>)>,
    ) -> PyResult<Self> {
        let (engine, mut given, mut columns) =
            (self.engine.get()?, vocabularies.into_iter(), Vec::new());
        for column in self.columns(py)? {
            let (field, chunks) = (&column.get().field, column.get().chunks()?);
            let entries = chunks.first().map(categories::entries).unwrap_or_default();
            let mut own = Vec::new();
            for entries in entries {
                let next = given.next().map(|(name, values)| (name, import_array(&values)));
                match next {
                    Some((name, Ok(values))) if values.data_type() == entries.data_type() => {
                        own.push((name, values));
                    }
                    _ => return Err(PyValueError::new_err("a vocabulary of that type is missing")),
                }
            }
            if own.is_empty() {
                columns.push(column.clone_ref(py));
                continue;
            }
            let (field, array) =
                detached(py, || categories::recoded(engine, field, &chunks, &own))?;
            columns.push(Py::new(py, Column::new(engine, Arc::new(field), vec![array]))?);
        }
        self.with_columns(py, columns, self.num_rows)
    }

    /// If the read left out columns of a pandas index: a read of those, and after it the first read
    /// again, which shows whether the files are still the same.
    fn read_index(&self, py: Python<'_>) -> PyResult<Option<(Self, Self)>> {
        let (engine, Some(read)) = (self.engine.get()?, self.read.get()?) else { return Ok(None) };
        let index = read.clone().columns(pandas::missing_index_columns(&self.schema));
        Ok(Some((Self::read(py, engine, &index)?, Self::read(py, engine, read)?)))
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
