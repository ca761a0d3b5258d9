//! A header, an index, and independent chunks.

use std::ops::Range;

use bytemuck::{Pod, Zeroable, bytes_of, pod_read_unaligned};
use rayon::prelude::*;

use super::{Codec, ElementType};
use crate::abi::{
    BYTE_CHUNK_BYTES, CHUNK_ALIGNMENT, ENTRY_BYTES, HEADER_BYTES, Number, TILE_ELEMENTS,
};
use crate::error::{Error, Result, require};

pub const MAGIC: [u8; 4] = *b"PLPK";
const VERSION: u16 = 1;
/// A launch has a block for each.
const MAX_CHUNKS: u64 = i32::MAX as u64;
const SAMPLED_CHUNKS: u64 = 16;

// The structures below are stored as they lie in memory.
const _: () = assert!(cfg!(target_endian = "little"));
const _: () = assert!(
    size_of::<Header>() == HEADER_BYTES as usize && size_of::<Entry>() == ENTRY_BYTES as usize
);

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Header {
    magic: [u8; 4],
    version: u16,
    codec: u8,
    element_type: u8,
    elements: u64,
    error: f64,
    chunk_elements: u32,
    crc: u32,
}

impl Header {
    fn true_crc(&self) -> u32 {
        crc32fast::hash(&bytes_of(self)[..std::mem::offset_of!(Self, crc)])
    }
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Entry {
    offset: u64,
    bytes: u32,
    crc: u32,
}

impl Entry {
    fn true_crc(self, padded: &[u8], number: u64) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(padded);
        hasher.update(bytes_of(&Self { crc: number as u32, ..self }));
        hasher.finalize()
    }
}

fn padded(bytes: u64) -> u64 {
    bytes.next_multiple_of(CHUNK_ALIGNMENT.into())
}

/// What a header says.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Container {
    pub codec: Codec,
    pub element_type: ElementType,
    pub elements: u64,
    /// 0 if nothing is lost.
    pub error: f64,
}

impl Container {
    pub fn checked(self) -> Result<Self> {
        let Self { codec, element_type, elements, error } = self;
        let is_float = element_type.number() == Number::Float;
        require!(codec != Codec::Zfp, "zfp has no container");
        require!(
            codec != Codec::Cascaded || !is_float,
            "cascaded takes integers, not {element_type}; bitplane takes both"
        );
        require!(
            error.is_finite() && error.is_sign_positive(),
            "the error has to be a finite number from 0, not {error}"
        );
        require!(
            error == 0.0 || (codec == Codec::Bitplane && is_float),
            "only bitplane takes an error, and only for f16, f32 and f64"
        );
        require!(
            self.chunk_count() <= MAX_CHUNKS,
            "{elements} elements are more than {MAX_CHUNKS} chunks"
        );
        Ok(self)
    }

    pub fn parse(start: &[u8]) -> Result<Self> {
        let header: Header =
            pod_read_unaligned(start.get(..size_of::<Header>()).ok_or(Error::Truncated)?);
        if header.crc != header.true_crc() {
            return Err(Error::BadHeader(
                "the container's header does not match its CRC-32".into(),
            ));
        }
        let known = Codec::from_code(header.codec).zip(ElementType::from_code(header.element_type));
        known
            .and_then(|(codec, element_type)| Self { codec, element_type, elements: header.elements, error: header.error }.checked().ok())
            .filter(|container| container.header() == bytes_of(&header))
            .ok_or_else(|| {
                let version = header.version;
                Error::BadHeader(format!("this container of version {version} needs a later release; this one knows version {VERSION}"))
            })
    }

    pub fn header(&self) -> [u8; HEADER_BYTES as usize] {
        let header = Header {
            magic: MAGIC,
            version: VERSION,
            codec: self.codec as u8,
            element_type: self.element_type as u8,
            elements: self.elements,
            error: self.error,
            chunk_elements: self.chunk_elements() as u32,
            crc: 0,
        };
        bytemuck::cast(Header { crc: header.true_crc(), ..header })
    }

    pub fn is_numeric(&self) -> bool {
        matches!(self.codec, Codec::Cascaded | Codec::Bitplane)
    }

    pub fn chunk_elements(&self) -> u64 {
        if self.is_numeric() {
            TILE_ELEMENTS.into()
        } else {
            u64::from(BYTE_CHUNK_BYTES) / self.element_type.bytes()
        }
    }

    pub fn chunk_bytes(&self) -> u64 {
        self.chunk_elements() * self.element_type.bytes()
    }

    pub fn chunk_count(&self) -> u64 {
        self.elements.div_ceil(self.chunk_elements())
    }

    pub fn chunks_start(&self) -> u64 {
        u64::from(HEADER_BYTES) + self.chunk_count() * u64::from(ENTRY_BYTES)
    }

    pub fn raw_bytes(&self) -> u64 {
        self.elements * self.element_type.bytes()
    }

    /// No chunk is stored larger than it is raw.
    pub fn max_bytes(&self) -> u64 {
        self.chunks_start() + padded(self.raw_bytes())
    }

    /// Where these chunks are among the raw bytes.
    pub fn raw_range(&self, chunks: &Range<u64>) -> Range<u64> {
        let [start, end] = [chunks.start, chunks.end]
            .map(|chunk| (chunk * self.chunk_bytes()).min(self.raw_bytes()));
        start..end
    }

