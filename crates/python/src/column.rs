//! A column: the arrays of a read's batches, which become one when something needs that.

use std::sync::Arc;

use arrow::array::Array;
use arrow::datatypes::{DataType, FieldRef};
use pagelift::internal::{Dense, array_of, concat, dense, element_type};
use pagelift::{DeviceArray, DeviceBuffer, Engine};
use parking_lot::Mutex;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::capsules::{self, Capsule, Field, HostArray, import_array, refuse_keywords};
use crate::process::{Unforked, detached};
use crate::tensor::{Tensor, dlpack_device};

#[pyclass(frozen, module = "pagelift._native")]
pub struct Column {
    pub field: FieldRef,
    engine: Unforked<Engine>,
    chunks: Unforked<Mutex<Vec<DeviceArray>>>,
}

impl Column {
    pub fn new(engine: &Engine, field: FieldRef, chunks: Vec<DeviceArray>) -> Self {
        Self { field, engine: Unforked::new(engine.clone()), chunks: Unforked::new(chunks.into()) }
    }

    /// The joined array takes the place of the chunks, so it is made once, and they are freed.
    pub fn whole(&self, py: Python<'_>) -> PyResult<DeviceArray> {
        let (engine, chunks) = (self.engine.get()?, self.chunks.get()?);
        detached(py, || {
            let mut chunks = chunks.lock();
            if chunks.len() != 1 {
                *chunks = vec![concat(engine, &self.field, &chunks)?];
            }
            Ok(chunks[0].clone())
        })
    }

    pub fn chunks(&self) -> PyResult<Vec<DeviceArray>> {
        Ok(self.chunks.get()?.lock().clone())
    }

    /// A column of numbers as arrays without nulls. Booleans become `UInt8`.
    pub fn numbers(
        &self,
        py: Python<'_>,
        fill: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Vec<DeviceArray>> {
        let data_type = match self.field.data_type() {
            own if element_type(own).as_ref() != Some(own) => return Err(self.lacks("numbers")),
            DataType::Boolean => DataType::UInt8,
            _ if self.null_count()? == 0 => return self.chunks(),
            own => own.clone(),
        };
        let Dense { buffer, shape, .. } = self.dense(py, fill)?;
        // SAFETY: the column is its own element type, so the tensor has one element for each row.
        Ok(vec![unsafe {
            array_of(data_type, shape[0] as usize, 0, None, vec![buffer], Vec::new())
        }])
    }

    fn dense(&self, py: Python<'_>, fill: Option<&Bound<'_, PyAny>>) -> PyResult<Dense> {
        let fill = fill.map(import_array).transpose()?.map(|fill| {
            let (mut bytes, width) = ([0; 8], fill.data_type().primitive_width().unwrap_or(1));
            bytes[..width].copy_from_slice(&fill.to_data().buffers()[0][..width]);
            u64::from_le_bytes(bytes)
        });
        let (engine, array) = (self.engine.get()?, self.whole(py)?);
        detached(py, || dense(engine, self.field.name(), &array, fill))
    }

    fn sum(&self, measure: fn(&DeviceArray) -> u64) -> PyResult<u64> {
        Ok(self.chunks.get()?.lock().iter().map(measure).sum())
    }

    fn part(&self, buffer: &DeviceBuffer, element: &DataType, shape: &[u64]) -> PyResult<Tensor> {
        Ok(Tensor::new(self.engine.get()?, buffer, element, shape))
    }

    fn related(&self, name: &str, array: DeviceArray) -> PyResult<Self> {
        let field = arrow::datatypes::Field::new(name, array.data_type().clone(), true);
        Ok(Self::new(self.engine.get()?, Arc::new(field), vec![array]))
    }

    fn lacks(&self, what: &str) -> PyErr {
        let (name, data_type) = (self.field.name(), self.field.data_type());
        let is_view = matches!(data_type, DataType::Utf8View | DataType::BinaryView);
        let advice = if is_view { "; strings=\"offsets\" reads offsets and data" } else { "" };
        PyTypeError::new_err(format!(
            "column {name:?} has the type {data_type}, which has no {what}{advice}"
        ))
    }
}

#[pymethods]
impl Column {
    #[getter]
    fn field(&self) -> Field {
        Field(self.field.clone())
    }

