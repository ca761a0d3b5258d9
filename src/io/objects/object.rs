//! One version of one object.

use std::io;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStore};
use tokio::sync::Semaphore;

use super::request::{block_on, on_own_task, without_secrets};
use crate::cancel::Cancellation;
use crate::io::ByteSource;

/// Those of the whole process. Each takes a socket, of which it may only have about a thousand.
const CONCURRENT_REQUESTS: usize = 256;
static REQUESTS: Semaphore = Semaphore::const_new(CONCURRENT_REQUESTS);

#[derive(Clone)]
pub struct Object(Arc<Inner>, Option<Bytes>);

struct Inner {
    store: Arc<dyn ObjectStore>,
    meta: ObjectMeta,
    /// What tells it from an object of the same name elsewhere.
    scope: String,
    /// What the first answer said of it, for what `meta` leaves unknown.
    first_answer: OnceLock<ObjectMeta>,
}

/// A store's `Debug` may show its URL or its keys.
impl std::fmt::Debug for Object {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Object").field("meta", &self.0.meta).finish_non_exhaustive()
    }
}

/// Servers quote one tag, or call it weak, in some answers and not in others.
fn tag(meta: &ObjectMeta) -> Option<&str> {
    Some(meta.e_tag.as_deref()?.trim_start_matches("W/").trim_matches('"'))
}

/// In seconds, which is all that an answer has. The start of 1970 stands for no time.
fn time(meta: &ObjectMeta) -> Option<i64> {
    Some(meta.last_modified.timestamp()).filter(|&seconds| seconds != 0)
}

/// Describes an object of which only the size is known.
pub fn sized(location: Path, size: u64) -> ObjectMeta {
    ObjectMeta { location, size, last_modified: Default::default(), e_tag: None, version: None }
}

fn may_be_same(ours: &ObjectMeta, theirs: &ObjectMeta) -> bool {
    ours.size == theirs.size
        && match tag(ours).zip(tag(theirs)) {
            Some((ours, theirs)) => ours == theirs,
            None => time(ours).zip(time(theirs)).is_none_or(|(ours, theirs)| ours == theirs),
        }
}

impl Object {
    pub fn new(store: Arc<dyn ObjectStore>, meta: ObjectMeta, scope: &str) -> Self {
        Self(
            Arc::new(Inner { store, meta, scope: scope.into(), first_answer: OnceLock::new() }),
            None,
        )
    }

    /// With all of its bytes, if they have been fetched already.
    #[cfg(feature = "cloud")]
    pub fn holding(self, whole: Option<Bytes>) -> Self {
        Self(self.0, whole)
    }

    async fn get(self, range: Range<u64>) -> io::Result<Bytes> {
        let Inner { store, meta, first_answer, .. } = &*self.0;
        let _permit = REQUESTS.acquire().await;
        // Not every server honours `If-Match`, so the answer's own tag is compared instead.
        let options = GetOptions { range: Some(range.into()), ..GetOptions::default() };
        let answer = store.get_opts(&meta.location, options).await.map_err(without_secrets)?;
        let known = [meta, first_answer.get_or_init(|| answer.meta.clone())];
        if !known.iter().all(|known| may_be_same(known, &answer.meta)) {
            return Err(io::Error::other("the object changed while it was being read"));
        }
        answer.bytes().await.map_err(without_secrets)
    }
}

impl ByteSource for Object {
    fn size(&self) -> u64 {
        self.0.meta.size
    }

    fn read_ranges(&self, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>> {
        self.read_ranges_until(ranges, &Cancellation::new())
    }

    fn read_ranges_until(
        &self,
        ranges: &[Range<u64>],
        cancellation: &Cancellation,
    ) -> io::Result<Vec<Bytes>> {
        if let Some(whole) = &self.1 {
            return Ok(ranges
                .iter()
                .map(|range| whole.slice(range.start as usize..range.end as usize))
                .collect());
        }
        let requests: Vec<_> =
            ranges.iter().map(|range| on_own_task(self.clone().get(range.clone()))).collect();
        block_on(stream::iter(requests).buffered(CONCURRENT_REQUESTS).try_collect(), cancellation)
    }

    fn version(&self) -> Option<String> {
        let Inner { meta, scope, first_answer, .. } = &*self.0;
        let state_of =
            |meta| tag(meta).map(str::to_owned).or_else(|| Some(time(meta)?.to_string()));
        let state = state_of(meta).or_else(|| state_of(first_answer.get()?))?;
        Some(format!("{scope}{state}"))
    }
}
