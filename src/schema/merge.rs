//! One field for a column that two files have.

use std::collections::HashMap;
use std::mem::discriminant;
use std::sync::Arc;

use arrow::datatypes::{
    DECIMAL128_MAX_PRECISION, DECIMAL256_MAX_PRECISION, DataType, FieldRef, Fields, TimeUnit,
};

use super::hints::EXTENSION_PREFIX;
use super::numbers::{decimal_digits, unit_nanoseconds};
use super::tree;
use super::types::{StringLayout, value_type};

pub fn nullable(field: &FieldRef) -> FieldRef {
    Arc::new(field.as_ref().clone().with_nullable(true))
}

/// The field that holds the values of both. `None` if the types conflict.
///
/// At any depth the two may differ in layout, in width, in nullability, in the fields of a struct,
/// and in the names that lists and maps give their parts; and either may be all null.
pub fn merge(ours: &FieldRef, theirs: &FieldRef) -> Option<FieldRef> {
    use DataType as T;
    let data_type = match (ours.data_type(), theirs.data_type()) {
        // Writers give a column of nothing but nulls the null type.
        (_, T::Null) => return Some(nullable(ours)),
        (T::Null, _) => {
            return Some(Arc::new(nullable(theirs).as_ref().clone().with_name(ours.name())));
        }
        (T::Struct(ours), T::Struct(theirs)) => T::Struct(merge_by_name(ours, theirs)?),
        (T::Map(ours, is_sorted), T::Map(theirs, is_other_sorted)) => {
            let parts = [ours, theirs].map(|entries| tree::children(entries.data_type()));
            let parts = parts[0].iter().zip(parts[1]).map(|(ours, theirs)| merge(ours, theirs));
            let entries = T::Struct(parts.collect::<Option<_>>()?);
            T::Map(tree::retyped(ours, entries), *is_sorted && *is_other_sorted)
        }
        (T::Dictionary(our_keys, ours), T::Dictionary(their_keys, theirs)) => {
            // The entries of all files may be more than either kind of key can count.
            let keys = if our_keys == their_keys { (**our_keys).clone() } else { T::Int32 };
            T::Dictionary(keys.into(), merge_leaves(ours, theirs)?.into())
        }
        (ours, theirs) => match tree::list_item(ours).zip(tree::list_item(theirs)) {
            Some((our_item, their_item)) => merge_lists(ours, theirs, merge(our_item, their_item)?),
            None => merge_leaves(value_type(ours), value_type(theirs))?,
        },
    };
    let mut field = ours.as_ref().clone().with_nullable(ours.is_nullable() || theirs.is_nullable());
    // An extension type is defined on its own storage.
    if !data_type.equals_datatype(ours.data_type()) {
        field.metadata_mut().retain(|key, _| !key.starts_with(EXTENSION_PREFIX));
    }
    let is_ordered = [ours, theirs].iter().all(|field| field.dict_is_ordered() == Some(true));
    Some(Arc::new(field.with_data_type(data_type).with_dict_is_ordered(is_ordered)))
}

fn merge_lists(ours: &DataType, theirs: &DataType, item: FieldRef) -> DataType {
    use DataType as T;
    match [ours, theirs].map(|list| tree::with_children(list, |_| item.clone())) {
        [ours, theirs] if ours == theirs => ours,
        [T::LargeList(_) | T::LargeListView(_), _] | [_, T::LargeList(_) | T::LargeListView(_)] => {
            T::LargeList(item)
        }
        _ => T::List(item),
    }
}

/// Fields come in the order of their first appearance.
fn merge_by_name(ours: &Fields, theirs: &Fields) -> Option<Fields> {
    let mut unmatched: HashMap<_, _> = tree::distinct_names(theirs).zip(theirs.iter()).collect();
    let mut merged = Vec::new();
    for (name, field) in tree::distinct_names(ours).zip(ours.iter()) {
        merged.push(match unmatched.remove(&name) {
            Some(other) => merge(field, other)?,
            None => nullable(field),
        });
    }
    merged.extend(
        tree::distinct_names(theirs).filter_map(|name| unmatched.remove(&name)).map(nullable),
    );
    Some(merged.into())
}

