//! Python's keyword arguments, as the settings of a read.

use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::datatypes::TimeUnit;
use bytes::Bytes;
use pagelift::parquet::arrow::arrow_reader::RowSelection;
use pagelift::parquet::encryption::decrypt::FileDecryptionProperties;
use pagelift::{Checksums, Input, ReadBuilder, StringLayout};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyType};

use crate::filter::Filter;

/// Parsed footers, for reads of the same files to share.
#[pyclass(frozen, module = "pagelift")]
pub struct FooterCache(pagelift::FooterCache);

#[pymethods]
impl FooterCache {
    #[new]
    #[pyo3(signature = (max_bytes = 256 << 20))]
    fn new(max_bytes: u64) -> Self {
        Self(pagelift::FooterCache::new(max_bytes))
    }
}

/// The memory of a `pyarrow.Buffer`, which is not copied.
struct HostBuffer {
    _owner: Py<PyAny>,
    address: usize,
    bytes: usize,
}

impl HostBuffer {
    fn of(source: &Bound<'_, PyAny>) -> PyResult<Option<Self>> {
        static CLASS: PyOnceLock<Py<PyType>> = PyOnceLock::new();
        let class = CLASS.import(source.py(), "pyarrow", "Buffer")?;
        if !source.is_exact_instance(class) || !source.getattr("is_cpu")?.is_truthy()? {
            return Ok(None);
        }
        let (address, bytes) =
            (source.getattr("address")?.extract()?, source.getattr("size")?.extract()?);
        Ok(Some(Self { _owner: source.clone().unbind(), address, bytes }))
    }
}

impl AsRef<[u8]> for HostBuffer {
    fn as_ref(&self) -> &[u8] {
        if self.bytes == 0 {
            return &[];
        }
        // SAFETY: `of` has checked that the owner is a buffer of the host, whose memory lives with it.
        unsafe {
            std::slice::from_raw_parts(std::ptr::with_exposed_provenance(self.address), self.bytes)
        }
    }
}

/// Options that have been checked or used are taken out, so any that are left are unknown.
pub struct Options<'py>(pub Bound<'py, PyDict>);

