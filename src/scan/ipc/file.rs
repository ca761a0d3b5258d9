//! The schema, dictionaries and record batches of an IPC file or stream.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayData, make_array};
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::ipc::convert::try_fb_to_schema;
use arrow::ipc::root_as_footer;

use super::message::{CONTINUATION, Message};
use crate::error::{Error, Result, catch_panic};
use crate::format::flatbuffer::{self, Root};
use crate::format::limits::MAX_FOOTER_BYTES;
use crate::io::{GroupExtent, Input};
use crate::io::{OpenSource, Source};
use crate::scan::choices::Choices;
use crate::schema::Names;

const MAGIC: &[u8] = b"ARROW1";
/// The footer's length, then the magic number.
const TRAILER_BYTES: u64 = 10;

/// Whether a file that starts with these bytes claims to be an IPC file or stream.
pub fn is_ipc(start: &[u8]) -> bool {
    start.starts_with(MAGIC) || start.starts_with(&CONTINUATION)
}

/// A dictionary batch and all deltas to it. Earlier record batches only use a part.
#[derive(Debug)]
pub struct Dictionary {
    pub parts: Vec<Arc<Message>>,
    /// One column, of the values' type.
    pub schema: SchemaRef,
}

#[derive(Debug)]
pub struct IpcFile {
    pub source: Arc<Source>,
    pub schema: SchemaRef,
    /// The fields that are decoded. A field inside one is cut out of the whole.
    pub columns: Vec<usize>,
    pub batches: Vec<Arc<Message>>,
    pub chosen: Vec<GroupExtent>,
    /// By id, each followed by those that replace it.
    dictionaries: HashMap<i64, Vec<Arc<Dictionary>>>,
}

impl IpcFile {
    pub fn open(source: Source, start: &[u8], input: &Input, choices: &Choices) -> Result<Self> {
        let open = source.open()?;
        let (schema, messages) =
            if start.starts_with(MAGIC) { read_file(&open) } else { read_stream(&open) }?;
        if choices.schema.is_none() {
            refuse_type_choices(&source, schema.fields(), choices)?;
        }
        let (deltas, batches): (Vec<_>, Vec<_>) = messages
            .into_iter()
            .partition(|message| message.metadata().header_as_dictionary_batch().is_some());
        let dictionaries = gather_dictionaries(&source, &schema, deltas)?;
        let batches: Vec<_> = batches.into_iter().map(Arc::new).collect();
        Ok(Self {
            source: Arc::new(source),
            schema: Arc::new(schema),
            columns: Vec::new(),
            chosen: input.choose(batches.iter().map(|batch| (batch.rows, batch.body.start - 1)))?,
            batches,
            dictionaries,
        })
    }

    pub fn with_columns(self, columns: Vec<usize>) -> Self {
        Self { columns, ..self }
    }

    /// The fields of a record batch, or else of a part of `dictionary`, and those that are wanted.
    pub fn fields_of<'a>(
        &'a self,
        dictionary: Option<&'a Dictionary>,
    ) -> (&'a SchemaRef, &'a [usize]) {
        dictionary.map_or((&self.schema, &self.columns), |dictionary| (&dictionary.schema, &[0]))
    }

    /// Every chosen record batch, and every part of a dictionary with that dictionary.
    pub fn messages(&self) -> impl Iterator<Item = (&Arc<Message>, Option<&Dictionary>)> {
        let dictionaries = self.dictionaries.values().flatten();
        let parts = dictionaries.flat_map(|dictionary| {
            dictionary.parts.iter().map(move |part| (part, Some(&**dictionary)))
        });
        self.chosen.iter().map(|span| (&self.batches[span.index], None)).chain(parts)
    }

    /// The dictionary in force for a message. There need be none if all its keys are null.
    pub fn dictionary(&self, id: i64, message: &Message) -> Option<&Arc<Dictionary>> {
        let versions = self.dictionaries.get(&id)?;
        versions[..versions.partition_point(|version| version.parts[0].number < message.number)]
            .last()
    }
}

/// Another layout takes a trip through the host, which only a read schema asks for.
fn refuse_type_choices(source: &Source, fields: &Fields, choices: &Choices) -> Result<()> {
    let (chosen, names) = (choices.types.apply(fields, &|_| false), Names::new(fields));
    let mut columns = match choices.needed_names() {
        Some(needed) => {
            needed.iter().filter_map(|name| Some(names.find_nearest(name)?.0)).collect()
        }
        None => Vec::from_iter(0..fields.len()),
    };
    columns.retain(|&column| chosen[column].data_type() != fields[column].data_type());
    let Some(field) = columns.first().map(|&column| &fields[column]) else { return Ok(()) };
    Err(Error::Unsupported {
        path: source.path().to_owned(),
        column: field.name().clone(),
        feature: format!(
            "is stored as {}, and the types of an IPC file cannot be changed without a read schema",
            field.data_type()
        ),
    })
}

