//! `PageliftScan`: the options of one read.

use std::ffi::{c_char, c_int, c_void};

use pagelift::arrow::array::ArrayRef;
use pagelift::arrow::datatypes::{Schema, TimeUnit};
use pagelift::arrow::ffi::FFI_ArrowSchema;
use pagelift::ffi::ArrowDeviceArrayStream;
use pagelift::{
    Cancellation, Checksums, Engine, FooterCache, Input, MatchColumns, ReadBuilder, Result,
    StreamHandle, StringLayout,
};

use crate::boundary::{array, case, change, free, give, names, path, required, text};
use crate::value::live;

#[derive(Clone)]
pub struct Scan {
    pub(crate) engine: Engine,
    pub(crate) read: ReadBuilder,
}

impl Scan {
    fn new(engine: Option<&Engine>, inputs: Vec<Input>) -> Result<Box<Self>> {
        let engine = required("engine", engine)?;
        Ok(Box::new(Self { engine: engine.clone(), read: engine.read(inputs) }))
    }
}

fn set(scan: Option<&mut Scan>, set: impl FnOnce(ReadBuilder) -> Result<ReadBuilder>) -> c_int {
    change(scan, |Scan { engine, read }| Ok(Scan { engine, read: set(read)? }))
}

pub(crate) fn checksums(value: c_int) -> Result<Checksums> {
    case("PageliftChecksums", value, &[Checksums::Off, Checksums::Standard, Checksums::All])
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pagelift_scan_new(
    engine: Option<&Engine>,
    paths: *const *const c_char,
    path_count: u64,
    out: *mut Box<Scan>,
) -> c_int {
    let new = || {
        let paths = unsafe { array("paths", paths, path_count) }?.iter();
        let inputs = paths.map(|&file| unsafe { path("a path", file) }.map(Input::file));
        Scan::new(engine, inputs.collect::<Result<_>>()?)
    };
    unsafe { give(out, new) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pagelift_scan_from_inputs(
    engine: Option<&Engine>,
    inputs: *const Option<&Input>,
    input_count: u64,
    out: *mut Box<Scan>,
) -> c_int {
    let new = || {
        let inputs = unsafe { array("inputs", inputs, input_count) }?.iter();
        let inputs = inputs.map(|input| required("an input", input.cloned()));
        Scan::new(engine, inputs.collect::<Result<_>>()?)
    };
    unsafe { give(out, new) }
}

#[unsafe(no_mangle)]
pub extern "C" fn pagelift_scan_free(scan: Option<Box<Scan>>) {
    free(scan);
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pagelift_scan_columns(
    scan: Option<&mut Scan>,
    columns: *const *const c_char,
    count: u64,
) -> c_int {
    set(scan, |read| Ok(read.columns(unsafe { names(columns, count) }?)))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pagelift_scan_filter(
    scan: Option<&mut Scan>,
    sql: *const c_char,
) -> c_int {
    set(scan, |read| Ok(read.filter(unsafe { text("sql", sql) }?.parse()?)))
}

#[unsafe(no_mangle)]
pub extern "C" fn pagelift_scan_pruning(scan: Option<&mut Scan>, is_on: c_int) -> c_int {
    set(scan, |read| Ok(read.pruning(is_on != 0)))
}

#[unsafe(no_mangle)]
pub extern "C" fn pagelift_scan_rows(scan: Option<&mut Scan>, offset: u64, limit: u64) -> c_int {
    set(scan, |read| Ok(read.offset(offset).limit(limit)))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pagelift_scan_row_index(
    scan: Option<&mut Scan>,
    name: *const c_char,
) -> c_int {
    set(scan, |read| Ok(read.row_index(unsafe { text("name", name) }?)))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pagelift_scan_file_name(
    scan: Option<&mut Scan>,
    name: *const c_char,
) -> c_int {
    set(scan, |read| Ok(read.file_name(unsafe { text("name", name) }?)))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pagelift_scan_read_schema(
    scan: Option<&mut Scan>,
    schema: Option<&FFI_ArrowSchema>,
    match_columns: c_int,
) -> c_int {
    let modes = [MatchColumns::Name, MatchColumns::CaseInsensitive, MatchColumns::FieldId];
    set(scan, |read| {
        let mode = case("PageliftMatchColumns", match_columns, &modes)?;
        Ok(read.read_schema(Schema::try_from(live(schema)?)?).match_columns(mode))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pagelift_scan_default_value(
    scan: Option<&mut Scan>,
    name: *const c_char,
    value: Option<&ArrayRef>,
) -> c_int {
    set(scan, |read| {
        Ok(read.default_value(unsafe { text("name", name) }?, required("value", value)?))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn pagelift_scan_strings(scan: Option<&mut Scan>, layout: c_int) -> c_int {
    let layouts = [StringLayout::Offsets, StringLayout::LargeOffsets, StringLayout::Views];
    set(scan, |read| Ok(read.strings(case("PageliftStrings", layout, &layouts)?)))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pagelift_scan_dictionaries(
    scan: Option<&mut Scan>,
    columns: *const *const c_char,
    count: u64,
) -> c_int {
    set(scan, |read| Ok(read.dictionaries(unsafe { names(columns, count) }?)))
}

#[unsafe(no_mangle)]
pub extern "C" fn pagelift_scan_large_lists(scan: Option<&mut Scan>, is_on: c_int) -> c_int {
    set(scan, |read| Ok(read.large_lists(is_on != 0)))
}

#[unsafe(no_mangle)]
pub extern "C" fn pagelift_scan_narrow_decimals(scan: Option<&mut Scan>, is_on: c_int) -> c_int {
    set(scan, |read| Ok(read.narrow_decimals(is_on != 0)))
}

#[unsafe(no_mangle)]
pub extern "C" fn pagelift_scan_int96_unit(scan: Option<&mut Scan>, unit: c_int) -> c_int {
    use TimeUnit::{Microsecond, Millisecond, Nanosecond, Second};
    let units = [Second, Millisecond, Microsecond, Nanosecond];
    set(scan, |read| Ok(read.int96_unit(case("PageliftTimeUnit", unit, &units)?)))
}

#[unsafe(no_mangle)]
pub extern "C" fn pagelift_scan_batch_rows(scan: Option<&mut Scan>, rows: u64) -> c_int {
    set(scan, |read| Ok(read.batch_rows(rows as usize)))
}

#[unsafe(no_mangle)]
pub extern "C" fn pagelift_scan_checksums(scan: Option<&mut Scan>, which: c_int) -> c_int {
    set(scan, |read| Ok(read.checksums(checksums(which)?)))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pagelift_scan_stream(
    scan: Option<&mut Scan>,
    stream: *mut c_void,
) -> c_int {
    set(scan, |read| Ok(unsafe { read.stream(StreamHandle::from_raw(stream)) }))
}

#[unsafe(no_mangle)]
pub extern "C" fn pagelift_scan_footer_cache(
    scan: Option<&mut Scan>,
    cache: Option<&FooterCache>,
) -> c_int {
    set(scan, |read| Ok(read.footers(required("cache", cache)?)))
}

#[unsafe(no_mangle)]
pub extern "C" fn pagelift_scan_cancellation(
    scan: Option<&mut Scan>,
    cancellation: Option<&Cancellation>,
) -> c_int {
    set(scan, |read| Ok(read.cancellation(required("cancellation", cancellation)?)))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pagelift_scan_open(
    scan: Option<&Scan>,
    out: *mut ArrowDeviceArrayStream,
) -> c_int {
    unsafe { give(out, || required("scan", scan)?.read.clone().build().map(Into::into)) }
}
