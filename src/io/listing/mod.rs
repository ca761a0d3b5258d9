//! The files that a folder, a pattern or a URL stands for.

mod local;
mod objects;
mod tables;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use glob::{MatchOptions, Pattern};
use percent_encoding::percent_decode_str;

use super::input::{Input, Partition, Partitioning};
use crate::cancel::Cancellation;
use crate::error::{Error, Result};
use crate::io::objects::Stores;
use crate::io::{Backing, FileSystem};

pub const HIVE_NULL: &str = "__HIVE_DEFAULT_PARTITION__";
const WILDCARDS: [char; 3] = ['*', '?', '['];

/// Where and how one read looks for its files.
#[derive(Debug, Clone)]
pub struct Listing {
    pub stores: Stores,
    /// With one, it has all paths and URLs.
    pub file_system: Option<Arc<dyn FileSystem>>,
    pub partitioning: Partitioning,
}

impl Listing {
    /// Whether the listing of an input mostly waits.
    pub fn is_remote(&self, input: &Input) -> bool {
        input.is_remote() || self.file_system.is_some()
    }

    /// One for each file; at least one.
    pub fn expand(&self, input: &Input, cancellation: &Cancellation) -> Result<Vec<Input>> {
        let found = self.find(input, cancellation);
        cancellation.check()?;
        let mut files = found.map_err(|cause| Error::Io { path: input.path.clone(), cause })?;
        files.sort_by(|a, b| a.path.cmp(&b.path));
        // A split has the partitions that the whole read found.
        for file in files.iter_mut().filter(|file| file.known_as.is_none()) {
            match self.partitioning {
                Partitioning::Discovered => {}
                Partitioning::Hive => {
                    let folders = file.path.parent().into_iter().flatten();
                    file.partitions =
                        folders.filter_map(|name| partition(&name.to_string_lossy())).collect();
                }
                Partitioning::None => file.partitions.clear(),
            }
        }
        Ok(files)
    }

    fn find(&self, input: &Input, cancellation: &Cancellation) -> io::Result<Vec<Input>> {
        match (&input.backing, &self.file_system) {
            (Backing::Memory(_) | Backing::Remote(_), _) => Ok(vec![input.clone()]),
            (_, Some(_)) if input.has_secret => Err(io::Error::other(
                "a file system has its own keys, and takes no URL with a password or a signature",
            )),
            (_, Some(own)) => {
                input.list_objects(("", &input.path.to_string_lossy()), &**own, cancellation)
            }
            (Backing::FileSystem, None) => input.list_files(cancellation),
            (Backing::Url(url), None) if let Some(path) = url.local_path() => {
                Input { path, backing: Backing::FileSystem, ..input.clone() }
                    .list_files(cancellation)
            }
            (Backing::Url(url), None) => {
                let root = format!("{}/", url.root());
                input.list_objects((&root, &url.key), &*self.stores.at(url)?, cancellation)
            }
        }
    }
}

impl Input {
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
