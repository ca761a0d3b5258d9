//! Files that take their name only when they are complete. `pagelift-pack` uses this file too.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use tempfile::NamedTempFile;

const EXISTS: &str = "it exists; --force replaces it";

/// `write` fills a hidden file beside `path`, which is removed unless it succeeds.
pub fn write_whole<T>(
    path: &Path,
    may_replace: bool,
    write: impl FnOnce(&mut NamedTempFile) -> Result<T>,
) -> Result<T> {
    let cannot_write = || format!("cannot write {}", path.display());
    let mut file = create_beside(path, may_replace).with_context(cannot_write)?;
    let result = write(&mut file)?;
    name(file, path, may_replace).with_context(cannot_write)?;
    Ok(result)
}

fn create_beside(path: &Path, may_replace: bool) -> Result<NamedTempFile> {
    if let Ok(metadata) = path.metadata() {
        ensure!(metadata.is_file(), "it is not a regular file");
        ensure!(may_replace, EXISTS);
    }
    // Those of the file that it replaces, or of any new one before the umask.
    let mode = path.metadata().map_or(PermissionsExt::from_mode(0o666), |old| old.permissions());
    let folder = std::path::absolute(path)?.with_file_name("");
    Ok(tempfile::Builder::new().permissions(mode).tempfile_in(folder)?)
}

fn name(file: NamedTempFile, path: &Path, may_replace: bool) -> Result<()> {
    file.as_file().sync_data()?;
    let named = match may_replace {
        false => file.persist_noclobber(path),
        true => file.persist(path),
    };
    match named {
        Err(failed) if failed.error.kind() == io::ErrorKind::AlreadyExists => bail!(EXISTS),
        other => Ok(other.map(drop).map_err(|failed| failed.error)?),
    }
}
