//! What decoding one page takes: its codec, its encodings and its scratch memory.

use std::ops::Range;
use std::sync::Arc;

use parquet::basic::Type as Physical;

use super::format::Format;
use super::level_plan::LevelPlan;
use super::mask::mask_bytes;
use crate::abi::decode::{
    BLOCK_VALUES, Conversion, DeltaTile, LARGE_PAGE_ROWS, LevelLayout, MARK_VALUES, PageCheck,
    PageIndex, PageTask, RunMark, Share, Storage, TILE_ROWS, ValidityWord, ValueEncoding,
};
use crate::abi::fault::Fault;
use crate::codec::Schedule;
use crate::error::Result;
use crate::format::{PageKind, encoding};
use crate::scan::Body;
use crate::scan::{Chunk, Page};
use pagelift_device::Bump;

/// A tile of wide values has fewer rows, so that long strings are spread over many warps.
const TILE_BYTES: u32 = 32 << 10;

/// Up to this size, one thread block finds the strings of a PLAIN page as quickly as several.
const ONE_BLOCK_BYTES: u32 = 16 << 10;

/// The part of a PLAIN string page in which one thread finds the values. It waits for each value in
/// turn, and one thread block joins all the shares, so a share holds only a few values.
fn share_bytes(body_bytes: u32, slots: u64) -> u32 {
    const SHARE_VALUES: u64 = 12;
    (SHARE_VALUES * u64::from(body_bytes) / slots.max(1)).next_power_of_two().clamp(256, 2048)
        as u32
}

/// The lengths of a page's scratch arrays, as `PageTask` names them.
#[derive(Debug, Clone, Copy, Default)]
pub struct Arrays {
    pub validity: u64,
    pub marks: u64,
    pub starts: u64,
    pub shares: u64,
    /// The part of the page that each of the `shares` stands for.
    pub share_bytes: u32,
    /// And as many parents.
    pub prefixes: u64,
    pub unpacked: u64,
    pub delta_tiles: u64,
}

impl Arrays {
    fn of(
        format: &Format,
        encoding: ValueEncoding,
        slots: u64,
        body_bytes: u32,
        has_levels: bool,
    ) -> Self {
        use ValueEncoding as E;
        if format.conversion == Conversion::Nothing {
            return Self::default();
        }
        let has_runs = has_levels || [E::Dictionary, E::Rle].contains(&encoding);
        let has_starts = [E::DeltaByteArray, E::DeltaLengthByteArray].contains(&encoding)
            || (format.storage == Storage::ByteArray && encoding != E::Dictionary);
        let is_unpacked = [E::DeltaBinaryPacked, E::Alp].contains(&encoding)
            || (has_starts && !format.is_string());
        let has_shares = format.is_string() && encoding == E::Plain && body_bytes > ONE_BLOCK_BYTES;
        let delta_streams = match encoding {
            E::DeltaBinaryPacked | E::DeltaLengthByteArray => 1,
            E::DeltaByteArray => 2,
            _ => 0,
        };
        let share_bytes = share_bytes(body_bytes, slots);
        let only = |wanted: bool, count: u64| if wanted { count } else { 0 };
        Self {
            validity: only(has_levels, slots.div_ceil(32) + 2),
            marks: only(has_runs, slots.div_ceil(MARK_VALUES.into())),
            starts: only(has_starts, slots + 1),
            shares: only(has_shares, body_bytes.div_ceil(share_bytes).into()),
            share_bytes,
            prefixes: only(encoding == E::DeltaByteArray, slots),
            unpacked: only(is_unpacked, (slots * u64::from(format.stored_bytes)).max(1)),
            delta_tiles: delta_streams * (slots.div_ceil(TILE_ROWS.into()) + 1),
        }
    }

    fn bytes(&self) -> u64 {
        Bump::size_of::<ValidityWord>(self.validity)
            + Bump::size_of::<RunMark>(self.marks)
            + Bump::size_of::<u32>(self.starts)
            + Bump::size_of::<Share>(self.shares)
            + 2 * Bump::size_of::<u32>(self.prefixes)
            + Bump::size_of::<u8>(self.unpacked)
            + Bump::size_of::<DeltaTile>(self.delta_tiles)
    }
}

