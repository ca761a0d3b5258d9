//! A limit on what all reads of a process have together, such as descriptors or threads.

use std::sync::atomic::{AtomicUsize, Ordering};

#[derive(Debug)]
pub struct Quota(AtomicUsize);

/// One of a quota, until it is dropped.
#[derive(Debug)]
pub struct Permit(&'static Quota);

impl Quota {
    pub const fn new(count: usize) -> Self {
        Self(AtomicUsize::new(count))
    }

    pub fn try_take(&'static self) -> Option<Permit> {
        let taken =
            self.0.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(1));
        taken.ok().map(|_| Permit(self))
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.0.fetch_add(1, Ordering::Relaxed);
    }
}
