//! How a column's stored values become those of its Arrow type.

use std::sync::Arc;

use arrow::datatypes::{DataType, IntervalUnit, TimeUnit};
use parquet::basic::Type as Physical;
use parquet::schema::types::{ColumnDescriptor, SchemaDescriptor};

use super::nesting::Nesting;
use crate::abi::decode::{Conversion, Storage};
use crate::error::{Error, Result};
use crate::scan::{File, FileColumn};
use crate::schema::value_type;

const MILLIS_PER_DAY: u32 = 86_400_000;
/// An `INTERVAL` is months, days and milliseconds.
const INTERVAL_DAYS_AT: u32 = 4;

/// The fields of a `ColumnTask` that the schema decides.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Format {
    pub physical: Physical,
    /// `None` for a top-level column.
    pub nesting: Option<Arc<Nesting>>,
    /// Whether its slots can be null.
    pub has_levels: bool,
    pub storage: Storage,
    pub conversion: Conversion,
    pub stored_bytes: u32,
    pub value_bytes: u32,
    pub parameter: u32,
    pub is_utf8: bool,
}

impl Format {
    /// Of leaf number `number`. The error continues a sentence that starts with the column.
    pub fn of_leaf(
        schema: &SchemaDescriptor,
        column: &FileColumn,
        number: usize,
    ) -> Result<Self, String> {
        let leaf = &column.leaves[number];
        let format = Self::new(
            &schema.columns()[leaf.index],
            value_type(leaf.path[leaf.path.len() - 1].data_type()),
        )?;
        if leaf.path.len() == 1 && schema.columns()[leaf.index].max_rep_level() == 0 {
            return Ok(format);
        }
        let nesting = Nesting::new(schema, leaf).ok_or("has lists that its Arrow type does not")?;
        let has_levels = nesting.leaf_has_validity && format.conversion != Conversion::Nothing;
        Ok(Self { nesting: Some(Arc::new(nesting)), has_levels, ..format })
    }

    fn new(column: &ColumnDescriptor, data_type: &DataType) -> Result<Self, String> {
        use {DataType as T, Physical as P};
        let physical = column.physical_type();
        let unsupported =
            || format!("is {physical} read as {data_type}, which only the cpu device supports");
        let width = data_type.primitive_width().unwrap_or(0) as u32;
        let (storage, stored_bytes) = match physical {
            P::BOOLEAN => (Storage::Boolean, 0),
            P::INT32 | P::FLOAT => (Storage::Fixed, 4),
            P::INT64 | P::DOUBLE => (Storage::Fixed, 8),
            P::INT96 => (Storage::Fixed, 12),
            P::FIXED_LEN_BYTE_ARRAY => {
                (Storage::FixedBytes, column.type_length().try_into().map_err(|_| unsupported())?)
            }
            P::BYTE_ARRAY => (Storage::ByteArray, width),
        };
        let (conversion, value_bytes, parameter) = match (physical, data_type) {
            (_, T::Null) => (Conversion::Nothing, 0, 0),
            (P::BOOLEAN, T::Boolean) => (Conversion::Bits, 0, 0),
            (P::INT32, T::Date64) => (Conversion::Integer, width, MILLIS_PER_DAY),
            (P::INT32 | P::INT64 | P::FLOAT | P::DOUBLE, _) if width == stored_bytes => {
                (Conversion::Copy, width, 0)
            }
            (P::INT32 | P::INT64, _) if width > 0 => (Conversion::Integer, width, 1),
            (P::INT96, T::Timestamp(unit, _)) => (Conversion::Int96, width, nanoseconds_in(*unit)),
            (P::FIXED_LEN_BYTE_ARRAY | P::BYTE_ARRAY, _) if data_type.is_decimal() => {
                (Conversion::BigEndian, width, 0)
            }
            (P::FIXED_LEN_BYTE_ARRAY, T::FixedSizeBinary(_) | T::Float16) => {
                (Conversion::Copy, stored_bytes, 0)
            }
            (P::FIXED_LEN_BYTE_ARRAY, T::Interval(IntervalUnit::YearMonth)) => {
                (Conversion::Copy, width, 0)
            }
            (P::FIXED_LEN_BYTE_ARRAY, T::Interval(IntervalUnit::DayTime)) => {
                (Conversion::Copy, width, INTERVAL_DAYS_AT)
            }
            (P::FIXED_LEN_BYTE_ARRAY, T::Interval(IntervalUnit::MonthDayNano)) => {
                (Conversion::Interval, width, 0)
            }
            (P::BYTE_ARRAY, T::Utf8 | T::Binary) => (Conversion::Offsets, 4, 0),
            (P::BYTE_ARRAY, T::LargeUtf8 | T::LargeBinary) => (Conversion::Offsets, 8, 0),
            (P::BYTE_ARRAY, T::Utf8View | T::BinaryView) => (Conversion::Views, 16, 0),
            _ => return Err(unsupported()),
        };
        let (has_levels, is_utf8) = (column.max_def_level() > 0, data_type.is_string());
        Ok(Self {
            physical,
            nesting: None,
            has_levels,
            storage,
            conversion,
            stored_bytes,
            value_bytes,
            parameter,
            is_utf8,
        })
    }

    /// The same column, read as the indices of its dictionary.
    pub fn keys(self, key_bytes: u32) -> Self {
        Self { conversion: Conversion::Keys, value_bytes: key_bytes, is_utf8: false, ..self }
    }

    /// The same column, for its levels to be counted.
    pub fn levels_alone(&self) -> Self {
        let nesting = self
            .nesting
            .as_deref()
            .map(|nesting| Arc::new(Nesting { shared: nesting.nodes.len(), ..nesting.clone() }));
        Self {
            nesting,
            has_levels: false,
            conversion: Conversion::Nothing,
            value_bytes: 0,
            ..self.clone()
        }
    }

    pub fn needs_pages(&self) -> bool {
        self.nesting.is_some() || self.conversion != Conversion::Nothing
    }

    /// The lists and structs above it.
    pub fn node_count(&self) -> usize {
        self.nesting.as_ref().map_or(0, |nesting| nesting.nodes.len())
    }

    /// Whether the values go in a data buffer whose size is only known once they are measured.
    pub fn is_string(&self) -> bool {
        [Conversion::Offsets, Conversion::Views].contains(&self.conversion)
    }
}

fn nanoseconds_in(unit: TimeUnit) -> u32 {
    match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    }
}

/// Refuses a file with a column that the kernels cannot decode, before any of it is read.
pub fn check_schema(file: &File) -> Result<()> {
    let Some(file) = file.as_parquet() else { return Ok(()) };
    for column in file.columns.iter() {
        for leaf in 0..column.leaves.len() {
            Format::of_leaf(&file.file.stored.standard, column, leaf).map_err(|feature| {
                Error::Unsupported {
                    path: file.file.path().to_owned(),
                    column: column.field.name().clone(),
                    feature,
                }
            })?;
        }
    }
    Ok(())
}
