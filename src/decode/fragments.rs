//! A nested leaf while its waves fill it.
//!
//! How many slots a page has is only known on the device. So each piece gets buffers of its own once
//! its levels are counted, which lets waves run in any order, and they are joined at the end.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::datatypes::DataType;
use parking_lot::Mutex;

use super::leaf::Part;
use super::nesting::Node;
use super::output::Output;
use super::wave::Piece;
use crate::abi::Ptr;
use crate::abi::fault::Fault;
use crate::array::{DeviceArray, DeviceBuffer};
use crate::device::Stream;
use crate::error::{Error, Result};
use crate::reshape::{concat, join_bits, join_offsets};
use crate::schema::Slots;

/// A list or a struct without its children.
#[derive(Debug, Default)]
pub struct Shell {
    pub len: u64,
    /// The rows of its children.
    pub items: u64,
    pub nulls: AtomicU64,
    pub validity: Option<DeviceBuffer>,
    pub offsets: Option<DeviceBuffer>,
}

impl Shell {
    /// `slots` is for each depth. The validity is not zeroed yet.
    fn allocate(node: &Node, slots: &[u32], stream: &Stream) -> Result<Self> {
        let (len, is_list) = (slots[node.depth].into(), node.offset_bytes > 0);
        let allocate = |slots: Slots| stream.allocate(slots.bytes(len)).map(DeviceBuffer::new);
        Ok(Self {
            len,
            items: slots[node.depth + usize::from(is_list)].into(),
            nulls: 0.into(),
            validity: node.has_validity.then(|| allocate(Slots::Bits)).transpose()?,
            offsets: is_list.then(|| allocate(Slots::Offsets(node.offset_bytes))).transpose()?,
        })
    }

    fn join(mut parts: Vec<Self>, node: &Node, stream: &Stream) -> Result<Self> {
        if parts.len() == 1 {
            return Ok(parts.remove(0));
        }
        let nulls: u64 = parts.iter().map(|part| part.nulls.load(Ordering::Relaxed)).sum();
        let bits = parts.iter().map(|part| (part.validity.as_ref(), 0..part.len));
        let offsets = parts.iter().filter_map(|part| Some((part.offsets.as_ref()?, part.items)));
        Ok(Self {
            len: parts.iter().map(|part| part.len).sum(),
            items: parts.iter().map(|part| part.items).sum(),
            nulls: nulls.into(),
            validity: (nulls > 0).then(|| join_bits(bits, Ptr::NULL, stream)).transpose()?,
            offsets: (node.offset_bytes > 0)
                .then(|| join_offsets(offsets, node.offset_bytes, stream))
                .transpose()?,
        })
    }
}

/// What one piece makes.
#[derive(Debug)]
pub struct Fragment {
    /// For the nodes that the leaf writes.
    pub shells: Vec<Shell>,
    pub values: Output,
}

#[derive(Debug)]
pub struct Fragments {
    column: String,
    data_type: DataType,
    parts: Vec<Part>,
    /// The rows that start in each page of the parts.
    page_rows: Mutex<Vec<u32>>,
    by_piece: Mutex<BTreeMap<u32, Arc<Fragment>>>,
}

impl Fragments {
    pub fn new(column: &str, data_type: &DataType, parts: Vec<Part>) -> Self {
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

    /// Allocates the buffers of a piece that has `slots` at each depth, and keeps them.
    pub fn add(&self, piece: &Piece, slots: &[u32], stream: &Stream) -> Result<Arc<Fragment>> {
        let (format, nodes) =
            (&piece.format, piece.format.nesting.iter().flat_map(|nesting| nesting.own_nodes()));
        let fragment = Arc::new(Fragment {
            shells: nodes
                .map(|node| Shell::allocate(node, slots, stream))
                .collect::<Result<_>>()?,
            values: Output::new(
                &self.column,
                &self.data_type,
                format,
                slots[slots.len() - 1],
                format.has_levels,
            ),
        });
        self.by_piece.lock().insert(piece.number, fragment.clone());
        for bitmap in fragment.shells.iter().flat_map(|shell| &shell.validity) {
            // SAFETY: allocations are padded to whole words, and this one is kept until the batch ends.
            unsafe {
                stream.zero(bitmap.span().address(), bitmap.len().max(1).next_multiple_of(4))
            }?;
        }
        Ok(fragment)
    }

    /// Checks that the pages start the rows that their chunks should have, and lets later batches
    /// know where those are.
    pub fn settle_rows(&self) -> Result<()> {
        let page_rows = self.page_rows.lock();
        let mut page_rows = page_rows.iter();
        for part @ Part { chunk, .. } in &self.parts {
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

    pub fn damaged(&self) -> Error {
        self.parts[0].chunk.damaged(None, Fault::BadNesting)
    }

    /// The leaf's own nodes, from the top, and its values. All of its waves have ended.
    pub fn finish(&self, stream: &Stream) -> Result<(VecDeque<Shell>, DeviceArray)> {
        self.settle_rows()?;
        let nodes =
            self.parts[0].format.nesting.as_ref().map_or(&[][..], |nesting| nesting.own_nodes());
        let (mut shells, mut values): (Vec<Vec<Shell>>, _) =
            (nodes.iter().map(|_| Vec::new()).collect(), Vec::new());
        for fragment in std::mem::take(&mut *self.by_piece.lock()).into_values() {
            let fragment = Arc::into_inner(fragment).expect("its wave has let go of it");
            shells.iter_mut().zip(fragment.shells).for_each(|(parts, part)| parts.push(part));
            values.push(fragment.values.finish(stream)?);
        }

        let overflows = |width: u32, items: u64| width == 4 && items > i32::MAX as u64;
        let lists_overflow = nodes.iter().zip(&shells).any(|(node, parts)| {
            overflows(node.offset_bytes, parts.iter().map(|part| part.items).sum())
        });
        let strings_overflow = matches!(Slots::of(&self.data_type)[..], [Slots::Offsets(width)] if overflows(width, values.iter().map(|part| part.buffers[1].len()).sum()));
        if lists_overflow || strings_overflow {
            return Err(Error::TooLarge { column: self.column.clone() });
        }
        let shells =
            shells.into_iter().zip(nodes).map(|(parts, node)| Shell::join(parts, node, stream));
        Ok((shells.collect::<Result<_>>()?, concat(values, stream)?))
    }
}
