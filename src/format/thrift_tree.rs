//! A whole Thrift struct in memory, to be changed and written again in the compact protocol.
#![allow(missing_docs, reason = "not public API")]

use std::collections::BTreeMap;

use super::thrift::{Kind, MAX_DEPTH, Parsed, Reader, ThriftError};

/// The byte that ends a struct.
const STOP: u8 = 0;

/// A struct's fields, by their ids.
pub type Fields = BTreeMap<i16, Value>;

#[derive(Debug, Clone, PartialEq)]
pub enum Value {
    Bool(bool),
    I8(i8),
    I16(i16),
    I32(i32),
    I64(i64),
    Double([u8; 8]),
    Binary(Vec<u8>),
    /// Its elements have one type.
    List(Vec<Value>),
    Struct(Fields),
    /// A struct that has been encoded before. Parsing gives none.
    Encoded(Vec<u8>),
}

impl Value {
    pub fn structure<const N: usize>(fields: [(i16, Self); N]) -> Self {
        Self::Struct(fields.into())
    }

    /// The value of an integer of any width.
    pub fn integer(&self) -> Option<i64> {
        match *self {
            Self::I8(value) => Some(value.into()),
            Self::I16(value) => Some(value.into()),
            Self::I32(value) => Some(value.into()),
            Self::I64(value) => Some(value),
            _ => None,
        }
    }

    pub fn fields(&mut self) -> Option<&mut Fields> {
        if let Self::Struct(fields) = self { Some(fields) } else { None }
    }

    fn kind(&self) -> Kind {
        match self {
            Self::Bool(true) => Kind::TRUE,
            Self::Bool(false) => Kind::FALSE,
            Self::I8(_) => Kind::BYTE,
            Self::I16(_) => Kind::I16,
            Self::I32(_) => Kind::I32,
            Self::I64(_) => Kind::I64,
            Self::Double(_) => Kind::DOUBLE,
            Self::Binary(_) => Kind::BINARY,
            Self::List(_) => Kind::LIST,
            Self::Struct(_) | Self::Encoded(_) => Kind::STRUCT,
        }
    }
}

/// The structs in a field that is a list of them. Any other field has none.
pub fn structs(fields: &mut Fields, id: i16) -> impl Iterator<Item = &mut Fields> {
    let elements = match fields.get_mut(&id) {
        Some(Value::List(elements)) => &mut elements[..],
        _ => &mut [],
    };
    elements.iter_mut().filter_map(Value::fields)
}

/// The struct at the start of `bytes`. Values of types that Parquet never uses are left out.
pub fn parse(bytes: &[u8]) -> Option<Fields> {
    read_struct(&mut Reader::new(bytes), 0).ok()
}

fn read_struct(reader: &mut Reader, depth: u32) -> Parsed<Fields> {
    let mut fields = Fields::new();
    reader.fields(|reader, id, kind| {
        let value = match kind.as_bool() {
            Ok(value) => Some(Value::Bool(value)),
            Err(_) => read_value(reader, kind, depth + 1)?,
        };
        fields.extend(i16::try_from(id).ok().zip(value));
        Ok(())
    })?;
    Ok(fields)
}

/// Reads a value as a list holds it, where a boolean takes a byte.
fn read_value(reader: &mut Reader, kind: Kind, depth: u32) -> Parsed<Option<Value>> {
    Ok(Some(match kind {
        _ if depth > MAX_DEPTH => return Err(ThriftError::Invalid),
        Kind::TRUE | Kind::FALSE => Value::Bool(reader.byte()? == Kind::TRUE.0),
        Kind::BYTE => Value::I8(reader.byte()?.cast_signed()),
        // The widths of integers differ only in name, and some writers name the wrong one.
        Kind::I16 | Kind::I32 | Kind::I64 => {
            let value = reader.integer(kind)?;
            match (kind, i16::try_from(value), i32::try_from(value)) {
                (Kind::I16, Ok(value), _) => Value::I16(value),
                (Kind::I32, _, Ok(value)) => Value::I32(value),
                _ => Value::I64(value),
            }
        }
        Kind::DOUBLE => Value::Double(bytemuck::pod_read_unaligned(reader.bytes(8)?)),
        Kind::BINARY => Value::Binary(reader.binary(kind)?.to_vec()),
        Kind::LIST | Kind::SET => {
            let (count, kind) = reader.list_header()?;
            let elements = (0..count).map(|_| read_value(reader, kind, depth + 1));
            Value::List(elements.filter_map(Result::transpose).collect::<Parsed<_>>()?)
        }
        Kind::STRUCT => Value::Struct(read_struct(reader, depth)?),
        _ => return reader.skip(kind).map(|()| None),
    }))
}

