//! Stands in for `objects` without the `object_store` feature.

use std::io;
use std::sync::Arc;

use super::{FileSystem, Target, Url};
use crate::cancel::Cancellation;

const NO_URLS: &str = "pagelift was built without `--features cloud`, so it takes no URLs";

#[derive(Debug, Clone, Default)]
pub struct Stores;

impl Stores {
    pub fn at(&self, _: &Url) -> io::Result<Arc<dyn FileSystem>> {
        Err(io::Error::other(NO_URLS))
    }

    pub fn create(&self, _: &Url, _member: &str, _: &Cancellation) -> io::Result<Box<dyn Target>> {
        Err(io::Error::other(NO_URLS))
    }
}
