//! Frees memory that another library has seen.
//!
//! That library may still have kernels queued on it, on any stream, and its streams may be gone by
//! then. So a thread waits for the whole card first, and whoever drops a tensor does not.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use pagelift::internal::synchronize;
use pagelift::{DeviceBuffer, DeviceChoice, Engine};

/// With more than this waiting, the host is far ahead of the card, and dropping a tensor blocks.
const MAX_WAITING_BYTES: u64 = 1 << 30;

static WAITING_BYTES: AtomicU64 = AtomicU64::new(0);

enum Message {
    Free(Engine, DeviceBuffer),
    /// It is dropped once all earlier buffers are.
    Flush(#[allow(dead_code, reason = "dropping it is the signal")] Sender<()>),
}

static QUEUE: LazyLock<Sender<Message>> = LazyLock::new(|| {
    let (sender, messages) = mpsc::channel();
    thread::spawn(move || free_all(&messages));
    sender
});

fn free_all(messages: &Receiver<Message>) {
    while let Ok(first) = messages.recv() {
        let (round, mut drained): (Vec<_>, _) =
            ([first].into_iter().chain(messages.try_iter()).collect(), Vec::new());
        for message in round {
            let Message::Free(engine, buffer) = message else { continue };
            if !drained.contains(&engine.device()) {
                drained.push(engine.device());
                // A card that has failed runs nothing more.
                let _ = synchronize(&engine);
            }
            WAITING_BYTES.fetch_sub(buffer.len(), Ordering::Relaxed);
        }
    }
}

/// Waits until all that has been dropped is free.
pub fn flush() {
    let (sender, flushed) = mpsc::channel();
    if QUEUE.send(Message::Flush(sender)).is_ok() {
        let _ = flushed.recv();
    }
}

/// A buffer that outlives the work that is queued on its card when this is dropped.
#[derive(Debug)]
pub struct Lent {
    pub engine: Engine,
    pub buffer: DeviceBuffer,
}

impl Drop for Lent {
    fn drop(&mut self) {
        if matches!(self.engine.device(), DeviceChoice::Cuda(_)) {
            let earlier_bytes = WAITING_BYTES.fetch_add(self.buffer.len(), Ordering::Relaxed);
            let _ = QUEUE.send(Message::Free(self.engine.clone(), self.buffer.clone()));
            if earlier_bytes > MAX_WAITING_BYTES {
                flush();
            }
        }
    }
}
