//! The files that a folder, a pattern or a URL stands for.

mod local;
mod objects;
mod tables;

use std::io;
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};
use percent_encoding::percent_decode_str;

use super::input::{Input, Partition};
use crate::cancel::Cancellation;
use crate::error::{Error, Result};
use crate::io::Backing;
use crate::io::objects::Stores;

const HIVE_NULL: &str = "__HIVE_DEFAULT_PARTITION__";
const WILDCARDS: [char; 3] = ['*', '?', '['];

impl Input {
    /// One for each file; at least one.
    pub(crate) fn expand(&self, stores: &Stores, cancellation: &Cancellation) -> Result<Vec<Self>> {
        let found = match &self.backing {
            Backing::Url(url) if ["file://", "file://localhost"].contains(&&*url.root()) => {
                let path = format!("/{}", decode(&url.key)).into();
                Self { path, backing: Backing::FileSystem, ..self.clone() }.list_files(cancellation)
            }
            Backing::Url(url) => self.list_objects(url, stores, cancellation),
            Backing::FileSystem => self.list_files(cancellation),
            Backing::Memory(_) | Backing::Remote(_) => return Ok(vec![self.clone()]),
        };
        cancellation.check()?;
        let mut files = found.map_err(|cause| Error::Io { path: self.path.clone(), cause })?;
        files.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(files)
    }

    /// `names` lead to it from the folder that is listed.
    fn member(&self, path: PathBuf, names: &[impl AsRef<str>]) -> Self {
        let folders = &names[..names.len().saturating_sub(1)];
        let own = folders.iter().filter_map(|name| partition(name.as_ref()));
        Self {
            path,
            partitions: self.partitions.iter().cloned().chain(own).collect(),
            ..self.clone()
        }
    }
}

/// Which paths below a folder are read.
#[derive(Debug, Default)]
struct Wanted {
    /// A path is, if this matches it or a folder above it. Without a pattern all are.
    pattern: Option<Pattern>,
    /// The pattern's names in front of its first `**`.
    leading: Vec<Pattern>,
}

impl Wanted {
    fn matching(pattern: &str) -> io::Result<Self> {
        let compile = |text| Pattern::new(text).map_err(io::Error::other);
        let pattern = pattern.trim_end_matches('/');
        let leading = pattern.split('/').take_while(|name| *name != "**");
        Ok(Self {
            pattern: Some(compile(pattern)?),
            leading: leading.map(compile).collect::<Result<_, _>>()?,
        })
    }

    /// Whether this path, or one below it, could be read.
    fn may_include(&self, names: &[impl AsRef<str>]) -> bool {
        !names.iter().any(|name| is_hidden(name.as_ref()))
            && self.leading.iter().zip(names).all(|(pattern, name)| pattern.matches(name.as_ref()))
    }

    fn includes(&self, names: &[impl AsRef<str>]) -> bool {
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let is_match = |pattern: &Pattern| {
            let path: PathBuf = names.iter().map(AsRef::as_ref).collect();
            let mut paths = path.ancestors().filter(|path| *path != Path::new(""));
            paths.any(|path| pattern.matches_path_with(path, options))
        };
        self.may_include(names) && self.pattern.as_ref().is_none_or(is_match)
    }
}

fn at_least_one(files: Vec<Input>, nothing: &str) -> io::Result<Vec<Input>> {
    if files.is_empty() { Err(io::Error::new(io::ErrorKind::NotFound, nothing)) } else { Ok(files) }
}

/// Such as `_SUCCESS`, `.part-0.crc` and Hadoop's `day=1_$folder$`; but a partition's key may
/// start with `_`.
fn is_hidden(name: &str) -> bool {
    name.starts_with('.')
        || (name.starts_with('_') && !name.contains('='))
        || name.ends_with("_$folder$")
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

fn partition(folder: &str) -> Option<Partition> {
    let (key, value) = folder.split_once('=').filter(|(key, _)| !key.is_empty())?;
    Some((decode(key), (value != HIVE_NULL).then(|| decode(value))))
}
