//! Gives each chunk of a dictionary array one dictionary, however the chunk is cut later.

use std::collections::HashMap;

use arrow::datatypes::DataType;

use crate::array::{DeviceArray, Splice, download_all, make_entries_distinct, splice_all};
use crate::encode::{Piece, innermost};
use crate::engine::Engine;
use crate::error::Result;

/// For each leaf by its number, the last entries that were found to be distinct. They are kept, so
/// that no other array can get their addresses.
#[derive(Default)]
pub struct CheckedEntries(HashMap<usize, DeviceArray>);

fn entries_of(piece: &Piece) -> &DeviceArray {
    &innermost(&piece.sources[0].0).children[0]
}

impl CheckedEntries {
    /// The pieces are whole chunks. Entries that are stored as they are become distinct, since pyarrow
    /// merges the equal entries of a dictionary page and then misreads its indices.
    pub fn unify_dictionaries(&mut self, engine: &Engine, pieces: &mut [Piece]) -> Result<()> {
        let is_dictionary = |piece: &&mut Piece| {
            matches!(piece.leaf.innermost().data_type(), DataType::Dictionary(..))
        };
        let mut pieces = Vec::from_iter(pieces.iter_mut().filter(is_dictionary));
        if pieces.is_empty() {
            return Ok(());
        }
        let stream = engine.new_stream()?;
        let splices: Vec<Splice> = pieces.iter().map(|piece| piece.splice()).collect();
        let joined = splice_all(&splices, stream.as_deref())?;
        for (piece, array) in pieces.iter_mut().zip(joined) {
            let rows = 0..array.len as u64;
            piece.sources = vec![(array, rows)];
        }

        pieces.retain(|piece| {
            let is_checked = |known: &DeviceArray| known.is_clone_of(entries_of(piece));
            piece.leaf.keeps_entries(entries_of(piece))
                && !self.0.get(&piece.number).is_some_and(is_checked)
        });
        let unchecked = Vec::from_iter(pieces.iter().map(|piece| entries_of(piece).clone()));
        let copies = download_all(&unchecked, stream.as_deref().zip(engine.host_pool()))?;
        for (piece, copy) in pieces.into_iter().zip(copies) {
            let values = piece
                .leaf
                .path
                .iter()
                .fold(&mut piece.sources[0].0, |parent, _| &mut parent.children[0]);
            make_entries_distinct(values, copy, stream.as_deref())?;
            self.0.insert(piece.number, values.children[0].clone());
        }
        Ok(())
    }
}
