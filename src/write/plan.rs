//! What all files of a write have in common: their leaves, and their footer without row groups.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Fields as ArrowFields, Schema};
use parquet::arrow::{ArrowSchemaConverter, add_encoded_arrow_schema_to_metadata};
use parquet::basic::{Compression, Encoding, Type as Physical};
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::ColumnDescPtr;

use super::template::Template;
use crate::encode::{Leaf, Settings, storage_field};
use crate::error::{Error, Result};
use crate::format::field_ids::column_order::TYPE_ORDER;
use crate::format::field_ids::file_meta_data::{COLUMN_ORDERS, KEY_VALUE_METADATA};
use crate::format::thrift_tree::{self, Fields, Value, structs};
use crate::scan::{MAGIC, TRAILER_BYTES};
use crate::schema::{Names, tree, value_type};

/// A change to the settings of the leaves that a name stands for.
#[derive(Debug, Clone, Copy)]
pub enum Override {
    Compression(Compression),
    Encoding(Encoding),
    Dictionary(bool),
    Statistics(bool),
    BloomFilter(f64),
}

#[derive(Debug)]
pub struct Plan {
    pub leaves: Vec<Arc<Leaf>>,
    /// Thrift's `FileMetaData` of a file without rows.
    pub empty_footer: Fields,
    /// Thrift's list of the columns that each row group is sorted by.
    pub sorting_columns: Option<Value>,
    pub has_page_index: bool,
    pub has_crcs: bool,
}

fn refused(error: ParquetError) -> Error {
    Error::InvalidArgument(format!("Parquet cannot hold the schema: {error}"))
}

/// Adds the way to each leaf below a field.
fn add_paths(
    column: &str,
    data_type: &DataType,
    above: &mut Vec<usize>,
    paths: &mut Vec<Vec<usize>>,
) -> Result<()> {
    let is_dictionary_of_nested =
        value_type(data_type) != data_type && value_type(data_type).is_nested();
    if is_dictionary_of_nested
        || matches!(
            value_type(data_type),
            DataType::FixedSizeBinary(0)
                | DataType::Union(..)
                | DataType::RunEndEncoded(..)
                | DataType::Dictionary(..)
        )
    {
        return Err(Error::InvalidArgument(format!(
            "column {column:?} has the type {data_type}, which is not written"
        )));
    }
    let children = tree::children(data_type);
    paths.extend(children.is_empty().then(|| above.clone()));
    for (place, child) in children.iter().enumerate() {
        above.push(place);
        add_paths(column, child.data_type(), above, paths)?;
        above.pop();
    }
    Ok(())
}

impl Plan {
    pub fn new(
        schema: &Schema,
        defaults: Settings,
        overrides: &[(String, Override)],
        template: Option<&Template>,
        [has_page_index, has_crcs]: [bool; 2],
    ) -> Result<Self> {
        let mut routes = Vec::<((usize, &FieldRef), Vec<usize>)>::new();
        for (column, field) in schema.fields().iter().enumerate() {
            let mut paths = Vec::new();
            add_paths(field.name(), field.data_type(), &mut Vec::new(), &mut paths)?;
            routes.extend(paths.into_iter().map(|path| ((column, field), path)));
        }
        if routes.is_empty() {
            return Err(Error::InvalidArgument("a file needs at least one column".into()));
        }
        let storage =
            Schema::new(ArrowFields::from_iter(schema.fields().iter().map(storage_field)));
        let stored = ArrowSchemaConverter::new()
            .with_coerce_types(true)
            .schema_root("schema")
            .convert(&storage)
            .map_err(refused)?;
        let (names, mut settings) = (Names::new(schema.fields()), vec![defaults; routes.len()]);
        let by_path = LazyCell::new(|| {
            let paths = stored.columns().iter().map(|column| column.path().string());
            BTreeMap::from_iter(paths.zip(0..))
        });
        for (name, change) in overrides {
            let unknown =
                || Error::unknown_column("the written schema".as_ref(), name, schema.fields());
            let found = names.find_alone(name).or_else(|| Some(vec![*by_path.get(name)?]));
            for leaf in found.ok_or_else(unknown)? {
                change.apply(&mut settings[leaf]);
            }
        }
        let leaf = |(((root, path), settings), stored): (_, &ColumnDescPtr)| {
            Leaf::new(stored.clone(), root, path, settings)
        };
        let mut leaves =
            Vec::from_iter(routes.into_iter().zip(settings).zip(stored.columns()).map(leaf));
        if let Some(template) = template {
            template.apply(&mut leaves)?;
        }
        let check = |leaf: Leaf| {
            Ok(Arc::new(Leaf { settings: checked(leaf.settings, &leaf.stored)?, ..leaf }))
        };
        let leaves = leaves.into_iter().map(check).collect::<Result<_>>()?;

        let entries = BTreeMap::from_iter(schema.metadata().iter())
            .into_iter()
            .map(|(key, value)| KeyValue::new(key.clone(), value.clone()));
        let mut properties = WriterProperties::builder()
            // This name tells a reader that ordered dictionaries are in their order.
            .set_created_by(format!("pagelift version {}", env!("CARGO_PKG_VERSION")))
            .set_key_value_metadata(Some(entries.collect()))
            .build();
        add_encoded_arrow_schema_to_metadata(schema, &mut properties);
        let root = template.map_or(&stored, |own| &*own.schema).root_schema_ptr();
        let empty = SerializedFileWriter::new(Vec::new(), root, properties.into());
        let mut empty_footer =
            footer_of(&empty.and_then(SerializedFileWriter::into_inner).map_err(refused)?)?;
        if let Some(template) = template {
            empty_footer.remove(&KEY_VALUE_METADATA);
            empty_footer
                .extend(template.key_value_metadata.clone().map(|own| (KEY_VALUE_METADATA, own)));
        }
        let sorting_columns = template.and_then(Template::encoded_sorting);
        Ok(Self { leaves, empty_footer, sorting_columns, has_page_index, has_crcs })
    }
}

