//! Bytes, the caller's own I/O, object stores, and footers that are used again.

use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures::executor::block_on;
use pagelift::object_store::ObjectStoreExt;
use pagelift::object_store::memory::InMemory;
use pagelift::{ByteSource, Error, Filter, FooterCache, Input};
use parquet::file::properties::WriterProperties;

use super::SAMPLE;
use crate::support::files::{UnitRows, assert_reads, encode_ipc, reference, write};
use crate::support::{builder, engine, engines};

#[derive(Debug)]
struct Recorder {
    bytes: Bytes,
    calls: Mutex<Vec<Vec<Range<u64>>>>,
    /// What becomes of the answers, from the second call on.
    spoil: fn(Vec<Bytes>) -> io::Result<Vec<Bytes>>,
}

impl ByteSource for Recorder {
    fn size(&self) -> u64 {
        self.bytes.len() as u64
    }

    fn read_ranges(&self, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>> {
        let answers = ranges
            .iter()
            .map(|range| self.bytes.slice(range.start as usize..range.end as usize))
            .collect();
        let mut calls = self.calls.lock().unwrap();
        calls.push(ranges.to_vec());
        if calls.len() > 1 { (self.spoil)(answers) } else { Ok(answers) }
    }
}

fn recorder(
    bytes: impl Into<Bytes>,
    spoil: fn(Vec<Bytes>) -> io::Result<Vec<Bytes>>,
) -> Arc<Recorder> {
    Arc::new(Recorder { bytes: bytes.into(), calls: Mutex::default(), spoil })
}

#[test]
fn bytes_and_sources_equal_the_file() {
    let expected = reference(SAMPLE.as_ref());
    for bytes in
        [std::fs::read(SAMPLE).unwrap(), encode_ipc(std::slice::from_ref(&expected), None, false)]
    {
        for engine in engines() {
            assert_reads(engine.read([Input::bytes("in memory", bytes.clone())]), &expected);
            assert_reads(
                engine.read([Input::source("remote", recorder(bytes.clone(), Ok))]).unit_rows(4000),
                &expected,
            );
        }
    }
}

#[test]
fn a_row_group_takes_one_call_and_only_its_wanted_pages() {
    let table = reference(SAMPLE.as_ref());
    let properties = WriterProperties::builder()
        .set_dictionary_enabled(false)
        .set_data_page_row_count_limit(100)
        .set_write_batch_size(100);
    let bytes = std::fs::read(write(&table, properties)).unwrap();
    let calls = |change: &dyn Fn(pagelift::ReadBuilder) -> pagelift::ReadBuilder| {
        let source = recorder(bytes.clone(), Ok);
        let mut reader =
            change(engine().read([Input::source("remote", source.clone())])).build().unwrap();
        reader.by_ref().for_each(|batch| drop(batch.unwrap()));
        let calls = source.calls.lock().unwrap().clone();
        assert_eq!(
            reader.metrics().bytes_read,
            calls.iter().flatten().map(|range| range.end - range.start).sum::<u64>()
        );
        calls
    };
    let shape = |calls: Vec<Vec<_>>| calls.iter().map(Vec::len).collect::<Vec<_>>();
    assert_eq!(shape(calls(&|read| read.unit_rows(1000))), [1, 1]);
    assert_eq!(
        shape(calls(&|read| read.columns(["l_orderkey", "l_partkey", "l_comment"]))),
        [1, 2]
    );
    // The footer, the two indexes, the offset index again, and one page.
    let filtered =
        calls(&|read| read.columns(["l_orderkey"]).filter(Filter::column("l_orderkey").eq(1)));
    assert!(
        filtered.len() == 4 && filtered[3][0].end - filtered[3][0].start < 1000,
        "{filtered:?}"
    );
}

#[test]
fn short_and_failed_reads_are_errors() {
    type Spoil = fn(Vec<Bytes>) -> io::Result<Vec<Bytes>>;
    let cases: [(Spoil, &str); 3] = [
        (|answers| Ok(answers.iter().map(|bytes| bytes.slice(1..)).collect()), "the source gave"),
        (|_| Ok(Vec::new()), "the source gave 0 bytes"),
        (|_| Err(io::Error::other("the cable is cut")), "remote: the cable is cut"),
    ];
    for (spoil, cause) in cases {
        for engine in engines() {
            let error = engine
                .read([Input::source("remote", recorder(std::fs::read(SAMPLE).unwrap(), spoil))])
                .read_all()
                .unwrap_err();
            assert!(
                matches!(error, Error::Io { .. }) && error.to_string().contains(cause),
                "{error}"
            );
        }
    }
}

#[test]
fn urls_name_objects_folders_and_patterns() {
    let store = Arc::new(InMemory::new());
    for key in [
        "t/day=1/a b.parquet",
        "t/day=2/c.parquet",
        "t/_SUCCESS",
        "t/.tmp/d.parquet",
        "t2/e.parquet",
    ] {
        block_on(store.put(&key.into(), std::fs::read(SAMPLE).unwrap().into())).unwrap();
    }
    let engine = builder().object_store("mem://bucket/", store).build().unwrap();
    for (url, files, has_day) in [
        ("t", 2, true),
        ("t/", 2, true),
        ("t/*/c.parquet", 1, true),
        ("t/day=*", 2, true),
        ("t/day=1/a b.parquet", 1, false),
        ("**/e.*", 1, false),
        ("", 3, true),
    ] {
        let reader = engine.read([format!("mem://bucket/{url}")]).build().unwrap();
        assert_eq!(
            (reader.paths().count(), reader.schema().index_of("day").is_ok()),
            (files, has_day),
            "{url}"
        );
    }
    for (url, cause) in [
        ("mem://bucket/t3", "no object has this name"),
        ("mem://bucket/t/*.parquet", "no object"),
        ("ftp://elsewhere/t", "unknown scheme \"ftp\""),
    ] {
        let error = engine.read([url]).build().unwrap_err().to_string();
        assert!(error.starts_with(url) && error.contains(cause), "{error}");
    }
    let url = format!("file://{}", std::path::absolute(SAMPLE).unwrap().display())
        .replace("lineitem", "line%69tem");
    assert_eq!(engine.read([url]).build().unwrap().total_rows(), 6005);
}

#[test]
fn a_cached_footer_is_not_read_again_unless_its_file_changes() {
    let table = reference(SAMPLE.as_ref());
    let files = [(); 2].map(|()| write(&table, Default::default()));
    let read_bytes = |file, cache: &FooterCache| {
        engine().read([file]).footers(cache).build().unwrap().metrics().bytes_read
    };
    let cache = FooterCache::new(1 << 20);
    assert_eq!(
        [0, 1, 0, 1].map(|file| read_bytes(&files[file], &cache) > 0),
        [true, true, false, false]
    );
    assert_reads(
        engine().read([&files[0]]).columns(["l_partkey"]).footers(&cache),
        &table.project(&[1]).unwrap(),
    );
    std::fs::copy(write(&table.slice(0, 7), Default::default()), &files[0]).unwrap();
    assert_reads(engine().read([&files[0]]).footers(&cache), &table.slice(0, 7));

    // The smallest that holds one footer cannot hold two.
    let small = (10..20)
        .map(|bits| FooterCache::new(1 << bits))
        .find(|cache| read_bytes(&files[1], cache) > read_bytes(&files[1], cache))
        .unwrap();
    assert_eq!([0, 0, 1].map(|file| read_bytes(&files[file], &small) > 0), [true, false, true]);
}