    /// That of a tensor's elements.
    #[getter]
    fn element_field(&self) -> Option<Field> {
        let element = element_type(self.field.data_type())?;
        Some(Field(Arc::new(arrow::datatypes::Field::new("", element, true))))
    }

    #[getter]
    fn device(&self) -> PyResult<String> {
        Ok(self.engine.get()?.device().to_string())
    }

    #[getter]
    fn dlpack_device(&self) -> PyResult<(i32, i32)> {
        Ok(dlpack_device(self.engine.get()?))
    }

    #[getter]
    fn num_rows(&self) -> PyResult<u64> {
        self.sum(|chunk| chunk.len() as u64)
    }

    #[getter]
    fn null_count(&self) -> PyResult<u64> {
        self.sum(|chunk| chunk.null_count() as u64)
    }

    #[getter]
    fn nbytes(&self) -> PyResult<u64> {
        self.sum(DeviceArray::size_bytes)
    }

    /// Its rows in the parts that they were read in, unless those have been joined.
    fn batches(&self) -> PyResult<Vec<Self>> {
        let name = self.field.name();
        self.chunks()?.into_iter().map(|chunk| self.related(name, chunk)).collect()
    }

    /// The bytes of Arrow's buffers, without the validity bitmap.
    fn buffers(&self, py: Python<'_>) -> PyResult<Vec<Tensor>> {
        let bytes = |buffer: &DeviceBuffer| self.part(buffer, &DataType::UInt8, &[buffer.len()]);
        self.whole(py)?.buffers().iter().map(bytes).collect()
    }

    /// Arrow's child arrays as they are, or the entries of a dictionary array.
    fn children(&self, py: Python<'_>) -> PyResult<Vec<Self>> {
        let (name, array) = (self.field.name(), self.whole(py)?);
        array.children().iter().map(|child| self.related(name, child.clone())).collect()
    }

    fn to_host(&self, py: Python<'_>) -> PyResult<Vec<HostArray>> {
        let chunks = self.chunks.get()?;
        let copy = |chunk: &DeviceArray| Ok(HostArray(self.field.clone(), chunk.to_host()?));
        detached(py, || chunks.lock().clone().iter().map(copy).collect())
    }

    #[pyo3(signature = (**keywords))]
    fn export<'py>(
        &self,
        py: Python<'py>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<(Capsule<'py>, Capsule<'py>)> {
        refuse_keywords(keywords)?;
        let array = self.engine.get()?.export_array(&self.whole(py)?);
        Ok((capsules::schema(py, &*self.field)?, capsules::device_array(py, array)?))
    }

    /// `fill` is an Arrow array of one element.
    fn tensor(&self, py: Python<'_>, fill: Option<Bound<'_, PyAny>>) -> PyResult<Tensor> {
        let tensor = self.dense(py, fill.as_ref())?;
        self.part(&tensor.buffer, &tensor.element, &tensor.shape)
    }

    /// Joins its batches now, which its first use would otherwise do.
    fn join(&self, py: Python<'_>) -> PyResult<()> {
        self.whole(py).map(drop)
    }

    fn validity(&self, py: Python<'_>) -> PyResult<Option<Tensor>> {
        let array = self.whole(py)?;
        let bitmap = array.validity().filter(|_| array.null_count() > 0);
        bitmap
            .map(|bits| self.part(bits, &DataType::UInt8, &[array.len().div_ceil(8) as u64]))
            .transpose()
    }

    fn is_valid(&self, py: Python<'_>) -> PyResult<Tensor> {
        let (engine, array) = (self.engine.get()?, self.whole(py)?);
        let Some(bitmap) = array.validity() else {
            let flags = vec![u8::from(array.null_count() == 0); array.len()];
            return self.part(
                &detached(py, || engine.upload(&flags))?,
                &DataType::Boolean,
                &[array.len() as u64],
            );
        };
        // SAFETY: a bitmap has a bit for each row.
        let flags = unsafe {
            array_of(DataType::Boolean, array.len(), 0, None, vec![bitmap.clone()], Vec::new())
        };
        self.related(self.field.name(), flags)?.tensor(py, None)
    }

