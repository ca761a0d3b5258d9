//! The end of a file: its page index and its footer, which are kept and written a row group at a time.

use bytes::Bytes;

use super::spill::{Kept, Spill};
use crate::error::{Error, Result};
use crate::format::field_ids::column_chunk::{COLUMN_INDEX, FILE_OFFSET, META_DATA, OFFSET_INDEX};
use crate::format::field_ids::file_meta_data::ROW_GROUPS;
use crate::format::field_ids::row_group::COLUMNS;
use crate::format::thrift_tree::{self, Fields, Value};
use crate::scan::MAGIC;

/// The fields that place a chunk's two kinds of index, in the order of the file.
const INDEXES: [[i16; 2]; 2] = [COLUMN_INDEX, OFFSET_INDEX];

/// The end of a file is sent in parts of about this size.
const SEND_BYTES: u64 = 256 << 10;

/// What a written chunk leaves for the end of its file, encoded.
pub struct ChunkMetadata {
    /// Thrift's `ColumnMetaData`.
    pub column: Vec<u8>,
    /// Its column index and its offset index, each empty if it has none.
    pub indexes: [Vec<u8>; 2],
}

/// The row groups that a file has so far.
#[derive(Default)]
pub struct Footer {
    /// Thrift's `RowGroup` of each, with the lengths of its indexes but not their offsets. Its
    /// `ColumnMetaData` are binaries, so that adding the offsets does not parse them.
    groups: Vec<Kept>,
    /// For each kind of index, those of each row group end to end.
    indexes: [Vec<Kept>; 2],
}

impl Footer {
    /// `group` is Thrift's `RowGroup` without its columns.
    pub fn add(&mut self, mut group: Fields, chunks: Vec<ChunkMetadata>, spill: &mut Spill) {
        for (kind, kept) in self.indexes.iter_mut().enumerate() {
            let indexes = Vec::from_iter(chunks.iter().map(|chunk| &*chunk.indexes[kind]));
            kept.push(spill.keep(&indexes.concat()));
        }
        let column_chunk = |ChunkMetadata { column, indexes }| {
            let mut fields =
                Fields::from([(FILE_OFFSET, Value::I64(0)), (META_DATA, Value::Binary(column))]);
            for (index, [_, length]) in indexes.iter().zip(INDEXES) {
                if !index.is_empty() {
                    fields.insert(length, Value::I32(index.len() as i32));
                }
            }
            Value::Struct(fields)
        };
        group.insert(COLUMNS, Value::List(chunks.into_iter().map(column_chunk).collect()));
        self.groups.push(spill.keep(&thrift_tree::encode(&group)));
    }

    /// Sends the bytes of a file from `start` on, and returns its size. `file` is Thrift's
    /// `FileMetaData`, and gets these row groups.
    pub fn write(
        self,
        file: &Fields,
        start: u64,
        spill: &mut Spill,
        send: impl FnMut(Vec<Bytes>) -> Result<()>,
    ) -> Result<u64> {
        let mut tail = Tail { send, unsent: Vec::new(), sent: start, end: start };
        // Readers fetch all indexes of a kind at once, so those lie together.
        let mut index_starts = [0; 2];
        for (start, indexes) in index_starts.iter_mut().zip(self.indexes) {
            *start = tail.end;
            indexes.into_iter().try_for_each(|kept| tail.put(spill.take(kept)?))?;
        }
        let footer_start = tail.end;
        let [before, after] = thrift_tree::encode_around(file, ROW_GROUPS, self.groups.len());
        tail.put(before)?;
        for kept in self.groups {
            tail.put(place_indexes(&spill.take(kept)?, &mut index_starts)?)?;
        }
        tail.put(after)?;
        let too_large = |_| {
            let remedy = "write several files, or larger row groups";
            Error::InvalidArgument(format!("a footer may take 2 GiB; {remedy}"))
        };
        let footer_bytes = i32::try_from(tail.end - footer_start).map_err(too_large)?;
        tail.put([&footer_bytes.to_le_bytes()[..], MAGIC].concat())?;
        tail.flush()?;
        Ok(tail.end)
    }
}

/// The whole `RowGroup` of a kept one. Its two kinds of index lie at `starts`, which move past them.
fn place_indexes(kept: &[u8], starts: &mut [u64; 2]) -> Result<Vec<u8>> {
    let damaged = || Error::Internal("a row group's metadata has changed since it was kept".into());
    let mut group = thrift_tree::parse(kept).ok_or_else(damaged)?;
    for chunk in thrift_tree::structs(&mut group, COLUMNS) {
        let Some(Value::Binary(column)) = chunk.remove(&META_DATA) else { return Err(damaged()) };
        chunk.insert(META_DATA, Value::Encoded(column));
        for (start, [offset, length]) in starts.iter_mut().zip(INDEXES) {
            if let Some(bytes) = chunk.get(&length).and_then(Value::integer) {
                chunk.insert(offset, Value::I64(*start as i64));
                *start += bytes as u64;
            }
        }
    }
    Ok(thrift_tree::encode(&group))
}

/// Gathers the end of a file until there is enough for a system call.
struct Tail<F> {
    send: F,
    unsent: Vec<Bytes>,
    /// Where the unsent bytes start in the file, and where they end.
    sent: u64,
    end: u64,
}

impl<F: FnMut(Vec<Bytes>) -> Result<()>> Tail<F> {
    fn put(&mut self, part: impl Into<Bytes>) -> Result<()> {
        if self.end - self.sent >= SEND_BYTES {
            self.flush()?;
        }
        let part = part.into();
        self.end += part.len() as u64;
        self.unsent.push(part);
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        self.sent = self.end;
        (self.send)(std::mem::take(&mut self.unsent))
    }
}
