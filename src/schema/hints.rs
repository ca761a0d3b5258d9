//! The Arrow schema that a Parquet file stores is a hint. It is followed wherever that keeps the
//! meaning of the stored values, and passed over elsewhere.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{
    DataType, Field, FieldRef, Fields, IntervalUnit, Schema, SchemaRef, TimeUnit,
};
use arrow::ipc::convert::try_fb_to_schema;
use arrow::ipc::root_as_message;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use parquet::arrow::{ARROW_SCHEMA_META_KEY, PARQUET_FIELD_ID_META_KEY, parquet_to_arrow_schema};
use parquet::basic::{Encoding, Type as Physical};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use parquet::schema::types::SchemaDescPtr;

use super::standard::standard_schema;
use super::tree;
use crate::error::catch_panic;
use crate::format::Writer;
use crate::format::flatbuffer::{self, Root};

pub(super) const EXTENSION_PREFIX: &str = "ARROW:extension:";

/// The types of a Parquet file, before a read has chosen any.
#[derive(Debug, Clone)]
pub struct StoredSchema {
    /// The Parquet schema, without legacy forms.
    pub standard: SchemaDescPtr,
    pub arrow: SchemaRef,
    /// Whether the file stores an Arrow schema.
    pub has_hints: bool,
    /// Whether that calls a dictionary ordered whose order the file has lost.
    pub has_lost_order: bool,
}

pub fn stored_schema(file: &ParquetMetaData) -> Result<StoredSchema> {
    let standard = standard_schema(file.file_metadata().schema_descr_ptr())?;
    let plain = parquet_to_arrow_schema(&standard, None)?;
    if plain.fields().iter().map(tree::leaf_count).sum::<usize>() != standard.num_columns() {
        return Err(ParquetError::General("the schema has a group with no columns".into()));
    }
    let (mut entries, mut hints) = (Vec::new(), None);
    for entry in file.file_metadata().key_value_metadata().into_iter().flatten() {
        match &entry.value {
            Some(text) if entry.key == ARROW_SCHEMA_META_KEY => hints = decode(text),
            value => entries.extend(value.clone().map(|value| (entry.key.clone(), value))),
        }
    }
    let mut metadata = hints.as_ref().map(|hints| hints.metadata().clone()).unwrap_or_default();
    metadata.extend(entries);
    let mut hinting = Hinting { file, next_leaf: 0, has_lost_order: false };
    let fields = hinting.fields(plain.fields(), hints.as_ref().map_or(&[], |hints| hints.fields()));
    Ok(StoredSchema {
        standard,
        arrow: Arc::new(Schema::new_with_metadata(fields, metadata)),
        has_hints: hints.is_some(),
        has_lost_order: hinting.has_lost_order,
    })
}

/// `text` is an IPC message in Base64.
fn decode(text: &str) -> Option<Schema> {
    const PREFIX_BYTES: usize = 8;
    let mut bytes = Bytes::from(BASE64_STANDARD.decode(text).ok()?);
    if bytes.len() > PREFIX_BYTES && bytes.starts_with(&[0xff; 4]) {
        bytes = bytes.slice(PREFIX_BYTES..);
    }
    let bytes = flatbuffer::verify(bytes, Root::Message).ok()?;
    let schema = root_as_message(&bytes).ok()?.header_as_schema()?;
    catch_panic(|| try_fb_to_schema(schema).ok()).ok().flatten().or_else(|| {
        // A type of the writer's own, such as Polars' 128-bit integers, costs only its own hint.
        let known =
            schema.fields()?.iter().filter_map(|field| catch_panic(|| Field::from(field)).ok());
        Some(Schema::new(known.collect::<Fields>()))
    })
}

struct Hinting<'a> {
    file: &'a ParquetMetaData,
    next_leaf: usize,
    has_lost_order: bool,
}

