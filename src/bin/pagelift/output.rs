//! Files that take their name only when they are complete. `pagelift-pack` uses this file too.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use pagelift::internal::{create_beside, follow_links};
use tempfile::NamedTempFile;

use crate::interrupt;

const EXISTS: &str = "it exists; --force replaces it";

/// `write` fills a hidden file beside `path`, which is removed unless it succeeds. If `path` is a
/// link, the file that it leads to is written.
pub fn write_whole<T>(
    path: &Path,
    may_replace: bool,
    write: impl FnOnce(&mut NamedTempFile) -> Result<T>,
) -> Result<T> {
    let cannot_write = || format!("cannot write {}", path.display());
    let target = follow_links(path).with_context(cannot_write)?;
    let mut file = create(&target, may_replace).with_context(cannot_write)?;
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

pub fn refuse_existing(path: &Path, may_replace: bool) -> Result<()> {
    ensure!(may_replace || !path.is_file(), EXISTS);
    Ok(())
}

fn create(path: &Path, may_replace: bool) -> Result<NamedTempFile> {
    refuse_existing(path, may_replace)?;
    Ok(interrupt::temporary(|| create_beside(path))?)
}

fn name(file: NamedTempFile, path: &Path, may_replace: bool) -> Result<()> {
    file.as_file().sync_data()?;
    let named = if may_replace { file.persist(path) } else { file.persist_noclobber(path) };
    match named {
        Err(failed) if failed.error.kind() == io::ErrorKind::AlreadyExists => bail!(EXISTS),
        other => Ok(other.map(drop).map_err(|failed| failed.error)?),
    }
}
