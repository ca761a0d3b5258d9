//! Puts encoded pieces together as a file: its pages, bloom filters, indexes and footer.

use std::io::{self, Write};
use std::sync::Arc;

use super::chunk::Chunk;
use super::plan::Plan;
use crate::encode::EncodedPiece;
use crate::format::thrift_tree::{self, Fields, Value};
use crate::io::Target;
use crate::scan::MAGIC;

/// A piece, with the header of each page.
pub type Framed = (EncodedPiece, Vec<Vec<u8>>);

/// A chunk that has been written, and still lacks the places of its indexes.
struct Ended {
    metadata: Fields,
    /// Its column index and its offset index, encoded.
    indexes: [Option<Vec<u8>>; 2],
}

pub struct ParquetFile {
    plan: Arc<Plan>,
    target: Box<dyn Target>,
    pub bytes: u64,
    pub rows: u64,
    /// Those of the row group that is being written.
    chunks: Vec<Chunk>,
    /// Each row group's `RowGroup` without its columns, and those.
    groups: Vec<(Fields, Vec<Ended>)>,
}

impl ParquetFile {
    pub fn new(plan: Arc<Plan>, target: Box<dyn Target>) -> io::Result<Self> {
        let mut file =
            Self { plan, target, bytes: 0, rows: 0, chunks: Vec::new(), groups: Vec::new() };
        file.put(MAGIC).map(|_| file)
    }

    /// Returns where the bytes start, and how many they are.
    fn put(&mut self, bytes: &[u8]) -> io::Result<(u64, u64)> {
        self.target.write_all(bytes)?;
        self.bytes += bytes.len() as u64;
        Ok((self.bytes - bytes.len() as u64, bytes.len() as u64))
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
            self.put(&header)?;
            self.put(&page.body)?;
            chunk.add(page, header.len());
        }
        match (&mut chunk.bloom, bloom) {
            (Some(all), Some(own)) => all.union(&own).map_err(io::Error::other)?,
            (all, own) => *all = own,
        }
        self.chunks.push(chunk);
        Ok(())
    }

    pub fn end_row_group(&mut self, rows: u64) -> io::Result<()> {
        // The ids of the fields of `RowGroup`.
        const TOTAL_BYTE_SIZE: i16 = 2;
        const NUM_ROWS: i16 = 3;
        const FILE_OFFSET: i16 = 5;
        const TOTAL_COMPRESSED_SIZE: i16 = 6;

        let chunks = std::mem::take(&mut self.chunks);
        let sum = |size: fn(&Chunk) -> u64| Value::I64(chunks.iter().map(size).sum::<u64>() as i64);
        let group = Fields::from([
            (TOTAL_BYTE_SIZE, sum(|chunk| chunk.uncompressed_bytes)),
            (NUM_ROWS, Value::I64(rows as i64)),
            (FILE_OFFSET, Value::I64(chunks[0].start as i64)),
            (TOTAL_COMPRESSED_SIZE, sum(|chunk| chunk.stored_bytes)),
        ]);
        let mut ended = Vec::new();
        for mut chunk in chunks {
            let mut bloom = None;
            if let Some((mut filter, rate)) =
                chunk.bloom.take().zip(chunk.leaf.settings.bloom_error_rate)
            {
                // It was sized as if no value came twice.
                filter.fold_to_target_fpp(rate);
                let mut encoded = Vec::new();
                filter.write(&mut encoded).map_err(io::Error::other)?;
                bloom = Some(self.put(&encoded)?);
            }
            let indexes = if self.plan.has_page_index { chunk.indexes() } else { [None, None] };
            ended.push(Ended { metadata: chunk.metadata(bloom), indexes });
        }
        self.groups.push((group, ended));
        self.rows += rows;
        Ok(())
    }

    pub fn rest(&mut self) -> io::Result<()> {
        self.target.rest()
    }

    /// Writes the indexes and the footer. Returns the target, which is yet to be committed, and its bytes.
    pub fn finish(mut self) -> io::Result<(Box<dyn Target>, u64)> {
        // The ids of the fields of `FileMetaData`, of `RowGroup` and of `ColumnChunk`.
        const NUM_ROWS: i16 = 3;
        const ROW_GROUPS: i16 = 4;
        const COLUMNS: i16 = 1;
        const FILE_OFFSET: i16 = 2;
        const META_DATA: i16 = 3;
        const INDEXES: [[i16; 2]; 2] = [[6, 7], [4, 5]];

        let mut groups = std::mem::take(&mut self.groups);
        let mut columns: Vec<Vec<Fields>> =
            groups.iter().map(|(_, chunks)| vec![Fields::new(); chunks.len()]).collect();
        // Readers fetch all indexes of a kind at once, so those lie together.
        for (kind, [offset, length]) in INDEXES.into_iter().enumerate() {
            for (chunk, fields) in
                groups.iter().flat_map(|(_, chunks)| chunks).zip(columns.iter_mut().flatten())
            {
                let Some(index) = &chunk.indexes[kind] else { continue };
                let (start, bytes) = self.put(index)?;
                fields.extend([
                    (offset, Value::I64(start as i64)),
                    (length, Value::I32(bytes as i32)),
                ]);
            }
        }
        let row_group = |((mut group, chunks), columns): ((Fields, Vec<Ended>), Vec<Fields>)| {
            let column = |(chunk, mut fields): (Ended, Fields)| {
                fields.extend([
                    (FILE_OFFSET, Value::I64(0)),
                    (META_DATA, Value::Struct(chunk.metadata)),
                ]);
                Value::Struct(fields)
            };
            group.insert(
                COLUMNS,
                Value::List(chunks.into_iter().zip(columns).map(column).collect()),
            );
            Value::Struct(group)
        };
        let mut footer = self.plan.empty_footer.clone();
        footer.insert(NUM_ROWS, Value::I64(self.rows as i64));
        footer.insert(
            ROW_GROUPS,
            Value::List(groups.drain(..).zip(columns).map(row_group).collect()),
        );
        let (_, bytes) = self.put(&thrift_tree::encode(&footer))?;
        self.put(&i32::try_from(bytes).map_err(io::Error::other)?.to_le_bytes())?;
        self.put(MAGIC)?;
        self.target.flush()?;
        self.target.rest().map(|()| (self.target, self.bytes))
    }
}
