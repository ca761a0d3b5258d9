//! Threads that serve a write from its start to its end.
//!
//! They are no rayon pool, whose waiting threads take other jobs: these jobs wait for leases and disks.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;

use crate::error::{Error, Result};

type Job = Box<dyn FnOnce() + Send>;

/// Jobs start in their order. Dropping this waits for all of them.
pub struct Workers {
    name: &'static str,
    max_threads: usize,
    /// `None` only during the drop, which ends the threads that way.
    sender: Option<Sender<Job>>,
    receiver: Arc<Mutex<Receiver<Job>>>,
    threads: Vec<JoinHandle<()>>,
}

impl Workers {
    /// Each of the first jobs starts a thread, so a small write has few.
    pub fn new(name: &'static str, max_threads: usize) -> Self {
        let (sender, receiver) = channel();
        let receiver = Arc::new(Mutex::new(receiver));
        Self { name, max_threads, sender: Some(sender), receiver, threads: Vec::new() }
    }

    /// The job catches its own panics.
    pub fn start(&mut self, job: impl FnOnce() + Send + 'static) -> Result<()> {
        if self.threads.len() < self.max_threads {
            let receiver = self.receiver.clone();
            let serve = move || {
                for job in std::iter::from_fn(|| receiver.lock().recv().ok()) {
                    job();
                }
            };
            let thread = thread::Builder::new().name(self.name.into()).spawn(serve);
            self.threads.push(thread.map_err(|error| Error::Internal(error.to_string()))?);
        }
        let sent = self.sender.as_ref().and_then(|sender| sender.send(Box::new(job)).ok());
        sent.ok_or_else(|| Error::Internal("the threads of a write have ended".into()))
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.sender = None;
        for thread in self.threads.drain(..) {
            // A job that was lost has been reported by whoever waited for its result.
            let _ = thread.join();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn a_hundred_jobs_share_three_threads_and_end_before_the_drop_does() {
        let (mut workers, (sender, receiver)) = (Workers::new("test", 3), channel());
        for sender in vec![sender; 100] {
            workers.start(move || sender.send(thread::current().id()).unwrap()).unwrap();
        }
        drop(workers);
        let threads = Vec::from_iter(receiver.try_iter());
        assert_eq!(threads.len(), 100);
        assert!(HashSet::<_>::from_iter(threads).len() <= 3);
    }
}
