//! What a copy keeps of the file that it is made of. It is for the program, and not public API.

use arrow::datatypes::{DataType, Field};
use parquet::basic::{
    Compression, ConvertedType, Encoding, Repetition, SortOrder, Type as Physical,
};
use parquet::file::metadata::SortingColumn;
use parquet::schema::types::{ColumnDescriptor, SchemaDescPtr, Type};

use crate::encode::{Leaf, Settings};
use crate::error::{Error, Result};
use crate::format::field_ids::sorting_column::{COLUMN_IDX, DESCENDING, NULLS_FIRST};
use crate::format::thrift_tree::Value;
use crate::schema::{tree, value_type};

/// The batches of the copy are those that a read of the file gives.
#[derive(Debug, Clone)]
pub struct Template {
    /// It is stored in place of the one that the Arrow schema would give.
    pub schema: SchemaDescPtr,
    /// The footer's key-value metadata, in place of the Arrow schema and its metadata.
    pub key_value_metadata: Option<Value>,
    /// One for each leaf.
    pub columns: Vec<ColumnTemplate>,
    /// The rows of the first row groups. Later ones follow the writer's limits.
    pub group_rows: Vec<u64>,
    /// What each row group is sorted by.
    pub sorting_columns: Option<Vec<SortingColumn>>,
}

/// How one leaf of a [`Template`] is stored.
#[derive(Debug, Clone, Copy)]
pub struct ColumnTemplate {
    /// The codec of its pages.
    pub compression: Compression,
    /// That of the values which no dictionary holds.
    pub encoding: Encoding,
    /// Whether its chunks try a dictionary.
    pub has_dictionary: bool,
    /// The share of absent values that its bloom filters let pass, if it has any.
    pub bloom_error_rate: Option<f64>,
}

impl ColumnTemplate {
    pub(super) fn apply(self, leaf: &mut Leaf) {
        let Self { compression, encoding, has_dictionary, bloom_error_rate } = self;
        let settings = Settings { compression, encoding, bloom_error_rate, ..leaf.settings };
        leaf.settings = match leaf.innermost().data_type() {
            // Categories are never given up for plain pages, however many they are.
            DataType::Dictionary(..) if has_dictionary => {
                let [dictionary_bytes, category_bytes] = [i32::MAX as u64; 2];
                Settings { tries_dictionary: true, dictionary_bytes, category_bytes, ..settings }
            }
            _ => Settings { tries_dictionary: has_dictionary, ..settings },
        };
    }
}

impl Template {
    /// Gives the leaves of the Arrow schema the template's columns.
    ///
    /// # Errors
    /// If the kernels would write other levels or values than those columns have.
    pub(super) fn apply(&self, leaves: &mut [Leaf]) -> Result<()> {
        let mut paths = Vec::new();
        for field in self.schema.root_schema().get_fields() {
            add_repetitions(field, Vec::new(), &mut paths);
        }
        if paths.len() != leaves.len() || self.columns.len() != leaves.len() {
            return Err(Error::InvalidArgument(
                "the Parquet schema has other columns than its batches".into(),
            ));
        }
        for (number, (leaf, path)) in leaves.iter_mut().zip(paths).enumerate() {
            let given = self.schema.column(number);
            if path != repetitions_of(&leaf.field) || !holds_same_values(leaf, &given) {
                return Err(Error::InvalidArgument(format!(
                    "column {:?} is read as {}, which is not written as this {} column",
                    given.path().string(),
                    leaf.field.data_type(),
                    given.physical_type()
                )));
            }
            leaf.stored = given;
            self.columns[number].apply(leaf);
        }
        Ok(())
    }

    /// Thrift's list of `SortingColumn`.
    pub(super) fn encoded_sorting(&self) -> Option<Value> {
        let encoded = |own: &SortingColumn| {
            Value::structure([
                (COLUMN_IDX, Value::I32(own.column_idx)),
                (DESCENDING, Value::Bool(own.descending)),
                (NULLS_FIRST, Value::Bool(own.nulls_first)),
            ])
        };
        Some(Value::List(self.sorting_columns.as_ref()?.iter().map(encoded).collect()))
    }
}

/// Adds, for each leaf of a field, the repetitions on its way that count for its levels.
fn add_repetitions(field: &Type, mut above: Vec<Repetition>, paths: &mut Vec<Vec<Repetition>>) {
    let info = field.get_basic_info();
    above.extend(
        info.has_repetition().then(|| info.repetition()).filter(|own| *own != Repetition::REQUIRED),
    );
    if field.is_primitive() {
        return paths.push(above);
    }
    for child in field.get_fields() {
        add_repetitions(child, above.clone(), paths);
    }
}

/// The same for an Arrow field with one leaf.
fn repetitions_of(field: &Field) -> Vec<Repetition> {
    let mut path = Vec::from_iter(field.is_nullable().then_some(Repetition::OPTIONAL));
    if let Some(child) = tree::children(field.data_type()).first() {
        path.extend(
            (!matches!(field.data_type(), DataType::Struct(_))).then_some(Repetition::REPEATED),
        );
        path.extend(repetitions_of(child));
    }
    path
}

/// The annotation, if it gives a number its unit.
fn unit_of(column: &ColumnDescriptor) -> Option<ConvertedType> {
    use ConvertedType::*;
    Some(column.converted_type()).filter(|own| {
        matches!(
            own,
            DECIMAL
                | DATE
                | INTERVAL
                | TIME_MILLIS
                | TIME_MICROS
                | TIMESTAMP_MILLIS
                | TIMESTAMP_MICROS
        )
    })
}

/// Whether a value means and sorts the same in `given` as in the column that the leaf has by itself.
fn holds_same_values(leaf: &Leaf, given: &ColumnDescriptor) -> bool {
    let (own, physical) = (&leaf.stored, given.physical_type());
    let width_of = |column: &ColumnDescriptor| match column.physical_type() {
        Physical::INT32 => Some(4),
        Physical::INT64 => Some(8),
        Physical::FIXED_LEN_BYTE_ARRAY => Some(column.type_length() as usize),
        _ => None,
    };
    if unit_of(own) != unit_of(given) {
        return false;
    }
    if unit_of(own) == Some(ConvertedType::DECIMAL) {
        let widths =
            width_of(given).zip(value_type(leaf.innermost().data_type()).primitive_width());
        return own.type_scale() == given.type_scale()
            && widths.is_some_and(|(stored, arrow)| stored <= arrow);
    }
    // Byte arrays without an order, such as geometries, have statistics of their own kind.
    let has_own_statistics =
        physical == Physical::BYTE_ARRAY && given.sort_order() == SortOrder::UNDEFINED;
    (own.physical_type(), width_of(own), own.sort_order())
        == (physical, width_of(given), given.sort_order())
        && !has_own_statistics
}
