//! Verifies the Flatbuffers of Arrow IPC, which Parquet's stored Arrow schema is one of.

use arrow::ipc::{self, MessageHeader};
use bytes::Bytes;
use flatbuffers::{InvalidFlatbuffer, VerifierOptions};

use super::limits::{FLATBUFFER_RATIO, FLATBUFFER_SLACK_BYTES};

/// The table at the root of a buffer.
#[derive(Debug, Clone, Copy)]
pub enum Root {
    Message,
    Footer,
}

/// Returns bytes that verify as `root`. Metadata that is not UTF-8, which Arrow's C++ library
/// writes and its Rust one refuses, has been taken out of them.
pub fn verify(bytes: Bytes, root: Root) -> Result<Bytes, String> {
    // Tables can share their parts, and each use of one becomes a copy.
    let max_apparent_size = FLATBUFFER_RATIO * bytes.len() + FLATBUFFER_SLACK_BYTES;
    let options = VerifierOptions { max_apparent_size, ..VerifierOptions::default() };
    let check = |bytes: Bytes| match root {
        Root::Message => ipc::root_as_message_with_opts(&options, &bytes).map(drop).map(|()| bytes),
        Root::Footer => ipc::root_as_footer_with_opts(&options, &bytes).map(drop).map(|()| bytes),
    };
    let checked = match check(bytes.clone()) {
        Err(InvalidFlatbuffer::Utf8Error { .. }) => {
            let mut raw = Unverified { bytes: bytes.to_vec(), steps_left: max_apparent_size };
            // What this leaves undone, the second check reports.
            raw.drop_binary_metadata(root);
            check(raw.bytes.into())
        }
        other => other,
    };
    checked.map_err(|error| match error {
        InvalidFlatbuffer::ApparentSizeTooLarge => {
            format!("its shared parts expand to more than {FLATBUFFER_RATIO} times its size")
        }
        other => other.to_string().trim_end().to_owned(),
    })
}

const OFFSET_BYTES: usize = 4;

/// A buffer in which any position may be out of bounds. Positions count from its start.
struct Unverified {
    bytes: Vec<u8>,
    /// Bounds the work, since offsets may lead to one part many times.
    steps_left: usize,
}

impl Unverified {
    fn read<const N: usize>(&self, at: usize) -> Option<[u8; N]> {
        self.bytes.get(at..)?.first_chunk().copied()
    }

    fn number(&self, at: usize) -> Option<usize> {
        self.read(at).map(|bytes| u32::from_le_bytes(bytes) as usize)
    }

    fn set_number(&mut self, at: usize, number: usize) -> Option<()> {
        *self.bytes.get_mut(at..)?.first_chunk_mut()? = u32::try_from(number).ok()?.to_le_bytes();
        Some(())
    }

    fn follow(&self, at: usize) -> Option<usize> {
        Some(at + self.number(at)?)
    }

    /// Where a table keeps the field of this slot of its vtable, if it has one.
    fn field(&self, table: usize, slot: u16) -> Option<usize> {
        let vtable = table.checked_add_signed(-(i32::from_le_bytes(self.read(table)?) as isize))?;
        let entry = |slot: u16| self.read(vtable + usize::from(slot)).map(u16::from_le_bytes);
        let offset = entry(slot).filter(|&offset| offset > 0 && Some(slot) < entry(0))?;
        Some(table + usize::from(offset))
    }

    fn child(&self, table: usize, slot: u16) -> Option<usize> {
        self.follow(self.field(table, slot)?)
    }

    fn spend(&mut self, steps: usize) -> Option<()> {
        self.steps_left = self.steps_left.checked_sub(steps)?;
        Some(())
    }

    fn drop_binary_metadata(&mut self, root: Root) -> Option<()> {
        let table = self.follow(0)?;
        let schema = match root {
            Root::Message => {
                self.keep_text_entries(table, ipc::Message::VT_CUSTOM_METADATA)?;
                let kind = self.read(self.field(table, ipc::Message::VT_HEADER_TYPE)?)?;
                self.child(table, ipc::Message::VT_HEADER)
                    .filter(|_| kind == [MessageHeader::Schema.0])?
            }
            Root::Footer => {
                self.keep_text_entries(table, ipc::Footer::VT_CUSTOM_METADATA)?;
                self.child(table, ipc::Footer::VT_SCHEMA)?
            }
        };
        self.keep_text_entries(schema, ipc::Schema::VT_CUSTOM_METADATA)?;
        let mut lists = Vec::from_iter(self.child(schema, ipc::Schema::VT_FIELDS));
        while let Some(list) = lists.pop() {
            for index in 1..=self.number(list)? {
                self.spend(OFFSET_BYTES)?;
                let field = self.follow(list + index * OFFSET_BYTES)?;
                self.keep_text_entries(field, ipc::Field::VT_CUSTOM_METADATA)?;
                lists.extend(self.child(field, ipc::Field::VT_CHILDREN));
            }
        }
        Some(())
    }

    /// Shortens a table's vector of `KeyValue`s to those that are UTF-8.
    fn keep_text_entries(&mut self, table: usize, slot: u16) -> Option<()> {
        let Some(list) = self.child(table, slot) else { return Some(()) };
        let mut kept = 0;
        for index in 1..=self.number(list)? {
            let entry = self.follow(list + index * OFFSET_BYTES)?;
            if self.is_text(entry, ipc::KeyValue::VT_KEY)?
                && self.is_text(entry, ipc::KeyValue::VT_VALUE)?
            {
                kept += 1;
                let at = list + kept * OFFSET_BYTES;
                self.set_number(at, entry - at)?;
            }
        }
        self.set_number(list, kept)
    }

    fn is_text(&mut self, table: usize, slot: u16) -> Option<bool> {
        self.spend(OFFSET_BYTES)?;
        let Some(string) = self.child(table, slot) else { return Some(true) };
        let length = self.number(string)?;
        self.spend(length)?;
        Some(str::from_utf8(self.bytes.get(string + OFFSET_BYTES..)?.get(..length)?).is_ok())
    }
}
