//! The files that a folder, a pattern or a URL stands for.

use std::io;
use std::path::{Component, Path, PathBuf};

use glob::{MatchOptions, Pattern};
use percent_encoding::percent_decode_str;
use walkdir::WalkDir;

use super::input::{Input, Partition};
use crate::error::{Error, Result};
use crate::source::Backing;
use crate::source::objects::Stores;

const HIVE_NULL: &str = "__HIVE_DEFAULT_PARTITION__";
const WILDCARDS: [char; 3] = ['*', '?', '['];

impl Input {
    /// One for each file; at least one.
    pub(crate) fn expand(&self, stores: &Stores) -> Result<Vec<Self>> {
        let found = match (&self.backing, split_url(&self.path)) {
            (Backing::FileSystem, Some(("file://", key))) => {
                return Self { path: format!("/{}", decode(key)).into(), ..self.clone() }
                    .expand(stores);
            }
            (Backing::FileSystem, Some((root, key))) => self.list_objects(root, key, stores),
            (Backing::FileSystem, None) => self.list_files(),
            _ => return Ok(vec![self.clone()]),
        };
        let mut files = found.map_err(|cause| Error::Io { path: self.path.clone(), cause })?;
        // `**` matches a folder and also those in it.
        files.sort_by(|a, b| a.path.cmp(&b.path));
        files.dedup_by(|a, b| a.path == b.path);
        Ok(files)
    }

    /// `names` lead to it from what the caller named. `None` if it is hidden.
    fn member(&self, path: PathBuf, names: &[&str]) -> Option<Self> {
        let folders = names.split_last().map_or(&[][..], |(_, folders)| folders);
        let partitions = self
            .partitions
            .iter()
            .cloned()
            .chain(folders.iter().filter_map(|name| partition(name)));
        (!names.iter().any(|name| is_hidden(name))).then(|| Self {
            path,
            partitions: partitions.collect(),
            ..self.clone()
        })
    }

    fn list_files(&self) -> io::Result<Vec<Self>> {
        let (root, tops, nothing) = match (self.path.metadata(), self.path.to_str()) {
            (Ok(metadata), _) if metadata.is_dir() => {
                (self.path.clone(), vec![self.path.clone()], "the folder has no data files")
            }
            (Err(_), Some(pattern)) if pattern.contains(WILDCARDS) => {
                let is_literal =
                    |part: &Component| !part.as_os_str().to_string_lossy().contains(WILDCARDS);
                let tops = glob::glob(pattern).map_err(io::Error::other)?.collect::<Result<_, _>>();
                let root = self.path.components().take_while(is_literal).collect();
                (root, tops.map_err(io::Error::other)?, "no data file matches the pattern")
            }
            _ => return Ok(vec![self.clone()]),
        };
        // Matches of a pattern lose a leading `./`.
        let depth =
            |path: &Path| path.components().filter(|part| *part != Component::CurDir).count();
        let root_depth = depth(&root);
        let member = |path: &Path| {
            let names: Vec<_> = path.iter().map(|name| name.to_string_lossy()).collect();
            let below_root = &names[names.len() - depth(path).saturating_sub(root_depth)..];
            self.member(path.to_owned(), &below_root.iter().map(AsRef::as_ref).collect::<Vec<_>>())
        };
        let mut files = Vec::new();
        for top in tops {
            for entry in WalkDir::new(top)
                .follow_links(true)
                .into_iter()
                .filter_entry(|entry| entry.file_type().is_file() || member(entry.path()).is_some())
            {
                let entry = entry?;
                files.extend(member(entry.path()).filter(|_| !entry.file_type().is_dir()));
            }
        }
        at_least_one(files, nothing)
    }

    fn list_objects(&self, root: &str, key: &str, stores: &Stores) -> io::Result<Vec<Self>> {
        let (mut folder, mut pattern) = (key, None);
        let mut objects = stores.find(root, key)?;
        if let Some(wildcard) = key.find(WILDCARDS).filter(|_| objects.is_empty()) {
            folder = &key[..key[..wildcard].rfind('/').map_or(0, |slash| slash + 1)];
            pattern = Some(Pattern::new(key.trim_end_matches('/')).map_err(io::Error::other)?);
            objects = stores.find(root, folder)?;
        }
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let members = objects.into_iter().filter_map(|(found, source)| {
            let is_match = |pattern: &Pattern| {
                Path::new(&found).ancestors().any(|path| pattern.matches_path_with(path, options))
            };
            let names: Vec<_> =
                found.split('/').skip(folder.split_terminator('/').count()).collect();
            let path =
                if names.is_empty() { self.path.clone() } else { format!("{root}/{found}").into() };
            let member = self.member(path, &names).filter(|_| pattern.iter().all(is_match))?;
            Some(Self { backing: Backing::Remote(source), ..member })
        });
        at_least_one(members.collect(), "no object has this name, is below it, or matches it")
    }
}

/// Into a root such as `s3://bucket`, and a key.
pub fn split_url(path: &Path) -> Option<(&str, &str)> {
    let (text, (scheme, rest)) = (path.to_str()?, path.to_str()?.split_once("://")?);
    let key = rest.split_once('/').map(|(_, key)| key);
    let root = &text[..text.len() - key.map_or(0, |key| key.len() + 1)];
    scheme.chars().all(char::is_alphanumeric).then_some((root, key.unwrap_or_default()))
}

fn at_least_one(files: Vec<Input>, nothing: &str) -> io::Result<Vec<Input>> {
    if files.is_empty() { Err(io::Error::new(io::ErrorKind::NotFound, nothing)) } else { Ok(files) }
}

/// Such as `_SUCCESS`, `_temporary` and `.part-0.crc`; but a partition's key may start with `_`.
fn is_hidden(name: &str) -> bool {
    name.starts_with('.') || (name.starts_with('_') && !name.contains('='))
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

fn partition(folder: &str) -> Option<Partition> {
    let (key, value) = folder.split_once('=').filter(|(key, _)| !key.is_empty())?;
    Some((decode(key), (value != HIVE_NULL).then(|| decode(value))))
}
