//! An open device.

use std::path::PathBuf;

use pagelift::{DeviceChoice, EngineBuilder, Split};
use pagelift_device::cuda::{Card, Nvrtc};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::decompress::{Source, compress, decompress};
use crate::errors::exception;
use crate::inputs::Described;
use crate::options::Options;
use crate::process::{Unforked, detached};
use crate::read::Read;
use crate::release;
use crate::tensor::Tensor;

#[pyfunction]
pub fn add_nvrtc_folders(folders: Vec<PathBuf>) {
    Nvrtc::add_folders(folders);
}

/// The cards that the kernels can run on.
#[pyfunction]
pub fn card_count(py: Python<'_>) -> PyResult<usize> {
    detached(py, || Ok((0..).take_while(|&ordinal| Card::find(ordinal).is_ok()).count()))
}

#[pyclass(frozen, module = "pagelift._native")]
pub struct Engine(pub Unforked<pagelift::Engine>);

#[pymethods]
impl Engine {
    #[new]
    fn new(
        py: Python<'_>,
        device: &str,
        scratch: Option<u64>,
        cache_limit: Option<u64>,
        fetch_limit: Option<u64>,
        threads: usize,
    ) -> PyResult<Self> {
        let builder =
            pagelift::Engine::builder().device(device.parse().map_err(exception)?).threads(threads);
        let builder = scratch.into_iter().fold(builder, EngineBuilder::scratch_budget);
        let builder = cache_limit.into_iter().fold(builder, EngineBuilder::cache_limit);
        let builder = fetch_limit.into_iter().fold(builder, EngineBuilder::fetch_limit);
        detached(py, || builder.build()).map(Unforked::new).map(Self)
    }

    /// Memory is sized in powers of two, so `256mb` and `256MiB` are the same.
    #[staticmethod]
    fn parse_size(text: &str) -> PyResult<u64> {
        parse_size::Config::new().with_binary().parse_size(text.trim()).map_err(|error| {
            PyValueError::new_err(format!(
                "{text:?}: {error}; expected a size such as 256MiB, 2GB or 1048576"
            ))
        })
    }

    /// Its usual spelling.
    #[staticmethod]
    fn parse_device(text: &str) -> PyResult<String> {
        Ok(text.parse::<DeviceChoice>().map_err(exception)?.to_string())
    }

    #[getter]
    fn device(&self) -> PyResult<String> {
        Ok(self.0.get()?.device().to_string())
    }

    fn trim(&self, py: Python<'_>) -> PyResult<()> {
        let engine = self.0.get()?;
        detached(py, || {
            release::flush();
            engine.trim()
        })
    }

    fn read(&self, sources: Vec<Described<'_>>, options: Bound<'_, PyDict>) -> PyResult<Read> {
        let (engine, options) = (self.0.get()?, Options(options.copy()?));
        let calls_python =
            options.has("filesystem")? || sources.iter().any(Described::is_file_object);
        let read = options.finish(options.choose(engine.read(options.inputs(&sources)?))?)?;
        Ok(Read::new(engine, read, calls_python))
    }

    fn read_split(&self, split: &str, options: Bound<'_, PyDict>) -> PyResult<Read> {
        let split: Split = serde_json::from_str(split)
            .map_err(|error| PyValueError::new_err(format!("this is no split: {error}")))?;
        let (engine, options) = (self.0.get()?, Options(options.copy()?));
        let calls_python = options.has("filesystem")?;
        let read = options.finish(engine.read_split(&split))?;
        Ok(Read::new(engine, read, calls_python))
    }

    fn compress(&self, py: Python<'_>, codec: &str, buffers: Vec<Source>) -> PyResult<Vec<Tensor>> {
        let (engine, codec) = (self.0.get()?, codec.parse().map_err(exception)?);
        // SAFETY: `pagelift.compress` takes the addresses from arrays on this card that it keeps.
        detached(py, || unsafe { compress(engine, codec, &buffers) })
    }

    fn decompress(
        &self,
        py: Python<'_>,
        codec: &str,
        buffers: Vec<(Source, u64)>,
    ) -> PyResult<Vec<Tensor>> {
        let (engine, codec) = (self.0.get()?, codec.parse().map_err(exception)?);
        // SAFETY: `pagelift.decompress` takes the addresses from arrays on this card that it keeps.
        detached(py, || unsafe { decompress(engine, codec, &buffers) })
    }
}
