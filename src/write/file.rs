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

/// A row group that has been written. A file keeps all of them until its end, so their parts are
/// encoded, and take no more room than they need.
struct Ended {
    /// Thrift's `RowGroup` without its columns.
    fields: Fields,
    /// Each chunk's `ColumnMetaData`, and the bytes of its column index and of its offset index.
    chunks: Vec<(Value, [usize; 2])>,
    /// The chunks' column indexes end to end, and their offset indexes.
    indexes: [Bytes; 2],
}

impl Ended {
    /// The whole `RowGroup`, once it is known where its two kinds of index start.
    fn row_group(mut self, mut starts: [u64; 2]) -> Value {
        use column_chunk::{COLUMN_INDEX, FILE_OFFSET, META_DATA, OFFSET_INDEX};

        let column_chunk = |(metadata, sizes): (Value, [usize; 2])| {
            let mut fields = Fields::from([(FILE_OFFSET, Value::I64(0)), (META_DATA, metadata)]);
            let places = starts.iter_mut().zip(sizes).zip([COLUMN_INDEX, OFFSET_INDEX]);
            for ((start, bytes), [offset, length]) in places.filter(|((_, bytes), _)| *bytes > 0) {
                fields.insert(offset, Value::I64(*start as i64));
                fields.insert(length, Value::I32(bytes as i32));
                *start += bytes as u64;
            }
            Value::Struct(fields)
        };
        let columns = self.chunks.into_iter().map(column_chunk).collect();
        self.fields.insert(row_group::COLUMNS, Value::List(columns));
        Value::encoded(&self.fields)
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
    groups: Vec<Ended>,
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
        let mut fields = Fields::from([
            (TOTAL_BYTE_SIZE, sum(|chunk| chunk.uncompressed_bytes)),
            (NUM_ROWS, Value::I64(rows as i64)),
            (FILE_OFFSET, Value::I64(chunks[0].start as i64)),
            (TOTAL_COMPRESSED_SIZE, sum(|chunk| chunk.stored_bytes)),
        ]);
        fields.extend(self.plan.sorting_columns.clone().map(|own| (SORTING_COLUMNS, own)));
        let (mut ended, mut indexes) = (Vec::with_capacity(chunks.len()), Vec::new());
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
            let own = if self.plan.has_page_index { chunk.indexes() } else { [None, None] };
            let own = own.map(Option::unwrap_or_default);
            ended.push((Value::encoded(&chunk.metadata(bloom)), own.each_ref().map(Vec::len)));
            indexes.push(own);
        }
        let join = |kind: usize| Vec::from_iter(indexes.iter().map(|own| &*own[kind])).concat();
        self.groups.push(Ended {
            fields,
            chunks: ended,
            indexes: [0, 1].map(join).map(Bytes::from),
        });
        self.rows += rows;
        Ok(())
    }

    /// Adds the indexes and the footer.
    pub fn finish(&mut self) -> io::Result<()> {
        use file_meta_data::{NUM_ROWS, ROW_GROUPS};

        let groups = std::mem::take(&mut self.groups);
        // Readers fetch all indexes of a kind at once, so those lie together.
        let [columns, offsets] = [0, 1].map(|kind| {
            Vec::from_iter(groups.iter().map(|group| self.put(group.indexes[kind].clone()).0))
        });
        let starts = columns.into_iter().zip(offsets).map(<[u64; 2]>::from);
        let groups = groups.into_iter().zip(starts).map(|(group, starts)| group.row_group(starts));
        let mut footer = self.plan.empty_footer.clone();
        footer.insert(NUM_ROWS, Value::I64(self.rows as i64));
        footer.insert(ROW_GROUPS, Value::List(groups.collect()));
        let (_, bytes) = self.put(thrift_tree::encode(&footer));
        self.put(
            [&i32::try_from(bytes).map_err(io::Error::other)?.to_le_bytes()[..], MAGIC].concat(),
        );
        Ok(())
    }
}
