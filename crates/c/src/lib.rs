//! The functions of `include/pagelift.h`, which documents them.
//!
//! # Safety of every function
//! A pointer is null, or is valid for what the header says of it.
#![allow(
    missing_docs,
    clippy::missing_safety_doc,
    clippy::undocumented_unsafe_blocks,
    reason = "documented once"
)]

use std::cell::RefCell;
use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use pagelift::ffi::{ArrowDeviceArrayStream, error_code};
use pagelift::{Engine, Error, ReadBuilder, Result, StreamHandle};

thread_local!(static LAST_ERROR: RefCell<CString> = RefCell::default());

fn report(work: impl FnOnce() -> Result<()>) -> c_int {
    let result = catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(Error::Internal("a panic".into())));
    let Err(error) = result else { return 0 };
    LAST_ERROR.set(CString::new(error.to_string().replace('\0', "\\0")).unwrap_or_default());
    error_code(&error)
}

fn required<T>(argument: Option<T>) -> Result<T> {
    argument.ok_or_else(|| Error::InvalidArgument("an argument is NULL".into()))
}

unsafe fn string<'a>(pointer: *const c_char) -> Result<&'a CStr> {
    required((!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }))
}

unsafe fn strings<'a>(list: *const *const c_char, count: u64) -> Result<Vec<&'a CStr>> {
    required((count == 0 || !list.is_null()).then_some(()))?;
    (0..count as usize).map(|index| unsafe { string(*list.add(index)) }).collect()
}

fn text(string: &CStr) -> Result<&str> {
    string.to_str().map_err(|_| Error::InvalidArgument(format!("{string:?} is not UTF-8")))
}

/// What `out` points to may be uninitialised.
unsafe fn give<T>(out: *mut T, make: impl FnOnce() -> Result<T>) -> c_int {
    report(|| {
        required((!out.is_null()).then_some(()))?;
        make().map(|value| unsafe { out.write(value) })
    })
}

/// A scan stays as it was if the change fails.
fn change(
    scan: Option<&mut ReadBuilder>,
    change: impl FnOnce(ReadBuilder) -> Result<ReadBuilder>,
) -> c_int {
    report(|| {
        let scan = required(scan)?;
        change(scan.clone()).map(|changed| *scan = changed)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn pagelift_last_error() -> *const c_char {
    LAST_ERROR.with_borrow(|message| message.as_ptr())
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pagelift_engine_open(
    device: *const c_char,
    scratch_budget: u64,
    out: *mut Box<Engine>,
) -> c_int {
    let open = || {
        let builder = Engine::builder().device(text(unsafe { string(device) }?)?.parse()?);
        if scratch_budget > 0 { builder.scratch_budget(scratch_budget) } else { builder }
            .build()
            .map(Box::new)
    };
    unsafe { give(out, open) }
}

#[unsafe(no_mangle)]
pub extern "C" fn pagelift_engine_close(_engine: Option<Box<Engine>>) {}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pagelift_scan_new(
    engine: Option<&Engine>,
    paths: *const *const c_char,
    path_count: u64,
    out: *mut Box<ReadBuilder>,
) -> c_int {
    let new = || {
        let paths = unsafe { strings(paths, path_count) }?.into_iter();
        Ok(Box::new(required(engine)?.read(paths.map(|path| OsStr::from_bytes(path.to_bytes())))))
    };
    unsafe { give(out, new) }
}

#[unsafe(no_mangle)]
pub extern "C" fn pagelift_scan_free(_scan: Option<Box<ReadBuilder>>) {}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pagelift_scan_columns(
    scan: Option<&mut ReadBuilder>,
    names: *const *const c_char,
    name_count: u64,
) -> c_int {
    change(scan, |scan| {
        let names = unsafe { strings(names, name_count) }?.into_iter().map(text);
        Ok(scan.columns(names.collect::<Result<Vec<_>>>()?))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pagelift_scan_filter(
    scan: Option<&mut ReadBuilder>,
    sql: *const c_char,
) -> c_int {
    change(scan, |scan| Ok(scan.filter(text(unsafe { string(sql) }?)?.parse()?)))
}

#[unsafe(no_mangle)]
pub extern "C" fn pagelift_scan_rows(
    scan: Option<&mut ReadBuilder>,
    offset: u64,
    limit: u64,
) -> c_int {
    change(scan, |scan| Ok(scan.offset(offset).limit(limit)))
}

#[unsafe(no_mangle)]
pub extern "C" fn pagelift_scan_batch_rows(scan: Option<&mut ReadBuilder>, rows: u64) -> c_int {
    change(scan, |scan| Ok(scan.batch_rows(rows as usize)))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pagelift_scan_stream(
    scan: Option<&mut ReadBuilder>,
    stream: *mut c_void,
) -> c_int {
    change(scan, |scan| Ok(unsafe { scan.stream(StreamHandle::from_raw(stream)) }))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pagelift_scan_open(
    scan: Option<&ReadBuilder>,
    out: *mut ArrowDeviceArrayStream,
) -> c_int {
    unsafe { give(out, || required(scan)?.clone().build().map(Into::into)) }
}
