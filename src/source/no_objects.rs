//! Stands in for `objects` without the `object_store` feature.

use std::io;
use std::sync::Arc;

use super::ByteSource;

#[derive(Debug, Clone, Default)]
pub struct Stores;

impl Stores {
    pub fn find(&self, _root: &str, _key: &str) -> io::Result<Vec<(String, Arc<dyn ByteSource>)>> {
        Err(io::Error::other("pagelift was built without `--features cloud`, so it reads no URLs"))
    }
}
