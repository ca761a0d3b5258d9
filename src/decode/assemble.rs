//! Puts finished outputs together as the arrays of a schema.

use std::collections::VecDeque;
use std::sync::Arc;
use std::vec;

use arrow::datatypes::{DataType, Field, FieldRef};

use super::dictionary;
use super::leaf::Recipe;
use super::leaf::Target;
use crate::abi::fault::Fault;
use crate::array::DeviceArray;
use crate::array::{Copies, drop_masked_nulls, has_fixed_sizes, list_sizes, spread};
use crate::error::{Error, Result};
use crate::scan::Chunk;
use crate::schema::{Slots, tree};
use pagelift_device::{Arena, Stream};

/// A finished leaf inside the lists and structs that no earlier leaf has, each with one child.
type Branch = DeviceArray;

/// Finishes the outputs of a batch, with one launch for all that are joined from pieces. Each nested
/// one comes with a chunk to blame if its column turns out not to fit together.
pub fn finish_all(
    targets: Vec<Target>,
    stream: &Stream,
) -> Result<Vec<(Branch, Option<Arc<Chunk>>)>> {
    let mut copies = Copies::new(stream);
    let finish = |target: &Target| match target {
        Target::Flat(output) => Ok((output.finish(&mut copies)?, None)),
        Target::Nested(nested) => Ok((nested.finish(&mut copies)?, Some(nested.first_chunk()))),
    };
    let branches = targets.iter().map(finish).collect::<Result<_>>()?;
    // SAFETY: the copies are of the targets' buffers, which outlive the wait.
    stream.settle(|| unsafe { copies.launch(stream) }).map(|()| branches)
}

pub struct Assembly<'a, 'b> {
    pub recipes: vec::IntoIter<Recipe>,
    pub outputs: vec::IntoIter<(Branch, Option<Arc<Chunk>>)>,
    pub stream: &'a Stream,
    /// With the most of it that has been in use.
    pub arena: Option<(&'a Arena, &'b mut u64)>,
}

impl Assembly<'_, '_> {
    /// The next column.
    pub fn column(&mut self, field: &FieldRef, rows: usize) -> Result<DeviceArray> {
        // A nested column's first outputs are its own, so the search ends at once.
        let outputs = if field.data_type().is_nested() { self.outputs.as_slice() } else { &[] };
        let chunk = outputs.iter().find_map(|(_, chunk)| chunk.clone());
        let leaves = tree::leaf_paths(field);
        let mut branches = leaves
            .iter()
            .map(|(path, _)| self.branch(field.name(), &path[path.len() - 1], rows))
            .collect::<Result<_>>()?;
        let mut array = nest(field, &mut branches, self.stream)?;
        if let Some(array) = &mut array {
            drop_masked_nulls(array, Some(self.stream))?;
        }
        array.filter(|array| array.len == rows).ok_or_else(|| match chunk {
            Some(chunk) => chunk.damaged(None, Fault::BadNesting),
            None => Error::Internal("a column has the wrong length".into()),
        })
    }

    fn next_output(&mut self) -> Branch {
        self.outputs.next().expect("each recipe has its outputs").0
    }

    fn branch(&mut self, column: &str, leaf: &Field, rows: usize) -> Result<Branch> {
        let data_type = leaf.data_type();
        Ok(match self.recipes.next().expect("each leaf has a recipe") {
            Recipe::Nulls => DeviceArray::bare(data_type.clone(), rows),
            Recipe::Values => self.next_output(),
            Recipe::StoredDictionary => {
                let (entries, mut branch) = (self.next_output(), self.next_output());
                let keys = leaf_of(&mut branch);
                (keys.data_type, keys.children) = (data_type.clone(), vec![entries]);
                branch
            }
            Recipe::BuiltDictionary => {
                let mut branch = self.next_output();
                let arena = self.arena.as_mut().map(|(arena, peak)| (*arena, &mut **peak));
                let values = leaf_of(&mut branch);
                *values = dictionary::build(column, data_type, values.clone(), self.stream, arena)?;
                branch
            }
        })
    }
}

fn leaf_of(branch: &mut Branch) -> &mut DeviceArray {
    if branch.children.is_empty() { branch } else { leaf_of(&mut branch.children[0]) }
}

/// Takes the branches of a field off the front. `None` if they do not make up such an array.
fn nest(
    field: &Field,
    branches: &mut VecDeque<Branch>,
    stream: &Stream,
) -> Result<Option<DeviceArray>> {
    let (data_type, child_fields) = (field.data_type(), tree::children(field.data_type()));
    if child_fields.is_empty() {
        return Ok(branches.pop_front());
    }
    let below = branches[0].children.pop().expect("a field's first leaf writes it");
    let (items, shell) = (below.len as u64, std::mem::replace(&mut branches[0], below));
    let mut array = DeviceArray { data_type: data_type.clone(), ..shell };
    let (nulls, offsets) = (array.null_count, array.buffers.pop());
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
