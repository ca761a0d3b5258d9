//! Keeps the metadata of row groups until their files end, without holding more memory as they grow.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use bytes::Bytes;

use super::spool::named;
use crate::error::Result;

/// So many bytes stay in memory, for all open files together. Most writes need no more.
const MEMORY_BYTES: usize = 1 << 20;

/// Bytes that a [`Spill`] keeps, and gives back for this.
pub enum Kept {
    InMemory(Box<[u8]>),
    InFile { start: u64, bytes: usize },
}

/// One serves all files of a write, so that many partitions still take one descriptor.
pub struct Spill {
    folder: PathBuf,
    /// The temporary file has no name, so it goes with the process however that ends.
    file: Option<File>,
    /// Where the next bytes go in the temporary file.
    end: u64,
    /// The bytes that have not been taken back, in memory and in the temporary file.
    memory_bytes: usize,
    file_bytes: usize,
}

impl Spill {
    /// The temporary file is made in `folder` when it is first needed.
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, file: None, end: 0, memory_bytes: 0, file_bytes: 0 }
    }

    /// A temporary folder that is full or read-only costs memory, and does not fail the write.
    pub fn keep(&mut self, bytes: &[u8]) -> Kept {
        if !bytes.is_empty() && self.memory_bytes + bytes.len() > MEMORY_BYTES {
            match self.append(bytes) {
                Ok(start) => return Kept::InFile { start, bytes: bytes.len() },
                Err(error) => tracing::debug!(%error, "a row group's metadata stays in memory"),
            }
        }
        self.memory_bytes += bytes.len();
        Kept::InMemory(bytes.into())
    }

    fn append(&mut self, bytes: &[u8]) -> io::Result<u64> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile_in(&self.folder)?),
        };
        let start = self.end;
        file.write_all_at(bytes, start)?;
        self.end += bytes.len() as u64;
        self.file_bytes += bytes.len();
        Ok(start)
    }

    pub fn take(&mut self, kept: Kept) -> Result<Bytes> {
        match kept {
            Kept::InMemory(bytes) => {
                self.memory_bytes -= bytes.len();
                Ok(bytes.into())
            }
            Kept::InFile { start, bytes } => {
                let mut taken = vec![0; bytes];
                let file = self.file.as_ref().expect("it holds bytes");
                named(file.read_exact_at(&mut taken, start), &self.folder)?;
                self.file_bytes -= bytes;
                if self.file_bytes == 0 {
                    (self.file, self.end) = (None, 0);
                }
                Ok(taken.into())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Keeps four times what fits in memory and takes it back from the end, and returns how many
    /// bytes were in memory.
    fn keep_and_take(spill: &mut Spill) -> usize {
        let part = |number: usize| vec![number as u8; number % 5 * (MEMORY_BYTES / 100)];
        let kept = Vec::from_iter((0..200).map(|number| spill.keep(&part(number))));
        let mut memory_bytes = 0;
        for (number, kept) in kept.into_iter().enumerate().rev() {
            if let Kept::InMemory(bytes) = &kept {
                memory_bytes += bytes.len();
            }
            assert_eq!(spill.take(kept).unwrap(), part(number));
        }
        memory_bytes
    }

    #[test]
    fn memory_is_bounded_and_room_is_given_back() {
        let folder = tempfile::tempdir().unwrap();
        let mut spill = Spill::new(folder.path().into());
        for _ in 0..2 {
            assert!((MEMORY_BYTES / 2..=MEMORY_BYTES).contains(&keep_and_take(&mut spill)));
            assert!(spill.file.is_none());
        }
        assert!(matches!(spill.keep(&vec![1; 2 * MEMORY_BYTES]), Kept::InFile { start: 0, .. }));
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }

    #[test]
    fn nothing_is_lost_without_a_temporary_folder() {
        let folder = tempfile::tempdir().unwrap();
        assert!(keep_and_take(&mut Spill::new(folder.path().join("missing"))) > 3 * MEMORY_BYTES);
    }
}
