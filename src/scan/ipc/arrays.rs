//! The arrays of a record batch: where their buffers are, with every size checked against the rows.

use std::ops::Range;

use arrow::array::layout;
use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use arrow::ipc::{CompressionType, FieldNode, MetadataVersion};

use super::file::dictionary_id;
use super::message::Message;
use crate::abi::codec::MAX_BUFFER_BYTES;
use crate::error::{Error, Result};
use crate::format::limits::{LZ4_RATIO, MAX_OUTPUT_BYTES, ZSTD_RATIO};
use crate::io::{Fetched, OpenSource};
use crate::schema::{Slots, tree};

/// A compressed buffer starts with its decompressed size, or with -1 if it is stored after all.
const SIZE_BYTES: u64 = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Compression {
    Lz4Frame,
    Zstd,
}

#[derive(Debug, Clone)]
pub struct BufferPlan {
    pub compression: Option<Compression>,
    pub file_range: Range<u64>,
    /// After decompression.
    pub bytes: u64,
}

#[derive(Debug)]
pub struct ArrayPlan {
    pub field: FieldRef,
    pub len: u64,
    pub null_count: u64,
    pub validity: Option<BufferPlan>,
    /// Each has room for `len` rows, except the offsets of an empty array, which may be missing.
    pub buffers: Vec<BufferPlan>,
    pub children: Vec<ArrayPlan>,
    pub dictionary_id: Option<i64>,
}

impl ArrayPlan {
    /// These columns of a message whose fields are those of `schema`, and their bytes if the file is remote.
    pub fn of_columns(
        file: &OpenSource,
        message: &Message,
        schema: &Schema,
        columns: &[usize],
    ) -> Result<(Vec<Self>, Fetched)> {
        let invalid = |reason: &str| message.invalid(file.source, reason);
        let batch = message.record_batch().ok_or_else(|| invalid("it has no record batch"))?;
        let mut walk = Walk {
            file,
            message,
            compression: match batch.compression().map(|compression| compression.codec()) {
                None => None,
                Some(CompressionType::LZ4_FRAME) => Some(Compression::Lz4Frame),
                Some(CompressionType::ZSTD) => Some(Compression::Zstd),
                Some(_) => return Err(invalid("its codec is unknown")),
            },
            has_union_validity: message.metadata().version() < MetadataVersion::V5,
            nodes: &mut batch.nodes().into_iter().flatten().copied(),
            buffers: &mut batch.buffers().into_iter().flatten().copied(),
            variadic_counts: &mut batch.variadicBufferCounts().into_iter().flatten(),
        };
        let listed: Vec<_> =
            schema.fields().iter().map(|field| walk.list(field)).collect::<Result<_>>()?;
        let buffers = columns.iter().flat_map(|&column| listed[column].all_buffers());
        let hold = file.source.hold(buffers.map(|buffer| buffer.file_range.clone()))?;
        let arrays: Vec<_> =
            columns.iter().map(|&column| walk.resolve(&listed[column])).collect::<Result<_>>()?;
        if arrays.iter().any(|array| array.len != message.rows) {
            return Err(invalid("a column has another length than the batch"));
        }
        let bytes = arrays.iter().flat_map(Self::all_buffers).map(|buffer| buffer.bytes);
        // Stored buffers may be of any size, unless they overlap.
        if bytes.fold(0, u64::saturating_add)
            > (2 * MAX_OUTPUT_BYTES).max(message.body.end - message.body.start)
        {
            return Err(file.source.over_limit(format!(
                "IPC message {} has more than {} bytes of arrays",
                message.number,
                2 * MAX_OUTPUT_BYTES
            )));
        }
        Ok((arrays, hold))
    }

    /// This one, and then those below it.
    pub fn all_arrays(&self) -> Vec<&Self> {
        std::iter::once(self).chain(self.children.iter().flat_map(Self::all_arrays)).collect()
    }

    pub fn all_buffers(&self) -> impl Iterator<Item = &BufferPlan> {
        self.all_arrays().into_iter().flat_map(|array| array.validity.iter().chain(&array.buffers))
    }
}

struct Walk<'a> {
    file: &'a OpenSource<'a>,
    message: &'a Message,
    compression: Option<Compression>,
    has_union_validity: bool,
    nodes: &'a mut dyn Iterator<Item = FieldNode>,
    buffers: &'a mut dyn Iterator<Item = arrow::ipc::Buffer>,
    variadic_counts: &'a mut dyn Iterator<Item = i64>,
}

fn child_fields(data_type: &DataType) -> Vec<&FieldRef> {
    match data_type {
        DataType::Union(fields, _) => fields.iter().map(|(_, field)| field).collect(),
        DataType::RunEndEncoded(run_ends, values) => vec![run_ends, values],
        other => tree::children(other).iter().collect(),
    }
}

