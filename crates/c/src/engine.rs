//! `PageliftEngine`, and the objects that its scans may share.

use std::ffi::{c_char, c_int};
use std::sync::Arc;

use pagelift::{Cancellation, Engine, FooterCache, Result};

use crate::boundary::{check_size, free, give, not_null, optional_text, required, text};
use crate::callbacks::{Allocator, AllocatorTable};

/// `PageliftEngineOptions`.
#[repr(C)]
pub struct EngineOptions {
    device: *const c_char,
    scratch_budget: u64,
    cache_limit: u64,
    fetch_limit: u64,
    threads: u64,
    allocator: *const AllocatorTable,
}

unsafe fn open(options: &EngineOptions) -> Result<Box<Engine>> {
    let mut builder = Engine::builder().threads(options.threads as usize);
    if let Some(table) = unsafe { options.allocator.as_ref() } {
        builder = builder.allocator(Arc::new(unsafe { Allocator::new(table) }?));
    }
    if let Some(device) = unsafe { optional_text(options.device) }? {
        builder = builder.device(device.parse()?);
    }
    if options.scratch_budget > 0 {
        builder = builder.scratch_budget(options.scratch_budget);
    }
    if options.cache_limit > 0 {
        builder = builder.cache_limit(options.cache_limit);
    }
    if options.fetch_limit > 0 {
        builder = builder.fetch_limit(options.fetch_limit);
    }
    builder.build().map(Box::new)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pagelift_engine_open(
    device: *const c_char,
    scratch_budget: u64,
    out: *mut Box<Engine>,
) -> c_int {
    // SAFETY: all members are numbers or pointers, whose zeros are their defaults.
    let options = EngineOptions { device, scratch_budget, ..unsafe { std::mem::zeroed() } };
    unsafe { give(out, || text("device", device).and_then(|_| open(&options))) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pagelift_engine_open_with(
    options: *const EngineOptions,
    options_bytes: u64,
    out: *mut Box<Engine>,
) -> c_int {
    let new = || {
        not_null("options", options)?;
        check_size::<EngineOptions>("PageliftEngineOptions", options_bytes)?;
        unsafe { open(&*options) }
    };
    unsafe { give(out, new) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pagelift_engine_card(engine: Option<&Engine>, out: *mut i64) -> c_int {
    let card = || match required("engine", engine)?.device() {
        pagelift::DeviceChoice::Cuda(ordinal) => Ok(ordinal as i64),
        _ => Ok(-1),
    };
    unsafe { give(out, card) }
}

#[unsafe(no_mangle)]
pub extern "C" fn pagelift_engine_close(engine: Option<Box<Engine>>) {
    free(engine);
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pagelift_footer_cache_new(
    max_bytes: u64,
    out: *mut Box<FooterCache>,
) -> c_int {
    unsafe { give(out, || Ok(Box::new(FooterCache::new(max_bytes)))) }
}

#[unsafe(no_mangle)]
pub extern "C" fn pagelift_footer_cache_free(cache: Option<Box<FooterCache>>) {
    free(cache);
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pagelift_cancellation_new(out: *mut Box<Cancellation>) -> c_int {
    unsafe { give(out, || Ok(Box::default())) }
}

#[unsafe(no_mangle)]
pub extern "C" fn pagelift_cancellation_cancel(cancellation: Option<&Cancellation>) {
    if let Some(cancellation) = cancellation {
        cancellation.cancel();
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn pagelift_cancellation_free(cancellation: Option<Box<Cancellation>>) {
    free(cancellation);
}
