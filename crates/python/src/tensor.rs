//! Numbers in C order, for PyTorch, CuPy, JAX and NumPy.

use std::sync::Arc;

use arrow::buffer::Buffer;
use arrow::datatypes::DataType;
use pagelift::internal::{copy, download};
use pagelift::{DeviceBuffer, DeviceChoice, DeviceSpan, Engine};
use pyo3::exceptions::{PyAttributeError, PyBufferError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyTuple};

use crate::capsules::Capsule;
use crate::dlpack::{DEVICE_CPU, DEVICE_CUDA, Export, Kind};
use crate::process::{Unforked, detached};
use crate::release::Lent;

/// DLPack's device type and id. The emulator's memory is the host's.
pub fn dlpack_device(engine: &Engine) -> (i32, i32) {
    match engine.device() {
        DeviceChoice::Cuda(ordinal) => (DEVICE_CUDA, ordinal as i32),
        _ => (DEVICE_CPU, 0),
    }
}

/// Numbers on a device. Pass it to `torch.from_dlpack` or `cupy.asarray`, which share its memory.
#[pyclass(frozen, module = "pagelift")]
pub struct Tensor {
    memory: Arc<Unforked<Lent>>,
    address: u64,
    kind: Kind,
    element_bytes: u8,
    shape: Vec<i64>,
}

impl Tensor {
    /// The buffer starts with the elements.
    pub fn new(engine: &Engine, buffer: &DeviceBuffer, element: &DataType, shape: &[u64]) -> Self {
        let kind = match element {
            DataType::Boolean => Kind::Bool,
            _ if element.is_floating() => Kind::Float,
            _ if element.is_unsigned_integer() => Kind::UInt,
            _ => Kind::Int,
        };
        Self {
            memory: Arc::new(Unforked::new(Lent::new(engine.clone(), buffer.clone()))),
            address: buffer.span().address(),
            kind,
            element_bytes: element.primitive_width().unwrap_or(1) as u8,
            shape: shape.iter().map(|&size| size as i64).collect(),
        }
    }

    /// Other bytes of the same buffer.
    pub fn sibling(&self, span: DeviceSpan) -> Self {
        let shape = vec![span.len() as i64];
        Self { memory: self.memory.clone(), address: span.address(), shape, ..*self }
    }

    fn span(&self) -> DeviceSpan {
        DeviceSpan::new(self.address, self.nbytes())
    }

    fn download(&self, py: Python<'_>) -> PyResult<Buffer> {
        let engine = &self.memory.get()?.engine;
        // SAFETY: the span is in the buffer that `self` keeps.
        detached(py, || unsafe { download(engine, self.span()) })
    }
}

