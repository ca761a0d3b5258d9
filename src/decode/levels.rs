//! The step between decompression and decoding for the nested pieces of a wave: it counts their
//! levels, writes their lists and structs, and leaves each leaf as a flat column.

use std::sync::Arc;

use bytemuck::{Zeroable, pod_collect_to_vec};

use super::nested::{NestedOutput, PieceOutput};
use super::nesting::Nesting;
use super::page::PagePlan;
use super::wave::{Piece, Wave};
use crate::abi::Ptr;
use crate::abi::decode::{ColumnReport, Conversion, PageTask, TILE_ROWS};
use crate::abi::fault::Fault;
use crate::abi::kernel::{self, BLOCK_WARPS};
use crate::abi::levels::{LevelArgs, LevelIndex, LevelPage, NodeTask, SlotRange};
use crate::array::{DeviceBuffer, Slabs};
use crate::error::Result;
use crate::format::PageKind;
use pagelift_device::{Bump, Parcel, Stream};

/// A nested piece, by its places in the wave's and the layout's lists.
#[derive(Debug)]
struct NestedPiece<'a> {
    place: usize,
    piece: &'a Piece,
    nesting: &'a Nesting,
    first_node: usize,
    /// For each data page, its place in the wave and its first range.
    pages: Vec<(usize, usize)>,
}

#[derive(Debug)]
pub struct LevelLayouts<'a> {
    wave: &'a Wave,
    pieces: Vec<NestedPiece<'a>>,
    pages: Vec<LevelPage>,
    nodes: Vec<NodeTask>,
    ranges: Vec<SlotRange>,
    nodes_at: Ptr<NodeTask>,
    ranges_at: Ptr<SlotRange>,
    args: LevelArgs,
}

impl<'a> LevelLayouts<'a> {
    /// `tasks` has the addresses of the wave's pages, apart from their outcomes.
    pub fn new(wave: &'a Wave, tasks: &[PageTask], scratch: &mut Bump) -> Self {
        let (mut pieces, mut nodes, mut range_count) = (Vec::new(), Vec::new(), 0);
        for (place, piece) in wave.pieces.iter().enumerate() {
            let Some(nesting) = &piece.format.nesting else { continue };
            let places = piece.pages.clone().filter(|&page| wave.pages[page].plan.levels.is_some());
            let pages: Vec<_> = places.zip((range_count..).step_by(nesting.depths())).collect();
            range_count += pages.len() * nesting.depths();
            pieces.push(NestedPiece { place, piece, nesting, first_node: nodes.len(), pages });
            nodes.extend(nesting.nodes.iter().map(|node| NodeTask {
                definition: node.definition,
                offset_bytes: node.offset_bytes,
                ..Zeroable::zeroed()
            }));
        }
        let page_count = pieces.iter().map(|piece| piece.pages.len() as u64).sum();
        // What is uploaded together, or fetched together, lies together.
        let (pages, nodes_at) = (scratch.take(page_count), scratch.take(nodes.len() as u64));
        let (ranges_at, indexes) = (scratch.take(range_count as u64), scratch.take(page_count));
        let mut args = LevelArgs { pages, indexes, page_count: page_count as u32, tile_count: 0 };
        let mut pages = Vec::new();
        for nested in &pieces {
            for (number, &(place, first_range)) in nested.pages.iter().enumerate() {
                let page =
                    level_page(&wave.pages[place].plan, &tasks[place], nested.nesting, scratch);
                let (ranges, nodes) = (ranges_at.add(first_range), nodes_at.add(nested.first_node));
                pages.push(LevelPage {
                    ranges,
                    nodes,
                    first_tile: args.tile_count,
                    starts_piece: (number == 0).into(),
                    ..page
                });
                args.tile_count += page.entries.div_ceil(TILE_ROWS);
            }
        }
        Self { wave, pieces, pages, nodes, ranges: Vec::new(), nodes_at, ranges_at, args }
    }

    pub fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    pub fn take_outcomes(&mut self, tasks: &[PageTask]) {
        let places = self.pieces.iter().flat_map(|piece| &piece.pages);
        self.pages
            .iter_mut()
            .zip(places)
            .for_each(|(page, &(place, _))| page.outcome = tasks[place].outcome);
    }

    /// To upload before `count`, and again before `write`.
    pub fn parcels(&self) -> [Parcel<'_>; 3] {
        let pages = if self.ranges.is_empty() { &self.pages[..] } else { &[] };
        [
            Parcel::new(self.args.pages, pages),
            Parcel::new(self.nodes_at, &self.nodes),
            Parcel::new(self.ranges_at, &self.ranges),
        ]
    }

