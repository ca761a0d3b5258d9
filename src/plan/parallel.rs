//! Work for each file of a scan.

use rayon::prelude::*;

/// In order. Several items run on the current thread pool. One stays on this thread, which need not
/// be of a pool.
pub fn map_files<T: Sync, U: Send>(items: &[T], work: impl Fn(&T) -> U + Send + Sync) -> Vec<U> {
    match items {
        [] | [_] => items.iter().map(work).collect(),
        _ => items.par_iter().map(work).collect(),
    }
}
