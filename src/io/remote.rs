//! Storage in which each request is slow, so that reads are gathered into few.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use bytes::Bytes;
use parking_lot::Mutex;

use crate::cancel::Cancellation;

/// Ranges that are no further apart become one request.
pub const MAX_GAP_BYTES: u64 = 64 << 10;
/// A longer range becomes several requests, which can run side by side. A connection to a
/// store takes about three times as long for this as for its first byte.
pub const MAX_REQUEST_BYTES: u64 = 4 << 20;
/// A shorter request is mostly the wait for its first byte.
const MIN_REQUEST_BYTES: u64 = 1 << 20;
/// A request has at most this fraction of the bytes from the start of its read up to it,
const START_DIVISOR: u64 = 32;
/// and this of those from it to the end.
const END_DIVISOR: u64 = 64;

/// The size of the requests for some bytes of a read, which count in both `from_start` and `to_end`.
///
/// Nothing is decoded before the first requests are answered, and connections idle beside the last
/// ones. So those are short, and quick.
pub fn request_bytes(from_start: u64, to_end: u64) -> u64 {
    let bytes = (from_start / START_DIVISOR).min(to_end / END_DIVISOR);
    bytes.clamp(MIN_REQUEST_BYTES, MAX_REQUEST_BYTES)
}

/// One file in the caller's own storage, for [`Input::source`](crate::Input::source).
///
/// It is called from several of the engine's threads at once, and may block.
pub trait ByteSource: Debug + Send + Sync {
    /// The length of the file in bytes.
    fn size(&self) -> u64;

    /// The bytes of each range, in order. The ranges ascend, lie inside the file, and have at most
    /// 8 MiB each; near ones have been joined. They should be fetched concurrently.
    fn read_ranges(&self, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>>;

    /// What the engine calls. A source that can give up its requests does so, with any error, once
    /// the read is cancelled.
    fn read_ranges_until(
        &self,
        ranges: &[Range<u64>],
        _cancellation: &Cancellation,
    ) -> io::Result<Vec<Bytes>> {
        self.read_ranges(ranges)
    }

    /// Anything that changes when the contents do. Without it, the footer is never cached.
    fn version(&self) -> Option<String> {
        None
    }
}

#[derive(Debug)]
struct Piece {
    range: Range<u64>,
    bytes: Bytes,
}

/// Keeps fetched bytes in host memory.
#[derive(Debug, Default)]
pub struct Fetched(Vec<Arc<Piece>>);

#[derive(Debug)]
pub struct Remote {
    pub source: Arc<dyn ByteSource>,
    /// By where they start and end.
    pieces: Mutex<BTreeMap<(u64, u64), Weak<Piece>>>,
    bytes_fetched: AtomicU64,
    cancellation: Cancellation,
}

impl Remote {
    pub fn new(source: Arc<dyn ByteSource>, cancellation: Cancellation) -> Self {
        Self { source, pieces: Mutex::default(), bytes_fetched: 0.into(), cancellation }
    }

    pub fn bytes_fetched(&self) -> u64 {
        self.bytes_fetched.load(Ordering::Relaxed)
    }

    /// The pieces, in order, that hold the front of `range`, which is cut down to the rest.
    fn find(&self, range: &mut Range<u64>) -> Vec<Arc<Piece>> {
        let (pieces, mut found) = (self.pieces.lock(), Vec::new());
        while !range.is_empty()
            && let Some(piece) = pieces
                .range((range.start.saturating_sub(MAX_REQUEST_BYTES), 0)..=(range.start, u64::MAX))
                .rev()
                .find_map(|((_, end), piece)| (*end > range.start).then(|| piece.upgrade())?)
        {
            range.start = piece.range.end.min(range.end);
            found.push(piece);
        }
        found
    }

    fn fetch(&self, ranges: Vec<Range<u64>>, request_bytes: u64) -> io::Result<Vec<Arc<Piece>>> {
        let requests = plan_requests(ranges, request_bytes);
        if requests.is_empty() {
            return Ok(Vec::new());
        }
        let answers = self.source.read_ranges_until(&requests, &self.cancellation)?;
        let asked: Vec<_> = requests.iter().map(|range| range.end - range.start).collect();
        let given: Vec<_> = answers.iter().map(|bytes| bytes.len() as u64).collect();
        if asked != given {
            let [asked, given] = [asked, given].map(|sizes| sizes.iter().sum::<u64>());
            let message = format!("the source gave {given} bytes for ranges of {asked}");
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, message));
        }
        self.bytes_fetched.fetch_add(asked.iter().sum(), Ordering::Relaxed);
        Ok(requests
            .into_iter()
            .zip(answers)
            .map(|(range, bytes)| Arc::new(Piece { range, bytes }))
            .collect())
    }

    /// `request_bytes` is above zero, and at most [`MAX_REQUEST_BYTES`].
    pub fn hold(&self, mut ranges: Vec<Range<u64>>, request_bytes: u64) -> io::Result<Fetched> {
        let mut hold = Fetched(ranges.iter_mut().flat_map(|range| self.find(range)).collect());
        let fetched = self.fetch(ranges, request_bytes)?;
        let mut pieces = self.pieces.lock();
        pieces.retain(|_, piece| piece.strong_count() > 0);
        pieces.extend(
            fetched
                .iter()
                .map(|piece| ((piece.range.start, piece.range.end), Arc::downgrade(piece))),
        );
        hold.0.extend(fetched);
        Ok(hold)
    }

    /// What is not held is fetched.
    pub fn read_at(&self, mut offset: u64, mut into: &mut [u8]) -> io::Result<()> {
        let mut rest = offset..offset + into.len() as u64;
        for piece in
            self.find(&mut rest).into_iter().chain(self.fetch(vec![rest], MAX_REQUEST_BYTES)?)
        {
            let bytes = &piece.bytes[(offset - piece.range.start) as usize..];
            let (part, later) = into.split_at_mut(bytes.len().min(into.len()));
            part.copy_from_slice(&bytes[..part.len()]);
            (offset, into) = (offset + part.len() as u64, later);
        }
        Ok(())
    }
}

/// Ascending ranges that cover these, and the small gaps between them.
pub fn join_near(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.retain(|range| !range.is_empty());
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let is_near = next.start <= last.end + MAX_GAP_BYTES;
        last.end = if is_near { last.end.max(next.end) } else { last.end };
        is_near
    });
    ranges
}

fn plan_requests(ranges: Vec<Range<u64>>, request_bytes: u64) -> Vec<Range<u64>> {
    let cut = |range: Range<u64>| {
        let starts = range.clone().step_by(request_bytes as usize);
        starts.map(move |start| start..range.end.min(start + request_bytes))
    };
    join_near(ranges).into_iter().flat_map(cut).collect()
}
