//! Stands in for `objects` without the `object_store` feature.

use std::io;
use std::sync::Arc;

use super::{FileSystem, Url};

#[derive(Debug, Clone, Default)]
pub struct Stores;

impl Stores {
    pub fn at(&self, _: &Url) -> io::Result<Arc<dyn FileSystem>> {
        Err(io::Error::other("pagelift was built without `--features cloud`, so it reads no URLs"))
    }
}
