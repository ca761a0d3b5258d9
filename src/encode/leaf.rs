//! One Parquet column of a file that is being written.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, IntervalUnit, TimeUnit};
use parquet::basic::{Compression, Encoding, Type as Physical};
use parquet::schema::types::ColumnDescPtr;

use crate::abi::encode::PlainForm;
use crate::array::DeviceArray;
use crate::filter::{Domain, Key};
use crate::schema::{tree, value_type};

/// How the pages of one column are written.
#[derive(Debug, Clone, Copy)]
pub struct Settings {
    pub compression: Compression,
    /// That of the values which no dictionary holds.
    pub encoding: Encoding,
    pub tries_dictionary: bool,
    pub dictionary_bytes: u64,
    /// Up to this size, the entries of an unordered dictionary array are written as they are.
    pub category_bytes: u64,
    pub page_bytes: u64,
    /// It takes the place of `page_bytes` for floats in lists.
    pub vector_page_bytes: u64,
    pub page_rows: u64,
    pub has_statistics: bool,
    /// The share of absent values that its bloom filter may let pass, if it has one.
    pub bloom_error_rate: Option<f64>,
}

#[derive(Debug)]
pub struct Leaf {
    pub stored: ColumnDescPtr,
    /// The place of its top-level column, and of each child on the way down from that.
    pub column: usize,
    pub path: Vec<usize>,
    /// That column with no other leaf. A map is the list of structs that Parquet has it as.
    pub field: FieldRef,
    pub settings: Settings,
}

/// Parquet has no annotation for these units, so other readers would see bare integers.
pub fn storage_type(values: &DataType) -> DataType {
    use DataType as T;
    match values {
        T::Timestamp(TimeUnit::Second, zone) => T::Timestamp(TimeUnit::Millisecond, zone.clone()),
        T::Time32(TimeUnit::Second) => T::Time32(TimeUnit::Millisecond),
        T::Date64 => T::Date32,
        other => other.clone(),
    }
}

/// The field with the types that its values are stored as.
pub fn storage_field(field: &FieldRef) -> FieldRef {
    let values = storage_type(value_type(field.data_type()));
    tree::retyped(field, tree::with_children(&values, storage_field))
}

/// The part of a field that leads to one leaf.
fn branch(field: &FieldRef, path: &[usize]) -> FieldRef {
    let Some((&place, rest)) = path.split_first() else { return field.clone() };
    let child = branch(&tree::children(field.data_type())[place], rest);
    let data_type = match field.data_type() {
        DataType::Struct(_) => DataType::Struct([child].into()),
        DataType::Map(..) => DataType::List(child),
        list => tree::with_children(list, |_| child.clone()),
    };
    Arc::new(Field::new(field.name(), data_type, field.is_nullable()))
}

impl Leaf {
    pub fn new(
        stored: ColumnDescPtr,
        (column, whole): (usize, &FieldRef),
        path: Vec<usize>,
        settings: Settings,
    ) -> Self {
        let mut leaf = Self { stored, column, field: branch(whole, &path), path, settings };
        if leaf.stored.max_rep_level() > 0 && leaf.innermost().data_type().is_floating() {
            leaf.settings.page_bytes = settings.vector_page_bytes;
        }
        leaf
    }

    pub fn name(&self) -> &str {
        self.field.name()
    }

    /// The field of the values themselves.
    pub fn innermost(&self) -> &FieldRef {
        self.path.iter().fold(&self.field, |parent, _| &tree::children(parent.data_type())[0])
    }

    /// The part of an array of its column that has the type of [`Self::field`].
    pub fn branch_of(&self, array: &DeviceArray) -> DeviceArray {
        fn part(array: &DeviceArray, field: &Field, path: &[usize]) -> DeviceArray {
            let children = match path.split_first() {
                Some((&place, rest)) => {
                    vec![part(&array.children[place], &tree::children(field.data_type())[0], rest)]
                }
                None => array.children.clone(),
            };
            let (validity, buffers) = (array.validity.clone(), array.buffers.clone());
            DeviceArray {
                data_type: field.data_type().clone(),
                validity,
                buffers,
                children,
                ..*array
            }
        }
        part(array, &self.field, &self.path)
    }

    /// How a value becomes its `PLAIN` form, and the bytes of that if it has a fixed number.
    pub fn plain_form(&self) -> (PlainForm, u32) {
        use {DataType as T, Physical as P};
        let (values, physical) =
            (value_type(self.innermost().data_type()), self.stored.physical_type());
        let form = match (physical, values) {
            (P::BOOLEAN, _) => return (PlainForm::Boolean, 0),
            (P::BYTE_ARRAY, _) => return (PlainForm::ByteArray, 0),
            (_, T::Interval(IntervalUnit::DayTime)) => PlainForm::DayTime,
            (_, T::Interval(IntervalUnit::MonthDayNano)) => PlainForm::MonthDayNano,
            (P::FIXED_LEN_BYTE_ARRAY, _) if values.is_decimal() => PlainForm::BigEndian,
            (P::INT32 | P::INT64, _) if !values.is_unsigned_integer() => PlainForm::Signed,
            _ => PlainForm::Unsigned,
        };
        match physical {
            P::INT32 | P::FLOAT => (form, 4),
            P::FIXED_LEN_BYTE_ARRAY => (form, self.stored.type_length() as u32),
            _ => (form, 8),
        }
    }

    /// How its values sort; `None` if Parquet gives them no order.
    pub fn domain(&self) -> Option<Domain> {
        Domain::of(self.innermost().data_type())
            .filter(|domain| !matches!(domain, Domain::Interval(_)))
    }

    /// Bytes that sort as the value of this `PLAIN` form does.
    pub fn key(&self, plain: &[u8]) -> Key {
        match (self.plain_form().0, self.domain()) {
            (PlainForm::BigEndian, _) => {
                Domain::Signed(plain.len()).key(&Vec::from_iter(plain.iter().rev().copied()))
            }
            (_, domain) => domain.unwrap_or(Domain::Bytes).key(plain),
        }
    }

    /// Whether the entries of a dictionary array are written as they are, in their order.
    pub fn keeps_entries(&self, entries: &DeviceArray) -> bool {
        let is_ordered = self.innermost().dict_is_ordered() == Some(true);
        let Settings { tries_dictionary, category_bytes, .. } = self.settings;
        let has_use = self.plain_form().0 != PlainForm::Boolean && entries.null_count < entries.len;
        has_use && (is_ordered || (tries_dictionary && entries.size_bytes() <= category_bytes))
    }
}
