//! How many requests a read of remote files makes, how many at once, and for which bytes.

use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use arrow::array::{ArrayRef, BooleanArray, Int64Array, ListArray, RecordBatch, StructArray};
use arrow::compute::filter_record_batch;
use arrow::datatypes::Int64Type;
use bytes::Bytes;
use pagelift::{ByteSource, Error, Input};
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use crate::support::files::{assert_batches, assert_reads, encode_ipc, named, write};
use crate::support::server::{Answer, Server};
use crate::support::{builder, engine, engines};

fn numbers(rows: i64) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(0..rows))
}

fn encode(table: &RecordBatch, group_rows: usize) -> Vec<u8> {
    let properties = WriterProperties::builder()
        .set_dictionary_enabled(false)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_max_row_group_row_count(Some(group_rows))
        .set_data_page_row_count_limit(1000)
        .set_write_batch_size(1000);
    std::fs::read(write(table, properties)).unwrap()
}

#[test]
fn a_small_object_takes_one_get() {
    let table = named([("x", numbers(5000))]);
    for bytes in [encode(&table, 2000), encode_ipc(std::slice::from_ref(&table), None, false)] {
        for engine in engines() {
            let server = Server::start(bytes.clone(), |_| Answer::File("\"a\""));
            let read = engine.read([format!("http://{}/a", server.address)]);
            assert_reads(read.filter("x >= 0".parse().unwrap()), &table);
            let requests = server.requests.lock().unwrap();
            assert_eq!(
                requests.iter().filter(|request| request.line.starts_with("GET")).count(),
                1
            );
        }
    }
}

#[test]
fn a_hundred_objects_have_64_requests_in_flight_on_one_thread() {
    // No start, footer or page of an object is answered before 64 of its kind have been asked for.
    let arrived = Arc::new((Mutex::new([0; 3]), Condvar::new()));
    let server = Server::start(encode(&named([("x", numbers(10_000))]), 10_000), move |request| {
        let range = request.header("range").unwrap();
        let kind = usize::from(range.starts_with("bytes=4-"))
            + usize::from(!range.starts_with("bytes=0-"));
        let mut counts = arrived.0.lock().unwrap();
        counts[kind] += 1;
        arrived.1.notify_all();
        let waited = arrived
            .1
            .wait_timeout_while(counts, Duration::from_secs(20), |counts| counts[kind] < 64);
        if waited.unwrap().1.timed_out() {
            Answer::Other("403 Forbidden".into(), String::new())
        } else {
            Answer::File("\"a\"")
        }
    });
    let urls = (0..100).map(|number| format!("http://{}/{number}", server.address));
    let batches = builder().threads(1).build().unwrap().read(urls).read_all().unwrap();
    assert_eq!(batches.iter().map(|batch| batch.num_rows()).sum::<usize>(), 1_000_000);
    assert_eq!(server.requests.lock().unwrap().len(), 300);
}

/// Counts the bytes that it has given out, and those of them that are still held.
#[derive(Debug, Default)]
struct Counting {
    bytes: Vec<u8>,
    given: AtomicU64,
    longest: AtomicU64,
    held: Arc<AtomicU64>,
    most_held: AtomicU64,
}

struct Held(Vec<u8>, Arc<AtomicU64>);

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.1.fetch_sub(self.0.len() as u64, Ordering::Relaxed);
    }
}

impl ByteSource for Counting {
    fn size(&self) -> u64 {
        self.bytes.len() as u64
    }

    fn read_ranges(&self, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>> {
        let give = |&Range { start, end }: &Range<u64>| {
            self.given.fetch_add(end - start, Ordering::Relaxed);
            self.longest.fetch_max(end - start, Ordering::Relaxed);
            let held = self.held.fetch_add(end - start, Ordering::Relaxed) + end - start;
            self.most_held.fetch_max(held, Ordering::Relaxed);
            Bytes::from_owner(Held(
                self.bytes[start as usize..end as usize].into(),
                self.held.clone(),
            ))
        };
        Ok(ranges.iter().map(give).collect())
    }
}

fn counting(bytes: &[u8]) -> (Arc<Counting>, [Input; 1]) {
    let source = Arc::new(Counting { bytes: bytes.into(), ..Counting::default() });
    (source.clone(), [Input::source("remote", source)])
}

#[test]
fn only_the_pages_that_survive_a_filter_are_fetched() {
    const ROWS: i64 = 100_000;
    let passes: BooleanArray =
        (0..ROWS).map(|row| Some([5, 41_999, 42_000, 99_000].contains(&row))).collect();
    let lists = (0..ROWS).map(|row| Some(vec![Some(row); row as usize % 4]));
    let lists: ArrayRef = Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(lists));
    let pair = StructArray::try_from(vec![("a", numbers(ROWS)), ("b", lists.clone())]).unwrap();
    let table = named([
        ("passes", Arc::new(passes.clone()) as _),
        ("x", numbers(ROWS)),
        ("lists", lists),
        ("pair", Arc::new(pair) as _),
    ]);
    let bytes = encode(&table, usize::MAX);
    for engine in engines() {
        let (source, inputs) = counting(&bytes);
        assert_reads(
            engine.read(inputs).filter("passes".parse().unwrap()),
            &filter_record_batch(&table, &passes).unwrap(),
        );
        let given = source.given.load(Ordering::Relaxed);
        assert!(given < bytes.len() as u64 / 6, "{given} of {}", bytes.len());
    }
}

#[test]
fn a_small_read_takes_short_requests() {
    let table = named([("x", numbers(400_000))]);
    let (source, inputs) = counting(&encode(&table, usize::MAX));
    assert_batches(&engine().read(inputs).read_all().unwrap(), &table);
    assert_eq!(source.longest.load(Ordering::Relaxed), 1 << 20);
}

#[test]
fn fetched_bytes_stay_within_their_limit() {
    let table = named([("x", numbers(200_000))]);
    let (source, inputs) = counting(&encode(&table, 10_000));
    let read = builder().fetch_limit(250_000).scratch_budget(1 << 20).build().unwrap().read(inputs);
    assert_batches(&read.batch_rows(10_000).read_all().unwrap(), &table);
    assert!(
        (80_000..=250_000).contains(&source.most_held.load(Ordering::Relaxed)),
        "{:?}",
        source.most_held
    );
}

#[test]
fn a_budget_error_fetches_little_and_advises_well() {
    let table = named([("x", numbers(200_000))]);
    let bytes = encode(&table, 10_000);
    let (source, inputs) = counting(&bytes);
    let read = |budget| {
        builder()
            .scratch_budget(budget)
            .build()
            .unwrap()
            .read(inputs.clone())
            .batch_rows(10_000)
            .read_ahead(0)
    };
    let Err(Error::BudgetTooSmall { needed, .. }) = read(100).build().unwrap().next().unwrap()
    else {
        panic!("it has fitted")
    };
    assert!(source.given.load(Ordering::Relaxed) < bytes.len() as u64 / 8);
    assert_reads(read(needed), &table);
    assert_reads(engine().read(inputs), &table);
}
