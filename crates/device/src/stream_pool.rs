//! Streams for short steps that a caller waits for. Their pinned memory is slow to get, so idle
//! ones are kept.

use std::ops::Deref;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Device, Priority, Stream};
use crate::error::Result;

#[derive(Debug)]
pub struct StreamPool {
    device: Arc<dyn Device>,
    idle: Mutex<Vec<Stream>>,
}

/// A stream that goes back to its pool on drop.
#[derive(Debug)]
pub struct PooledStream<'a> {
    stream: Option<Stream>,
    pool: &'a StreamPool,
}

impl StreamPool {
    pub fn new(device: &Arc<dyn Device>) -> Self {
        Self { device: device.clone(), idle: Mutex::default() }
    }

    pub fn take(&self) -> Result<PooledStream<'_>> {
        let idle = self.idle.lock().pop();
        let stream =
            idle.map_or_else(|| Stream::with_priority(&self.device, Priority::High), Ok)?;
        stream.set_urgent(true);
        Ok(PooledStream { stream: Some(stream), pool: self })
    }
}

impl Deref for PooledStream<'_> {
    type Target = Stream;

    fn deref(&self) -> &Stream {
        self.stream.as_ref().expect("only the drop takes it")
    }
}

impl Drop for PooledStream<'_> {
    fn drop(&mut self) {
        self.pool.idle.lock().extend(self.stream.take());
    }
}
