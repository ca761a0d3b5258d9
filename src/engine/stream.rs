//! A reader for asynchronous callers, on any runtime.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::thread;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::channel::{mpsc, oneshot};
use futures::executor::block_on;
use futures::{SinkExt, Stream, StreamExt};

use super::builder::ReadBuilder;
use super::metrics::Metrics;
use super::progress::Progress;
use super::reader::Reader;
use crate::array::DeviceBatch;
use crate::error::{Error, Result, catch_internal};

/// The batches of a read, as a [`Stream`]. It ends after the first error.
///
/// A thread of its own does all waiting, and keeps one batch ready. Dropping the stream cancels the
/// read, and does not block.
#[derive(Debug)]
#[must_use]
pub struct BatchStream<T = DeviceBatch> {
    progress: Arc<Progress>,
    batches: mpsc::Receiver<Result<T>>,
}

impl ReadBuilder {
    /// Like [`Self::build`], without blocking.
    pub async fn build_stream(self) -> Result<BatchStream> {
        BatchStream::open(self, |_, batch| Ok(batch)).await
    }

    /// The same, with each batch copied to the host as by [`Engine::download`](super::Engine::download).
    pub async fn build_host_stream(self) -> Result<BatchStream<RecordBatch>> {
        let download = |reader: &Reader, batch| {
            reader.progress.timed(|times| &mut times.download, || reader.engine.download(&batch))
        };
        BatchStream::open(self, download).await
    }
}

impl<T: Send + 'static> BatchStream<T> {
    async fn open(
        read: ReadBuilder,
        deliver: fn(&Reader, DeviceBatch) -> Result<T>,
    ) -> Result<Self> {
        let (reply, opened) = oneshot::channel();
        let run = move || {
            let mut reader = match catch_internal(|| read.build()) {
                Ok(reader) => reader,
                Err(error) => return drop(reply.send(Err(error))),
            };
            let (mut sender, batches) = mpsc::channel(0);
            let mut goes_on =
                reply.send(Ok(Self { progress: reader.progress.clone(), batches })).is_ok();
            let mut next = || reader.next().map(|batch| deliver(&reader, batch?)).transpose();
            while goes_on && let Some(batch) = catch_internal(&mut next).transpose() {
                goes_on = batch.is_ok() & block_on(sender.send(batch)).is_ok();
            }
        };
        let failed = |reason: &dyn ToString| Error::Internal(reason.to_string());
        thread::Builder::new()
            .name("pagelift-stream".into())
            .spawn(run)
            .map_err(|error| failed(&error))?;
        opened.await.map_err(|error| failed(&error))?
    }
}

impl<T> BatchStream<T> {
    /// The schema of every batch.
    pub fn schema(&self) -> &SchemaRef {
        &self.progress.scans.first.schema
    }

    /// What has been done so far.
    pub fn metrics(&self) -> Metrics {
        self.progress.metrics()
    }
}

impl<T> Stream for BatchStream<T> {
    type Item = Result<T>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.batches.poll_next_unpin(context)
    }
}

impl<T> Drop for BatchStream<T> {
    fn drop(&mut self) {
        self.progress.cancel();
    }
}
