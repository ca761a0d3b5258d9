//! Parsed footers that reads share.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;

use super::footer::Footer;
use crate::io::Identity;

/// Keeps parsed Parquet footers for later reads; see [`ReadBuilder::footers`](crate::ReadBuilder::footers).
///
/// A file that has changed is parsed again, and encrypted ones are not kept.
/// Clones share the contents.
#[derive(Debug, Clone)]
pub struct FooterCache(Arc<Mutex<Contents>>);

#[derive(Debug, Default)]
struct Contents {
    footers: HashMap<Identity, Footer>,
    /// From the oldest, with their sizes.
    order: VecDeque<(Identity, u64)>,
    free_bytes: u64,
    max_bytes: u64,
}

impl FooterCache {
    /// When its footers pass this much host memory, the oldest are dropped.
    pub fn new(max_bytes: u64) -> Self {
        Self(Arc::new(Mutex::new(Contents {
            free_bytes: max_bytes,
            max_bytes,
            ..Contents::default()
        })))
    }

    pub(super) fn get(&self, file: &Identity) -> Option<Footer> {
        self.0.lock().footers.get(file).cloned()
    }

    pub(super) fn insert(&self, file: Identity, footer: &Footer) {
        let bytes = footer.metadata.memory_size() as u64;
        let contents = &mut *self.0.lock();
        if bytes > contents.max_bytes || contents.footers.contains_key(&file) {
            return;
        }
        while let Some((oldest, size)) =
            contents.order.pop_front_if(|_| contents.free_bytes < bytes)
        {
            contents.footers.remove(&oldest);
            contents.free_bytes += size;
        }
        contents.free_bytes -= bytes;
        contents.order.push_back((file.clone(), bytes));
        contents.footers.insert(file, footer.clone());
    }
}
