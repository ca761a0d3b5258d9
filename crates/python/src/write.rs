//! A write that is under way. `_write.py` has brought its options and its data into one form.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema};
use arrow::ipc::convert::try_schema_from_ipc_buffer;
use pagelift::internal::{array_of, batch_of, copy, download, place_rows};
use pagelift::parquet::basic::{BrotliLevel, Compression, Encoding, GzipLevel, ZstdLevel};
use pagelift::write::{Output, WriteBuilder};
use pagelift::{Cancellation, DeviceArray, DeviceSpan, Engine, Error, Result};
use parking_lot::Mutex;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};

use crate::capsules::import_array;
use crate::column::Column;
use crate::errors::exception;
use crate::options::Options;
use crate::process::{Unforked, detached, interruptible};

/// An object with a `write` method.
struct FileObject(Py<PyAny>);

impl Write for FileObject {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Python::attach(|py| {
            let taken = self.0.call_method1(py, "write", (PyBytes::new(py, bytes),))?;
            Ok(taken.extract::<Option<usize>>(py)?.unwrap_or(bytes.len()))
        })
    }

    /// The object is the caller's to flush and to close.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Without a level, it is the one that a card reaches.
fn compression(name: &str, level: Option<i32>) -> PyResult<Compression> {
    let own = level.unwrap_or(1);
    let found = match (&*name.trim().to_lowercase(), level) {
        ("zstd", _) => ZstdLevel::try_new(own).map(Compression::ZSTD),
        ("gzip", _) => GzipLevel::try_new(own.cast_unsigned()).map(Compression::GZIP),
        ("brotli", _) => BrotliLevel::try_new(own.cast_unsigned()).map(Compression::BROTLI),
        ("snappy", None) => Ok(Compression::SNAPPY),
        ("lz4" | "lz4_raw", None) => Ok(Compression::LZ4_RAW),
        ("none" | "uncompressed", None) => Ok(Compression::UNCOMPRESSED),
        _ => {
            return Err(PyValueError::new_err(format!(
                "compression={name:?}: expected zstd, gzip or brotli, or without a \
                 compression_level snappy, lz4 or none"
            )));
        }
    };
    found.map_err(|error| PyValueError::new_err(format!("compression_level={own}: {error}")))
}

fn configure(mut write: WriteBuilder, options: &Options<'_>) -> PyResult<WriteBuilder> {
    type Setter<T> = fn(WriteBuilder, T) -> WriteBuilder;
    /// Each entry names a column, or is for all.
    type PerColumn<T> = Vec<(Option<String>, T)>;
    let sizes: [(_, Setter<u64>); 6] = [
        ("data_page_size", WriteBuilder::page_bytes),
        ("dictionary_pagesize_limit", WriteBuilder::dictionary_bytes),
        ("max_rows_per_page", WriteBuilder::page_rows),
        ("row_group_size", WriteBuilder::row_group_rows),
        ("max_rows_per_file", WriteBuilder::file_rows),
        ("max_bytes_per_file", WriteBuilder::file_bytes),
    ];
    for (name, set) in sizes {
        write = options.take(name)?.into_iter().fold(write, set);
    }
    write = options.take("write_page_index")?.into_iter().fold(write, WriteBuilder::page_index);
    write =
        options.take("write_page_checksum")?.into_iter().fold(write, WriteBuilder::page_checksums);
    write = write.partition_by(options.take::<Vec<String>>("partition_cols")?.unwrap_or_default());
    write = write.storage_options(
        options.take::<BTreeMap<String, String>>("storage_options")?.unwrap_or_default(),
    );
    for (column, (name, level)) in
        options.take::<PerColumn<(String, _)>>("compression")?.unwrap_or_default()
    {
        write = match column {
            Some(column) => write.column_compression(column, compression(&name, level)?),
            None => write.compression(compression(&name, level)?),
        };
    }
    for (column, is_tried) in options.take::<PerColumn<bool>>("use_dictionary")?.unwrap_or_default()
    {
        write = match column {
            Some(column) => write.column_dictionary(column, is_tried),
            None => write.dictionary(is_tried),
        };
    }
    for (column, is_kept) in
        options.take::<PerColumn<bool>>("write_statistics")?.unwrap_or_default()
    {
        write = match column {
            Some(column) => write.column_statistics(column, is_kept),
            None => write.statistics(is_kept),
        };
    }
    for (column, name) in
        options.take::<Vec<(String, String)>>("column_encoding")?.unwrap_or_default()
    {
        let unknown = |_| {
            PyValueError::new_err(format!(
                "column_encoding={name:?}: expected PLAIN, DELTA_BINARY_PACKED or BYTE_STREAM_SPLIT"
            ))
        };
        write = write.column_encoding(
            column,
            name.trim().to_uppercase().parse::<Encoding>().map_err(unknown)?,
        );
    }
    let filters = options.take::<Vec<(String, f64)>>("bloom_filter_options")?.unwrap_or_default();
    Ok(filters.into_iter().fold(write, |write, (column, rate)| write.bloom_filter(column, rate)))
}

