//! One field for a column that two files have.

use std::collections::HashMap;
use std::mem::discriminant;
use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Fields};

use super::tree;

pub fn nullable(field: &FieldRef) -> FieldRef {
    Arc::new(field.as_ref().clone().with_nullable(true))
}

/// `None` if the types conflict. At any depth the two may differ in nullability, in the fields of
/// a struct, and in the names that lists and maps give their parts; and either may be all null.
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
            let entries = merge_by_place(ours.data_type(), theirs.data_type())?;
            T::Map(tree::retyped(ours, entries), *is_sorted && *is_other_sorted)
        }
        (ours, theirs) => merge_by_place(ours, theirs)?,
    };
    let is_ordered = [ours, theirs].iter().all(|field| field.dict_is_ordered() == Some(true));
    let field = ours.as_ref().clone().with_nullable(ours.is_nullable() || theirs.is_nullable());
    Some(Arc::new(field.with_data_type(data_type).with_dict_is_ordered(is_ordered)))
}

fn merge_by_place(ours: &DataType, theirs: &DataType) -> Option<DataType> {
    let (our_children, their_children) = (tree::children(ours), tree::children(theirs));
    if discriminant(ours) != discriminant(theirs) || our_children.len() != their_children.len() {
        return None;
    }
    let children: Vec<_> = our_children
        .iter()
        .zip(their_children)
        .map(|(ours, theirs)| merge(ours, theirs))
        .collect::<Option<_>>()?;
    let [ours, theirs] = [ours, theirs].map(|data_type| {
        let mut children = children.iter().cloned();
        tree::with_children(data_type, |_| children.next().expect("as many as were counted"))
    });
    (ours == theirs).then_some(ours)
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