/// A page, and the rows of it that go to an output array.
#[derive(Debug, Clone)]
pub struct PagePlan {
    pub chunk: Arc<Chunk>,
    pub page: Page,
    pub body: Body,
    /// For the data pages of a nested column. Its `rows` are then an upper bound.
    pub levels: Option<LevelPlan>,
    pub level_layout: LevelLayout,
    pub encoding: ValueEncoding,
    pub arrays: Arrays,
    pub tile_rows: u32,
    pub rows: Range<u32>,
    pub output_rows: Range<u32>,
    /// Where `rows` are in the unit's mask, unless all of them are kept.
    pub masked_rows: Option<Range<u32>>,
    /// The body is Arrow's layout already, and is decompressed straight into the output.
    pub is_direct: bool,
}

impl PagePlan {
    /// With all of its rows.
    pub fn new(chunk: &Arc<Chunk>, page: &Page, format: &Format) -> Result<Self> {
        let header = &page.header;
        let damaged = |fault| chunk.damaged(Some(page.number), fault);
        let layouts = level_layouts(chunk, header.kind).ok_or_else(|| damaged(Fault::BadLevels))?;
        let nesting = format.nesting.as_ref().filter(|_| header.kind != PageKind::Dictionary);
        let level_layout = match nesting {
            _ if !format.has_levels => LevelLayout::Absent,
            Some(_) => LevelLayout::Expanded,
            None => layouts[1],
        };
        let encoding = match format.conversion {
            Conversion::Nothing => ValueEncoding::Plain,
            _ => {
                value_encoding(page, format.physical).ok_or_else(|| damaged(Fault::BadEncoding))?
            }
        };
        // The page that the values are stored in, which gives their average length.
        let source = match encoding {
            ValueEncoding::Dictionary => {
                chunk.dictionary.ok_or_else(|| damaged(Fault::MissingDictionary))?.header
            }
            _ => *header,
        };
        let width = if format.is_string() {
            source.uncompressed_bytes / source.values.max(1)
        } else {
            format.value_bytes
        };
        let body = Body::of(chunk, page)?;
        Ok(Self {
            chunk: chunk.clone(),
            page: *page,
            levels: nesting.map(|nesting| LevelPlan::new(nesting, layouts, header.values)),
            level_layout,
            encoding,
            arrays: Arrays::of(
                format,
                encoding,
                header.values.into(),
                body.bytes,
                level_layout != LevelLayout::Absent,
            ),
            body,
            tile_rows: (TILE_BYTES / width.max(1)).clamp(1, TILE_ROWS),
            rows: 0..header.values,
            output_rows: 0..0,
            masked_rows: None,
            is_direct: false,
        })
    }

    /// Whether the page could be direct, in an array that has no validity bitmap.
    pub fn has_arrow_layout(&self, format: &Format) -> bool {
        let values = u64::from(self.page.header.values);
        let is_verbatim = self.encoding == ValueEncoding::Plain
            && format.conversion == Conversion::Copy
            && format.stored_bytes == format.value_bytes;
        let fills_rows = self.rows.len() as u64 == values
            && values * u64::from(format.value_bytes) == u64::from(self.body.bytes);
        is_verbatim && fills_rows && self.body.codec.is_some()
    }

    /// Zero unless it is nested.
    pub fn entries(&self) -> u64 {
        self.levels.as_ref().map_or(0, |_| self.page.header.values.into())
    }

    pub fn tiles(&self) -> u32 {
        if self.is_direct { 0 } else { (self.rows.len() as u32).div_ceil(self.tile_rows) }
    }

    pub fn has_large_levels(&self) -> bool {
        let has_runs = [LevelLayout::Prefixed, LevelLayout::Separate].contains(&self.level_layout);
        has_runs && self.page.header.values > LARGE_PAGE_ROWS
    }

    /// The thread blocks that expand its levels, or unpack its values.
    pub fn blocks(&self) -> u32 {
        let is_unpacked = self.arrays.unpacked + self.arrays.delta_tiles > 0;
        if is_unpacked || self.has_large_levels() {
            self.page.header.values.div_ceil(BLOCK_VALUES)
        } else {
            0
        }
    }

    /// A page that the host opens is checked there.
    pub fn has_device_crc(&self) -> bool {
        self.page.header.crc.is_some() && !self.body.is_host
    }

    /// Its V2 levels, and its header unless the host opens it.
    pub fn staged_before_body(&self) -> u64 {
        if self.body.is_host {
            self.page.header.level_bytes().into()
        } else {
            self.body.file_range.start - self.page.offset
        }
    }