    /// A container of only these chunks.
    pub fn part(&self, chunks: &Range<u64>) -> Self {
        Self {
            elements: self.raw_range(chunks).count() as u64 / self.element_type.bytes(),
            ..*self
        }
    }

    /// Cuts elements into runs of whole chunks, and single chunks of which only a part is wanted.
    pub fn pieces(&self, elements: &Range<u64>) -> Vec<Piece> {
        let (size, width) = (self.chunk_elements(), self.element_type.bytes());
        let inner_start = elements.start.next_multiple_of(size).min(elements.end);
        let inner_end =
            if elements.end == self.elements { elements.end } else { elements.end / size * size }
                .max(inner_start);
        let piece = |own: Range<u64>| {
            let chunks = own.start / size..own.end.div_ceil(size);
            Piece {
                skipped: own.start % size * width,
                output: (own.start - elements.start) * width..(own.end - elements.start) * width,
                is_whole: self.raw_range(&chunks) == (own.start * width..own.end * width),
                chunks,
            }
        };
        [elements.start..inner_start, inner_start..inner_end, inner_end..elements.end]
            .into_iter()
            .filter(|own| !own.is_empty())
            .map(piece)
            .collect()
    }

    /// How many chunks choose a cascaded scheme, and how far apart they are.
    pub fn sample(&self) -> (u64, u64) {
        let count = self.chunk_count().min(SAMPLED_CHUNKS);
        (count, self.chunk_count() / count.max(1))
    }

    /// The biased exponent whose last place is the largest power of two up to twice the error.
    pub fn rounding_exponent(&self) -> u32 {
        if self.error == 0.0 {
            return 0;
        }
        let (float, double) = (self.element_type, ElementType::F64);
        let power = match self.error.to_bits() {
            bits if self.error.is_normal() => {
                (bits >> double.mantissa_bits()) as i32 - double.bias()
            }
            bits => bits.ilog2() as i32 + 1 - double.bias() - double.mantissa_bits() as i32,
        };
        (power + 1 + float.bias() + float.mantissa_bits() as i32).clamp(1, 2 * float.bias()) as u32
    }

    /// A chunk's stored bytes, once its CRC has been checked.
    pub fn chunk<'a>(&self, packed: &'a [u8], number: u64) -> Result<&'a [u8]> {
        let part = |start: u64, bytes: u64| packed.get(start as usize..)?.get(..bytes as usize);
        let entry =
            part(u64::from(HEADER_BYTES) + number * u64::from(ENTRY_BYTES), ENTRY_BYTES.into());
        let entry: Entry = pod_read_unaligned(entry.ok_or(Error::Truncated)?);
        if !(1..=self.raw_range(&(number..number + 1)).count()).contains(&(entry.bytes as usize)) {
            return Err(Error::Corrupt { chunk: number });
        }
        let stored = part(entry.offset, padded(entry.bytes.into())).ok_or(Error::Truncated)?;
        if entry.true_crc(stored, number) == entry.crc {
            Ok(&stored[..entry.bytes as usize])
        } else {
            Err(Error::ChecksumMismatch { chunk: number })
        }
    }

    pub fn chunks<'a>(&self, packed: &'a [u8], numbers: Range<u64>) -> Result<Vec<&'a [u8]>> {
        let found: Vec<_> =
            numbers.into_par_iter().map(|number| self.chunk(packed, number)).collect();
        found.into_iter().collect()
    }
}

#[derive(Debug, Clone)]
pub struct Piece {
    pub chunks: Range<u64>,
    /// Whether all of their bytes are wanted.
    pub is_whole: bool,
    /// The bytes of the first that are not.
    pub skipped: u64,
    /// Among the wanted bytes.
    pub output: Range<u64>,
}

/// Writes a container whose chunks lie in order.
pub struct Assembler<'a> {
    entries: &'a mut [u8],
    rest: &'a mut [u8],
    chunks: u64,
    /// Its size so far.
    pub bytes: u64,
}

impl<'a> Assembler<'a> {
    /// `output` has room for all that is added.
    pub fn new(container: &Container, output: &'a mut [u8]) -> Self {
        let (front, rest) = output.split_at_mut(container.chunks_start() as usize);
        let (header, entries) = front.split_at_mut(HEADER_BYTES as usize);
        header.copy_from_slice(&container.header());
        Self { entries, rest, chunks: 0, bytes: container.chunks_start() }
    }

    pub fn add(&mut self, chunks: &[impl AsRef<[u8]> + Sync]) {
        let place = |chunk: &[u8]| {
            let (entry, room) = (
                Entry { offset: self.bytes, bytes: chunk.len() as u32, crc: 0 },
                padded(chunk.len() as u64),
            );
            let slots = self
                .entries
                .split_off_mut(..ENTRY_BYTES as usize)
                .zip(self.rest.split_off_mut(..room as usize));
            (self.bytes, self.chunks) = (self.bytes + room, self.chunks + 1);
            (self.chunks - 1, entry, slots.expect("the output has room"))
        };
        let places: Vec<_> = chunks.iter().map(AsRef::as_ref).map(place).collect();
        places.into_par_iter().zip(chunks).for_each(|((number, entry, (slot, room)), chunk)| {
            let (stored, padding) = room.split_at_mut(entry.bytes as usize);
            stored.copy_from_slice(chunk.as_ref());
            padding.fill(0);
            slot.copy_from_slice(bytes_of(&Entry { crc: entry.true_crc(room, number), ..entry }));
        });
    }
}
