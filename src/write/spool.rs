//! Sends the bytes of files to their targets while later pages are encoded.
//!
//! A file gets its bytes in order, from one thread at a time. Several files are written at once.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::workers::Workers;
use crate::cancel::Cancellation;
use crate::error::{Error, Result, catch_internal};
use crate::io::Target;

/// So many files are written at once, which also bounds those that are open.
pub const MAX_BUSY_FILES: usize = 16;

/// What is done to a target.
pub enum Order {
    Write(Vec<Bytes>),
    /// See [`Target::rest`].
    Rest,
    /// The file is complete, and is to reach its disk.
    Finish,
}

impl Order {
    fn bytes(&self) -> u64 {
        match self {
            Self::Write(parts) => parts.iter().map(|part| part.len() as u64).sum(),
            Self::Rest | Self::Finish => 0,
        }
    }

    fn apply(self, target: &mut dyn Target) -> io::Result<()> {
        match self {
            Self::Write(parts) => write_all(&parts, target),
            Self::Rest => target.rest(),
            Self::Finish => target.flush().and_then(|()| target.rest()),
        }
    }
}

/// One system call takes many pages and their headers.
fn write_all(parts: &[Bytes], target: &mut dyn Target) -> io::Result<()> {
    let filled = parts.iter().filter(|part| !part.is_empty());
    let mut rest = &mut Vec::from_iter(filled.map(|part| IoSlice::new(part)))[..];
    while !rest.is_empty() {
        match target.write_vectored(rest) {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(bytes) => IoSlice::advance_slices(&mut rest, bytes),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

pub fn named<T>(result: io::Result<T>, path: &Path) -> Result<T> {
    result.map_err(|cause| Error::Io { path: path.into(), cause })
}

struct Queue {
    /// The name that errors give.
    path: PathBuf,
    orders: VecDeque<Order>,
    /// `None` while a thread has it.
    target: Option<Box<dyn Target>>,
}

#[derive(Default)]
struct State {
    /// One for each file, by its number.
    queues: Vec<Queue>,
    /// The bytes of all orders that have not been carried out.
    backlog_bytes: u64,
    busy_files: usize,
    failure: Option<Error>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

impl Shared {
    /// Carries out a file's orders until it has none. After a failure it only discards them.
    fn serve(&self, file: usize, mut target: Box<dyn Target>, cancellation: &Cancellation) {
        let mut state = self.state.lock();
        let path = state.queues[file].path.clone();
        while let Some(order) = state.queues[file].orders.pop_front() {
            let bytes = order.bytes();
            if state.failure.is_none() {
                let result = MutexGuard::unlocked(&mut state, || {
                    cancellation.check()?;
                    catch_internal(|| named(order.apply(&mut *target), &path))
                });
                state.failure = state.failure.take().or(result.err());
            }
            state.backlog_bytes -= bytes;
            self.changed.notify_all();
        }
        state.queues[file].target = Some(target);
        state.busy_files -= 1;
        self.changed.notify_all();
    }

    fn wait_until(&self, holds: impl Fn(&State) -> bool) -> Result<MutexGuard<'_, State>> {
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| state.failure.is_none() && !holds(state));
        state.failure.take().map_or(Ok(state), Err)
    }
}

/// An order's error is that of a later call. Dropping this waits for the orders, unless the write
/// has been cancelled.
pub struct Spool {
    workers: Workers,
    shared: Arc<Shared>,
    max_backlog_bytes: Option<u64>,
    cancellation: Cancellation,
}

impl Spool {
    /// Without a backlog, the calling thread carries out each order at once.
    pub fn new(max_backlog_bytes: Option<u64>, cancellation: Cancellation) -> Self {
        let workers = Workers::new("pagelift-spool", MAX_BUSY_FILES);
        Self { workers, shared: Arc::default(), max_backlog_bytes, cancellation }
    }

    /// Returns the file's number.
    pub fn add(&mut self, path: PathBuf, target: Box<dyn Target>) -> usize {
        let queues = &mut self.shared.state.lock().queues;
        queues.push(Queue { path, orders: VecDeque::new(), target: Some(target) });
        queues.len() - 1
    }

    /// Waits only while the backlog is full, or too many other files are being written.
    pub fn order(&mut self, file: usize, order: Order) -> Result<()> {
        let mut state = self.shared.wait_until(|state| {
            state.backlog_bytes <= self.max_backlog_bytes.unwrap_or(0)
                && (state.busy_files < MAX_BUSY_FILES || state.queues[file].target.is_none())
        })?;
        state.backlog_bytes += order.bytes();
        state.queues[file].orders.push_back(order);
        let Some(target) = state.queues[file].target.take() else { return Ok(()) };
        state.busy_files += 1;
        drop(state);
        let (shared, cancellation) = (self.shared.clone(), self.cancellation.clone());
        let serve = move || shared.serve(file, target, &cancellation);
        if self.max_backlog_bytes.is_some() {
            return self.workers.start(serve);
        }
        serve();
        self.shared.wait_until(|_| true).map(drop)
    }

    /// Waits for all orders, and gives the targets back by their numbers.
    pub fn drain(&mut self) -> Result<Vec<Box<dyn Target>>> {
        let mut state = self.shared.wait_until(|state| state.busy_files == 0)?;
        Ok(state.queues.drain(..).filter_map(|queue| queue.target).collect())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::sync::Barrier;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    /// Each call takes all that it is given, once the function has allowed it.
    struct Probe<F>(F);

    impl<F: FnMut(usize) -> io::Result<()>> Write for Probe<F> {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.write_vectored(&[IoSlice::new(bytes)])
        }

        fn write_vectored(&mut self, parts: &[IoSlice]) -> io::Result<usize> {
            let bytes = parts.iter().map(|part| part.len()).sum();
            self.0(bytes).map(|()| bytes)
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    impl<F: FnMut(usize) -> io::Result<()> + Send> Target for Probe<F> {
        fn commit(self: Box<Self>) -> io::Result<()> {
            Ok(())
        }
    }

    fn hundred_bytes() -> Order {
        Order::Write(vec![Bytes::from_static(b"ab"); 50])
    }

    #[test]
    fn files_are_written_at_once_and_an_order_takes_one_call() {
        let mut spool = Spool::new(Some(1000), Cancellation::new());
        let (meeting, calls) = (Arc::new(Barrier::new(4)), Arc::new(Mutex::new(Vec::new())));
        for _ in 0..3 {
            let (meeting, calls) = (meeting.clone(), calls.clone());
            let probe = Probe(move |bytes| {
                meeting.wait();
                calls.lock().push(bytes);
                Ok(())
            });
            let file = spool.add("a".into(), Box::new(probe));
            spool.order(file, hundred_bytes()).unwrap();
        }
        meeting.wait();
        assert_eq!(spool.drain().unwrap().len(), 3);
        assert_eq!(*calls.lock(), [100; 3]);
    }

    #[test]
    fn the_backlog_is_bounded_and_a_failure_names_its_file() {
        let mut spool = Spool::new(Some(250), Cancellation::new());
        let written = Arc::new(AtomicUsize::new(0));
        let own = written.clone();
        let probe = Probe(move |bytes| match own.fetch_add(bytes, Ordering::SeqCst) {
            ..50_000 => Ok(()),
            _ => Err(io::ErrorKind::StorageFull.into()),
        });
        let file = spool.add("full.parquet".into(), Box::new(probe));
        let result = (1..1000).try_for_each(|orders| {
            spool.order(file, hundred_bytes())?;
            assert!(100 * orders - written.load(Ordering::SeqCst) <= 350);
            Ok(())
        });
        assert!(matches!(result, Err(Error::Io { path, .. }) if path == Path::new("full.parquet")));
    }
}
