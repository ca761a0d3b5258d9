//! Stands in for `objects` without the `object_store` feature.

use std::io;

use super::{Listed, Url};
use crate::cancel::Cancellation;

#[derive(Debug, Clone, Default)]
pub struct Stores;

impl Stores {
    pub fn object(&self, url: &Url, cancellation: &Cancellation) -> io::Result<Option<Listed>> {
        self.list(url, "", cancellation).map(|_| None)
    }

    pub fn list_level(
        &self,
        url: &Url,
        folder: &str,
        cancellation: &Cancellation,
    ) -> io::Result<(Vec<Listed>, Vec<String>)> {
        Ok((self.list(url, folder, cancellation)?, Vec::new()))
    }

    pub fn list(&self, _: &Url, _folder: &str, _: &Cancellation) -> io::Result<Vec<Listed>> {
        Err(io::Error::other("pagelift was built without `--features cloud`, so it reads no URLs"))
    }
}
