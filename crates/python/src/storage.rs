//! Files and file systems that Python code reads; `_storage.py` has their classes.

use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::{io, thread};

use bytes::Bytes;
use pagelift::{ByteSource, Cancellation, FileSystem, Listed};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyType;

use crate::process::SIGNAL_INTERVAL;

/// The memory of a `pyarrow.Buffer`, which is not copied.
struct HostBuffer {
    _owner: Py<PyAny>,
    address: usize,
    bytes: usize,
}

impl AsRef<[u8]> for HostBuffer {
    fn as_ref(&self) -> &[u8] {
        if self.bytes == 0 {
            return &[];
        }
        // SAFETY: `host_bytes` has checked that the owner is a buffer of the host, whose memory lives
        // with it.
        unsafe {
            std::slice::from_raw_parts(std::ptr::with_exposed_provenance(self.address), self.bytes)
        }
    }
}

/// `None` unless the object is a `pyarrow.Buffer` in host memory.
pub fn host_bytes(source: &Bound<'_, PyAny>) -> PyResult<Option<Bytes>> {
    static CLASS: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let class = CLASS.import(source.py(), "pyarrow", "Buffer")?;
    if !source.is_exact_instance(class) || !source.getattr("is_cpu")?.is_truthy()? {
        return Ok(None);
    }
    let (address, bytes) =
        (source.getattr("address")?.extract()?, source.getattr("size")?.extract()?);
    Ok(Some(Bytes::from_owner(HostBuffer { _owner: source.clone().unbind(), address, bytes })))
}

/// An object whose methods the engine's threads call. Its `Debug` shows none of its settings.
#[derive(Debug, Clone)]
pub struct Callee(Arc<Py<PyAny>>);

impl Callee {
    pub fn new(object: &Bound<'_, PyAny>) -> Self {
        Self(Arc::new(object.clone().unbind()))
    }

    /// The call has a thread of its own, so that a read can be given up while Python code hangs, or
    /// while the thread that drops the read holds the GIL.
    fn call<T: Send + 'static>(
        &self,
        cancellation: &Cancellation,
        call: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<T> + Send + 'static,
    ) -> io::Result<T> {
        let (object, (reply, result)) = (self.0.clone(), mpsc::channel());
        let attached = move |py: Python<'_>| {
            let failed = |error: PyErr| {
                let message = error.to_string();
                io::Error::new(io::Error::from(error).kind(), message)
            };
            drop(reply.send(call(object.bind(py)).map_err(failed)));
        };
        thread::Builder::new()
            .name("pagelift-python".into())
            .spawn(|| Python::try_attach(attached))?;
        loop {
            match result.recv_timeout(SIGNAL_INTERVAL) {
                Ok(result) => return result,
                Err(RecvTimeoutError::Timeout) if !cancellation.is_cancelled() => {}
                Err(_) => return Err(io::Error::other("the call to Python was given up")),
            }
        }
    }
}

/// An open file, or with a path one of a file system.
#[derive(Debug, Clone)]
pub struct PythonFile {
    pub callee: Callee,
    pub path: Option<String>,
    pub size: u64,
    pub version: Option<String>,
}

impl ByteSource for PythonFile {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_ranges(&self, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>> {
        self.read_ranges_until(ranges, &Cancellation::new())
    }

    fn read_ranges_until(
        &self,
        ranges: &[Range<u64>],
        cancellation: &Cancellation,
    ) -> io::Result<Vec<Bytes>> {
        let ranges = Vec::from_iter(ranges.iter().map(|range| (range.start, range.end)));
        let Self { path, version, .. } = self.clone();
        self.callee.call(cancellation, move |object| {
            let parts = match path {
                Some(path) => object.call_method1("read", (path, version, ranges)),
                None => object.call_method1("read", (ranges,)),
            };
            let bytes = |part| {
                host_bytes(&part?)?.ok_or_else(|| PyTypeError::new_err("a read gave no bytes"))
            };
            parts?.try_iter()?.map(bytes).collect()
        })
    }

    fn version(&self) -> Option<String> {
        self.version.clone()
    }
}

/// A path, a size and a version.
type Entry = (String, u64, Option<String>);

impl Callee {
    fn listed(&self, (key, size, version): Entry) -> Listed {
        let file = PythonFile { callee: self.clone(), path: Some(key.clone()), size, version };
        Listed { key, source: Arc::new(file) }
    }
}

impl FileSystem for Callee {
    fn file(
        &self,
        key: &str,
        size: Option<u64>,
        cancellation: &Cancellation,
    ) -> io::Result<Option<Listed>> {
        let key = key.to_owned();
        let entry = match size {
            Some(size) => Some((key, size, None)),
            None => self.call(cancellation, |own| own.call_method1("file", (key,))?.extract())?,
        };
        Ok(entry.map(|entry| self.listed(entry)))
    }

    fn list(&self, folder: &str, cancellation: &Cancellation) -> io::Result<Vec<Listed>> {
        let folder = folder.to_owned();
        let entries: Vec<Entry> =
            self.call(cancellation, |own| own.call_method1("list", (folder,))?.extract())?;
        Ok(entries.into_iter().map(|entry| self.listed(entry)).collect())
    }
}
