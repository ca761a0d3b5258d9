//! The caller's allocator, stream and runtime; cancellation; and metrics.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use arrow::array::{ArrayRef, BinaryArray};
use arrow::compute::concat_batches;
use futures::executor::block_on;
use futures::{StreamExt, TryStreamExt};
use pagelift::{
    Cancellation, Codec, DeviceAllocator, DeviceBuffer, Engine, Error, Filter, StreamHandle,
};

use super::SAMPLE;
use crate::support::compress::compress;
use crate::support::files::{UnitRows, assert_batches, assert_reads, named, reference, write};
use crate::support::{builder, engine, engines, on_card};

#[derive(Debug, Default)]
struct Ledger {
    live: HashMap<u64, DeviceBuffer>,
    peak_bytes: u64,
    limit: Option<u64>,
    freed_on: Vec<StreamHandle>,
}

/// It takes its memory from another engine.
#[derive(Debug)]
pub struct CountingAllocator(Engine, Mutex<Ledger>);

impl CountingAllocator {
    pub fn new() -> Arc<Self> {
        Arc::new(Self(builder().build().unwrap(), Mutex::default()))
    }

    pub fn peak_bytes(&self) -> u64 {
        self.1.lock().unwrap().peak_bytes
    }
}

// SAFETY: each allocation is a buffer of its own, which is kept until its stream is done with it.
unsafe impl DeviceAllocator for CountingAllocator {
    fn allocate(&self, bytes: u64, _: StreamHandle) -> Option<u64> {
        let ledger = &mut *self.1.lock().unwrap();
        let total = ledger.live.values().map(DeviceBuffer::len).sum::<u64>() + bytes;
        let buffer = ledger
            .limit
            .is_none_or(|limit| total <= limit)
            .then(|| self.0.allocate(bytes).unwrap())?;
        ledger.peak_bytes = ledger.peak_bytes.max(total);
        Some(ledger.live.entry(buffer.span().address()).or_insert(buffer).span().address())
    }

    unsafe fn deallocate(&self, address: u64, bytes: u64, stream: StreamHandle) {
        let ledger = &mut *self.1.lock().unwrap();
        let buffer = ledger.live.remove(&address).unwrap();
        assert_eq!(buffer.len(), bytes);
        // SAFETY: the buffer is dropped at once.
        unsafe { buffer.use_on(stream) };
        ledger.freed_on.push(stream);
    }
}

#[test]
fn all_device_memory_comes_from_the_allocator_and_goes_back() {
    const BUDGET: u64 = 4 << 20;
    let (allocator, expected) = (CountingAllocator::new(), reference(SAMPLE.as_ref()));
    let engine = builder().scratch_budget(BUDGET).allocator(allocator.clone()).build().unwrap();
    let batches = engine.read([SAMPLE]).read_all().unwrap();
    assert_batches(&batches, &expected);
    let address = batches[0].columns()[0].buffers()[0].span().address();
    assert!(allocator.1.lock().unwrap().live.contains_key(&address));
    assert!(allocator.peak_bytes() >= BUDGET + batches[0].size_bytes());
    drop(batches);

    allocator.1.lock().unwrap().limit = Some(BUDGET + 100);
    for read in [engine.read([SAMPLE]), engine.read([SAMPLE]).filter(Filter::column("l_tax").ge(0))]
    {
        assert!(matches!(read.read_all(), Err(Error::OutOfMemory { .. })));
    }
    allocator.1.lock().unwrap().limit = None;
    assert_reads(engine.read([SAMPLE]), &expected);
    engine.trim().unwrap();
    assert!(allocator.1.lock().unwrap().live.is_empty());
}

#[test]
fn a_batch_may_be_dropped_while_the_callers_stream_uses_it() {
    let text = b"pagelift ".repeat(5000);
    let cell: ArrayRef =
        Arc::new(BinaryArray::from_iter_values([compress(Codec::Snappy, 0, &text)]));
    let file = write(&named([("compressed", cell)]), Default::default());
    let own = on_card().then(|| cudarc::driver::CudaContext::new(0).unwrap().new_stream().unwrap());
    let stream = StreamHandle::from_raw(
        own.as_ref()
            .map_or(std::ptr::without_provenance_mut(usize::MAX), |own| own.cu_stream().cast()),
    );
    let allocator = CountingAllocator::new();
    for engine in [engine(), builder().allocator(allocator.clone()).build().unwrap()] {
        // SAFETY: the stream outlives the batch.
        let batch = unsafe { engine.read([&file]).stream(stream) }.read_all().unwrap().remove(0);
        let output = engine.allocate(text.len() as u64).unwrap();
        let work = engine
            .decompression(Codec::Snappy, [(batch.columns()[0].buffers()[1].span(), output.span())])
            .unwrap();
        let scratch = engine.allocate(work.scratch_bytes()).unwrap();
        // SAFETY: the input is freed in the stream's order, and the rest outlives the wait.
        let pending = unsafe { work.launch(scratch.span(), stream) }.unwrap();
        drop(batch);
        assert_eq!(pending.wait().unwrap(), [Ok(text.len() as u64)]);
        assert_eq!(output.to_host().unwrap().as_slice(), text);
    }
    assert!(allocator.1.lock().unwrap().freed_on.contains(&stream));
}

