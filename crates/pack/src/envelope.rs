//! A packed batch as bytes, to store or to send. docs/pack.md has the format.

use pagelift::arrow::datatypes::{DataType, SchemaRef};
use pagelift::arrow::ipc::writer::StreamWriter;
use pagelift::internal::child_types;
use pagelift::{Engine, Input};

use crate::batch::{PackedArray, PackedBatch, PackedBuffer};
use crate::error::{Error, Result};
use crate::format::Codec;
use crate::plan::Plan;

const MAGIC: &[u8; 4] = b"PLPB";
const VERSION: u32 = 1;
/// The magic number, the version, and the size of the description.
const PREFIX_BYTES: usize = 16;

fn put(number: impl TryInto<u64>, bytes: &mut Vec<u8>) {
    bytes.extend(number.try_into().unwrap_or(u64::MAX).to_le_bytes());
}

fn describe(array: &PackedArray, bytes: &mut Vec<u8>) {
    [array.len, array.null_count, array.validity.iter().len(), array.buffers.len()]
        .into_iter()
        .for_each(|number| put(number, bytes));
    array.validity.iter().chain(&array.buffers).for_each(|buffer| put(buffer.packed.len(), bytes));
    array.children.iter().for_each(|child| describe(child, bytes));
}

fn invalid() -> Error {
    Error::BadHeader("the description of the packed batch is damaged".into())
}

/// What has not been read yet.
struct Parser<'a> {
    engine: &'a Engine,
    description: &'a [u8],
    containers: &'a [u8],
}

impl Parser<'_> {
    fn number(&mut self) -> Result<usize> {
        let number =
            self.description.split_off(..size_of::<u64>()).map(bytemuck::pod_read_unaligned::<i64>);
        number.and_then(|number| usize::try_from(number).ok()).ok_or_else(invalid)
    }

    fn schema(&mut self) -> Result<SchemaRef> {
        let bytes = self.number()?;
        let stream = self.description.split_off(..bytes).ok_or_else(invalid)?;
        Ok(self
            .engine
            .read([Input::bytes("the packed batch's schema", stream.to_vec())])
            .schema()?)
    }

    fn buffer(&mut self) -> Result<PackedBuffer> {
        let bytes = self.number()?;
        let packed = self.containers.split_off(..bytes).ok_or(Error::Truncated)?;
        let plan = Some(Plan::from_header(self.engine, packed)?)
            .filter(|plan| plan.codec() != Codec::Zfp)
            .ok_or_else(invalid)?;
        Ok(PackedBuffer { plan, packed: self.engine.upload(packed)? })
    }

    fn array(&mut self, data_type: &DataType) -> Result<PackedArray> {
        let [len, null_count, has_validity, buffers] =
            [self.number()?, self.number()?, self.number()?, self.number()?];
        Ok(PackedArray {
            data_type: data_type.clone(),
            len,
            null_count,
            validity: (has_validity > 0).then(|| self.buffer()).transpose()?,
            buffers: (0..buffers).map(|_| self.buffer()).collect::<Result<_>>()?,
            children: child_types(data_type)
                .iter()
                .map(|child| self.array(child))
                .collect::<Result<_>>()?,
        })
    }
}

impl PackedBatch {
    /// Copies it to the host, with its schema.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let schema = StreamWriter::try_new(Vec::new(), &self.schema)
            .and_then(StreamWriter::into_inner)
            .map_err(pagelift::Error::from)?;
        let mut description = Vec::new();
        put(schema.len(), &mut description);
        description.extend(schema);
        put(self.num_rows, &mut description);
        self.columns.iter().for_each(|column| describe(column, &mut description));

        let mut bytes = [*MAGIC, VERSION.to_le_bytes()].concat();
        put(description.len(), &mut bytes);
        bytes.extend(description);
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        for buffer in self.columns.iter().flat_map(PackedArray::all_buffers) {
            bytes.extend_from_slice(&buffer.packed.to_host()?);
        }
        Ok(bytes)
    }

    /// Copies what [`Self::to_bytes`] gave to any device. Any bytes are safe input.
    pub fn from_bytes(engine: &Engine, bytes: &[u8]) -> Result<Self> {
        if !bytes.starts_with(MAGIC) {
            return Err(Error::BadHeader("this is not a packed batch".into()));
        }
        let prefix = bytes.get(..PREFIX_BYTES).ok_or(Error::Truncated)?;
        let (version, size): (u32, u64) = (
            bytemuck::pod_read_unaligned(&prefix[4..8]),
            bytemuck::pod_read_unaligned(&prefix[8..]),
        );
        let (described, rest) = bytes
            .split_at_checked(PREFIX_BYTES.saturating_add(size as usize))
            .ok_or(Error::Truncated)?;
        let (crc, containers) = rest.split_first_chunk().ok_or(Error::Truncated)?;
        if crc32fast::hash(described) != u32::from_le_bytes(*crc) {
            return Err(invalid());
        } else if version != VERSION {
            return Err(Error::BadHeader(format!(
                "this packed batch of version {version} needs a later release"
            )));
        }
        let mut parser = Parser { engine, description: &described[PREFIX_BYTES..], containers };
        let (schema, num_rows) = (parser.schema()?, parser.number()?);
        let columns = schema
            .fields()
            .iter()
            .map(|field| parser.array(field.data_type()))
            .collect::<Result<_>>()?;
        Ok(Self { schema, num_rows, columns, is_trusted: false })
    }
}
