//! A nested leaf while its waves fill it.
//!
//! How many slots a page has is only known on the device. So each piece gets buffers of its own once
//! its levels are counted, which lets waves run in any order, and they are joined at the end.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::datatypes::{DataType, Fields};
use parking_lot::Mutex;

use super::chunk_rows::ChunkRows;
use super::nesting::Node;
use super::output::Output;
use super::wave::Piece;
use crate::abi::fault::Fault;
use crate::array::{Copies, Splice};
use crate::array::{DeviceArray, DeviceBuffer, Slabs};
use crate::error::Result;
use crate::scan::Chunk;
use crate::schema::Slots;

/// A list or a struct without its children.
#[derive(Debug)]
pub struct Shell {
    pub len: u64,
    /// The rows of its children.
    pub items: u64,
    pub nulls: AtomicU64,
    pub validity: Option<DeviceBuffer>,
    pub offsets: Option<DeviceBuffer>,
}

impl Shell {
    /// `slots` is for each depth.
    fn reserve(node: &Node, slots: &[u32], slabs: &mut Slabs) -> Self {
        let (len, is_list) = (slots[node.depth].into(), node.offset_bytes > 0);
        Self {
            len,
            items: slots[node.depth + usize::from(is_list)].into(),
            nulls: 0.into(),
            validity: node.has_validity.then(|| slabs.reserve_zeroed(Slots::Bits.bytes(len))),
            offsets: is_list.then(|| slabs.reserve(Slots::Offsets(node.offset_bytes).bytes(len))),
        }
    }

    /// An array of this one child, whose type only says how the node is laid out.
    fn around(&self, child: DeviceArray, node: &Node) -> DeviceArray {
        let null_count = self.nulls.load(Ordering::Relaxed) as usize;
        DeviceArray {
            data_type: match node.offset_bytes {
                0 => DataType::Struct(Fields::empty()),
                4 => DataType::new_list(DataType::Null, true),
                _ => DataType::new_large_list(DataType::Null, true),
            },
            len: self.len as usize,
            null_count,
            validity: self.validity.clone().filter(|_| null_count > 0),
            buffers: Vec::from_iter(self.offsets.clone()),
            children: vec![child],
        }
    }
}

/// What one piece makes.
#[derive(Debug)]
pub struct PieceOutput {
    /// For the nodes that the leaf writes.
    pub shells: Vec<Shell>,
    pub values: Output,
}

#[derive(Debug)]
pub struct NestedOutput {
    column: String,
    data_type: DataType,
    parts: Vec<ChunkRows>,
    /// The rows that start in each page of the parts.
    page_rows: Mutex<Vec<u32>>,
    by_piece: Mutex<BTreeMap<u32, Arc<PieceOutput>>>,
}

impl NestedOutput {
    pub fn new(column: &str, data_type: &DataType, parts: Vec<ChunkRows>) -> Self {
        let page_rows = vec![0; parts.iter().map(|part| part.places().len()).sum()].into();
        Self {
            column: column.into(),
            data_type: data_type.clone(),
            parts,
            page_rows,
            by_piece: Mutex::default(),
        }
    }

    pub fn note_rows(&self, ordinal: usize, rows: u32) {
        self.page_rows.lock()[ordinal] = rows;
    }

    /// Reserves the buffers of a piece that has `slots` at each depth, and keeps them.
    pub fn add(&self, piece: &Piece, slots: &[u32], slabs: &mut Slabs) -> Arc<PieceOutput> {
        let (format, nodes) =
            (&piece.format, piece.format.nesting.iter().flat_map(|nesting| nesting.own_nodes()));
        let own = Arc::new(PieceOutput {
            shells: nodes.map(|node| Shell::reserve(node, slots, slabs)).collect(),
            values: Output::new(
                &self.column,
                &self.data_type,
                format,
                slots[slots.len() - 1],
                format.has_levels,
            ),
        });
        self.by_piece.lock().insert(piece.number, own.clone());
        own.values.reserve(slabs);
        own
    }

    /// Checks that the pages start the rows that their chunks should have, and lets later batches
    /// know where those are.
    pub fn settle_rows(&self) -> Result<()> {
        let page_rows = self.page_rows.lock();
        let mut page_rows = page_rows.iter();
        for part @ ChunkRows { chunk, .. } in &self.parts {
            let (places, known) = (part.places(), chunk.row_starts.get());
            let mut starts = vec![known.map_or(0, |starts| starts[places.start])];
            for (index, &rows) in page_rows.by_ref().take(places.len()).enumerate() {
                starts.push(starts[index] + u64::from(rows));
            }
            let agrees = match known {
                Some(known) => known[places.start..=places.end] == starts,
                None => {
                    starts[places.len()] == part.rows.end
                        && starts == *chunk.row_starts.get_or_init(|| starts.clone())
                }
            };
            if !agrees {
                return Err(chunk.damaged(None, Fault::RowCountMismatch));
            }
        }
        Ok(())
    }

    pub fn first_chunk(&self) -> Arc<Chunk> {
        self.parts[0].chunk.clone()
    }

    /// The values inside the leaf's own nodes; see [`Output::finish`].
    pub fn finish(&self, copies: &mut Copies) -> Result<DeviceArray> {
        self.settle_rows()?;
        let nodes =
            self.parts[0].format.nesting.as_ref().map_or(&[][..], |nesting| nesting.own_nodes());
        let branch = |own: &Arc<PieceOutput>| {
            let (shells, values) = (own.shells.iter().zip(nodes), own.values.finish(copies)?);
            Ok(shells.rfold(values, |child, (shell, node)| shell.around(child, node)))
        };
        let branches: Vec<_> = self.by_piece.lock().values().map(branch).collect::<Result<_>>()?;
        let sources = branches.iter().map(|branch| (branch, 0..branch.len as u64)).collect();
        Splice { column: &self.column, is_ordered: false, sources }.plan_whole(copies)
    }
}
