//! Objects of the `object_store` crate.

use std::collections::HashMap;
use std::io;
use std::ops::Range;
use std::sync::{Arc, LazyLock, mpsc};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt};
use parking_lot::Mutex;
use tokio::runtime::Runtime;

use super::ByteSource;

/// For each call; several batches make theirs at once.
const CONCURRENT_REQUESTS: usize = 16;

/// Waits for a request. It runs on a runtime of its own, so the caller's may be busy or absent.
fn block_on<T: Send + 'static>(
    request: impl Future<Output = io::Result<T>> + Send + 'static,
) -> io::Result<T> {
    static RUNTIME: LazyLock<io::Result<Runtime>> = LazyLock::new(Runtime::new);
    let (reply, result) = mpsc::channel();
    RUNTIME.as_ref().map_err(io::Error::other)?.spawn(async move { reply.send(request.await) });
    result.recv().map_err(|_| io::Error::other("the object store's client panicked"))?
}

/// An object, in the version that `meta` describes.
#[derive(Debug, Clone)]
pub struct Object {
    pub store: Arc<dyn ObjectStore>,
    pub meta: ObjectMeta,
}

impl Object {
    async fn get(self, range: Range<u64>) -> io::Result<Bytes> {
        let ObjectMeta { location, size, e_tag, last_modified, .. } = &self.meta;
        // Not every server honours `If-Match`, so the answer's own tag is compared instead.
        let options = GetOptions { range: Some(range.into()), ..GetOptions::default() };
        let answer = self.store.get_opts(location, options).await?;
        // Some stores quote a tag in an answer, but not in a listing.
        let is_same = match (e_tag, &answer.meta.e_tag) {
            (Some(ours), Some(theirs)) => ours.trim_matches('"') == theirs.trim_matches('"'),
            _ => last_modified.timestamp() == answer.meta.last_modified.timestamp(),
        };
        if !is_same || answer.meta.size != *size {
            return Err(io::Error::other("the object changed while it was being read"));
        }
        Ok(answer.bytes().await?)
    }
}

impl ByteSource for Object {
    fn size(&self) -> u64 {
        self.meta.size
    }

    fn read_ranges(&self, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>> {
        let requests: Vec<_> = ranges.iter().map(|range| self.clone().get(range.clone())).collect();
        block_on(stream::iter(requests).buffered(CONCURRENT_REQUESTS).try_collect())
    }

    fn version(&self) -> Option<String> {
        Some(format!("{} {} {:?}", self.store, self.meta.last_modified, self.meta.e_tag))
    }
}

/// Stores by the root of their URLs, such as `s3://bucket`.
#[derive(Debug, Default)]
pub struct Stores(Mutex<HashMap<String, Arc<dyn ObjectStore>>>);

impl Clone for Stores {
    fn clone(&self) -> Self {
        Self(self.0.lock().clone().into())
    }
}

impl Stores {
    pub fn insert(&self, root: &str, store: Arc<dyn ObjectStore>) {
        self.0.lock().insert(root.trim_end_matches('/').to_lowercase(), store);
    }

    /// The object of this key, or else all that are below it, each with its own key.
    pub fn find(&self, root: &str, key: &str) -> io::Result<Vec<(String, Arc<dyn ByteSource>)>> {
        let known = self.0.lock().get(&root.to_lowercase()).cloned();
        let store = known.map_or_else(|| connect(root), Ok)?;
        self.insert(root, store.clone());
        let is_web = root.to_lowercase().starts_with("http");
        let path = if is_web { Path::from_url_path(key) } else { Path::parse(key) }
            .map_err(io::Error::other)?;
        let (is_folder, client) = (key.is_empty() || key.ends_with('/'), store.clone());
        let found: Vec<ObjectMeta> = block_on(async move {
            if !is_folder {
                match client.head(&path).await {
                    Err(object_store::Error::NotFound { .. }) if !is_web => {}
                    object => return Ok(vec![object?]),
                }
            }
            let listed: Vec<ObjectMeta> = client.list(Some(&path)).try_collect().await?;
            // Empty objects stand for folders.
            Ok(listed.into_iter().filter(|meta| meta.size > 0).collect())
        })?;
        let source = |meta: ObjectMeta| {
            (meta.location.to_string(), Arc::new(Object { store: store.clone(), meta }) as _)
        };
        Ok(found.into_iter().map(source).collect())
    }
}

/// A client with the settings of the environment.
#[cfg(feature = "cloud")]
fn connect(root: &str) -> io::Result<Arc<dyn ObjectStore>> {
    use object_store::{ClientOptions, aws, azure, gcp, http};
    let root = root.to_lowercase();
    Ok(match root.split(':').next().unwrap_or_default() {
        "s3" | "s3a" => Arc::new(aws::AmazonS3Builder::from_env().with_url(&root).build()?),
        "gs" => Arc::new(gcp::GoogleCloudStorageBuilder::from_env().with_url(&root).build()?),
        "az" | "azure" | "abfs" | "abfss" => {
            Arc::new(azure::MicrosoftAzureBuilder::from_env().with_url(&root).build()?)
        }
        scheme @ ("http" | "https") => {
            let options = ClientOptions::new().with_allow_http(scheme == "http");
            Arc::new(http::HttpBuilder::new().with_url(&root).with_client_options(options).build()?)
        }
        other => {
            let message =
                format!("unknown scheme {other:?}; expected s3, gs, az, https, http or file");
            return Err(io::Error::other(message));
        }
    })
}

#[cfg(not(feature = "cloud"))]
fn connect(root: &str) -> io::Result<Arc<dyn ObjectStore>> {
    Err(io::Error::other(format!(
        "no store is registered for {root}, and pagelift was built without `--features cloud`"
    )))
}
