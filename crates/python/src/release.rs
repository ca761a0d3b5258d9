//! Frees memory that another library has seen.
//!
//! That library may still have kernels queued on it, on any stream, and its streams may be gone by
//! then. So a thread waits for the whole card first, and whoever drops a tensor does not. The one
//! such wait that leaves the capture of a CUDA graph alone holds up other threads' launches, so
//! buffers are gathered for a while to share it.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use pagelift::internal::drain;
use pagelift::{DeviceBuffer, DeviceChoice, Engine, StreamHandle};

/// Buffers are gathered for this long, or until they have this size.
const GATHER_TIME: Duration = Duration::from_secs(1);
const GATHER_BYTES: u64 = 256 << 20;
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

fn gather(first: Message, messages: &Receiver<Message>) -> Vec<Message> {
    let (mut round, start) = (vec![first], Instant::now());
    while let Some(Message::Free(..)) = round.last()
        && WAITING_BYTES.load(Ordering::Relaxed) < GATHER_BYTES
        && let Some(time_left) = GATHER_TIME.checked_sub(start.elapsed())
        && let Ok(next) = messages.recv_timeout(time_left)
    {
        round.push(next);
    }
    round.extend(messages.try_iter());
    round
}

fn free_all(messages: &Receiver<Message>) {
    while let Ok(first) = messages.recv() {
        let mut drained = Vec::new();
        for message in gather(first, messages) {
            let Message::Free(engine, buffer) = message else { continue };
            if !drained.contains(&engine.device()) {
                drained.push(engine.device());
                // A card that has failed runs nothing more.
                let _ = drain(&engine);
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
    buffer: DeviceBuffer,
    /// Whether its borrower works only on the default stream, in whose order it is then freed.
    is_ordered: AtomicBool,
}

impl Lent {
    pub fn new(engine: Engine, buffer: DeviceBuffer) -> Self {
        Self { engine, buffer, is_ordered: false.into() }
    }

    fn is_on_card(&self) -> bool {
        matches!(self.engine.device(), DeviceChoice::Cuda(_))
    }

    /// Its end then waits for CUDA's default stream alone, and holds up no thread.
    pub fn confine_to_default_stream(&self) {
        if self.is_on_card() {
            // SAFETY: each card has a default stream, which is never destroyed.
            unsafe { self.buffer.use_on(StreamHandle::from_raw(std::ptr::null_mut())) };
            self.is_ordered.store(true, Ordering::Relaxed);
        }
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        if self.is_on_card() && !*self.is_ordered.get_mut() {
            let earlier_bytes = WAITING_BYTES.fetch_add(self.buffer.len(), Ordering::Relaxed);
            let _ = QUEUE.send(Message::Free(self.engine.clone(), self.buffer.clone()));
            if earlier_bytes > MAX_WAITING_BYTES {
                flush();
            }
        }
    }
}