impl<'py> Options<'py> {
    fn take<T: FromPyObjectOwned<'py>>(&self, name: &str) -> PyResult<Option<T>> {
        let value = self.0.call_method1("pop", (name, self.0.py().None()))?;
        let extracted =
            (!value.is_none()).then(|| value.extract::<T>().map_err(Into::<PyErr>::into));
        extracted.transpose().map_err(|error| {
            let message = format!("{name}={value:?}: {}", error.value(value.py()));
            match error.is_instance_of::<PyTypeError>(value.py()) {
                true => PyTypeError::new_err(message),
                false => PyValueError::new_err(message),
            }
        })
    }

    fn take_choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> PyResult<Option<T>> {
        let find = |text: String| {
            let found = choices.iter().find(|(choice, _)| choice.eq_ignore_ascii_case(text.trim()));
            found.map(|(_, value)| *value).ok_or_else(|| {
                let names: Vec<_> = choices.iter().map(|(choice, _)| *choice).collect();
                PyValueError::new_err(format!(
                    "{name}={text:?}: expected one of {}",
                    names.join(", ")
                ))
            })
        };
        self.take(name)?.map(find).transpose()
    }

    /// Each source is a `pyarrow.Buffer` or a path.
    pub fn inputs(&self, sources: &[Bound<'py, PyAny>]) -> PyResult<Vec<Input>> {
        let row_groups: Option<Vec<usize>> = self.take("row_groups")?;
        let byte_range: Option<(u64, u64)> = self.take("byte_range")?;
        let selection = self.take("row_selection")?.map(row_selection).transpose()?;
        let input = |source: &Bound<'py, PyAny>| {
            let input = match HostBuffer::of(source)? {
                Some(buffer) => Input::bytes("<bytes>", Bytes::from_owner(buffer)),
                None => Input::file(source.extract::<PathBuf>()?),
            };
            let input = row_groups.iter().cloned().fold(input, Input::row_groups);
            let input =
                byte_range.iter().fold(input, |input, &(start, end)| input.byte_range(start..end));
            Ok(selection.iter().fold(input, Input::row_selection))
        };
        sources.iter().map(input).collect()
    }

    /// Those that a split has already.
    pub fn choose(&self, read: ReadBuilder) -> PyResult<ReadBuilder> {
        use {StringLayout as S, TimeUnit as U};
        let layouts = [("offsets", S::Offsets), ("large", S::LargeOffsets), ("views", S::Views)];
        let units = [
            ("s", U::Second),
            ("ms", U::Millisecond),
            ("us", U::Microsecond),
            ("ns", U::Nanosecond),
        ];
        let read =
            self.take::<Vec<String>>("columns")?.into_iter().fold(read, ReadBuilder::columns);
        let read = self
            .take::<Vec<String>>("dictionaries")?
            .into_iter()
            .fold(read, ReadBuilder::dictionaries);
        let read = self.take::<String>("row_index")?.into_iter().fold(read, ReadBuilder::row_index);
        let read = self.take::<bool>("pruning")?.into_iter().fold(read, ReadBuilder::pruning);
        let read = self.take("large_lists")?.into_iter().fold(read, ReadBuilder::large_lists);
        let read =
            self.take("narrow_decimals")?.into_iter().fold(read, ReadBuilder::narrow_decimals);
        let read =
            self.take_choice("strings", &layouts)?.into_iter().fold(read, ReadBuilder::strings);
        let read =
            self.take_choice("int96_unit", &units)?.into_iter().fold(read, ReadBuilder::int96_unit);
        let filter = self.0.call_method1("pop", ("filters", self.0.py().None()))?;
        Ok(filter
            .extract::<Option<Filter>>()?
            .into_iter()
            .fold(read, |read, filter| read.filter(filter.0)))
    }

    /// The others.
    pub fn finish(&self, read: ReadBuilder) -> PyResult<ReadBuilder> {
        let checks =
            [("off", Checksums::Off), ("standard", Checksums::Standard), ("all", Checksums::All)];
        let read = self.take("offset")?.into_iter().fold(read, ReadBuilder::offset);
        let read = self.take("limit")?.into_iter().fold(read, ReadBuilder::limit);
        let read = self.take("batch_size")?.into_iter().fold(read, ReadBuilder::exact_rows);
        let read = self.take("batch_rows")?.into_iter().fold(read, ReadBuilder::batch_rows);
        let read = self.take("read_ahead")?.into_iter().fold(read, ReadBuilder::read_ahead);
        let read =
            self.take_choice("checksums", &checks)?.into_iter().fold(read, ReadBuilder::checksums);
        let read = self
            .take("decryption")?
            .map(keys)
            .transpose()?
            .into_iter()
            .fold(read, ReadBuilder::decryption);
        let footers = self.take::<Bound<FooterCache>>("footers")?;
        let read = footers.into_iter().fold(read, |read, cache| read.footers(&cache.get().0));
        match self.0.iter().find(|(_, value)| !value.is_none()) {
            Some((name, _)) => {
                Err(PyTypeError::new_err(format!("this read has no option {name:?}")))
            }
            None => Ok(read),
        }
    }
}

fn row_selection(ranges: Vec<(usize, usize)>) -> PyResult<RowSelection> {
    if !ranges.iter().flat_map(|&(start, stop)| [start, stop]).is_sorted() {
        return Err(PyValueError::new_err("row_selection needs (start, stop) pairs that ascend"));
    }
    let end = ranges.last().map_or(0, |(_, stop)| *stop);
    Ok(RowSelection::from_consecutive_ranges(
        ranges.into_iter().map(|(start, end)| Range { start, end }),
        end,
    ))
}

fn keys(keys: Bound<'_, PyDict>) -> PyResult<Arc<FileDecryptionProperties>> {
    // Not `Options::take`, whose messages show the value.
    let footer: Vec<u8> = keys.as_any().get_item("footer")?.extract()?;
    let columns: Option<HashMap<String, Vec<u8>>> =
        keys.get_item("columns")?.map(|keys| keys.extract()).transpose()?;
    let prefix: Option<Vec<u8>> =
        keys.get_item("aad_prefix")?.map(|prefix| prefix.extract()).transpose()?;
    let builder =
        prefix.into_iter().fold(FileDecryptionProperties::builder(footer), |builder, prefix| {
            builder.with_aad_prefix(prefix)
        });
    let builder = columns
        .into_iter()
        .flatten()
        .fold(builder, |builder, (column, key)| builder.with_column_key(&column, key));
    builder.build().map_err(|error| PyValueError::new_err(error.to_string()))
}