#[derive(FromPyObject)]
pub enum Source<'py> {
    Column(PyRef<'py, Column>),
    /// An Arrow array of its type, its address on the device, and its rows.
    Tensor(Bound<'py, PyAny>, u64, usize),
    Foreign(ForeignArray<'py>),
    Host(Bound<'py, PyAny>),
}

/// Another library's memory on the device, which lasts as long as its Python object.
#[derive(FromPyObject, Clone, Copy)]
struct ForeignSpan {
    ptr: u64,
    size: u64,
}

/// Another library's array in Arrow's layout: an Arrow array of its type, its rows, its nulls, its
/// validity, its buffers and its children. An empty buffer may be `None`.
#[derive(FromPyObject)]
pub struct ForeignArray<'py>(
    Bound<'py, PyAny>,
    usize,
    usize,
    Option<ForeignSpan>,
    Vec<Option<ForeignSpan>>,
    Vec<Source<'py>>,
);

/// Copies a tensor, so that its owner may change it as soon as the call has returned.
///
/// # Safety
/// The engine's device has so many rows of the type at the address, with a byte for each boolean.
unsafe fn tensor_array(
    engine: &Engine,
    data_type: &DataType,
    address: u64,
    rows: usize,
) -> Result<DeviceArray> {
    let span = |width: usize| DeviceSpan::new(address, (rows * width) as u64);
    // SAFETY: the caller vouches for the memory, and any bits are a valid value of these types.
    unsafe {
        let (buffers, children) = match (data_type, data_type.primitive_width()) {
            (DataType::FixedSizeList(item, size), _) => (
                vec![],
                vec![tensor_array(engine, item.data_type(), address, rows * *size as usize)?],
            ),
            (_, Some(width)) => (vec![copy(engine, span(width))?], vec![]),
            _ => {
                let flags = BooleanArray::from_iter(
                    download(engine, span(1))?.iter().map(|&byte| byte != 0),
                );
                return place_rows(engine, &flags.to_data(), 0..rows);
            }
        };
        Ok(array_of(data_type.clone(), rows, 0, None, buffers, children))
    }
}

#[pyclass(frozen, module = "pagelift._native")]
pub struct Writer {
    engine: Unforked<Engine>,
    /// `None` once it has been closed or given up.
    writer: Unforked<Mutex<Option<pagelift::write::Writer>>>,
    cancellation: Cancellation,
}

fn closed() -> Error {
    Error::InvalidArgument("the writer is closed".into())
}

impl Writer {
    fn add(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut pagelift::write::Writer) -> Result<()> + Send,
    ) -> PyResult<()> {
        let writer = self.writer.get()?;
        interruptible(py, &self.cancellation, || work(writer.lock().as_mut().ok_or_else(closed)?))
    }

    /// Copies an array, so that its owner may change it as soon as the call has returned.
    fn copy_foreign(&self, py: Python<'_>, array: &ForeignArray<'_>) -> PyResult<DeviceArray> {
        let ForeignArray(model, rows, nulls, validity, buffers, children) = array;
        let engine = self.engine.get()?;
        let copied = |span: &ForeignSpan| {
            // SAFETY: `_write.py` has compared the span's device with ours, and keeps its owner.
            detached(py, || unsafe { copy(engine, DeviceSpan::new(span.ptr, span.size)) })
        };
        let validity = validity.as_ref().map(copied).transpose()?;
        let empty = ForeignSpan { ptr: 0, size: 0 };
        let buffers = buffers.iter().map(|span| copied(&span.unwrap_or(empty)));
        let buffers = buffers.collect::<PyResult<_>>()?;
        let children = children.iter().map(|child| Ok(self.chunks(py, child)?.remove(0)));
        let children = children.collect::<PyResult<_>>()?;
        let data_type = import_array(model)?.data_type().clone();
        // SAFETY: `_write_cudf.py` takes the parts from a valid column without an offset.
        Ok(unsafe { array_of(data_type, *rows, *nulls, validity, buffers, children) })
    }

    /// The arrays of a column's rows, in their order.
    fn chunks(&self, py: Python<'_>, source: &Source<'_>) -> PyResult<Vec<DeviceArray>> {
        let engine = self.engine.get()?;
        let array = match source {
            Source::Column(column) => return column.chunks(),
            &Source::Tensor(ref model, address, rows) => {
                let data_type = import_array(model)?.data_type().clone();
                // SAFETY: `_write.py` takes all three from a contiguous tensor on this device, which it keeps.
                detached(py, || unsafe { tensor_array(engine, &data_type, address, rows) })
            }
            Source::Foreign(array) => self.copy_foreign(py, array),
            Source::Host(array) => {
                let array: ArrayRef = import_array(array)?;
                detached(py, || place_rows(engine, &array.to_data(), 0..array.len()))
            }
        };
        Ok(vec![array?])
    }
}

#[pymethods]
impl Writer {
    /// `schema` is an IPC message.
    #[new]
    fn new(
        py: Python<'_>,
        engine: &crate::engine::Engine,
        output: &Bound<'_, PyAny>,
        is_folder: bool,
        schema: &[u8],
        options: Bound<'_, PyDict>,
    ) -> PyResult<Self> {
        let output = match output.extract::<PathBuf>() {
            Ok(path) if is_folder => Output::folder(path),
            Ok(path) => Output::file(path),
            Err(_) => Output::sink(FileObject(output.clone().unbind())),
        };
        let (engine, cancellation) = (engine.0.get()?, Cancellation::new());
        let write = engine.write(output, try_schema_from_ipc_buffer(schema).map_err(exception)?);
        let write = configure(write, &Options(options))?.cancellation(&cancellation);
        let writer = Unforked::new(Mutex::new(Some(detached(py, || write.build())?)));
        Ok(Self { engine: Unforked::new(engine.clone()), writer, cancellation })
    }

    fn write_host(&self, py: Python<'_>, batch: &Bound<'_, PyAny>) -> PyResult<()> {
        let rows = import_array(batch)?;
        let rows =
            rows.as_struct_opt().ok_or_else(|| PyValueError::new_err("this is no record batch"))?;
        self.add(py, |writer| writer.write_host(&RecordBatch::from(rows)))
    }

    /// Columns whose chunks end at the same rows are written without joining those.
    fn write_columns(
        &self,
        py: Python<'_>,
        names: Vec<String>,
        sources: Vec<Source<'_>>,
    ) -> PyResult<()> {
        let mut columns: Vec<_> =
            sources.iter().map(|source| self.chunks(py, source)).collect::<PyResult<_>>()?;
        let lengths = |chunks: &[DeviceArray]| Vec::from_iter(chunks.iter().map(DeviceArray::len));
        let are_alike = |columns: &[Vec<DeviceArray>]| {
            columns.windows(2).all(|pair| lengths(&pair[0]) == lengths(&pair[1]))
        };
        if !are_alike(&columns) {
            for (chunks, source) in columns.iter_mut().zip(&sources) {
                if let Source::Column(column) = source {
                    *chunks = vec![column.whole(py)?];
                }
            }
        }
        if !are_alike(&columns) {
            return Err(PyValueError::new_err("the columns differ in their number of rows"));
        }
        let batch = |place: usize| {
            let arrays = Vec::from_iter(columns.iter().map(|chunks| chunks[place].clone()));
            let field = |(name, array): (_, &DeviceArray)| {
                Field::new(name, array.data_type().clone(), true)
            };
            let schema = Schema::new(Vec::from_iter(names.iter().zip(&arrays).map(field)));
            let rows = arrays[0].len();
            // SAFETY: the fields are the arrays' own, whose rows were compared; the writer checks their device.
            unsafe { batch_of(Arc::new(schema), arrays, rows) }
        };
        let places = 0..columns.first().map_or(0, Vec::len);
        self.add(py, |writer| writer.write_all(&Vec::from_iter(places.map(batch))))
    }

    fn restart_row_groups(&self, py: Python<'_>, rows: Option<NonZeroU64>) -> PyResult<()> {
        self.add(py, |writer| writer.restart_row_groups(rows))
    }

    /// Returns each file's path, rows and bytes; all pages; and those that the CPU has worked on.
    #[allow(clippy::type_complexity, reason = "`_write.py` names the parts")]
    fn finish(&self, py: Python<'_>) -> PyResult<(Vec<(String, u64, u64)>, u64, u64)> {
        let writer = self.writer.get()?;
        let written = interruptible(py, &self.cancellation, || {
            writer.lock().take().ok_or_else(closed)?.finish()
        })?;
        let files = written
            .files
            .iter()
            .map(|file| (file.path.to_string_lossy().into(), file.rows, file.bytes));
        Ok((files.collect(), written.pages, written.host_pages))
    }

    fn abort(&self, py: Python<'_>) -> PyResult<()> {
        let writer = self.writer.get()?;
        self.cancellation.cancel();
        py.detach(|| drop(writer.lock().take()));
        Ok(())
    }
}
