//! What listing needs of a place that keeps files, apart from this machine's own file system.

use std::fmt::Debug;
use std::io;
use std::sync::Arc;

use super::remote::ByteSource;
use crate::cancel::Cancellation;

/// A file that a [`FileSystem`] has.
#[derive(Debug, Clone)]
pub struct Listed {
    /// Its path, with `/` between the names.
    pub key: String,
    /// Its contents.
    pub source: Arc<dyn ByteSource>,
}

/// The caller's own tree of files, for [`ReadBuilder::file_system`](crate::ReadBuilder::file_system).
///
/// It is called from several threads at once, and may block.
pub trait FileSystem: Debug + Send + Sync {
    /// The file at this very path, or `None` if there is none. `size` is what the caller knows of it.
    fn file(
        &self,
        key: &str,
        size: Option<u64>,
        cancellation: &Cancellation,
    ) -> io::Result<Option<Listed>>;

    /// All files below a folder, at any depth; none if there is no such folder.
    fn list(&self, folder: &str, cancellation: &Cancellation) -> io::Result<Vec<Listed>>;

    /// The files, and the paths of the folders, that are directly in a folder. A pattern uses it
    /// to pass over folders that cannot match.
    fn list_level(
        &self,
        folder: &str,
        cancellation: &Cancellation,
    ) -> io::Result<(Vec<Listed>, Vec<String>)> {
        Ok((self.list(folder, cancellation)?, Vec::new()))
    }
}