    fn offsets(&self, py: Python<'_>) -> PyResult<Tensor> {
        use DataType as T;
        let element = match self.field.data_type() {
            T::Utf8 | T::Binary | T::List(_) | T::Map(..) => T::Int32,
            T::LargeUtf8 | T::LargeBinary | T::LargeList(_) => T::Int64,
            _ => return Err(self.lacks("offsets")),
        };
        let array = self.whole(py)?;
        self.part(&array.buffers()[0], &element, &[array.len() as u64 + 1])
    }

    fn data(&self, py: Python<'_>) -> PyResult<Tensor> {
        use DataType as T;
        let (data_type, array) = (self.field.data_type(), self.whole(py)?);
        let rows = array.len() as u64;
        let (index, element, shape) = match (data_type, data_type.primitive_width()) {
            (T::Utf8 | T::Binary | T::LargeUtf8 | T::LargeBinary, _) => {
                (1, T::UInt8, vec![array.buffers()[1].len()])
            }
            (T::FixedSizeBinary(size), _) => (0, T::UInt8, vec![rows, *size as u64]),
            (T::Boolean, _) => (0, T::UInt8, vec![rows.div_ceil(8)]),
            (_, Some(width @ 16..)) => (0, T::Int64, vec![rows, width as u64 / 8]),
            (_, Some(_)) => (0, data_type.clone(), vec![rows]),
            _ => return Err(self.lacks("data buffer")),
        };
        self.part(&array.buffers()[index], &element, &shape)
    }

    fn indices(&self, py: Python<'_>) -> PyResult<Self> {
        let DataType::Dictionary(keys, _) = self.field.data_type() else {
            return Err(self.lacks("indices"));
        };
        let array = self.whole(py)?;
        let (validity, buffers) = (array.validity().cloned(), array.buffers().to_vec());
        // SAFETY: a dictionary array's own buffers are those of its keys.
        let keys = unsafe {
            array_of(
                (**keys).clone(),
                array.len(),
                array.null_count(),
                validity,
                buffers,
                Vec::new(),
            )
        };
        self.related(self.field.name(), keys)
    }

    fn dictionary(&self, py: Python<'_>) -> PyResult<Self> {
        match self.field.data_type() {
            DataType::Dictionary(..) => {
                self.related(self.field.name(), self.whole(py)?.children()[0].clone())
            }
            _ => Err(self.lacks("dictionary")),
        }
    }

    fn values(&self, py: Python<'_>) -> PyResult<Self> {
        use DataType as T;
        match self.field.data_type() {
            T::List(item) | T::LargeList(item) | T::FixedSizeList(item, _) | T::Map(item, _) => {
                let field = (**item).clone().with_name(self.field.name());
                Ok(Self::new(
                    self.engine.get()?,
                    Arc::new(field),
                    self.whole(py)?.children().to_vec(),
                ))
            }
            _ => Err(self.lacks("list items")),
        }
    }

    /// A field that cannot be null by itself is null where its struct is.
    fn child(&self, py: Python<'_>, name: &str) -> PyResult<Self> {
        let found = match self.field.data_type() {
            DataType::Struct(fields) => fields.find(name),
            _ => None,
        };
        let (index, field) = found.ok_or_else(|| self.lacks(&format!("field {name:?}")))?;
        let parent = self.whole(py)?;
        let mut child = parent.children()[index].clone();
        if child.null_count() == 0 && arrow::array::layout(child.data_type()).can_contain_null_mask
        {
            let (buffers, children) = (child.buffers().to_vec(), child.children().to_vec());
            // SAFETY: it has its parent's rows, and any valid row may as well be null.
            child = unsafe {
                array_of(
                    child.data_type().clone(),
                    child.len(),
                    parent.null_count(),
                    parent.validity().cloned(),
                    buffers,
                    children,
                )
            };
        }
        Ok(Self::new(
            self.engine.get()?,
            Arc::new((**field).clone().with_nullable(true)),
            vec![child],
        ))
    }
}
