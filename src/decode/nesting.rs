//! What the levels of a nested leaf say about the lists and structs above it.

use arrow::datatypes::DataType;
use parquet::schema::types::SchemaDescriptor;

use crate::scan::Leaf;

/// A list or a struct.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Node {
    /// The lists above it.
    pub depth: usize,
    /// The definition level from which it is not null.
    pub definition: u32,
    /// Whether it, or a struct around it, can be null.
    pub has_validity: bool,
    /// Zero for a struct.
    pub offset_bytes: u32,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Nesting {
    /// From the root down.
    pub nodes: Vec<Node>,
    /// The first nodes, which an earlier leaf also has, and writes.
    pub shared: usize,
    /// Of repetition, then of definition.
    pub max_levels: [u32; 2],
    pub leaf_has_validity: bool,
}

impl Nesting {
    /// `None` if Arrow's lists are not the repeated fields of the Parquet schema.
    pub fn new(schema: &SchemaDescriptor, leaf: &Leaf) -> Option<Self> {
        let column = schema.column(leaf.index);
        let max_levels = [column.max_rep_level() as u32, column.max_def_level() as u32];
        // For each depth, the definition level from which an entry reaches it.
        let floors = [&[0], &leaf.item_levels[..]].concat();
        // From the leaf up, because Arrow calls a map's key required even where it is optional.
        let (mut depth, mut definition) = (floors.len() - 1, max_levels[1]);
        let mut nodes = Vec::new();
        for pair in leaf.path.windows(2).rev() {
            let offset_bytes = match pair[0].data_type() {
                DataType::Struct(_) => 0,
                DataType::LargeList(_) | DataType::LargeListView(_) => 8,
                _ => 4,
            };
            if offset_bytes > 0 {
                (definition, depth) = (floors[depth].checked_sub(1)?, depth.checked_sub(1)?);
            } else {
                definition = definition.checked_sub(pair[1].is_nullable().into())?;
            }
            // A map's entries are never null: a level that is left over is the key's.
            let definition = if offset_bytes == 0 && is_entries(leaf, nodes.len()) {
                floors[depth]
            } else {
                definition
            };
            nodes.push(Node {
                depth,
                definition,
                has_validity: definition > floors[depth],
                offset_bytes,
            });
        }
        nodes.reverse();
        let leaf_has_validity = max_levels[1] > floors[floors.len() - 1];
        (depth == 0 && floors.len() == max_levels[0] as usize + 1).then_some(Self {
            nodes,
            shared: leaf.shared,
            max_levels,
            leaf_has_validity,
        })
    }

    /// The number of depths, the leaf's included.
    pub fn depths(&self) -> usize {
        self.max_levels[0] as usize + 1
    }

    pub fn own_nodes(&self) -> &[Node] {
        &self.nodes[self.shared..]
    }
}

/// Whether the node `above_leaf` steps above the leaf's parent is the child of a map.
fn is_entries(leaf: &Leaf, above_leaf: usize) -> bool {
    let parent = leaf.path.iter().rev().nth(above_leaf + 2);
    parent.is_some_and(|parent| matches!(parent.data_type(), DataType::Map(..)))
}
