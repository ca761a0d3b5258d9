//! The caller's own reads and device memory, as the traits that the core takes.

use std::ffi::{c_char, c_int, c_void};
use std::io;
use std::ops::Range;

use pagelift::bytes::Bytes;
use pagelift::{ByteSource, DeviceAllocator, Result, StreamHandle};

use crate::boundary::{optional_text, required};

type Release = unsafe extern "C" fn(*mut c_void);
type Read = unsafe extern "C" fn(*mut c_void, *const ReadRequest, u64) -> c_int;
type Allocate = unsafe extern "C" fn(*mut c_void, u64, *mut c_void) -> *mut c_void;
type Deallocate = unsafe extern "C" fn(*mut c_void, *mut c_void, u64, *mut c_void);

/// The first argument of a caller's functions. It is released when it is dropped.
#[derive(Debug)]
struct Context {
    pointer: *mut c_void,
    release: Option<Release>,
}

// SAFETY: the header requires that the caller's functions can be called from any thread.
unsafe impl Send for Context {}
// SAFETY: it requires that of several threads at once, too.
unsafe impl Sync for Context {}

impl Drop for Context {
    fn drop(&mut self) {
        if let Some(release) = self.release {
            unsafe { release(self.pointer) }
        }
    }
}

/// `PageliftRead`.
#[repr(C)]
struct ReadRequest {
    offset: u64,
    bytes: u64,
    into: *mut u8,
}

/// `PageliftSource`.
#[repr(C)]
pub struct SourceTable {
    context: *mut c_void,
    size: u64,
    version: *const c_char,
    read: Option<Read>,
    release: Option<Release>,
}

#[derive(Debug)]
pub struct Source {
    context: Context,
    size: u64,
    version: Option<String>,
    read: Read,
}

impl Source {
    /// It takes over the table's context, also if it fails.
    pub unsafe fn new(table: &SourceTable) -> Result<Self> {
        Ok(Self {
            context: Context { pointer: table.context, release: table.release },
            size: table.size,
            version: unsafe { optional_text(table.version) }?.map(String::from),
            read: required("the source's read", table.read)?,
        })
    }
}

impl ByteSource for Source {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_ranges(&self, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>> {
        let mut buffers: Vec<_> =
            ranges.iter().map(|range| vec![0; (range.end - range.start) as usize]).collect();
        let request = |(range, buffer): (&Range<u64>, &mut Vec<u8>)| ReadRequest {
            offset: range.start,
            bytes: buffer.len() as u64,
            into: buffer.as_mut_ptr(),
        };
        let requests: Vec<_> = ranges.iter().zip(&mut buffers).map(request).collect();
        match unsafe { (self.read)(self.context.pointer, requests.as_ptr(), requests.len() as u64) }
        {
            0 => Ok(buffers.into_iter().map(Bytes::from).collect()),
            code => Err(io::Error::from_raw_os_error(code)),
        }
    }

    fn version(&self) -> Option<String> {
        self.version.clone()
    }
}

/// `PageliftAllocator`.
#[repr(C)]
pub struct AllocatorTable {
    context: *mut c_void,
    allocate: Option<Allocate>,
    deallocate: Option<Deallocate>,
    release: Option<Release>,
}

#[derive(Debug)]
pub struct Allocator {
    context: Context,
    allocate: Allocate,
    deallocate: Deallocate,
}

impl Allocator {
    /// It takes over the table's context, also if it fails.
    pub unsafe fn new(table: &AllocatorTable) -> Result<Self> {
        Ok(Self {
            context: Context { pointer: table.context, release: table.release },
            allocate: required("the allocator's allocate", table.allocate)?,
            deallocate: required("the allocator's deallocate", table.deallocate)?,
        })
    }
}

// SAFETY: the header asks of the caller's functions what the trait does.
unsafe impl DeviceAllocator for Allocator {
    fn allocate(&self, bytes: u64, stream: StreamHandle) -> Option<u64> {
        let memory = unsafe { (self.allocate)(self.context.pointer, bytes, stream.as_raw()) };
        (!memory.is_null()).then(|| memory.expose_provenance() as u64)
    }

    unsafe fn deallocate(&self, address: u64, bytes: u64, stream: StreamHandle) {
        let memory = std::ptr::with_exposed_provenance_mut(address as usize);
        unsafe { (self.deallocate)(self.context.pointer, memory, bytes, stream.as_raw()) }
    }
}
