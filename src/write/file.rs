//! Puts encoded pieces together as a file: its pages, bloom filters, indexes and footer. It does no I/O.

use std::io;
use std::sync::Arc;

use bytes::Bytes;

use super::chunk::Chunk;
use super::plan::Plan;
use crate::encode::EncodedPiece;
use crate::format::field_ids::{column_chunk, file_meta_data, row_group};
use crate::format::thrift_tree::{self, Fields, Value};
use crate::scan::MAGIC;

/// A piece, with the header of each page.
pub type Framed = (EncodedPiece, Vec<Vec<u8>>);

/// A chunk that has been written. A file keeps all of them until its end, so their parts are encoded.
struct Ended {
    metadata: Value,
    /// Its column index and its offset index, and then where each starts, and its bytes.
    indexes: [Option<Vec<u8>>; 2],
    places: [Option<(u64, u64)>; 2],
}

impl Ended {
    /// Thrift's `ColumnChunk`.
    fn column_chunk(self) -> Value {
        use column_chunk::{COLUMN_INDEX, FILE_OFFSET, META_DATA, OFFSET_INDEX};

        let mut fields = Fields::from([(FILE_OFFSET, Value::I64(0)), (META_DATA, self.metadata)]);
        for ([offset, length], place) in [COLUMN_INDEX, OFFSET_INDEX].into_iter().zip(self.places) {
            let Some((start, bytes)) = place else { continue };
            fields.extend([(offset, Value::I64(start as i64)), (length, Value::I32(bytes as i32))]);
        }
        Value::encoded(&fields)
    }
}

pub struct ParquetFile {
    plan: Arc<Plan>,
    /// The last of its bytes, which its owner takes to write them.
    pub unsent: Vec<Bytes>,
    pub bytes: u64,
    pub rows: u64,
    /// Those of the row group that is being written.
    chunks: Vec<Chunk>,
    /// Each row group's `RowGroup` without its columns, and those.
    groups: Vec<(Fields, Vec<Ended>)>,
}

impl ParquetFile {
    pub fn new(plan: Arc<Plan>) -> Self {
        let (unsent, bytes) = (vec![Bytes::from_static(MAGIC)], MAGIC.len() as u64);
        Self { plan, unsent, bytes, rows: 0, chunks: Vec::new(), groups: Vec::new() }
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

    pub fn end_row_group(&mut self, rows: u64) -> io::Result<()> {
        use row_group::{
            FILE_OFFSET, NUM_ROWS, SORTING_COLUMNS, TOTAL_BYTE_SIZE, TOTAL_COMPRESSED_SIZE,
        };

        let chunks = std::mem::take(&mut self.chunks);
        let sum = |size: fn(&Chunk) -> u64| Value::I64(chunks.iter().map(size).sum::<u64>() as i64);
        let mut group = Fields::from([
            (TOTAL_BYTE_SIZE, sum(|chunk| chunk.uncompressed_bytes)),
            (NUM_ROWS, Value::I64(rows as i64)),
            (FILE_OFFSET, Value::I64(chunks[0].start as i64)),
            (TOTAL_COMPRESSED_SIZE, sum(|chunk| chunk.stored_bytes)),
        ]);
        group.extend(self.plan.sorting_columns.clone().map(|own| (SORTING_COLUMNS, own)));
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
            let metadata = Value::encoded(&chunk.metadata(bloom));
            ended.push(Ended { metadata, indexes, places: [None; 2] });
        }
        self.groups.push((group, ended));
        self.rows += rows;
        Ok(())
    }

    /// Adds the indexes and the footer.
    pub fn finish(&mut self) -> io::Result<()> {
        use file_meta_data::{NUM_ROWS, ROW_GROUPS};
        use row_group::COLUMNS;

        let mut groups = std::mem::take(&mut self.groups);
        // Readers fetch all indexes of a kind at once, so those lie together.
        for kind in 0..2 {
            for chunk in groups.iter_mut().flat_map(|(_, chunks)| chunks) {
                chunk.places[kind] = chunk.indexes[kind].take().map(|index| self.put(index));
            }
        }
        let row_group = |(mut group, chunks): (Fields, Vec<Ended>)| {
            let columns = chunks.into_iter().map(Ended::column_chunk);
            group.insert(COLUMNS, Value::List(columns.collect()));
            Value::encoded(&group)
        };
        let mut footer = self.plan.empty_footer.clone();
        footer.insert(NUM_ROWS, Value::I64(self.rows as i64));
        footer.insert(ROW_GROUPS, Value::List(groups.into_iter().map(row_group).collect()));
        let (_, bytes) = self.put(thrift_tree::encode(&footer));
        self.put(
            [&i32::try_from(bytes).map_err(io::Error::other)?.to_le_bytes()[..], MAGIC].concat(),
        );
        Ok(())
    }
}
