//! Work for each file of a scan.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use parking_lot::Mutex;
use rayon::prelude::*;

use crate::io::Quota;

/// As many requests as a store should have in flight.
const MAX_WAITING_THREADS: usize = 128;
static WAITING_THREADS: Quota = Quota::new(2 * MAX_WAITING_THREADS);

/// In order. Several items run on the current thread pool. One stays on this thread, which need not
/// be of a pool.
pub fn map_files<T: Sync, U: Send>(items: &[T], work: impl Fn(&T) -> U + Send + Sync) -> Vec<U> {
    match items {
        [] | [_] => items.iter().map(work).collect(),
        _ => items.par_iter().map(work).collect(),
    }
}

/// The same, for work that mostly waits for a disk or a store, and so takes threads of its own
/// whatever the number of cores. It stops at an error, and gives that of the earliest item.
pub fn map_waiting<'a, T: Sync, U: Send, E: Send>(
    items: &'a [T],
    work: impl Fn(&'a T) -> Result<U, E> + Sync,
) -> Result<Vec<U>, E> {
    let (next, results) =
        (AtomicUsize::new(0), Vec::from_iter(items.iter().map(|_| Mutex::new(None))));
    let run = || {
        while let place = next.fetch_add(1, Ordering::Relaxed)
            && let Some(item) = items.get(place)
        {
            let result = work(item);
            if result.is_err() {
                next.store(items.len(), Ordering::Relaxed);
            }
            *results[place].lock() = Some(result);
        }
    };
    thread::scope(|scope| {
        let permits =
            (1..items.len().min(MAX_WAITING_THREADS)).map_while(|_| WAITING_THREADS.try_take());
        for permit in permits.take_while(|_| next.load(Ordering::Relaxed) < items.len()) {
            // The others do the work of a thread that cannot be started.
            let _ = thread::Builder::new()
                .name("pagelift-wait".into())
                .spawn_scoped(scope, || (run(), drop(permit)));
        }
        run();
    });
    results.into_iter().filter_map(Mutex::into_inner).collect()
}