impl Walk<'_> {
    fn invalid(&self, field: &Field, reason: &str) -> Error {
        self.message.invalid(self.file.source, format!("field {:?} {reason}", field.name()))
    }

    /// Takes a field's nodes and buffers off the message's lists. Sizes are those in the file.
    fn list(&mut self, field: &FieldRef) -> Result<ArrayPlan> {
        let data_type = field.data_type();
        let layout = layout(data_type);
        let node =
            self.nodes.next().filter(|node| (0..=node.length()).contains(&node.null_count()));
        let node = node.ok_or_else(|| self.invalid(field, "has no valid length"))?;
        let has_validity = layout.can_contain_null_mask
            || (self.has_union_validity && matches!(data_type, DataType::Union(..)));
        let validity = has_validity.then(|| self.next_buffer(field)).transpose()?;
        let variadic =
            if layout.variadic { self.variadic_counts.next().unwrap_or(-1) as usize } else { 0 };
        Ok(ArrayPlan {
            field: field.clone(),
            len: node.length() as u64,
            null_count: node.null_count() as u64,
            validity: validity.filter(|_| layout.can_contain_null_mask && node.null_count() > 0),
            buffers: (0..layout.buffers.len().saturating_add(variadic))
                .map(|_| self.next_buffer(field))
                .collect::<Result<_>>()?,
            children: child_fields(data_type)
                .into_iter()
                .map(|child| self.list(child))
                .collect::<Result<_>>()?,
            dictionary_id: dictionary_id(field),
        })
    }

    fn next_buffer(&mut self, field: &Field) -> Result<BufferPlan> {
        let body = &self.message.body;
        let range = self.buffers.next().and_then(|buffer| {
            let start = body.start.checked_add(buffer.offset().try_into().ok()?)?;
            Some(start..start.checked_add(buffer.length().try_into().ok()?)?)
                .filter(|range| range.end <= body.end)
        });
        let file_range =
            range.ok_or_else(|| self.invalid(field, "has a buffer outside the body"))?;
        Ok(BufferPlan { compression: None, bytes: file_range.end - file_range.start, file_range })
    }

    /// Reads the sizes of compressed buffers, and checks that all parts are large enough.
    fn resolve(&self, listed: &ArrayPlan) -> Result<ArrayPlan> {
        let (field, len) = (&listed.field, listed.len);
        let resolve = |buffer| self.resolve_buffer(field, buffer);
        let array = ArrayPlan {
            field: field.clone(),
            validity: listed.validity.as_ref().map(resolve).transpose()?,
            buffers: listed.buffers.iter().map(resolve).collect::<Result<_>>()?,
            children: listed
                .children
                .iter()
                .map(|child| self.resolve(child))
                .collect::<Result<_>>()?,
            ..*listed
        };
        let least_bytes = |slots: Slots| if len == 0 { 0 } else { slots.bytes(len) };
        let mut sized = array
            .buffers
            .iter()
            .zip(Slots::of(field.data_type()))
            .chain(array.validity.iter().zip([Slots::Bits]));
        let child_len = match field.data_type() {
            DataType::RunEndEncoded(..) => Some(array.children[0].len),
            other => Slots::child_rows(other).map(|per_row| len.saturating_mul(per_row)),
        };
        let children_fit =
            array.children.iter().all(|child| child_len.is_none_or(|len| child.len == len));
        if children_fit && sized.all(|(buffer, slots)| buffer.bytes >= least_bytes(slots)) {
            Ok(array)
        } else {
            Err(self.invalid(field, "has a buffer or a child of the wrong size"))
        }
    }

    fn resolve_buffer(&self, field: &Field, stored: &BufferPlan) -> Result<BufferPlan> {
        let Some(compression) = self.compression.filter(|_| stored.bytes > 0) else {
            return Ok(stored.clone());
        };
        let Range { start, end } = stored.file_range;
        let stored_bytes = stored
            .bytes
            .checked_sub(SIZE_BYTES)
            .ok_or_else(|| self.invalid(field, "has a buffer without its size"))?;
        let mut size = [0; SIZE_BYTES as usize];
        self.file.read_at(start, &mut size)?;
        let file_range = start + SIZE_BYTES..end;
        let best_ratio = if compression == Compression::Zstd { ZSTD_RATIO } else { LZ4_RATIO };
        match i64::from_le_bytes(size) {
            -1 => Ok(BufferPlan { compression: None, file_range, bytes: stored_bytes }),
            0 => Ok(BufferPlan { compression: None, file_range: end..end, bytes: 0 }),
            bytes if bytes as u64 > stored_bytes.saturating_mul(best_ratio) => {
                Err(self.invalid(field, "has a buffer that declares more than it can expand to"))
            }
            bytes if (bytes as u64).max(stored_bytes) <= MAX_BUFFER_BYTES.into() => {
                Ok(BufferPlan { compression: Some(compression), file_range, bytes: bytes as u64 })
            }
            _ => Err(self.file.source.over_limit(format!(
                "field {:?} has a compressed buffer of more than {MAX_BUFFER_BYTES} bytes",
                field.name()
            ))),
        }
    }
}
