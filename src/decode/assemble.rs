//! Puts finished outputs together as the arrays of a schema.

use std::collections::VecDeque;
use std::vec;

use arrow::datatypes::{DataType, Field, FieldRef};

use super::dictionary;
use super::fragments::Shell;
use super::leaf::Recipe;
use super::output::Target;
use crate::array::DeviceArray;
use crate::device::{Arena, Stream};
use crate::error::{Error, Result};
use crate::reshape::{drop_masked_nulls, has_fixed_sizes, list_sizes, spread};
use crate::schema::{Slots, tree};

/// A finished leaf, and the lists and structs above it that no earlier leaf has.
struct Branch {
    shells: VecDeque<Shell>,
    values: DeviceArray,
}

pub struct Assembly<'a, 'b> {
    pub recipes: vec::IntoIter<Recipe>,
    pub targets: vec::IntoIter<Target>,
    pub rows: usize,
    pub stream: &'a Stream,
    /// With the most of it that has been in use.
    pub arena: Option<(&'a Arena, &'b mut u64)>,
}

impl Assembly<'_, '_> {
    /// The next column.
    pub fn column(&mut self, field: &FieldRef) -> Result<DeviceArray> {
        // A nested column's first outputs are its own, so the search ends at once.
        let targets = if field.data_type().is_nested() { self.targets.as_slice() } else { &[] };
        let damaged = targets.iter().find_map(|target| match target {
            Target::Nested(fragments) => Some(fragments.damaged()),
            Target::Flat(_) => None,
        });
        let leaves = tree::leaf_paths(field);
        let mut branches = leaves
            .iter()
            .map(|(path, _)| self.branch(field.name(), &path[path.len() - 1]))
            .collect::<Result<_>>()?;
        let mut array = nest(field, &mut branches, self.stream)?;
        array.iter_mut().try_for_each(|array| drop_masked_nulls(array, Some(self.stream)))?;
        array.filter(|array| array.len == self.rows).ok_or_else(|| {
            damaged.unwrap_or_else(|| Error::Internal("a column has the wrong length".into()))
        })
    }

    fn next_output(&mut self) -> Result<Branch> {
        let (shells, values) = match self.targets.next().expect("each recipe has its outputs") {
            Target::Flat(output) => (VecDeque::new(), output.finish(self.stream)?),
            Target::Nested(fragments) => fragments.finish(self.stream)?,
        };
        Ok(Branch { shells, values })
    }

    fn branch(&mut self, column: &str, leaf: &Field) -> Result<Branch> {
        let data_type = leaf.data_type().clone();
        match self.recipes.next().expect("each leaf has a recipe") {
            Recipe::Nulls => Ok(Branch {
                shells: VecDeque::new(),
                values: DeviceArray::bare(data_type, self.rows),
            }),
            Recipe::Values => self.next_output(),
            Recipe::StoredDictionary => {
                let (children, keys) = (vec![self.next_output()?.values], self.next_output()?);
                Ok(Branch { values: DeviceArray { data_type, children, ..keys.values }, ..keys })
            }
            Recipe::BuiltDictionary => {
                let Branch { shells, values } = self.next_output()?;
                Ok(Branch {
                    shells,
                    values: dictionary::build(
                        column,
                        &data_type,
                        values,
                        self.stream,
                        self.arena.as_mut().map(|(arena, peak)| (*arena, &mut **peak)),
                    )?,
                })
            }
        }
    }
}

/// Takes the branches of a field off the front. `None` if they do not make up such an array.
fn nest(
    field: &Field,
    branches: &mut VecDeque<Branch>,
    stream: &Stream,
) -> Result<Option<DeviceArray>> {
    let (data_type, child_fields) = (field.data_type(), tree::children(field.data_type()));
    if child_fields.is_empty() {
        return Ok(branches.pop_front().map(|branch| branch.values));
    }
    let Shell { len, items, nulls, validity, offsets } =
        branches[0].shells.pop_front().expect("a field's first leaf writes it");
    let nulls = nulls.into_inner() as usize;
    let mut array = DeviceArray {
        null_count: nulls,
        validity: validity.filter(|_| nulls > 0),
        ..DeviceArray::bare(data_type.clone(), len as usize)
    };
    for child_field in child_fields {
        let Some(child) = nest(child_field, branches, stream)? else { return Ok(None) };
        // A field that cannot be null only is so where the struct around it is.
        let masked = if offsets.is_none() { nulls } else { 0 };
        if child.len as u64 != items
            || (!child_field.is_nullable() && child.validity.is_some() && child.null_count > masked)
        {
            return Ok(None);
        }
        array.children.push(child);
    }
    match (data_type, offsets) {
        (DataType::FixedSizeList(_, size), Some(offsets)) => {
            if !has_fixed_sizes(
                &offsets,
                size_of::<i32>() as u32,
                array.validity.as_ref(),
                *size as u32,
                stream,
            )? {
                return Ok(None);
            }
            if nulls > 0 && *size > 0 {
                array.children[0] = spread(
                    array.children[0].clone(),
                    &offsets,
                    *size as u64,
                    field.name(),
                    stream,
                )?;
            }
        }
        (DataType::ListView(_) | DataType::LargeListView(_), Some(offsets)) => {
            let offset_bytes = Slots::of(data_type)[0].bytes(1) as u32;
            array.buffers = vec![offsets.clone(), list_sizes(&offsets, offset_bytes, stream)?];
        }
        (_, offsets) => array.buffers.extend(offsets),
    }

    Ok(Some(array))
}
