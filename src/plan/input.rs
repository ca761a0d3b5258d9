//! What the caller names, and the files that it stands for.

use std::io;
use std::path::{Component, Path, PathBuf};

use percent_encoding::percent_decode_str;
use walkdir::WalkDir;

use crate::error::{Error, Result};

const HIVE_NULL: &str = "__HIVE_DEFAULT_PARTITION__";
const WILDCARDS: [char; 3] = ['*', '?', '['];

/// A file, folder or glob pattern to read. Any kind of path converts into one.
///
/// A folder stands for all files below it, in the order of their names, except those that start
/// with `.` or `_`. Its subfolders named `key=value` add partition columns, as do those that a
/// pattern matches. A path is only a pattern if nothing has that very name.
#[derive(Debug, Clone)]
pub struct Input {
    pub(super) path: PathBuf,
    row_groups: Option<Vec<usize>>,
    pub(super) partitions: Vec<(String, Option<String>)>,
}

impl Input {
    /// All of a Parquet file, or of an Arrow IPC file or stream. Its contents say which it is.
    pub fn file(path: impl AsRef<Path>) -> Self {
        Self { path: path.as_ref().to_owned(), row_groups: None, partitions: Vec::new() }
    }

    /// Reads only these row groups, or IPC record batches, of each file, in this order.
    #[must_use]
    pub fn row_groups(mut self, row_groups: impl IntoIterator<Item = usize>) -> Self {
        self.row_groups = Some(row_groups.into_iter().collect());
        self
    }

    /// The row groups to read, of a file that has `count`.
    pub(super) fn choose(&self, count: usize) -> Result<Vec<usize>> {
        let chosen = self.row_groups.clone().unwrap_or_else(|| (0..count).collect());
        match chosen.iter().find(|&&index| index >= count) {
            Some(index) => Err(Error::InvalidArgument(format!(
                "{}: there is no row group {index}; it has {count}",
                self.path.display()
            ))),
            None => Ok(chosen),
        }
    }

    /// One for each file; at least one.
    pub(crate) fn expand(&self) -> Result<Vec<Self>> {
        let failed = |cause| Error::Io { path: self.path.clone(), cause };
        let (root, tops, nothing) = match (self.path.metadata(), self.path.to_str()) {
            (Ok(metadata), _) if metadata.is_dir() => {
                (self.path.clone(), vec![self.path.clone()], "the folder has no data files")
            }
            (Err(_), Some(pattern)) if pattern.contains(WILDCARDS) => {
                let is_literal =
                    |part: &Component| !part.as_os_str().to_string_lossy().contains(WILDCARDS);
                let matches =
                    glob::glob(pattern).map_err(|error| failed(io::Error::other(error)))?;
                let tops = matches
                    .collect::<Result<_, _>>()
                    .map_err(|error| failed(io::Error::other(error)))?;
                (
                    self.path.components().take_while(is_literal).collect(),
                    tops,
                    "no data file matches the pattern",
                )
            }
            _ => return Ok(vec![self.clone()]),
        };
        // Matches of a pattern lose a leading `./`.
        let depth =
            |path: &Path| path.components().filter(|part| *part != Component::CurDir).count();
        let below_root = |path: &Path| -> Vec<String> {
            let names = path.iter().rev().take(depth(path).saturating_sub(depth(&root)));
            names.map(|name| name.to_string_lossy().into_owned()).collect()
        };
        let mut files = Vec::new();
        for top in tops {
            let entries = WalkDir::new(top).follow_links(true).sort_by_file_name().into_iter();
            for entry in entries
                .filter_entry(|entry| !below_root(entry.path()).iter().any(|name| is_hidden(name)))
            {
                let entry = entry.map_err(|error| failed(error.into()))?;
                if !entry.file_type().is_dir() {
                    let partitions = below_root(entry.path())
                        .iter()
                        .skip(1)
                        .rev()
                        .filter_map(|name| partition(name))
                        .collect();
                    files.push(Self {
                        path: entry.into_path(),
                        row_groups: self.row_groups.clone(),
                        partitions,
                    });
                }
            }
        }
        // `**` matches a folder and also those in it.
        files.sort_by(|a, b| a.path.cmp(&b.path));
        files.dedup_by(|a, b| a.path == b.path);
        if files.is_empty() {
            Err(failed(io::Error::new(io::ErrorKind::NotFound, nothing)))
        } else {
            Ok(files)
        }
    }
}

impl<P: AsRef<Path>> From<P> for Input {
    fn from(path: P) -> Self {
        Self::file(path)
    }
}

/// Such as `_SUCCESS`, `_temporary` and `.part-0.crc`; but a partition's key may start with `_`.
fn is_hidden(name: &str) -> bool {
    name.starts_with('.') || (name.starts_with('_') && !name.contains('='))
}

fn partition(folder: &str) -> Option<(String, Option<String>)> {
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let (key, value) = folder.split_once('=').filter(|(key, _)| !key.is_empty())?;
    Some((decode(key), (value != HIVE_NULL).then(|| decode(value))))
}