    pub fn staged_bytes(&self) -> u64 {
        let Body { file_range, bytes, is_host, .. } = &self.body;
        self.staged_before_body()
            + if *is_host { u64::from(*bytes) } else { file_range.end - file_range.start }
    }

    /// All the scratch memory that the page adds to a wave.
    pub fn scratch_bytes(&self) -> u64 {
        const TASK_BYTES: usize = size_of::<PageTask>() + size_of::<PageIndex>() + size_of::<u32>();
        const TILE_STATE_BYTES: usize = size_of::<u32>() + size_of::<u64>();
        let check = if self.has_device_crc() { size_of::<PageCheck>() } else { 0 };
        let decompressed =
            if self.is_direct { 0 } else { Bump::size_of::<u8>(self.body.bytes.into()) };
        let codec = self
            .body
            .codec
            .map_or(0, |codec| decompressed + Schedule::bytes_for(codec, self.body.bytes));
        self.staged_bytes()
            + self.masked_rows.as_ref().map_or(0, |rows| mask_bytes(rows.len() as u64))
            + codec
            + self.levels.as_ref().map_or(0, LevelPlan::scratch_bytes)
            + self.arrays.bytes()
            + (TASK_BYTES
                + check
                + self.tiles() as usize * TILE_STATE_BYTES
                + self.blocks() as usize * size_of::<u32>()) as u64
    }
}

/// Of the repetition levels and the definition levels; `None` for an encoding that levels cannot have.
pub fn level_layouts(chunk: &Chunk, kind: PageKind) -> Option<[LevelLayout; 2]> {
    let column = chunk.metadata().column_descr();
    let layout = |max_level: i16, index: usize| match kind {
        _ if max_level == 0 => Some(LevelLayout::Absent),
        PageKind::V1 { repetition_encoding, definition_encoding } => {
            match [repetition_encoding, definition_encoding][index] {
                encoding::RLE => Some(LevelLayout::Prefixed),
                encoding::BIT_PACKED if chunk.file.file.writer().packs_levels_from_bottom() => {
                    Some(LevelLayout::BitPackedFromBottom)
                }
                encoding::BIT_PACKED => Some(LevelLayout::BitPacked),
                _ => None,
            }
        }
        PageKind::V2 { .. } => Some(LevelLayout::Separate),
        PageKind::Dictionary | PageKind::Other => Some(LevelLayout::Absent),
    };
    Some([layout(column.max_rep_level(), 0)?, layout(column.max_def_level(), 1)?])
}

/// `None` if the format does not define the page's encoding for this type.
pub fn value_encoding(page: &Page, physical: Physical) -> Option<ValueEncoding> {
    use Physical::{BOOLEAN, BYTE_ARRAY, DOUBLE, FIXED_LEN_BYTE_ARRAY, FLOAT, INT32, INT64};
    Some(match (page.header.encoding, physical) {
        (encoding::PLAIN, _) => ValueEncoding::Plain,
        (other, _) if page.header.kind == PageKind::Dictionary => {
            (other == encoding::PLAIN_DICTIONARY).then_some(ValueEncoding::Plain)?
        }
        (encoding::PLAIN_DICTIONARY | encoding::RLE_DICTIONARY, _) => ValueEncoding::Dictionary,
        (encoding::ALP, FLOAT | DOUBLE) => ValueEncoding::Alp,
        (encoding::RLE, BOOLEAN) => ValueEncoding::Rle,
        (encoding::DELTA_BINARY_PACKED, INT32 | INT64) => ValueEncoding::DeltaBinaryPacked,
        // Only some versions of parquet-rs have written the second.
        (encoding::DELTA_LENGTH_BYTE_ARRAY, BYTE_ARRAY | FIXED_LEN_BYTE_ARRAY) => {
            ValueEncoding::DeltaLengthByteArray
        }
        (encoding::DELTA_BYTE_ARRAY, BYTE_ARRAY | FIXED_LEN_BYTE_ARRAY) => {
            ValueEncoding::DeltaByteArray
        }
        (encoding::BYTE_STREAM_SPLIT, INT32 | INT64 | FLOAT | DOUBLE | FIXED_LEN_BYTE_ARRAY) => {
            ValueEncoding::ByteStreamSplit
        }
        _ => return None,
    })
}
