//! How a column's stored values become those of the Arrow type that the `parquet` crate chose.

use arrow::datatypes::{DataType, IntervalUnit, TimeUnit};
use parquet::basic::Type as Physical;
use parquet::schema::types::ColumnDescriptor;

use crate::abi::decode::{Conversion, Storage};
use crate::error::{Error, Result};
use crate::plan::Scan;

const MILLIS_PER_DAY: u32 = 86_400_000;
/// An `INTERVAL` is months, days and milliseconds.
const INTERVAL_DAYS_AT: u32 = 4;

/// The fields of a `ColumnTask` that the schema decides.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Format {
    pub physical: Physical,
    pub has_levels: bool,
    pub storage: Storage,
    pub conversion: Conversion,
    pub stored_bytes: u32,
    pub value_bytes: u32,
    pub parameter: u32,
    pub is_utf8: bool,
}

impl Format {
    /// `data_type` is not a dictionary. The error continues a sentence that starts with the column.
    pub fn new(column: &ColumnDescriptor, data_type: &DataType) -> Result<Self, String> {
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
                (Storage::Fixed, column.type_length().try_into().map_err(|_| unsupported())?)
            }
            P::BYTE_ARRAY => (Storage::ByteArray, width),
        };
        let (conversion, value_bytes, parameter) = match (physical, data_type) {
            _ if column.max_rep_level() > 0 || data_type.is_nested() => {
                return Err("is nested, which only the cpu device supports".into());
            }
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
            (P::BYTE_ARRAY, T::Utf8 | T::Binary) => (Conversion::Offsets, 4, 0),
            (P::BYTE_ARRAY, T::LargeUtf8 | T::LargeBinary) => (Conversion::Offsets, 8, 0),
            (P::BYTE_ARRAY, T::Utf8View | T::BinaryView) => (Conversion::Views, 16, 0),
            _ => return Err(unsupported()),
        };
        let (has_levels, is_utf8) = (column.max_def_level() > 0, data_type.is_string());
        Ok(Self {
            physical,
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

/// The type of the values that pages hold for a column; `None` if they hold none.
pub fn value_type(data_type: &DataType) -> Option<&DataType> {
    match data_type {
        DataType::Null => None,
        DataType::Dictionary(_, values) => Some(values),
        other => Some(other),
    }
}

/// Refuses a scan with a column that the kernels cannot decode, before any of it is read.
pub fn check_schema(scan: &Scan) -> Result<()> {
    for file in &scan.files {
        for (field, column) in scan.schema.fields().iter().zip(&file.columns) {
            let Some(values) = value_type(field.data_type()) else { continue };
            let format =
                Format::new(&file.file.footer.parquet_schema().column(column.leaves.start), values);
            format.map_err(|feature| Error::Unsupported {
                path: file.file.path().to_owned(),
                column: field.name().clone(),
                feature,
            })?;
        }
    }
    Ok(())
}
