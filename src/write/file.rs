//! Puts encoded pieces together as a file: its pages and bloom filters, and then its indexes and footer.

use std::io;
use std::sync::Arc;

use bytes::Bytes;

use super::chunk::Chunk;
use super::footer::{ChunkMetadata, Footer};
use super::plan::Plan;
use super::spill::Spill;
use crate::encode::EncodedPiece;
use crate::error::Result;
use crate::format::field_ids::{file_meta_data, row_group};
use crate::format::thrift_tree::{self, Fields, Value};
use crate::scan::MAGIC;

/// A piece, with the header of each page.
pub type Framed = (EncodedPiece, Vec<Vec<u8>>);

pub struct ParquetFile {
    plan: Arc<Plan>,
    /// The last of its bytes, which its owner takes to write them.
    pub unsent: Vec<Bytes>,
    pub bytes: u64,
    pub rows: u64,
    /// Those of the row group that is being written.
    chunks: Vec<Chunk>,
    footer: Footer,
}

impl ParquetFile {
    pub fn new(plan: Arc<Plan>) -> Self {
        let (unsent, bytes) = (vec![Bytes::from_static(MAGIC)], MAGIC.len() as u64);
        Self { plan, unsent, bytes, rows: 0, chunks: Vec::new(), footer: Footer::default() }
    }

    /// Returns where the bytes start, and how many they are.
    fn put(&mut self, bytes: impl Into<Bytes>) -> (u64, u64) {
        let bytes = bytes.into();
        let place = (self.bytes, bytes.len() as u64);
        self.bytes += place.1;
        self.unsent.push(bytes);
        place
    }

    /// The pieces of a row group come in the order of their leaves, and then of their rows.
    pub fn add(
        &mut self,
        (EncodedPiece { number, pages, bloom, .. }, headers): Framed,
    ) -> io::Result<()> {
        let earlier = self.chunks.pop_if(|last| last.number == number);
        let mut chunk = earlier
            .unwrap_or_else(|| Chunk::new(self.plan.leaves[number].clone(), number, self.bytes));
        for (page, header) in pages.into_iter().zip(headers) {
            let (_, header_bytes) = self.put(header);
            self.put(page.body.clone());
            chunk.add(page, header_bytes as usize);
        }
        match (&mut chunk.bloom, bloom) {
            (Some(all), Some(own)) => all.union(&own).map_err(io::Error::other)?,
            (all, own) => *all = own,
        }
        self.chunks.push(chunk);
        Ok(())
    }

    pub fn end_row_group(&mut self, rows: u64, spill: &mut Spill) -> io::Result<()> {
        use row_group::{
            FILE_OFFSET, NUM_ROWS, SORTING_COLUMNS, TOTAL_BYTE_SIZE, TOTAL_COMPRESSED_SIZE,
        };

        let chunks = std::mem::take(&mut self.chunks);
        let sum = |size: fn(&Chunk) -> u64| Value::I64(chunks.iter().map(size).sum::<u64>() as i64);
        let mut fields = Fields::from([
            (TOTAL_BYTE_SIZE, sum(|chunk| chunk.uncompressed_bytes)),
            (NUM_ROWS, Value::I64(rows as i64)),
            (FILE_OFFSET, Value::I64(chunks[0].start as i64)),
            (TOTAL_COMPRESSED_SIZE, sum(|chunk| chunk.stored_bytes)),
        ]);
        fields.extend(self.plan.sorting_columns.clone().map(|own| (SORTING_COLUMNS, own)));
        let mut ended = Vec::with_capacity(chunks.len());
        for mut chunk in chunks {
            let mut bloom = None;
            if let Some((mut filter, rate)) =
                chunk.bloom.take().zip(chunk.leaf.settings.bloom_error_rate)
            {
                // It was sized as if no value came twice.
                filter.fold_to_target_fpp(rate);
                let mut encoded = Vec::new();
                filter.write(&mut encoded).map_err(io::Error::other)?;
                bloom = Some(self.put(encoded));
            }
            let indexes = if self.plan.has_page_index { chunk.indexes() } else { [None, None] };
            ended.push(ChunkMetadata {
                indexes: indexes.map(Option::unwrap_or_default),
                column: thrift_tree::encode(&chunk.metadata(bloom)),
            });
        }
        self.footer.add(fields, ended, spill);
        self.rows += rows;
        Ok(())
    }

    /// Sends the unsent bytes, the indexes and the footer, and returns the file's size.
    pub fn finish(
        self,
        spill: &mut Spill,
        mut send: impl FnMut(Vec<Bytes>) -> Result<()>,
    ) -> Result<u64> {
        let mut fields = self.plan.empty_footer.clone();
        fields.insert(file_meta_data::NUM_ROWS, Value::I64(self.rows as i64));
        if !self.unsent.is_empty() {
            send(self.unsent)?;
        }
        self.footer.write(&fields, self.bytes, spill, send)
    }
}
