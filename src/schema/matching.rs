//! Finds the field of a file that a field of the read stands for.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, FieldRef};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use serde::{Deserialize, Serialize};

use super::tree;

/// The key of a read schema's field metadata that lists, one a line, the names that files give the
/// field in place of its own. With [`MatchColumns::FieldId`] they find only fields without an id.
pub const STORED_NAMES_KEY: &str = "pagelift:stored_names";

/// How the fields of a read schema are found in each file, at any depth. The items of lists, and the
/// keys and values of maps, are found by their places.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum MatchColumns {
    /// By the same name.
    #[default]
    Name,
    /// By the same name, or else by the one that differs from it only in case.
    CaseInsensitive,
    /// By the id in the field's `PARQUET:field_id` metadata. A field without one is found by name.
    FieldId,
}

/// A field of the read, with what it takes to find it and to do without it.
#[derive(Debug, Clone)]
pub struct ReadField {
    /// The field as batches have it.
    pub field: FieldRef,
    /// How many earlier fields beside it have its name.
    pub ordinal: usize,
    stored_names: Option<String>,
    /// One value, for the rows of a file that lacks the field.
    pub default: Option<ArrayRef>,
    pub children: Vec<ReadField>,
}

impl ReadField {
    pub fn new(field: &FieldRef, ordinal: usize) -> Self {
        let below = tree::children(field.data_type());
        let children: Vec<_> = tree::distinct_names(below)
            .zip(below)
            .map(|((_, ordinal), child)| Self::new(child, ordinal))
            .collect();
        let (mut field, stored_names) =
            (field.clone(), field.metadata().get(STORED_NAMES_KEY).cloned());
        let mut new = children.iter().map(|child| child.field.clone());
        if stored_names.is_some() || !new.clone().zip(below).all(|(a, b)| Arc::ptr_eq(&a, b)) {
            let data_type =
                tree::with_children(field.data_type(), |_| new.next().expect("one for each"));
            let own = Arc::make_mut(&mut field);
            own.set_data_type(data_type);
            own.metadata_mut().retain(|key, _| key != STORED_NAMES_KEY);
        }
        Self { field, ordinal, stored_names, default: None, children }
    }

    /// Calls `visit` for itself and each field below it, with its name from `path` on. The names
    /// of lists' items and maps' entries are left out.
    pub fn visit<E>(
        &mut self,
        path: &str,
        visit: &mut impl FnMut(&str, &mut Self) -> Result<(), E>,
    ) -> Result<(), E> {
        visit(path, self)?;
        let mut parent = self;
        while !matches!(parent.field.data_type(), DataType::Struct(_)) {
            let Some(item) = parent.children.first_mut() else { return Ok(()) };
            parent = item;
        }
        for child in &mut parent.children {
            child.visit(&format!("{path}.{}", child.field.name()), visit)?;
        }
        Ok(())
    }
}

fn id_of(field: &Field) -> Option<i32> {
    field.metadata().get(PARQUET_FIELD_ID_META_KEY)?.trim().parse().ok()
}

type Places<K> = OnceCell<HashMap<K, Vec<usize>>>;

/// The fields of one struct, or the columns of one file.
pub struct Matcher<'a> {
    mode: MatchColumns,
    stored: &'a [FieldRef],
    by_name: Places<&'a str>,
    by_lower_case: Places<String>,
    by_id: Places<Option<i32>>,
}

impl<'a> Matcher<'a> {
    pub fn new(mode: MatchColumns, stored: &'a [FieldRef]) -> Self {
        let (by_name, by_lower_case, by_id) = Default::default();
        Self { mode, stored, by_name, by_lower_case, by_id }
    }

    fn places<'b, K: Hash + Eq>(
        &self,
        index: &'b Places<K>,
        key_of: impl Fn(&'a Field) -> K,
        key: K,
    ) -> &'b [usize] {
        let build = || {
            let mut places = HashMap::<K, Vec<_>>::with_capacity(self.stored.len());
            for (place, field) in self.stored.iter().enumerate() {
                places.entry(key_of(field)).or_default().push(place);
            }
            places
        };
        index.get_or_init(build).get(&key).map_or(&[], Vec::as_slice)
    }

    /// The place of the stored field. The error continues a sentence about the wanted one.
    pub fn find(&self, wanted: &'a ReadField) -> Result<Option<usize>, String> {
        let id = id_of(&wanted.field).filter(|_| self.mode == MatchColumns::FieldId);
        if id.is_some() {
            if let Some(place) = self.only(self.places(&self.by_id, id_of, id))? {
                return Ok(Some(place));
            }
            let unnumbered = self.places(&self.by_id, id_of, None).len();
            if wanted.stored_names.is_none() && unnumbered > 0 && unnumbered == self.stored.len() {
                return Err("is matched by its field id, but the file has no ids".into());
            }
        }
        let own_name = id.is_none().then_some(wanted.field.name().as_str());
        let listed = wanted.stored_names.as_deref().map(|names| names.split('\n'));
        for name in
            own_name.filter(|_| listed.is_none()).into_iter().chain(listed.into_iter().flatten())
        {
            let mut place =
                self.places(&self.by_name, |field| field.name(), name).get(wanted.ordinal).copied();
            if place.is_none() && self.mode == MatchColumns::CaseInsensitive {
                let lower_case = |field: &Field| field.name().to_lowercase();
                place =
                    self.only(self.places(&self.by_lower_case, lower_case, name.to_lowercase()))?;
            }
            if place.is_some_and(|place| id.is_none() || id_of(&self.stored[place]).is_none()) {
                return Ok(place);
            }
        }
        Ok(None)
    }

    fn only(&self, places: &[usize]) -> Result<Option<usize>, String> {
        if let [first, second, ..] = *places {
            let [first, second] = [first, second].map(|place| self.stored[place].name());
            return Err(format!("matches both {first:?} and {second:?}"));
        }
        Ok(places.first().copied())
    }
}
