//! As much of Thrift's compact protocol as page headers and the outline of a footer need.
//! Parquet's own encodings share its varints.

/// Parquet's structs nest up to ten deep; unknown fields may add a little.
pub(super) const MAX_DEPTH: u32 = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ThriftError {
    /// The bytes ran out; more of them may parse.
    Incomplete,
    Invalid,
}

pub type Parsed<T> = Result<T, ThriftError>;

/// The wire type of a field or an element.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Kind(pub(super) u8);

impl Kind {
    pub(super) const TRUE: Self = Self(1);
    pub(super) const FALSE: Self = Self(2);
    pub(super) const BYTE: Self = Self(3);
    pub(super) const I16: Self = Self(4);
    pub(super) const I32: Self = Self(5);
    pub(super) const I64: Self = Self(6);
    pub(super) const DOUBLE: Self = Self(7);
    pub(super) const BINARY: Self = Self(8);
    pub(super) const LIST: Self = Self(9);
    pub(super) const SET: Self = Self(10);
    const MAP: Self = Self(11);
    pub(super) const STRUCT: Self = Self(12);
    const UUID: Self = Self(13);

    /// A boolean field has its value in its type.
    pub fn as_bool(self) -> Parsed<bool> {
        [Self::TRUE, Self::FALSE]
            .contains(&self)
            .then_some(self == Self::TRUE)
            .ok_or(ThriftError::Invalid)
    }
}

#[derive(Debug)]
pub struct Reader<'a> {
    rest: &'a [u8],
    depth: u32,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, depth: 0 }
    }

    pub fn remaining(&self) -> usize {
        self.rest.len()
    }

    /// Calls `field(self, id, kind)` for each field of the outermost struct. It must consume it.
    pub fn fields(
        &mut self,
        mut field: impl FnMut(&mut Self, i64, Kind) -> Parsed<()>,
    ) -> Parsed<()> {
        let mut id = 0i64;
        loop {
            let head = self.byte()?;
            id = match head >> 4 {
                0 if head == 0 => return Ok(()),
                0 => self.zigzag()?,
                delta => id.wrapping_add(delta.into()),
            };
            field(self, id, Kind(head & 15))?;
        }
    }

    /// The same, for a field that must be a struct.
    pub fn nested(
        &mut self,
        kind: Kind,
        field: impl FnMut(&mut Self, i64, Kind) -> Parsed<()>,
    ) -> Parsed<()> {
        if kind == Kind::STRUCT { self.fields(field) } else { Err(ThriftError::Invalid) }
    }

    /// Calls `element(self, index)` for each element of a list of structs. It must consume it.
    pub fn structs(
        &mut self,
        kind: Kind,
        mut element: impl FnMut(&mut Self, usize) -> Parsed<()>,
    ) -> Parsed<()> {
        let (count, elements) = if kind == Kind::LIST { self.list_header()? } else { (1, kind) };
        if kind != Kind::LIST || (count > 0 && elements != Kind::STRUCT) {
            return Err(ThriftError::Invalid);
        }
        (0..count as usize).try_for_each(|index| element(self, index))
    }

    pub fn binary(&mut self, kind: Kind) -> Parsed<&'a [u8]> {
        let length = if kind == Kind::BINARY { self.varint() } else { Err(ThriftError::Invalid) }?;
        self.bytes(length)
    }

    pub fn integer(&mut self, kind: Kind) -> Parsed<i64> {
        if [Kind::I16, Kind::I32, Kind::I64].contains(&kind) {
            self.zigzag()
        } else {
            Err(ThriftError::Invalid)
        }
    }

    /// An `i32` that must not be negative: a size, a count or an enum.
    pub fn count(&mut self, kind: Kind) -> Parsed<u32> {
        let value = if kind == Kind::I32 { self.zigzag()? } else { -1 };
        (0..=i32::MAX.into()).contains(&value).then_some(value as u32).ok_or(ThriftError::Invalid)
    }

    pub fn skip(&mut self, kind: Kind) -> Parsed<()> {
        self.depth += 1;
        match kind {
            _ if self.depth > MAX_DEPTH => return Err(ThriftError::Invalid),
            Kind::TRUE | Kind::FALSE => {}
            Kind::BYTE => self.bytes(1).map(drop)?,
            Kind::I16 | Kind::I32 | Kind::I64 => drop(self.varint()?),
            Kind::DOUBLE => self.bytes(8).map(drop)?,
            Kind::UUID => self.bytes(16).map(drop)?,
            Kind::BINARY => self.binary(kind).map(drop)?,
            Kind::LIST | Kind::SET => {
                let (count, elements) = self.list_header()?;
                (0..count).try_for_each(|_| self.skip_element(elements.0))?;
            }
            Kind::MAP => {
                let count = self.varint()?;
                let kinds = if count > 0 { self.byte()? } else { 0 };
                (0..count).try_for_each(|_| {
                    self.skip_element(kinds >> 4).and_then(|()| self.skip_element(kinds & 15))
                })?;
            }
            Kind::STRUCT => self.fields(|reader, _, kind| reader.skip(kind))?,
            _ => return Err(ThriftError::Invalid),
        }
        self.depth -= 1;
        Ok(())
    }

    pub(super) fn list_header(&mut self) -> Parsed<(u64, Kind)> {
        let head = self.byte()?;
        Ok((if head >> 4 == 15 { self.varint()? } else { (head >> 4).into() }, Kind(head & 15)))
    }

    /// Every element takes a byte or more, booleans too, so a false count runs out of input.
    fn skip_element(&mut self, kind: u8) -> Parsed<()> {
        self.skip(if Kind(kind).as_bool().is_ok() { Kind::BYTE } else { Kind(kind) })
    }

    pub fn bytes(&mut self, count: u64) -> Parsed<&'a [u8]> {
        self.rest.split_off(..count as usize).ok_or(ThriftError::Incomplete)
    }

    pub fn byte(&mut self) -> Parsed<u8> {
        self.rest.split_off_first().copied().ok_or(ThriftError::Incomplete)
    }

    pub fn varint(&mut self) -> Parsed<u64> {
        let mut value = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(ThriftError::Invalid)
    }

    pub fn zigzag(&mut self) -> Parsed<i64> {
        self.varint().map(|value| (value >> 1) as i64 ^ -((value & 1) as i64))
    }
}
