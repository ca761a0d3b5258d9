//! Files that take their name only when they are complete. `pagelift-pack` uses this file too.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use tempfile::NamedTempFile;

use crate::interrupt;

const EXISTS: &str = "it exists; --force replaces it";
/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// `write` fills a hidden file beside `path`, which is removed unless it succeeds. If `path` is a
/// link, the file that it leads to is written.
pub fn write_whole<T>(
    path: &Path,
    may_replace: bool,
    write: impl FnOnce(&mut NamedTempFile) -> Result<T>,
) -> Result<T> {
    let cannot_write = || format!("cannot write {}", path.display());
    let target = follow_links(path).with_context(cannot_write)?;
    let mut file = create_beside(&target, may_replace).with_context(cannot_write)?;
    let result = write(&mut file)?;
    name(file, &target, may_replace).with_context(cannot_write)?;
    Ok(result)
}

/// Fails if writing `output` would replace one of the inputs, under any of its names.
pub fn keep_inputs<'a>(output: &Path, mut inputs: impl Iterator<Item = &'a Path>) -> Result<()> {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    let is_input =
        identity(output).is_some_and(|own| inputs.any(|input| identity(input) == Some(own)));
    ensure!(!is_input, "cannot write {}: it is one of the files being read", output.display());
    Ok(())
}

/// The file at the end need not exist.
fn follow_links(path: &Path) -> Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        let Ok(target) = path.read_link() else { return Ok(path) };
        path.set_file_name("");
        path.push(target);
    }
    bail!("its links form a loop")
}

fn create_beside(path: &Path, may_replace: bool) -> Result<NamedTempFile> {
    let old = path.metadata().ok();
    if let Some(old) = &old {
        ensure!(old.is_file(), "it is not a regular file");
        ensure!(may_replace, EXISTS);
    }
    // The umask applies to a new file. One that replaces another starts private.
    let mode = Permissions::from_mode(if old.is_some() { 0o600 } else { 0o666 });
    let file = interrupt::temporary(|| {
        tempfile::Builder::new().permissions(mode).tempfile_in(path.with_file_name(""))
    })?;
    if let Some(old) = old {
        // Only root may give a file away, and others only to a group of their own.
        let _ = fchown(&file, Some(old.uid()), Some(old.gid()))
            .or_else(|_| fchown(&file, None, Some(old.gid())));
        file.as_file().set_permissions(old.permissions())?;
    }
    Ok(file)
}

fn name(file: NamedTempFile, path: &Path, may_replace: bool) -> Result<()> {
    file.as_file().sync_data()?;
    let named = if may_replace { file.persist(path) } else { file.persist_noclobber(path) };
    match named {
        Err(failed) if failed.error.kind() == io::ErrorKind::AlreadyExists => bail!(EXISTS),
        other => Ok(other.map(drop).map_err(|failed| failed.error)?),
    }
}