    /// Waits for the counts, and moves each page's body past its levels.
    ///
    /// # Safety
    /// The wave's scratch is valid, and its decompression has been queued on this stream.
    pub unsafe fn count(&mut self, tasks: &mut [PageTask], stream: &Stream) -> Result<()> {
        let LevelArgs { indexes, page_count, tile_count, .. } = self.args;
        // SAFETY: the descriptors point into the wave's scratch, where the indexes follow the ranges.
        let fetched = unsafe {
            stream.launch(kernel::mark_levels, page_count, &self.args)?;
            stream.launch(kernel::count_levels, tile_count.div_ceil(BLOCK_WARPS), &self.args)?;
            stream.launch(kernel::place_levels, page_count, &self.args)?;
            stream.fetch(
                Ptr::<u8>::at(self.ranges_at.0),
                (indexes.add(page_count as usize).0 - self.ranges_at.0) as usize,
            )?
        };
        let (ranges, indexes) = fetched.split_at((indexes.0 - self.ranges_at.0) as usize);
        self.ranges = pod_collect_to_vec(ranges);
        let places = self.pieces.iter().flat_map(|piece| &piece.pages);
        for (index, &(place, _)) in
            pod_collect_to_vec::<_, LevelIndex>(indexes).into_iter().zip(places)
        {
            let (plan, task) = (&self.wave.pages[place].plan, &mut tasks[place]);
            if let Some(fault) = Fault::from_code(index.fault) {
                return Err(plan.chunk.damaged(Some(plan.page.number), fault));
            }
            (task.body, task.outcome) = (task.body.add(index.values_at as usize), Ptr::NULL);
            task.body_bytes -= index.values_at;
        }
        Ok(())
    }

    /// Gives each piece an output of its own, and each page its rows in that. `reports` has one for each node.
    /// Returns the outputs with their places among the wave's pieces and the nodes.
    pub fn allocate<'b>(
        &mut self,
        tasks: &mut [PageTask],
        nested_of: impl Fn(&Piece) -> &'b NestedOutput,
        reports: Ptr<ColumnReport>,
        stream: &Stream,
    ) -> Result<Vec<(usize, usize, Arc<PieceOutput>)>> {
        let (mut slabs, mut allocated) = (Slabs::new(stream.guard_bytes()), Vec::new());
        for NestedPiece { place, piece, nesting, first_node, pages } in &self.pieces {
            let (nested, mut slots) = (nested_of(piece), vec![0; nesting.depths()]);
            for &(place, first_range) in pages {
                let ranges = &mut self.ranges[first_range..][..slots.len()];
                for (range, slots) in ranges.iter_mut().zip(&mut slots) {
                    range.output = std::mem::replace(slots, *slots + (range.end - range.begin));
                }
                if let Some(levels) = &self.wave.pages[place].plan.levels {
                    nested.note_rows(levels.ordinal, ranges[0].total);
                }
                let (task, mut leaf) = (&mut tasks[place], ranges[ranges.len() - 1]);
                if piece.format.conversion == Conversion::Nothing {
                    leaf = Zeroable::zeroed();
                }
                (task.slots, task.skip, task.take, task.output_row) =
                    (leaf.total, leaf.begin, leaf.end - leaf.begin, leaf.output);
            }
            allocated.push((
                *place,
                first_node + nesting.shared,
                nested.add(piece, &slots, &mut slabs),
            ));
        }
        slabs.allocate(stream)?;
        for (_, first_own, own) in &allocated {
            for (node, shell) in (*first_own..).zip(&own.shells) {
                self.nodes[node] = NodeTask {
                    validity: DeviceBuffer::ptr_or_null(shell.validity.as_ref()),
                    offsets: DeviceBuffer::ptr_or_null(shell.offsets.as_ref()),
                    report: reports.add(node),
                    slots: shell.len as u32,
                    items: shell.items as u32,
                    ..self.nodes[node]
                };
            }
        }
        Ok(allocated)
    }

    /// # Safety
    /// As for `count`, after `allocate` and the second upload; the outputs are kept.
    pub unsafe fn write(&self, stream: &Stream) -> Result<()> {
        // SAFETY: the outputs have the sizes that were counted.
        unsafe {
            Ok(stream.launch(
                kernel::write_levels,
                self.args.tile_count.div_ceil(BLOCK_WARPS),
                &self.args,
            )?)
        }
    }
}

fn level_page(
    plan: &PagePlan,
    task: &PageTask,
    nesting: &Nesting,
    scratch: &mut Bump,
) -> LevelPage {
    let levels = plan.levels.as_ref().expect("only data pages are listed");
    let separate_bytes = match plan.page.header.kind {
        PageKind::V2 { repetition_bytes, definition_bytes, .. } => {
            [repetition_bytes, definition_bytes]
        }
        _ => [0; 2],
    };
    LevelPage {
        levels: Ptr::at(task.levels.0 - u64::from(separate_bytes[0])),
        body: task.body,
        check: task.check,
        marks: [(); 2].map(|()| scratch.take(levels.marks())),
        tile_slots: scratch.take(levels.depths * (levels.tiles() + 1)),
        validity: task.validity,
        layouts: levels.layouts,
        separate_bytes,
        max_levels: nesting.max_levels,
        body_bytes: task.body_bytes,
        entries: levels.entries as u32,
        node_count: nesting.nodes.len() as u32,
        first_row: levels.first_row,
        end_row: levels.end_row,
        starts_chunk: (plan.page.first_value == 0).into(),
        ..Zeroable::zeroed()
    }
}
