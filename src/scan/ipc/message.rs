//! An encapsulated message: its length, its Flatbuffers metadata, and then its body.

use std::ops::Range;

use arrow::ipc::{MessageHeader, root_as_message};
use bytes::Bytes;

use crate::error::{Error, Result};
use crate::format::flatbuffer::{self, Root};
use crate::format::limits::MAX_FOOTER_BYTES;
use crate::io::{OpenSource, Source};

pub const CONTINUATION: [u8; 4] = [0xff; 4];

#[derive(Debug)]
pub struct Message {
    /// Verified.
    metadata: Bytes,
    pub body: Range<u64>,
    /// Counted from 0 in the file, in the order of reading.
    pub number: usize,
    pub rows: u64,
}

impl Message {
    /// `None` at the end of a stream, which need not be marked.
    pub fn read(file: &OpenSource, mut offset: u64, number: usize) -> Result<Option<Self>> {
        let (source, size) = (file.source, file.source.bytes());
        let mut take = |bytes: u64| {
            let end = offset.checked_add(bytes).filter(|&end| end <= size);
            let truncated =
                || source.invalid(format!("the file is truncated in IPC message {number}"));
            end.map(|end| std::mem::replace(&mut offset, end)..end).ok_or_else(truncated)
        };
        if take(0)?.start == size {
            return Ok(None);
        }
        let mut length = [0; 4];
        file.read_at(take(4)?.start, &mut length)?;
        // Before Arrow 0.15, the length came first.
        if length == CONTINUATION {
            file.read_at(take(4)?.start, &mut length)?;
        }
        let range = take(u32::from_le_bytes(length).into())?;
        match range.end - range.start {
            0 => return Ok(None),
            1..=MAX_FOOTER_BYTES => {}
            _ => {
                return Err(source.over_limit(format!(
                    "IPC message {number} has more than {MAX_FOOTER_BYTES} bytes of metadata"
                )));
            }
        }
        let metadata = flatbuffer::verify(file.read(range)?, Root::Message)
            .map_err(|reason| invalid(source, number, reason))?;
        let parsed = root_as_message(&metadata).map_err(|error| invalid(source, number, error))?;
        let body = take(parsed.bodyLength() as u64)?;
        let mut message = Self { metadata, body, number, rows: 0 };
        let rows = message.record_batch().map_or(0, |batch| batch.length());
        message.rows =
            rows.try_into().map_err(|_| message.invalid(source, "its row count is negative"))?;
        Ok(Some(message))
    }

    pub fn body_bytes(&self) -> u64 {
        self.body.end - self.body.start
    }

    pub fn metadata(&self) -> arrow::ipc::Message<'_> {
        root_as_message(&self.metadata).expect("verified when it was read")
    }

    /// Its own, or that of a dictionary batch.
    pub fn record_batch(&self) -> Option<arrow::ipc::RecordBatch<'_>> {
        let metadata = self.metadata();
        match metadata.header_type() {
            MessageHeader::DictionaryBatch => metadata.header_as_dictionary_batch()?.data(),
            _ => metadata.header_as_record_batch(),
        }
    }

    pub fn invalid(&self, source: &Source, reason: impl std::fmt::Display) -> Error {
        invalid(source, self.number, reason)
    }
}

fn invalid(source: &Source, number: usize, reason: impl std::fmt::Display) -> Error {
    source.invalid(format!("IPC message {number} is invalid: {}", reason.to_string().trim_end()))
}