pub fn encode(fields: &Fields) -> Vec<u8> {
    let mut bytes = Vec::new();
    write_struct(fields, &mut bytes);
    bytes
}

/// The bytes of a struct before and after the elements of its field `id`, which is a list of `count`
/// structs. What `fields` has under that id is left out.
pub fn encode_around(fields: &Fields, id: i16, count: usize) -> [Vec<u8>; 2] {
    let (mut before, mut after) = (Vec::new(), Vec::new());
    let last_id = write_fields(fields.range(..id), 0, &mut before);
    write_field_header(id, last_id, Kind::LIST, &mut before);
    write_list_header(count, Kind::STRUCT, &mut before);
    write_fields(fields.range(id + 1..), id, &mut after);
    after.push(STOP);
    [before, after]
}

fn write_struct(fields: &Fields, out: &mut Vec<u8>) {
    write_fields(fields.iter(), 0, out);
    out.push(STOP);
}

/// Writes the fields that follow that of `last_id`, and returns the id that is then the last.
fn write_fields<'a>(
    fields: impl Iterator<Item = (&'a i16, &'a Value)>,
    mut last_id: i16,
    out: &mut Vec<u8>,
) -> i16 {
    for (&id, value) in fields {
        write_field_header(id, last_id, value.kind(), out);
        if !matches!(value, Value::Bool(_)) {
            write_value(value, out);
        }
        last_id = id;
    }
    last_id
}

fn write_field_header(id: i16, last_id: i16, kind: Kind, out: &mut Vec<u8>) {
    match i32::from(id) - i32::from(last_id) {
        delta @ 1..=15 => out.push((delta as u8) << 4 | kind.0),
        _ => {
            out.push(kind.0);
            write_zigzag(id.into(), out);
        }
    }
}

fn write_list_header(count: usize, kind: Kind, out: &mut Vec<u8>) {
    out.push((count.min(15) as u8) << 4 | kind.0);
    if count >= 15 {
        write_varint(count as u64, out);
    }
}

fn write_value(value: &Value, out: &mut Vec<u8>) {
    match value {
        Value::Bool(_) => out.push(value.kind().0),
        Value::I8(value) => out.push(value.cast_unsigned()),
        Value::I16(value) => write_zigzag((*value).into(), out),
        Value::I32(value) => write_zigzag((*value).into(), out),
        Value::I64(value) => write_zigzag(*value, out),
        Value::Double(bytes) => out.extend(bytes),
        Value::Binary(bytes) => {
            write_varint(bytes.len() as u64, out);
            out.extend(bytes);
        }
        Value::List(elements) => {
            // The lists of a footer that may be empty are all of structs.
            let kind = elements.first().map_or(Kind::STRUCT, Value::kind);
            write_list_header(elements.len(), kind, out);
            for element in elements {
                write_value(element, out);
            }
        }
        Value::Struct(fields) => write_struct(fields, out),
        Value::Encoded(bytes) => out.extend_from_slice(bytes),
    }
}

/// ULEB-128, which Parquet's own encodings use too.
pub fn write_varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

pub fn write_zigzag(value: i64, out: &mut Vec<u8>) {
    write_varint((value << 1 ^ value >> 63).cast_unsigned(), out);
}
