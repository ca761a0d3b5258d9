//! The Arrow types that a read chooses, where a column can have several.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::{
    DECIMAL32_MAX_PRECISION, DECIMAL64_MAX_PRECISION, DataType, FieldRef, Fields, Schema,
    SchemaRef, TimeUnit,
};
use parquet::basic::Type as Physical;
use serde::{Deserialize, Serialize};

use super::hints::StoredSchema;
use super::{Names, tree};

/// The Arrow layout of strings and binary values.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum StringLayout {
    /// `Utf8` and `Binary`. A batch is cut where they would pass 2 GiB.
    Offsets,
    /// `LargeUtf8` and `LargeBinary`.
    LargeOffsets,
    /// `Utf8View` and `BinaryView`.
    Views,
}

/// The type of a dictionary's entries, or else the type itself.
pub fn value_type(data_type: &DataType) -> &DataType {
    if let DataType::Dictionary(_, values) = data_type { values } else { data_type }
}

impl StringLayout {
    /// `None` for a type that has no such layout.
    pub(crate) fn of(data_type: &DataType) -> Option<Self> {
        let all = [Self::Offsets, Self::LargeOffsets, Self::Views];
        all.into_iter().find(|layout| layout.apply(data_type).as_ref() == Some(data_type))
    }

    /// `None` for a type that has no such layout.
    pub(super) fn apply(self, data_type: &DataType) -> Option<DataType> {
        use DataType as T;
        let (text, binary) = match self {
            Self::Offsets => (T::Utf8, T::Binary),
            Self::LargeOffsets => (T::LargeUtf8, T::LargeBinary),
            Self::Views => (T::Utf8View, T::BinaryView),
        };
        let is_binary = matches!(data_type, T::Binary | T::LargeBinary | T::BinaryView);
        data_type.is_string().then_some(text).or(is_binary.then_some(binary))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "TimeUnit")]
enum UnitName {
    Second,
    Millisecond,
    Microsecond,
    Nanosecond,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Int96Unit(#[serde(with = "UnitName")] pub TimeUnit);

/// By default, the file's own.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OutputTypes {
    pub int96_unit: Option<Int96Unit>,
    pub has_narrow_decimals: bool,
    pub strings: Option<StringLayout>,
    pub has_large_lists: bool,
    pub dictionaries: Vec<String>,
}

impl OutputTypes {
    /// The types of a Parquet file's columns.
    pub fn apply_to_parquet(&self, stored: &StoredSchema) -> SchemaRef {
        if *self == Self::default() {
            return stored.arrow.clone();
        }
        let columns = stored.standard.columns();
        let is_int96 = |leaf: usize| columns[leaf].physical_type() == Physical::INT96;
        let fields = self.apply(stored.arrow.fields(), &is_int96);
        Arc::new(Schema::new_with_metadata(fields, stored.arrow.metadata().clone()))
    }

    /// Changes only the fields that are named as dictionaries.
    pub fn apply_dictionaries(&self, fields: Fields) -> Fields {
        if self.dictionaries.is_empty() {
            return fields;
        }
        Self { dictionaries: self.dictionaries.clone(), ..Self::default() }
            .apply(&fields, &|_| false)
    }

    pub fn apply(&self, fields: &Fields, is_int96: &dyn Fn(usize) -> bool) -> Fields {
        let names = LazyCell::new(|| Names::new(fields));
        let named = self.dictionaries.iter().filter_map(|name| names.find_alone(name));
        let dictionaries = named.flatten().collect();
        let mut retyping = Retyping { types: self, is_int96, dictionaries, next_leaf: 0 };
        fields.iter().map(|field| retyping.field(field)).collect()
    }
}

struct Retyping<'a> {
    types: &'a OutputTypes,
    is_int96: &'a dyn Fn(usize) -> bool,
    dictionaries: BTreeSet<usize>,
    next_leaf: usize,
}

impl Retyping<'_> {
    fn field(&mut self, field: &FieldRef) -> FieldRef {
        let data_type = match tree::with_children(field.data_type(), |child| self.field(child)) {
            DataType::List(item) if self.types.has_large_lists => DataType::LargeList(item),
            nested if !tree::children(&nested).is_empty() => nested,
            _ => self.leaf(field),
        };
        tree::retyped(field, data_type)
    }

    fn leaf(&mut self, field: &FieldRef) -> DataType {
        use DataType as T;
        let leaf = self.next_leaf;
        self.next_leaf += 1;
        let (stored_keys, values) = match field.data_type() {
            T::Dictionary(keys, values) => (Some(keys.clone()), &**values),
            values => (None, values),
        };
        let chosen_layout = self.types.strings.and_then(|layout| layout.apply(values));
        // An extension type is defined on its own storage, and the others gain nothing from keys.
        let takes_keys =
            field.extension_type_name().is_none() && !matches!(values, T::Null | T::Boolean);
        let keys = if self.dictionaries.contains(&leaf) && takes_keys {
            Some(stored_keys.unwrap_or(Box::new(T::Int32)))
        } else {
            stored_keys.filter(|_| chosen_layout.is_none())
        };
        let values = match (values, self.types.int96_unit) {
            (T::Timestamp(_, zone), Some(Int96Unit(unit))) if (self.is_int96)(leaf) => {
                T::Timestamp(unit, zone.clone())
            }
            (&T::Decimal128(digits, scale), _) if self.types.has_narrow_decimals => match digits {
                _ if digits <= DECIMAL32_MAX_PRECISION => T::Decimal32(digits, scale),
                _ if digits <= DECIMAL64_MAX_PRECISION => T::Decimal64(digits, scale),
                _ => values.clone(),
            },
            _ => chosen_layout.unwrap_or_else(|| values.clone()),
        };
        match (keys, values) {
            (None, values) => values,
            (Some(keys), T::Utf8View) if self.dictionaries.contains(&leaf) => {
                T::Dictionary(keys, Box::new(T::Utf8))
            }
            (Some(keys), T::BinaryView) if self.dictionaries.contains(&leaf) => {
                T::Dictionary(keys, Box::new(T::Binary))
            }
            (Some(keys), values) => T::Dictionary(keys, Box::new(values)),
        }
    }
}
