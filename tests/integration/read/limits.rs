//! Past a limit, a small file is refused before it takes memory or time.

use std::os::unix::fs::FileExt;
use std::path::Path;

use pagelift::{Error, Fault};
use parquet::basic::{Compression, Encoding};

use crate::support::compress::varint;
use crate::support::craft::{self, Page, prefixed, run, zigzag};
use crate::support::files::save;
use crate::support::{cpu_engine, engine};

#[track_caller]
fn assert_refused(file: &Path, is_expected: impl Fn(&Error) -> bool) {
    for engine in [engine(), cpu_engine()] {
        let error = engine.read([file]).read_all().unwrap_err();
        assert!(is_expected(&error), "{error}");
    }
}

fn over_limit(what: &'static str) -> impl Fn(&Error) -> bool {
    move |error| matches!(error, Error::OverLimit { excess, .. } if excess.contains(what))
}

/// A footer of nothing but schema elements, each with a name and this many children.
fn with_schema(name: &[u8], children: impl ExactSizeIterator<Item = i64>) -> tempfile::TempPath {
    let mut footer = [&[0x29, 0xfc][..], &varint(children.len() as u64)].concat();
    for (index, count) in children.enumerate() {
        let name = if index == 1 { name } else { b"a" };
        footer.extend(
            [&[0x48][..], &varint(name.len() as u64), name, &[0x15], &zigzag(count), &[0]].concat(),
        );
    }
    footer.push(0);
    save(&[b"PAR1", &footer[..], &(footer.len() as u32).to_le_bytes(), b"PAR1"].concat())
}

#[test]
fn schemas_that_are_too_deep_wide_or_wordy() {
    assert_refused(
        &with_schema(b"a", (0..100_000).map(|depth| i64::from(depth < 99_999))),
        over_limit("nested"),
    );
    assert_refused(
        &with_schema(b"a", (0..300_001).map(|index| if index == 0 { 300_000 } else { 0 })),
        over_limit("columns"),
    );
    assert_refused(
        &with_schema(&[b'a'; 1 << 20], (0..1002).map(|index| [1, 1000, 0][index.min(2)])),
        over_limit("names"),
    );
    assert_refused(&with_schema(b"a", [i32::MAX.into(), 0].into_iter()), |error| {
        matches!(error, Error::InvalidFile { .. })
    });
}

#[test]
fn a_footer_that_is_too_long() {
    // The file has a hole, and takes no room.
    let (path, bytes) = (save(b"PAR1"), 600u32 << 20);
    let file = std::fs::File::options().write(true).open(&path).unwrap();
    file.write_all_at(&[&bytes.to_le_bytes()[..], b"PAR1"].concat(), u64::from(bytes) + 4).unwrap();
    assert_refused(&path, over_limit("footer"));
}

#[test]
fn a_row_of_billions_of_nulls() {
    let entries = i32::MAX as u64;
    let levels =
        [prefixed(&[run(1, 0), run(entries - 1, 1)].concat()), prefixed(&run(entries, 1))].concat();
    let page = Page::v1(entries as usize, Encoding::PLAIN, &levels).starting_rows(1);
    let file =
        craft::file("repeated group x { optional int64 y; }", Compression::UNCOMPRESSED, &[page]);
    assert_refused(&file, over_limit("a row"));
}

#[test]
fn pages_that_declare_more_than_they_can_hold() {
    let is = |expected| move |error: &Error| matches!(error, Error::Damaged { fault, .. } if *fault == expected);
    let inflated = Page::v1(1, Encoding::PLAIN, &[0; 1 << 20]).stored_as(vec![0; 20]);
    assert_refused(
        &craft::file("required int32 x", Compression::SNAPPY, &[inflated]),
        is(Fault::SizeMismatch),
    );
    let pages =
        [Page::dictionary(i32::MAX as usize, &[0; 8]), Page::v1(1, Encoding::RLE_DICTIONARY, &[0])];
    assert_refused(
        &craft::file("required int64 x", Compression::UNCOMPRESSED, &pages),
        is(Fault::MissingValues),
    );
}
