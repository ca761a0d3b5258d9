//! Living in a Python process: the GIL, Ctrl-C and `fork`.

use std::mem::ManuallyDrop;
use std::sync::OnceLock;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{process, thread};

use pagelift::Cancellation;
use parking_lot::Mutex;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::errors::exception;

/// How long Ctrl-C may go unnoticed.
pub const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

/// The process that first opened an engine.
static OWNER: OnceLock<u32> = OnceLock::new();

fn is_forked() -> bool {
    *OWNER.get_or_init(process::id) != process::id()
}

pub fn refuse_fork() -> PyResult<()> {
    if is_forked() {
        Err(PyRuntimeError::new_err(
            "pagelift was used before this process was forked, and neither its threads nor CUDA \
             survive a fork; use the \"spawn\" start method, or DataLoader(num_workers=0)",
        ))
    } else {
        Ok(())
    }
}

/// A value that needs threads or a card. A forked process can neither use it nor drop it.
#[derive(Debug)]
#[repr(transparent)]
pub struct Unforked<T>(ManuallyDrop<T>);

impl<T> Unforked<T> {
    pub fn new(value: T) -> Self {
        Self(ManuallyDrop::new(value))
    }

    pub fn get(&self) -> PyResult<&T> {
        refuse_fork().map(|()| &*self.0)
    }
}

impl<T> Drop for Unforked<T> {
    fn drop(&mut self) {
        if !is_forked() {
            // SAFETY: it is not used again.
            unsafe { ManuallyDrop::drop(&mut self.0) }
        }
    }
}

/// Runs short work without the GIL.
pub fn detached<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> pagelift::Result<T> + Send,
) -> PyResult<T> {
    refuse_fork()?;
    py.detach(work).map_err(exception)
}

/// Runs long work without the GIL. If a signal's handler raises, the work is cancelled, and that
/// exception is the result.
pub fn interruptible<T: Send>(
    py: Python<'_>,
    cancellation: &Cancellation,
    work: impl FnOnce() -> pagelift::Result<T> + Send,
) -> PyResult<T> {
    refuse_fork()?;
    thread::scope(|scope| {
        let (sender, result) = mpsc::channel();
        let (worker, result) = (scope.spawn(move || drop(sender.send(work()))), Mutex::new(result));
        loop {
            match py.detach(|| result.lock().recv_timeout(SIGNAL_INTERVAL)) {
                Ok(result) => return result.map_err(exception),
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(PyRuntimeError::new_err("internal error: a thread was lost"));
                }
                Err(RecvTimeoutError::Timeout) => {}
            }
            if let Err(raised) = py.check_signals() {
                cancellation.cancel();
                py.detach(|| drop(worker.join()));
                return Err(raised);
            }
        }
    })
}