fn convert_schema(source: &Source, schema: Option<arrow::ipc::Schema>) -> Result<Schema> {
    let convert = || match schema {
        None => Err("there is none".to_owned()),
        Some(schema) if !schema.endianness().equals_to_target_endianness() => {
            Err("it is big-endian".into())
        }
        Some(schema) => {
            try_fb_to_schema(schema).and_then(check_types).map_err(|error| error.to_string())
        }
    };
    catch_panic(convert)
        .flatten()
        .map_err(|reason| source.invalid(format!("the IPC schema cannot be read: {reason}")))
}

/// Flatbuffers can spell types that Arrow has no arrays of, such as a map of integers.
fn check_types(schema: Schema) -> Result<Schema, ArrowError> {
    for field in schema.fields() {
        let empty = ArrayData::new_empty(field.data_type());
        empty.validate_full()?;
        make_array(empty);
    }
    Ok(schema)
}

fn expect_batch(source: &Source, message: Message) -> Result<Message> {
    match message.record_batch() {
        Some(_) => Ok(message),
        None => Err(message.invalid(source, "it is neither a record batch nor a dictionary")),
    }
}

fn read_stream(file: &OpenSource) -> Result<(Schema, Vec<Message>)> {
    let first = Message::read(file, 0, 0)?;
    let schema = convert_schema(
        file.source,
        first.as_ref().and_then(|first| first.metadata().header_as_schema()),
    )?;
    let (mut messages, mut offset) = (Vec::new(), first.map_or(0, |first| first.body.end));
    while let Some(message) = Message::read(file, offset, messages.len() + 1)? {
        offset = message.body.end;
        messages.push(expect_batch(file.source, message)?);
    }
    Ok((schema, messages))
}

/// In a file, every dictionary counts as coming before every record batch.
fn read_file(file: &OpenSource) -> Result<(Schema, Vec<Message>)> {
    let (source, mut trailer) = (file.source, [0; TRAILER_BYTES as usize]);
    let end = source.bytes().saturating_sub(TRAILER_BYTES);
    if end > 0 {
        file.read_at(end, &mut trailer)?;
    }
    let [a, b, c, d, magic @ ..] = trailer;
    let footer_bytes = u64::from(u32::from_le_bytes([a, b, c, d]));
    if magic != MAGIC || footer_bytes > end {
        return Err(source
            .invalid("the file is truncated: it starts as Arrow IPC, but has no footer".into()));
    }
    if footer_bytes > MAX_FOOTER_BYTES {
        return Err(source.over_limit(format!("the footer has more than {MAX_FOOTER_BYTES} bytes")));
    }
    let invalid = |reason: String| source.invalid(format!("the footer is invalid: {reason}"));
    let encoded =
        flatbuffer::verify(file.read(end - footer_bytes..end)?, Root::Footer).map_err(invalid)?;
    let footer = root_as_footer(&encoded).map_err(|error| invalid(error.to_string()))?;
    let (mut messages, mut read_bytes) = (Vec::new(), 0);
    for (block, number) in
        footer.dictionaries().into_iter().chain(footer.recordBatches()).flatten().zip(1..)
    {
        let message = Message::read(file, block.offset() as u64, number)?;
        // Blocks that overlap could make a small file hold any amount of metadata.
        read_bytes +=
            message.as_ref().map_or(0, |message| message.body.end - block.offset() as u64);
        let message = message.filter(|_| read_bytes <= end).ok_or_else(|| {
            source.invalid(format!("the footer's block for message {number} is wrong"))
        })?;
        messages.push(expect_batch(source, message)?);
    }
    Ok((convert_schema(source, footer.schema())?, messages))
}

#[expect(deprecated, reason = "a field's `dict_id` is the only place where arrow keeps it")]
pub(super) fn dictionary_id(field: &Field) -> Option<i64> {
    field.dict_id()
}

fn gather_dictionaries(
    source: &Source,
    schema: &Schema,
    messages: Vec<Message>,
) -> Result<HashMap<i64, Vec<Arc<Dictionary>>>> {
    let mut value_types = HashMap::new();
    for field in schema.flattened_fields() {
        // One type for each id also means that no dictionary contains itself.
        if let (Some(id), DataType::Dictionary(_, values)) =
            (dictionary_id(field), field.data_type())
            && value_types.insert(id, values).is_some_and(|earlier| earlier != values)
        {
            return Err(source.invalid(format!("dictionary {id} has two types in the IPC schema")));
        }
    }
    let mut by_id = HashMap::<i64, Vec<Dictionary>>::new();
    for message in messages {
        let batch = message
            .metadata()
            .header_as_dictionary_batch()
            .map(|batch| (batch.id(), batch.isDelta()));
        let Some(((id, is_delta), values)) =
            batch.and_then(|batch| Some((batch, value_types.get(&batch.0)?)))
        else {
            return Err(message.invalid(source, "no field uses its dictionary"));
        };
        let versions = by_id.entry(id).or_default();
        match versions.last_mut().filter(|_| is_delta) {
            Some(last) => last.parts.push(Arc::new(message)),
            None => {
                let schema =
                    Schema::new([Arc::new(Field::new("dictionary", (***values).clone(), true))]);
                versions
                    .push(Dictionary { parts: vec![Arc::new(message)], schema: Arc::new(schema) });
            }
        }
    }
    Ok(by_id
        .into_iter()
        .map(|(id, versions)| (id, versions.into_iter().map(Arc::new).collect()))
        .collect())
}
