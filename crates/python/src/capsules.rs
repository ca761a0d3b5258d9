//! [Arrow's PyCapsule interface](https://arrow.apache.org/docs/format/CDataInterface/PyCapsuleInterface.html).
//! A capsule that was not consumed releases its structure by dropping it.

use std::ptr::NonNull;

use arrow::array::{ArrayRef, make_array};
use arrow::datatypes::{FieldRef, SchemaRef};
use arrow::error::ArrowError;
use arrow::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi};
use pagelift::ffi::{ArrowDeviceArray, ArrowDeviceArrayStream};
use pyo3::exceptions::PyNotImplementedError;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict};

use crate::errors::exception;
use crate::process::Unforked;

pub type Capsule<'py> = Bound<'py, PyCapsule>;

pub fn schema<'py>(
    py: Python<'py>,
    described: impl TryInto<FFI_ArrowSchema, Error = ArrowError>,
) -> PyResult<Capsule<'py>> {
    PyCapsule::new_with_value(py, described.try_into().map_err(exception)?, c"arrow_schema")
}

pub fn device_array(py: Python<'_>, array: ArrowDeviceArray) -> PyResult<Capsule<'_>> {
    PyCapsule::new_with_value(py, Unforked::new(array), c"arrow_device_array")
}

pub fn device_stream(py: Python<'_>, stream: ArrowDeviceArrayStream) -> PyResult<Capsule<'_>> {
    PyCapsule::new_with_value(py, Unforked::new(stream), c"arrow_device_array_stream")
}

/// The interface may gain keywords. One that is not `None` has to be refused.
pub fn refuse_keywords(keywords: Option<&Bound<'_, PyDict>>) -> PyResult<()> {
    match keywords.into_iter().flatten().find(|(_, value)| !value.is_none()) {
        Some((name, _)) => Err(PyNotImplementedError::new_err(format!("unknown keyword {name}"))),
        None => Ok(()),
    }
}

/// From any object with `__arrow_c_array__`.
pub fn import_array(object: &Bound<'_, PyAny>) -> PyResult<ArrayRef> {
    let (schema, array): (Capsule, Capsule) =
        object.call_method0("__arrow_c_array__")?.extract()?;
    let schema: NonNull<FFI_ArrowSchema> = schema.pointer_checked(Some(c"arrow_schema"))?.cast();
    let array: NonNull<FFI_ArrowArray> = array.pointer_checked(Some(c"arrow_array"))?.cast();
    // SAFETY: capsules of these names hold these structures, and they are still alive.
    let data = unsafe { from_ffi(FFI_ArrowArray::from_raw(array.as_ptr()), schema.as_ref()) };
    data.map(make_array).map_err(exception)
}

#[pyclass(frozen, module = "pagelift._native")]
pub struct Schema(pub SchemaRef);

#[pymethods]
impl Schema {
    fn __arrow_c_schema__<'py>(&self, py: Python<'py>) -> PyResult<Capsule<'py>> {
        schema(py, &*self.0)
    }
}

#[pyclass(frozen, module = "pagelift._native")]
pub struct Field(pub FieldRef);

#[pymethods]
impl Field {
    fn __arrow_c_schema__<'py>(&self, py: Python<'py>) -> PyResult<Capsule<'py>> {
        schema(py, &*self.0)
    }
}

#[pyclass(frozen, module = "pagelift._native")]
pub struct HostArray(pub FieldRef, pub ArrayRef);

#[pymethods]
impl HostArray {
    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_array__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<(Capsule<'py>, Capsule<'py>)> {
        // A producer may ignore the request.
        drop(requested_schema);
        let array = FFI_ArrowArray::new(&self.1.to_data());
        Ok((schema(py, &*self.0)?, PyCapsule::new_with_value(py, array, c"arrow_array")?))
    }
}