#[test]
fn a_cancelled_read_ends_with_an_error() {
    for engine in engines() {
        let cancellation = Cancellation::new();
        let read = engine
            .read([SAMPLE; 50])
            .columns(["l_orderkey"])
            .unit_rows(1000)
            .cancellation(&cancellation);
        let mut readers = [read.clone(), read.clone().filter(Filter::column("l_tax").gt(0))]
            .map(|read| read.build().unwrap());
        readers.iter_mut().for_each(|reader| drop(reader.next().unwrap().unwrap()));
        std::thread::scope(|scope| drop(scope.spawn(|| cancellation.cancel())));
        for mut reader in readers {
            assert!(
                matches!(reader.next(), Some(Err(Error::Cancelled))) && reader.next().is_none()
            );
            assert!(reader.metrics().pages < 50);
        }
        assert!(matches!(read.build(), Err(Error::Cancelled)));
    }
}

#[test]
fn streams_give_the_batches_and_the_time_of_each_stage() {
    let expected = reference(SAMPLE.as_ref());
    for engine in engines() {
        let read = engine.read([SAMPLE]).unit_rows(2500).filter(Filter::column("l_tax").ge(0));
        let batches: Vec<_> =
            block_on(async { read.clone().build_stream().await?.try_collect().await }).unwrap();
        assert_batches(&batches, &expected);

        let mut stream = block_on(read.clone().build_host_stream()).unwrap();
        let batches: Vec<_> = block_on(stream.by_ref().try_collect()).unwrap();
        assert_eq!(
            concat_batches(stream.schema(), &batches).unwrap().columns(),
            expected.columns()
        );
        let metrics = stream.metrics();
        let mut times = vec![
            metrics.open_time,
            metrics.plan_time,
            metrics.decode_time,
            metrics.filter_time,
            metrics.download_time,
        ];
        times.extend(
            [metrics.stage_time, metrics.decompress_time]
                .iter()
                .filter(|_| metrics.host_pages == 0),
        );
        assert!(!times.contains(&Duration::ZERO), "{metrics:?}");

        // One that is dropped half-way does not hold up the next.
        drop(block_on(async { read.build_stream().await.unwrap().next().await }));
        assert!(matches!(block_on(engine.read(["missing"]).build_stream()), Err(Error::Io { .. })));
    }
}

#[test]
fn downloads_reuse_their_pinned_memory() {
    let engine = builder().build().unwrap();
    let (batch, cached) = (engine.read([SAMPLE]).read_all().unwrap().remove(0), || {
        engine.memory_usage().unwrap().cached_host_bytes
    });
    assert_eq!(engine.download(&batch).unwrap(), batch.to_host().unwrap());
    let (kept, again) = (cached(), engine.download(&batch).unwrap());
    assert!(kept >= batch.size_bytes() && cached() == 0);
    drop(again);
    assert_eq!(cached(), kept);
    engine.trim().unwrap();
    assert_eq!(cached(), 0);
}

#[test]
fn filtered_readers_share_a_tight_budget() {
    const BUDGET: u64 = 1 << 20;
    let engine = builder().threads(2).scratch_budget(BUDGET).build().unwrap();
    let read = || {
        engine
            .read([SAMPLE; 2])
            .columns(["l_comment", "l_tax"])
            .filter(Filter::column("l_linenumber").eq(7))
            .build()
            .unwrap()
    };
    let mut idle = read();
    let first = idle.next().unwrap().unwrap().num_rows();
    let count = |mut reader: pagelift::Reader| {
        let rows: usize = reader.by_ref().map(|batch| batch.unwrap().num_rows()).sum();
        assert!(reader.metrics().peak_scratch_bytes <= BUDGET);
        rows
    };
    let counts = std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(|| count(read()))).map(|thread| thread.join().unwrap())
    });
    assert_eq!(counts, [first + count(idle); 4]);
}
