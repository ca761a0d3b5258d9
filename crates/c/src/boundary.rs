//! How arguments, results and errors cross between C and Rust.

use std::cell::RefCell;
use std::ffi::{CStr, CString, OsStr, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use pagelift::ffi::error_code;
use pagelift::{Error, Result};

thread_local!(static LAST_ERROR: RefCell<CString> = RefCell::default());

#[unsafe(no_mangle)]
pub extern "C" fn pagelift_last_error() -> *const c_char {
    LAST_ERROR.with_borrow(|message| message.as_ptr())
}

/// Turns a panic into an error.
pub fn catch<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(Error::Internal("a panic".into())))
}

/// Makes this the thread's last error, and returns its code.
pub fn fail(error: &Error) -> c_int {
    let message = CString::new(error.to_string().replace('\0', "\\0")).unwrap_or_default();
    // A C++ destructor may call the library after the thread's own variables are gone.
    let _ = LAST_ERROR.try_with(|last| last.replace(message));
    error_code(error)
}

/// Runs the body of a function that returns a code.
pub fn report(work: impl FnOnce() -> Result<()>) -> c_int {
    catch(work).map_or_else(|error| fail(&error), |()| 0)
}

/// Runs the body of a function whose result goes to `out`, which may be uninitialised.
pub unsafe fn give<T>(out: *mut T, make: impl FnOnce() -> Result<T>) -> c_int {
    report(|| {
        not_null("out", out)?;
        make().map(|value| unsafe { out.write(value) })
    })
}

/// Runs the body of a function that sets an option. The object stays as it was if that fails.
pub fn change<T: Clone>(object: Option<&mut T>, change: impl FnOnce(T) -> Result<T>) -> c_int {
    report(|| {
        let object = required("the first argument", object)?;
        change(object.clone()).map(|changed| *object = changed)
    })
}

/// Runs the body of a function that frees an object.
pub fn free<T>(object: Option<Box<T>>) {
    let _ = catch_unwind(AssertUnwindSafe(|| drop(object)));
}

pub fn required<T>(name: &str, argument: Option<T>) -> Result<T> {
    argument.ok_or_else(|| Error::InvalidArgument(format!("{name} is NULL")))
}

pub fn not_null<T>(name: &str, pointer: *const T) -> Result<()> {
    required(name, (!pointer.is_null()).then_some(()))
}

/// An empty array may be null.
pub unsafe fn array<'a, T>(name: &str, first: *const T, count: u64) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    not_null(name, first)?;
    Ok(unsafe { std::slice::from_raw_parts(first, count as usize) })
}

pub unsafe fn path<'a>(name: &str, pointer: *const c_char) -> Result<&'a OsStr> {
    not_null(name, pointer)?;
    Ok(OsStr::from_bytes(unsafe { CStr::from_ptr(pointer) }.to_bytes()))
}

pub unsafe fn text<'a>(name: &str, pointer: *const c_char) -> Result<&'a str> {
    let string = unsafe { path(name, pointer) }?;
    string.to_str().ok_or_else(|| Error::InvalidArgument(format!("{string:?} is not UTF-8")))
}

pub unsafe fn optional_text<'a>(pointer: *const c_char) -> Result<Option<&'a str>> {
    (!pointer.is_null()).then(|| unsafe { text("a string", pointer) }).transpose()
}

pub unsafe fn names<'a>(list: *const *const c_char, count: u64) -> Result<Vec<&'a str>> {
    let list = unsafe { array("names", list, count) }?;
    list.iter().map(|&name| unsafe { text("a name", name) }).collect()
}

/// The case that a value of the header's enum `name` stands for. Those count from 0.
pub fn case<T: Copy>(name: &str, value: c_int, cases: &[T]) -> Result<T> {
    let found = usize::try_from(value).ok().and_then(|index| cases.get(index).copied());
    found.ok_or_else(|| Error::InvalidArgument(format!("{value} is not a {name}; see pagelift.h")))
}

/// Checks the `sizeof` that the caller gives for a struct that later versions may lengthen.
pub fn check_size<T>(name: &str, bytes: u64) -> Result<()> {
    if bytes == size_of::<T>() as u64 {
        return Ok(());
    }
    Err(Error::InvalidArgument(format!(
        "a {name} has {} bytes, not {bytes}; pass its sizeof, and use this library's own pagelift.h",
        size_of::<T>()
    )))
}
