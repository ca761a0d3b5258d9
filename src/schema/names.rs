//! Finds fields by name, at any depth, without a search through the others.
//!
//! A name is a field's own, or a path such as `a.b`. The names that lists and maps give their items
//! may be left out. A map's keys come with any of its values.

use std::collections::BTreeSet;
use std::ops::Range;

use arrow::datatypes::{DataType, FieldRef};

use super::tree;

/// The place of the field that a name starts with, and the leaves that it names.
pub type Found = (usize, Vec<usize>);

#[derive(Debug)]
struct Node<'a> {
    field: &'a FieldRef,
    leaves: Range<usize>,
    below: Names<'a>,
}

#[derive(Debug)]
pub struct Names<'a> {
    nodes: Vec<Node<'a>>,
    /// The name and the place of each, in ascending order.
    sorted: Vec<(&'a str, usize)>,
}

impl<'a> Names<'a> {
    pub fn new(fields: impl IntoIterator<Item = &'a FieldRef>) -> Self {
        Self::from_leaf(fields, 0)
    }

    fn from_leaf(fields: impl IntoIterator<Item = &'a FieldRef>, mut next_leaf: usize) -> Self {
        let node = |field: &'a FieldRef| {
            let below = Self::from_leaf(tree::children(field.data_type()), next_leaf);
            let end = below.nodes.last().map_or(next_leaf + 1, |last| last.leaves.end);
            Node { field, leaves: std::mem::replace(&mut next_leaf, end)..end, below }
        };
        let nodes: Vec<_> = fields.into_iter().map(node).collect();
        let mut sorted: Vec<_> =
            nodes.iter().map(|node| node.field.name().as_str()).zip(0..).collect();
        sorted.sort_unstable();
        Self { nodes, sorted }
    }

    /// Those of the fields that have this very name.
    fn places(&self, name: &str) -> impl Iterator<Item = usize> {
        let first = self.sorted.partition_point(|(own, _)| *own < name);
        self.sorted[first..]
            .iter()
            .take_while(move |(own, _)| *own == name)
            .map(|(_, place)| *place)
    }

    fn leaves(&self, place: usize) -> Range<usize> {
        self.nodes[place].leaves.clone()
    }

    /// The part of the field at this place that has these leaves, of which there is at least one.
    pub fn part(&self, place: usize, leaves: &BTreeSet<usize>) -> FieldRef {
        let Node { field, leaves: all, .. } = &self.nodes[place];
        let part =
            (leaves.len() < all.len()).then(|| tree::prune(field, leaves, &mut { all.start }));
        part.flatten().unwrap_or_else(|| (*field).clone())
    }

    /// Like [`Self::find`], but only through structs. It also gives the number of those.
    pub fn find_in_structs(&self, name: &str) -> Option<(Found, usize)> {
        if let Some(place) = self.places(name).next() {
            return Some(((place, self.leaves(place).collect()), 0));
        }
        name.match_indices('.').find_map(|(dot, _)| {
            let is_struct =
                |&place: &usize| matches!(self.nodes[place].field.data_type(), DataType::Struct(_));
            let place = self.places(&name[..dot]).find(is_struct)?;
            let ((_, leaves), depth) = self.nodes[place].below.find_in_structs(&name[dot + 1..])?;
            Some(((place, leaves), depth + 1))
        })
    }

    /// The fields of this very name, and then those that it is a path into.
    fn find_all(&self, name: &str, completes_maps: bool) -> impl Iterator<Item = Found> {
        let dots = name.match_indices('.').map(|(dot, _)| dot);
        let mut starts: Vec<_> =
            dots.flat_map(|dot| self.places(&name[..dot]).map(move |place| (place, dot))).collect();
        starts.sort_unstable();
        let inside = starts.into_iter().filter_map(move |(place, dot)| {
            Some((place, self.nodes[place].find_below(&name[dot + 1..], completes_maps)?))
        });
        self.places(name).map(|place| (place, self.leaves(place).collect())).chain(inside)
    }

    pub fn find(&self, name: &str) -> Option<Found> {
        self.find_all(name, true).next()
    }

    /// The leaves that a name stands for, without the keys or the values that a map needs beside them.
    pub fn find_alone(&self, name: &str) -> Option<Vec<usize>> {
        Some(self.find_all(name, false).next()?.1)
    }

    /// Like [`Self::find`], but for a path that leaves these fields on its way down, it gives a leaf
    /// that shows where the last field on the path is null, and how long the lists above that are.
    pub fn find_nearest(&self, name: &str) -> Option<Found> {
        self.find(name).or_else(|| {
            let mut parents = name.rmatch_indices('.').map(|(dot, _)| &name[..dot]);
            let (place, leaves) = parents.find_map(|parent| self.find(parent))?;
            Some((place, self.nodes[place].with_keys(*leaves.last()?)))
        })
    }
}

impl Node<'_> {
    /// Those of a map's keys.
    fn key_leaves(&self) -> Option<Range<usize>> {
        let is_map = matches!(self.field.data_type(), DataType::Map(..));
        Some(self.below.nodes.first().filter(|_| is_map)?.below.nodes.first()?.leaves.clone())
    }

    /// One of its leaves, after the keys of all the maps above that.
    fn with_keys(&self, leaf: usize) -> Vec<usize> {
        let below = &self.below.nodes;
        let Some(child) = below.get(below.partition_point(|child| child.leaves.end <= leaf)) else {
            return vec![leaf];
        };
        self.key_leaves().into_iter().flatten().chain(child.with_keys(leaf)).collect()
    }

    fn find_below(&self, name: &str, completes_maps: bool) -> Option<Vec<usize>> {
        let among =
            |name| self.below.find_all(name, completes_maps).next().map(|(_, leaves)| leaves);
        if matches!(self.field.data_type(), DataType::Struct(_)) {
            return among(name);
        }
        let item = self.below.nodes.first()?;
        let mut leaves = among(name)
            .or_else(|| among(name.strip_prefix("list.")?))
            .or_else(|| item.find_below(name, completes_maps))?;
        if let Some(keys) = self.key_leaves().filter(|_| completes_maps) {
            leaves.retain(|leaf| !keys.contains(leaf));
            // Arrow has no map without values.
            let end = if leaves.is_empty() { self.leaves.end } else { keys.end };
            leaves.splice(..0, keys.start..end);
        }
        Some(leaves)
    }
}
