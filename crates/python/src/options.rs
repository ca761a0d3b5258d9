//! Python's keyword arguments, as the settings of a read.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::TimeUnit;
use arrow::ipc::convert::try_schema_from_ipc_buffer;
use pagelift::parquet::arrow::arrow_reader::RowSelection;
use pagelift::parquet::encryption::decrypt::FileDecryptionProperties;
use pagelift::{Checksums, Input, MatchColumns, Partitioning, ReadBuilder, StringLayout};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::capsules::import_array;
use crate::errors::exception;
use crate::filter::Filter;
use crate::inputs::{Described, inputs_of};
use crate::storage::Callee;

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

/// Options that have been checked or used are taken out, so any that are left are unknown.
pub struct Options<'py>(pub Bound<'py, PyDict>);

impl<'py> Options<'py> {
    pub fn has(&self, name: &str) -> PyResult<bool> {
        Ok(self.0.get_item(name)?.is_some_and(|value| !value.is_none()))
    }

    pub fn take<T: FromPyObjectOwned<'py>>(&self, name: &str) -> PyResult<Option<T>> {
        let value = self.0.call_method1("pop", (name, self.0.py().None()))?;
        let extracted =
            (!value.is_none()).then(|| value.extract::<T>().map_err(Into::<PyErr>::into));
        extracted.transpose().map_err(|error| {
            let message = format!("{name}={value:?}: {}", error.value(value.py()));
            if error.is_instance_of::<PyTypeError>(value.py()) {
                PyTypeError::new_err(message)
            } else {
                PyValueError::new_err(message)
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

    /// Gives the read an option's value, if it has one.
    fn apply<T: FromPyObjectOwned<'py>>(
        &self,
        read: ReadBuilder,
        name: &str,
        set: impl FnOnce(ReadBuilder, T) -> ReadBuilder,
    ) -> PyResult<ReadBuilder> {
        Ok(with(read, self.take(name)?, set))
    }

    pub fn inputs(&self, sources: &[Described<'py>]) -> PyResult<Vec<Input>> {
        let row_groups: Option<Vec<usize>> = self.take("row_groups")?;
        let byte_range: Option<(u64, u64)> = self.take("byte_range")?;
        let selection = self.take("row_selection")?.map(row_selection).transpose()?;
        let input = |input: Input| {
            let input = with(input, row_groups.clone(), Input::row_groups);
            let input = with(input, byte_range.map(|(start, end)| start..end), Input::byte_range);
            with(input, selection.as_ref(), Input::row_selection)
        };
        Ok(inputs_of(sources)?.into_iter().map(input).collect())
    }

    /// Gives the read the options that a split carries.
    pub fn choose(&self, mut read: ReadBuilder) -> PyResult<ReadBuilder> {
        use {MatchColumns as M, Partitioning as P, StringLayout as S, TimeUnit as U};
        let layouts = [("offsets", S::Offsets), ("large", S::LargeOffsets), ("views", S::Views)];
        let units = [
            ("s", U::Second),
            ("ms", U::Millisecond),
            ("us", U::Microsecond),
            ("ns", U::Nanosecond),
        ];
        let modes =
            [("name", M::Name), ("case_insensitive", M::CaseInsensitive), ("field_id", M::FieldId)];
        let folders = [("discovered", P::Discovered), ("hive", P::Hive), ("none", P::None)];
        read = self.apply::<Vec<String>>(read, "columns", ReadBuilder::columns)?;
        read = self.apply::<Vec<String>>(read, "dictionaries", ReadBuilder::dictionaries)?;
        read = self.apply::<String>(read, "row_index", ReadBuilder::row_index)?;
        read = self.apply::<String>(read, "file_name", ReadBuilder::file_name)?;
        read = self.apply::<bool>(read, "pruning", ReadBuilder::pruning)?;
        read = self.apply(read, "large_lists", ReadBuilder::large_lists)?;
        read = self.apply(read, "narrow_decimals", ReadBuilder::narrow_decimals)?;
        read = with(read, self.take_choice("strings", &layouts)?, ReadBuilder::strings);
        read = with(read, self.take_choice("int96_unit", &units)?, ReadBuilder::int96_unit);
        read = with(read, self.take_choice("match_columns", &modes)?, ReadBuilder::match_columns);
        read = with(read, self.take_choice("partitioning", &folders)?, ReadBuilder::partitioning);
        if let Some(schema) = self.take::<Vec<u8>>("schema")? {
            read = read.read_schema(try_schema_from_ipc_buffer(&schema).map_err(exception)?);
        }
        for (name, value) in
            self.take::<Vec<(String, Bound<PyAny>)>>("defaults")?.unwrap_or_default()
        {
            read = read.default_value(name, import_array(&value)?);
        }
        let filter = self.0.call_method1("pop", ("filters", self.0.py().None()))?;
        Ok(with(read, filter.extract::<Option<Filter>>()?.map(|own| own.0), ReadBuilder::filter))
    }

    /// Gives the read the options that a split does not carry, and refuses any that are left.
    pub fn finish(&self, mut read: ReadBuilder) -> PyResult<ReadBuilder> {
        let checks =
            [("off", Checksums::Off), ("standard", Checksums::Standard), ("all", Checksums::All)];
        read = self.apply(read, "offset", ReadBuilder::offset)?;
        read = self.apply(read, "limit", ReadBuilder::limit)?;
        read = self.apply(read, "batch_size", ReadBuilder::exact_rows)?;
        read = self.apply(read, "batch_rows", ReadBuilder::batch_rows)?;
        read = self.apply(read, "read_ahead", ReadBuilder::read_ahead)?;
        read = with(read, self.take_choice("checksums", &checks)?, ReadBuilder::checksums);
        read = with(read, self.take("decryption")?.map(keys).transpose()?, ReadBuilder::decryption);
        read = self.apply(read, "footers", |read, cache: Bound<FooterCache>| {
            read.footers(&cache.get().0)
        })?;
        read = self.apply(read, "filesystem", |read, own: Bound<PyAny>| {
            read.file_system(Arc::new(Callee::new(&own)))
        })?;
        // `_storage.store_options` has made them text, so no error shows them.
        read = self.apply::<BTreeMap<String, String>>(
            read,
            "storage_options",
            ReadBuilder::storage_options,
        )?;
        match self.0.iter().find(|(_, value)| !value.is_none()) {
            Some((name, _)) => {
                Err(PyTypeError::new_err(format!("this read has no option {name:?}")))
            }
            None => Ok(read),
        }
    }
}

fn with<B, T>(builder: B, value: Option<T>, set: impl FnOnce(B, T) -> B) -> B {
    if let Some(value) = value { set(builder, value) } else { builder }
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
