//! Lists a folder or a pattern of the file system.

use std::io;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::tables::{LOGS, may_be_inside_table};
use super::{WILDCARDS, Wanted, at_least_one};
use crate::cancel::Cancellation;
use crate::io::input::Input;

impl Input {
    pub(super) fn list_files(&self, cancellation: &Cancellation) -> io::Result<Vec<Self>> {
        match (self.path.metadata(), self.path.to_str()) {
            _ if self.size.is_some() => Ok(vec![self.clone()]),
            (Ok(metadata), _) if metadata.is_dir() => {
                let files = self.walk(&self.path, &Wanted::default(), cancellation)?;
                at_least_one(files, "the folder has no data files")
            }
            (Err(_), Some(pattern)) if pattern.contains(WILDCARDS) => {
                let mut names = self.path.iter().peekable();
                let is_literal =
                    |name: &&std::ffi::OsStr| !name.to_string_lossy().contains(WILDCARDS);
                let root: PathBuf = std::iter::from_fn(|| names.next_if(is_literal)).collect();
                let wanted = Wanted::matching(&names.collect::<PathBuf>().to_string_lossy())?;
                let files = if root.join(".").is_dir() {
                    self.walk(&root, &wanted, cancellation)?
                } else {
                    Vec::new()
                };
                at_least_one(files, "no data file matches the pattern")
            }
            _ => Ok(vec![self.clone()]),
        }
    }

    /// `root` is empty for the working directory.
    fn walk(
        &self,
        root: &Path,
        wanted: &Wanted,
        cancellation: &Cancellation,
    ) -> io::Result<Vec<Self>> {
        let top = if root.as_os_str().is_empty() { Path::new(".") } else { root };
        let below = |path: &Path| path.strip_prefix(top).unwrap_or(path).to_owned();
        let names = |path: &Path| -> Vec<String> {
            below(path).iter().map(|name| name.to_string_lossy().into_owned()).collect()
        };
        let (mut files, mut entries) =
            (Vec::new(), WalkDir::new(top).follow_links(true).into_iter());
        while !cancellation.is_cancelled()
            && let Some(entry) = entries.next()
        {
            let entry = match entry {
                Ok(entry) => entry,
                // A link that leads nowhere matters only if it would have been read.
                Err(error) => match error.path() {
                    Some(path) if is_loop(path) || !wanted.may_include(&names(path)) => continue,
                    Some(path) if !path.exists() && !wanted.includes(&names(path)) => continue,
                    _ => return Err(error.into()),
                },
            };
            let (path, names) = (entry.path(), names(entry.path()));
            if !entry.file_type().is_dir() {
                files.extend(
                    wanted.includes(&names).then(|| self.member(root.join(below(path)), &names)),
                );
            } else if !wanted.may_include(&names)
                || (entry.depth() > 0 && entry.path_is_symlink() && is_loop(path))
            {
                entries.skip_current_dir();
            }
        }
        refuse_tables(
            top,
            files.iter().map(|file| file.path.strip_prefix(root).unwrap_or(&file.path)),
        )?;
        Ok(files)
    }
}

/// Whether this is a link to a folder that it is in.
fn is_loop(link: &Path) -> bool {
    let folder = link.parent().and_then(|folder| folder.canonicalize().ok());
    folder.zip(link.canonicalize().ok()).is_some_and(|(folder, target)| folder.starts_with(target))
}

/// `files` are below `top`, and those of one folder are together.
fn refuse_tables<'a>(top: &Path, files: impl Iterator<Item = &'a Path>) -> io::Result<()> {
    let mut folders: Vec<_> = files.filter_map(Path::parent).collect();
    folders.dedup();
    let mut folders: Vec<_> =
        folders.into_iter().flat_map(Path::ancestors).map(|folder| top.join(folder)).collect();
    folders.sort_unstable();
    folders.dedup();
    let mut above = top.canonicalize()?;
    while above.file_name().is_some_and(|name| may_be_inside_table(&name.to_string_lossy()))
        && above.pop()
    {
        folders.push(above.clone());
    }
    for (folder, log) in folders.iter().flat_map(|folder| LOGS.map(|log| (folder, log))) {
        for entry in folder.join(log.folder).read_dir().into_iter().flatten().flatten() {
            log.check(folder.display(), &entry.file_name().to_string_lossy())?;
        }
    }
    Ok(())
}
