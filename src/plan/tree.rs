//! Arrow's fields as trees, whose leaves come in the order of Parquet's columns.

use std::slice;
use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};

/// The fields below one that Parquet can store. A dictionary is a leaf.
pub fn children(data_type: &DataType) -> &[FieldRef] {
    use DataType as T;
    match data_type {
        T::Struct(fields) => fields,
        T::List(item)
        | T::LargeList(item)
        | T::ListView(item)
        | T::LargeListView(item)
        | T::FixedSizeList(item, _)
        | T::Map(item, _) => slice::from_ref(item),
        _ => &[],
    }
}

/// The same type, with other children.
pub fn with_children(
    data_type: &DataType,
    mut change: impl FnMut(&FieldRef) -> FieldRef,
) -> DataType {
    use DataType as T;
    match data_type {
        T::Struct(fields) => T::Struct(fields.iter().map(change).collect()),
        T::List(item) => T::List(change(item)),
        T::LargeList(item) => T::LargeList(change(item)),
        T::ListView(item) => T::ListView(change(item)),
        T::LargeListView(item) => T::LargeListView(change(item)),
        T::FixedSizeList(item, size) => T::FixedSizeList(change(item), *size),
        T::Map(entries, is_sorted) => T::Map(change(entries), *is_sorted),
        leaf => leaf.clone(),
    }
}

pub fn retyped(field: &FieldRef, data_type: DataType) -> FieldRef {
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}

pub fn leaf_count(field: &FieldRef) -> usize {
    children(field.data_type()).iter().map(leaf_count).sum::<usize>().max(1)
}

/// For each leaf, the fields from `field` down to it, and how many of them an earlier leaf has too.
pub fn leaf_paths(field: &FieldRef) -> Vec<(Vec<FieldRef>, usize)> {
    let mut paths: Vec<_> = children(field.data_type()).iter().flat_map(leaf_paths).collect();
    if paths.is_empty() {
        paths.push((Vec::new(), 0));
    }
    for (number, (path, shared)) in paths.iter_mut().enumerate() {
        path.insert(0, field.clone());
        *shared += usize::from(number > 0);
    }
    paths
}

/// Each field with the number of its first leaf.
pub fn numbered(
    fields: &[FieldRef],
    first_leaf: usize,
) -> impl Iterator<Item = (&FieldRef, usize)> + Clone {
    fields.iter().scan(first_leaf, |next, field| {
        Some((field, std::mem::replace(next, *next + leaf_count(field))))
    })
}

/// The place among `fields` of the one that `name` starts with, and the leaves that it names.
///
/// A name is a field's own, or a path such as `a.b`. The names that lists and maps give their items
/// may be left out. A map's keys come with any of its values.
pub fn find(fields: &[FieldRef], first_leaf: usize, name: &str) -> Option<(usize, Vec<usize>)> {
    let mut places = numbered(fields, first_leaf).enumerate();
    match places.clone().find(|(_, (field, _))| field.name() == name) {
        Some((place, (field, first))) => {
            Some((place, (first..first + leaf_count(field)).collect()))
        }
        None => places.find_map(|(place, (field, first))| {
            Some((
                place,
                find_below(field, first, name.strip_prefix(field.name())?.strip_prefix('.')?)?,
            ))
        }),
    }
}

fn find_below(field: &FieldRef, first_leaf: usize, name: &str) -> Option<Vec<usize>> {
    let below = children(field.data_type());
    let among = |name| find(below, first_leaf, name).map(|(_, leaves)| leaves);
    if matches!(field.data_type(), DataType::Struct(_)) {
        return among(name);
    }
    let item = below.first()?;
    let mut leaves = among(name)
        .or_else(|| among(name.strip_prefix("list.")?))
        .or_else(|| find_below(item, first_leaf, name))?;
    if let (DataType::Map(..), [key, ..]) = (field.data_type(), children(item.data_type())) {
        let keys = first_leaf..first_leaf + leaf_count(key);
        leaves.retain(|leaf| !keys.contains(leaf));
        // Arrow has no map without values.
        let end = if leaves.is_empty() { first_leaf + leaf_count(field) } else { keys.end };
        leaves.splice(..0, first_leaf..end);
    }
    Some(leaves)
}
