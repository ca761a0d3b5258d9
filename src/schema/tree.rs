//! Arrow's fields as trees, whose leaves come in the order of Parquet's columns.

use std::collections::{BTreeSet, HashMap};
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

/// The item of any kind of list. A map is none.
pub fn list_item(data_type: &DataType) -> Option<&FieldRef> {
    children(data_type)
        .first()
        .filter(|_| !matches!(data_type, DataType::Struct(_) | DataType::Map(..)))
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
    let is_leaf = children(&data_type).is_empty();
    if is_leaf && *field.data_type() == data_type {
        return field.clone();
    }
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}

/// Equality that also tells ordered dictionaries from others.
pub fn is_same(ours: &FieldRef, theirs: &FieldRef) -> bool {
    fn has_same_orders(ours: &FieldRef, theirs: &FieldRef) -> bool {
        let mut pairs = children(ours.data_type()).iter().zip(children(theirs.data_type()));
        ours.dict_is_ordered() == theirs.dict_is_ordered()
            && pairs.all(|(ours, theirs)| has_same_orders(ours, theirs))
    }
    ours == theirs && has_same_orders(ours, theirs)
}

/// Whether arrays of the two types have the same buffers and the same fields. They may differ in
/// nullability, in metadata, and in what lists and maps call their parts.
pub fn is_alike(ours: &DataType, theirs: &DataType) -> bool {
    let has_alike_children = |ours, theirs| {
        let mut pairs = children(ours).iter().zip(children(theirs));
        pairs.all(|(ours, theirs)| is_alike(ours.data_type(), theirs.data_type()))
    };
    match (ours, theirs, list_item(theirs)) {
        (DataType::Struct(our_fields), DataType::Struct(their_fields), _) => {
            distinct_names(our_fields).eq(distinct_names(their_fields))
                && has_alike_children(ours, theirs)
        }
        (DataType::Map(ours, _), DataType::Map(theirs, _), _) => {
            has_alike_children(ours.data_type(), theirs.data_type())
        }
        (.., Some(item)) => {
            with_children(ours, |_| item.clone()) == *theirs && has_alike_children(ours, theirs)
        }
        _ => ours == theirs,
    }
}

/// Each field's name, and how many earlier fields have that name too.
pub fn distinct_names<'a>(
    fields: impl IntoIterator<Item = &'a FieldRef>,
) -> impl Iterator<Item = (&'a str, usize)> {
    let mut uses = HashMap::new();
    fields.into_iter().map(move |field| {
        let name = field.name().as_str();
        (name, *uses.entry(name).and_modify(|count| *count += 1).or_insert(0))
    })
}

/// The part of a field that has these leaves, counted from `*next_leaf`. `None` if it has none.
pub fn prune(
    field: &FieldRef,
    leaves: &BTreeSet<usize>,
    next_leaf: &mut usize,
) -> Option<FieldRef> {
    let below = children(field.data_type());
    if below.is_empty() {
        *next_leaf += 1;
        return leaves.contains(&(*next_leaf - 1)).then(|| field.clone());
    }
    let kept: Vec<_> = below.iter().filter_map(|child| prune(child, leaves, next_leaf)).collect();
    let first = kept.first()?.clone();
    let data_type = match field.data_type() {
        DataType::Struct(_) => DataType::Struct(kept.into()),
        list => with_children(list, |_| first.clone()),
    };
    Some(retyped(field, data_type))
}

/// The fewest leaves that make an array of a part of the field: its last, and the keys of the maps
/// above that.
pub fn fewest_leaves(field: &FieldRef, first_leaf: usize) -> BTreeSet<usize> {
    let Some((last, first)) = numbered(children(field.data_type()), first_leaf).last() else {
        return [first_leaf].into();
    };
    let mut leaves = fewest_leaves(last, first);
    if let DataType::Map(..) = field.data_type() {
        leaves.extend(first..first + children(last.data_type()).first().map_or(0, leaf_count));
    }
    leaves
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
