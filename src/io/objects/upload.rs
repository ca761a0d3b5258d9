//! An object that appears in its store only when all of it has been sent.

use std::io::{self, Write};
use std::sync::Arc;

use futures::future::try_join_all;
use object_store::path::Path;
use object_store::{MultipartUpload, ObjectStore, ObjectStoreExt};
use tokio::sync::Mutex;

use super::request::{block_on, without_secrets};
use crate::cancel::Cancellation;
use crate::io::Target;

/// Stores take 10,000 parts, and some need all but the last to have one size.
const PART_BYTES: usize = 16 << 20;
const CONCURRENT_PARTS: usize = 8;

pub struct Upload {
    store: Arc<dyn ObjectStore>,
    path: Path,
    cancellation: Cancellation,
    /// The parts that have not been sent. All but the last are full.
    parts: Vec<Vec<u8>>,
    /// An object of one part needs none.
    multipart: Option<Arc<Mutex<Box<dyn MultipartUpload>>>>,
}

impl Upload {
    pub fn new(store: Arc<dyn ObjectStore>, path: Path, cancellation: Cancellation) -> Self {
        Self { store, path, cancellation, parts: vec![Vec::new()], multipart: None }
    }

    /// Sends all parts but so many last ones.
    fn send(&mut self, kept: usize) -> io::Result<()> {
        let parts = Vec::from_iter(self.parts.drain(..self.parts.len() - kept));
        if parts.is_empty() {
            return Ok(());
        }
        let (store, path) = (self.store.clone(), self.path.clone());
        let begin = async move { store.put_multipart(&path).await.map_err(without_secrets) };
        let multipart = match &self.multipart {
            Some(begun) => begun.clone(),
            None => self
                .multipart
                .insert(Arc::new(Mutex::new(block_on(begin, &self.cancellation)?)))
                .clone(),
        };
        let send = async move {
            let mut multipart = multipart.lock().await;
            let requests = parts.into_iter().map(|part| multipart.put_part(part.into()));
            try_join_all(Vec::from_iter(requests)).await.map(drop).map_err(without_secrets)
        };
        block_on(send, &self.cancellation)
    }
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.parts.last().is_none_or(|last| last.len() == PART_BYTES) {
            if self.parts.len() == CONCURRENT_PARTS {
                self.send(0)?;
            }
            self.parts.push(Vec::new());
        }
        let last = self.parts.last_mut().expect("one was pushed if there was none");
        let taken = bytes.len().min(PART_BYTES - last.len());
        last.extend(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Target for Upload {
    fn rest(&mut self) -> io::Result<()> {
        self.send(1)
    }

    fn commit(mut self: Box<Self>) -> io::Result<()> {
        if self.multipart.is_none() && self.parts.len() == 1 {
            let (store, path, whole) =
                (self.store.clone(), self.path.clone(), self.parts.remove(0));
            let put = async move { store.put(&path, whole.into()).await.map_err(without_secrets) };
            return block_on(put, &self.cancellation).map(drop);
        }
        self.send(0)?;
        let multipart = self.multipart.clone().expect("parts have been sent");
        let complete =
            async move { multipart.lock().await.complete().await.map_err(without_secrets) };
        block_on(complete, &self.cancellation).map(|_| self.multipart = None)
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let Some(multipart) = self.multipart.take() {
            // A store that cannot be reached keeps the parts, but shows no object.
            let abort =
                async move { multipart.lock().await.abort().await.map_err(without_secrets) };
            let _ = block_on(abort, &Cancellation::new());
        }
    }
}