fn footer_of(empty_file: &[u8]) -> Result<Fields> {
    let encoded = &empty_file[MAGIC.len()..empty_file.len() - TRAILER_BYTES as usize];
    let mut footer = thrift_tree::parse(encoded)
        .ok_or_else(|| Error::Internal("an empty footer is invalid".into()))?;
    declare_type_orders(&mut footer);
    Ok(footer)
}

/// Says in a `FileMetaData` that all bounds are in the order of their type. The crate declares new
/// orders for floats and INT96, with which Polars 1.x refuses a file, and pyarrow ignores its bounds.
pub fn declare_type_orders(footer: &mut Fields) {
    for order in structs(footer, COLUMN_ORDERS) {
        *order = [(TYPE_ORDER, Value::structure([]))].into();
    }
}

impl Override {
    fn apply(self, settings: &mut Settings) {
        match self {
            Self::Compression(compression) => settings.compression = compression,
            Self::Encoding(encoding) => {
                (settings.encoding, settings.tries_dictionary) = (encoding, false)
            }
            Self::Dictionary(tries) => settings.tries_dictionary = tries,
            Self::Statistics(has) => settings.has_statistics = has,
            Self::BloomFilter(rate) => settings.bloom_error_rate = Some(rate),
        }
    }
}

fn checked(mut settings: Settings, stored: &ColumnDescPtr) -> Result<Settings> {
    use Physical as P;
    let (physical, Settings { encoding, compression, .. }) = (stored.physical_type(), settings);
    let refuse = |reason: String| {
        Err(Error::InvalidArgument(format!("column {:?} {reason}", stored.path().string())))
    };
    match (encoding, physical) {
        (Encoding::PLAIN, _) | (Encoding::DELTA_BINARY_PACKED, P::INT32 | P::INT64) => {}
        (Encoding::BYTE_STREAM_SPLIT, _) if !matches!(physical, P::BOOLEAN | P::BYTE_ARRAY) => {}
        _ => {
            return refuse(format!(
                "is {physical}, which is not written as {encoding}; the encodings are PLAIN, \
                 DELTA_BINARY_PACKED for integers, and BYTE_STREAM_SPLIT for values of one width"
            ));
        }
    }
    if matches!(compression, Compression::LZ4 | Compression::LZO) {
        return refuse(format!(
            "is not written with {compression}; LZ4_RAW is the LZ4 that all readers agree on"
        ));
    }
    if let Some(rate) = settings.bloom_error_rate.filter(|rate| !(*rate > 0.0 && *rate < 1.0)) {
        return refuse(format!(
            "cannot have a bloom filter that errs at a rate of {rate}; give one between 0 and 1"
        ));
    }
    if stored.max_def_level() > u8::MAX.into() {
        return refuse("is nested too deeply to be written".into());
    }
    // A filter of booleans could say nothing that their bounds do not.
    settings.bloom_error_rate.take_if(|_| physical == P::BOOLEAN);
    Ok(settings)
}