impl Hinting<'_> {
    /// Tools that add or drop columns often leave the stored schema as it was, so names decide.
    fn fields(&mut self, plain: &[FieldRef], hints: &[FieldRef]) -> Fields {
        let mut by_name = None::<HashMap<_, _>>;
        let field = |(place, plain): (usize, &FieldRef)| {
            let hint = hints.get(place).filter(|hint| hint.name() == plain.name()).or_else(|| {
                let named = || hints.iter().map(|hint| (hint.name(), hint)).collect();
                by_name.get_or_insert_with(named).get(plain.name()).copied()
            });
            self.field(plain, hint)
        };
        plain.iter().enumerate().map(field).collect()
    }

    fn field(&mut self, plain: &FieldRef, hint: Option<&FieldRef>) -> FieldRef {
        let leaf = self.next_leaf;
        let data_type = self.data_type(plain.data_type(), hint.map(|hint| hint.data_type()));
        let Some(hint) = hint else { return tree::retyped(plain, data_type) };
        let mut metadata = hint.metadata().clone();
        // An extension type is defined on its own storage.
        if !data_type.equals_datatype(hint.data_type()) {
            metadata.retain(|key, _| !key.starts_with(EXTENSION_PREFIX));
        }
        if let Some(id) = plain.metadata().get(PARQUET_FIELD_ID_META_KEY) {
            metadata.insert(PARQUET_FIELD_ID_META_KEY, id);
        }
        let claims_order = hint.dict_is_ordered() == Some(true);
        let is_ordered = claims_order && self.keeps_order(leaf, &data_type);
        self.has_lost_order |= claims_order && !is_ordered;
        let field = Field::new(plain.name(), data_type, plain.is_nullable());
        Arc::new(field.with_metadata(metadata).with_dict_is_ordered(is_ordered))
    }

    fn data_type(&mut self, plain: &DataType, hint: Option<&DataType>) -> DataType {
        use DataType as T;
        let inner = hint.map_or(&[][..], tree::children);
        match (plain, hint) {
            (_, Some(T::RunEndEncoded(_, values))) => {
                self.data_type(plain, Some(values.data_type()))
            }
            (T::Struct(fields), Some(T::Struct(_))) => T::Struct(self.fields(fields, inner)),
            (T::Struct(fields), _) => T::Struct(self.fields(fields, &[])),
            (T::Map(entries, _), _) => {
                // Writers disagree on what the parts of a map are called.
                let (parts, is_sorted) = match hint {
                    Some(T::Map(entries, is_sorted)) => {
                        (tree::children(entries.data_type()), *is_sorted)
                    }
                    _ => (&[][..], false),
                };
                let mut hints = parts.iter();
                let parts =
                    tree::with_children(entries.data_type(), |part| self.field(part, hints.next()));
                T::Map(tree::retyped(entries, parts), is_sorted)
            }
            (T::List(item), Some(T::Struct(_) | T::Map(..))) => T::List(self.field(item, None)),
            (T::List(item), _) => {
                let item = self.field(item, inner.first());
                match hint {
                    Some(T::FixedSizeList(_, ..0)) | None => T::List(item),
                    Some(_) if inner.is_empty() => T::List(item),
                    Some(list) => tree::with_children(list, |_| item.clone()),
                }
            }
            _ => {
                let column = self.file.file_metadata().schema_descr().column(self.next_leaf);
                self.next_leaf += 1;
                leaf_type(plain, column.physical_type(), hint)
            }
        }
    }

    /// Whether each chunk of a leaf has the writer's own dictionary, and no value outside it.
    fn keeps_order(&self, leaf: usize, data_type: &DataType) -> bool {
        let DataType::Dictionary(_, values) = data_type else { return false };
        let (file, has_views) = (
            self.file.file_metadata(),
            matches!(**values, DataType::Utf8View | DataType::BinaryView),
        );
        let mut groups = self.file.row_groups().iter().filter(|group| group.num_rows() > 0);
        Writer::new(file.created_by()).keeps_dictionaries(has_views)
            && file.schema_descr().column(leaf).physical_type() == Physical::BYTE_ARRAY
            && groups.all(|group| is_all_indices(group.column(leaf)))
    }
}

fn is_all_indices(chunk: &ColumnChunkMetaData) -> bool {
    let is_indices =
        |encoding| matches!(encoding, Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY);
    match chunk.page_encoding_stats_mask() {
        Some(of_data_pages) => of_data_pages.encodings().all(is_indices),
        None => chunk.encodings().any(is_indices),
    }
}

/// `plain` is the type that the `parquet` crate gives the column by its annotation alone.
fn leaf_type(plain: &DataType, physical: Physical, hint: Option<&DataType>) -> DataType {
    use {DataType as T, TimeUnit as U};
    let is_honoured = |hint: &DataType| match (plain, hint) {
        // Parquet has no annotation for these.
        (T::Int32 | T::Int64, T::Timestamp(..)) | (T::Int64, T::Duration(_) | T::Date64) => true,
        (T::Int32, T::Time32(U::Second | U::Millisecond)) => true,
        (T::Int64, T::Time64(U::Microsecond | U::Nanosecond)) => true,
        (T::Date32, T::Date64) | (T::Interval(_), T::Interval(_)) => true,
        (T::Utf8 | T::Binary, _) if hint.is_string() => true,
        (T::Binary, T::LargeBinary | T::BinaryView) => true,
        (&T::Decimal128(digits, scale), _) => {
            *hint == T::Decimal256(digits, scale)
                || (digits <= 18 && *hint == T::Decimal64(digits, scale))
                || (digits <= 9 && *hint == T::Decimal32(digits, scale))
        }
        _ => false,
    };
    match (plain, hint) {
        (_, Some(T::Dictionary(keys, values))) => match leaf_type(plain, physical, Some(values)) {
            // Keys would take more room than the values.
            values @ (T::Null | T::Boolean | T::Dictionary(..)) => values,
            values if keys.is_dictionary_key_type() => {
                T::Dictionary(keys.clone(), Box::new(values))
            }
            values => values,
        },
        // Writers change the unit where Parquet lacks it, or on request. Only INT96 has none.
        (T::Timestamp(unit, zone), Some(T::Timestamp(hinted_unit, hinted_zone))) => T::Timestamp(
            if physical == Physical::INT96 { *hinted_unit } else { *unit },
            hinted_zone.clone().filter(|zone| !zone.is_empty()).or(zone.clone()),
        ),
        (_, Some(hint)) if is_honoured(hint) => hint.clone(),
        // The crate's choice has no months.
        (T::Interval(_), _) => T::Interval(IntervalUnit::MonthDayNano),
        _ => plain.clone(),
    }
}