fn merge_leaves(ours: &DataType, theirs: &DataType) -> Option<DataType> {
    if ours == theirs {
        return Some(ours.clone());
    }
    if let Some(layouts) = StringLayout::of(ours).zip(StringLayout::of(theirs)) {
        let layout = match layouts {
            (ours, theirs) if ours == theirs => ours,
            (StringLayout::LargeOffsets, _) | (_, StringLayout::LargeOffsets) => {
                StringLayout::LargeOffsets
            }
            _ => StringLayout::Offsets,
        };
        return layout.apply(if ours.is_string() { theirs } else { ours });
    }
    let [narrow, wide] = if ours.primitive_width() <= theirs.primitive_width() {
        [ours, theirs]
    } else {
        [theirs, ours]
    };
    if ours.is_numeric() { merge_numbers(narrow, wide) } else { merge_times(narrow, wide) }
}

fn merge_numbers(narrow: &DataType, wide: &DataType) -> Option<DataType> {
    use DataType as T;
    if let Some([float, other]) =
        [[wide, narrow], [narrow, wide]].into_iter().find(|[float, _]| float.is_floating())
    {
        // Each integer is checked when it is cast.
        let joins = other.is_floating() || decimal_digits(other)?.1 == 0;
        return joins.then(|| if *float == T::Float16 { T::Float32 } else { float.clone() });
    }
    if narrow.is_integer() && wide.is_integer() {
        let holds_narrow = narrow.is_signed_integer() == wide.is_signed_integer()
            || (wide.is_signed_integer() && wide.primitive_width() > narrow.primitive_width());
        return Some(match wide.primitive_width()? {
            _ if holds_narrow => wide.clone(),
            1 => T::Int16,
            2 => T::Int32,
            4 => T::Int64,
            _ => T::Decimal128(20, 0),
        });
    }
    let (ours, theirs) = decimal_digits(narrow).zip(decimal_digits(wide))?;
    let scale = ours.1.max(theirs.1);
    let digits = u8::try_from(scale + (ours.0 - ours.1).max(theirs.0 - theirs.1)).ok()?;
    Some(match (wide, scale as i8) {
        _ if digits > DECIMAL256_MAX_PRECISION => return None,
        (_, scale) if digits > DECIMAL128_MAX_PRECISION => T::Decimal256(digits, scale),
        (T::Decimal256(..), scale) => T::Decimal256(digits, scale),
        (T::Decimal32(..), scale) if digits <= 9 => T::Decimal32(digits, scale),
        (T::Decimal32(..) | T::Decimal64(..), scale) if digits <= 18 => T::Decimal64(digits, scale),
        (_, scale) => T::Decimal128(digits, scale),
    })
}

fn merge_times(narrow: &DataType, wide: &DataType) -> Option<DataType> {
    use DataType as T;
    let finer = if unit_nanoseconds(narrow)? < unit_nanoseconds(wide)? { narrow } else { wide };
    Some(match (narrow, wide, finer) {
        // The zone only says how to show an instant.
        (T::Timestamp(_, Some(ours)), T::Timestamp(_, Some(theirs)), T::Timestamp(unit, _)) => {
            T::Timestamp(*unit, Some(if ours == theirs { ours.clone() } else { "UTC".into() }))
        }
        (T::Timestamp(_, Some(_)), ..) | (_, T::Timestamp(_, Some(_)), _) => return None,
        (T::Timestamp(..), _, T::Date64) | (_, T::Timestamp(..), T::Date64) => {
            T::Timestamp(TimeUnit::Millisecond, None)
        }
        (T::Date32 | T::Date64 | T::Timestamp(..), T::Date64 | T::Timestamp(..), _)
        | (T::Time32(_), T::Time64(_), _) => finer.clone(),
        _ if discriminant(narrow) == discriminant(wide) => finer.clone(),
        _ => return None,
    })
}