#[pymethods]
impl Tensor {
    /// The size of each dimension.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.shape)
    }

    /// NumPy's name for the type of the elements.
    #[getter]
    fn dtype(&self) -> String {
        let bits = 8 * self.element_bytes;
        match self.kind {
            Kind::Bool => "bool".into(),
            Kind::Int => format!("int{bits}"),
            Kind::UInt => format!("uint{bits}"),
            Kind::Float => format!("float{bits}"),
        }
    }

    /// Such as `cuda:0` or `cpu`.
    #[getter]
    fn device(&self) -> PyResult<String> {
        Ok(self.memory.get()?.engine.device().to_string())
    }

    /// The address of the first element.
    #[getter]
    fn address(&self) -> u64 {
        self.address
    }

    /// The size of all elements.
    #[getter]
    fn nbytes(&self) -> u64 {
        self.shape.iter().product::<i64>() as u64 * u64::from(self.element_bytes)
    }

    fn __len__(&self) -> usize {
        self.shape[0] as usize
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        Ok(format!("<pagelift.Tensor {} {} on {}>", self.dtype(), self.shape(py)?, self.device()?))
    }

    fn __bytes__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &self.download(py)?))
    }

    /// A NumPy array, which on a card is a copy.
    #[pyo3(signature = (dtype=None, copy=None))]
    fn __array__<'py>(
        this: &Bound<'py, Self>,
        dtype: Option<Bound<'py, PyAny>>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (numpy, options) = (this.py().import("numpy")?, PyDict::new(this.py()));
        let is_on_card = this.get().__dlpack_device__()?.0 != DEVICE_CPU;
        if is_on_card && copy == Some(false) {
            return Err(PyValueError::new_err("the host needs a copy, which copy=False forbids"));
        }
        if is_on_card || copy.is_some() {
            options.set_item("device", "cpu")?;
            options.set_item("copy", copy)?;
        }
        let array = numpy.call_method("from_dlpack", (this,), Some(&options))?;
        let converted = numpy.call_method1("asarray", (&array, dtype))?;
        if copy == Some(false) && !converted.getattr("dtype")?.eq(array.getattr("dtype")?)? {
            return Err(PyValueError::new_err(
                "another dtype needs a copy, which copy=False forbids",
            ));
        }
        Ok(converted)
    }

    /// The same elements in another shape.
    fn reshape(&self, shape: Vec<u64>) -> PyResult<Self> {
        let bytes = shape.iter().try_fold(i64::from(self.element_bytes), |bytes, &size| {
            bytes.checked_mul(size.try_into().ok()?)
        });
        if shape.is_empty() || bytes != Some(self.nbytes() as i64) {
            return Err(PyValueError::new_err(format!("{:?} does not fit {shape:?}", self.shape)));
        }
        let shape = shape.into_iter().map(|size| size as i64).collect();
        Ok(Self { memory: self.memory.clone(), shape, ..*self })
    }

    /// The caller will use it on CUDA's default stream only, so no thread need wait for the card.
    fn _confine_to_default_stream(&self) -> PyResult<()> {
        self.memory.get().map(Lent::confine_to_default_stream)
    }

    fn __dlpack_device__(&self) -> PyResult<(i32, i32)> {
        Ok(dlpack_device(&self.memory.get()?.engine))
    }

    #[pyo3(signature = (*, stream=None, max_version=None, dl_device=None, copy=None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<Bound<'py, PyAny>>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(i32, i32)>,
        copy: Option<bool>,
    ) -> PyResult<Capsule<'py>> {
        // The elements are complete, so no stream has anything to wait for.
        drop(stream);
        let own = self.__dlpack_device__()?;
        let device = dl_device.unwrap_or(own);
        let is_copy = device != own || copy == Some(true);
        let (address, owner): (_, Box<dyn Send>) = match device {
            _ if !is_copy => (self.address, Box::new(self.memory.clone())),
            _ if copy == Some(false) => {
                return Err(PyBufferError::new_err("another device needs a copy"));
            }
            (DEVICE_CPU, _) => {
                let host = self.download(py)?;
                (host.as_ptr().expose_provenance() as u64, Box::new(host))
            }
            _ if device == own => {
                let engine = self.memory.get()?.engine.clone();
                // SAFETY: the span is in the buffer that `self` keeps.
                let buffer = detached(py, || unsafe { self::copy(&engine, self.span()) })?;
                (buffer.span().address(), Box::new(Unforked::new(Lent::new(engine, buffer))))
            }
            _ => return Err(PyBufferError::new_err("a tensor can only be copied to the CPU")),
        };
        let Self { kind, element_bytes, .. } = *self;
        Export { address, device, kind, element_bytes, shape: self.shape.clone(), is_copy, owner }
            .capsule(py, max_version.is_some_and(|(major, _)| major >= 1))
    }

    #[getter]
    fn __cuda_array_interface__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        if self.__dlpack_device__()?.0 != DEVICE_CUDA {
            return Err(PyAttributeError::new_err(
                "a tensor on the CPU has no CUDA array interface",
            ));
        }
        let kind = match self.kind {
            Kind::Bool => 'b',
            Kind::Int => 'i',
            Kind::UInt => 'u',
            Kind::Float => 'f',
        };
        let order = if self.element_bytes == 1 { '|' } else { '<' };
        let interface = PyDict::new(py);
        interface.set_item("version", 3)?;
        interface.set_item("shape", self.shape(py)?)?;
        interface.set_item("typestr", format!("{order}{kind}{}", self.element_bytes))?;
        interface.set_item("data", (if self.nbytes() == 0 { 0 } else { self.address }, false))?;
        interface.set_item("strides", py.None())?;
        interface.set_item("stream", py.None())?;
        Ok(interface)
    }
}
