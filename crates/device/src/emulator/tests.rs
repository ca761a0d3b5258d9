//! The emulator is only worth something if it catches these mistakes.

use std::collections::BTreeSet;
use std::ffi::c_void;
use std::sync::Arc;

use super::block::{Launcher, pagelift_exchange, pagelift_thread_index};
use super::memory::{JUNK, Memory};
use super::*;
use crate::Entry;
use crate::Stream;
use crate::abi::Ptr;

fn emulator(seed: u64) -> Arc<dyn Device> {
    Arc::new(Emulator::new(&Kernels::default(), seed, None).unwrap())
}

#[test]
fn reports_barriers_that_threads_do_not_share() {
    extern "C" fn one_leaves(_: *const c_void, _: *mut c_void) {
        if pagelift_thread_index() != 7 {
            pagelift_exchange(true, 0, 10);
        }
    }
    extern "C" fn two_barriers(_: *const c_void, _: *mut c_void) {
        pagelift_exchange(true, 0, pagelift_thread_index() / 128);
    }
    let run = |run| {
        let entry = Entry { run, shared_bytes: 16 };
        Launcher::new()
            .unwrap()
            .run(&entry, 1, &[0], &Memory::default(), &mut fastrand::Rng::with_seed(0))
            .unwrap_err()
    };
    assert_eq!(run(one_leaves), "block 0: only 255 threads reach the barrier on line 10");
    assert!(run(two_barriers).contains("different barriers"));
}

#[test]
fn a_missing_wait_shows_under_some_seed() {
    let first_byte = |seed| {
        let device = emulator(seed);
        let (writer, reader) = (Stream::new(&device).unwrap(), Stream::new(&device).unwrap());
        let [from, to] = [(); 2].map(|()| writer.allocate(1).unwrap());
        // SAFETY: both allocations outlive the download.
        unsafe {
            writer.upload(from.ptr(), &[1u8]).unwrap();
            reader.copy(to.address(), from.address(), 1).unwrap();
            reader.download(Ptr::<u8>::at(to.address()), 1).unwrap()[0]
        }
    };
    assert_eq!((0..16).map(first_byte).collect::<BTreeSet<_>>(), BTreeSet::from([1, JUNK]));
}
