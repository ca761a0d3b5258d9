//! The objects that a URL names, in the stores of the `object_store` crate.

#[cfg(feature = "cloud")]
mod clients;
mod object;
mod request;
mod upload;

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use futures::TryStreamExt;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};

pub use self::object::Object;
use self::object::sized;
use self::request::{block_on, without_secrets};
use self::upload::Upload;
use super::{FileSystem, Listed, Target, Url};
use crate::cancel::Cancellation;

#[derive(Debug, Clone, Default)]
pub struct Stores {
    /// The caller's own, by the root of their URLs, such as `s3://bucket`.
    registered: HashMap<String, Arc<dyn ObjectStore>>,
    #[cfg(feature = "cloud")]
    clients: clients::Clients,
    /// For the clients of one read.
    #[cfg(feature = "cloud")]
    pub options: clients::Options,
}

/// The store that a URL is in.
#[derive(Debug)]
struct Store {
    stores: Stores,
    url: Url,
}

impl Stores {
    pub fn insert(&mut self, root: &str, store: Arc<dyn ObjectStore>) {
        let root = Url::parse(root.as_ref()).map_or_else(|| root.to_owned(), |url| url.root());
        self.registered.insert(root, store);
    }

    fn store(&self, url: &Url) -> io::Result<Arc<dyn ObjectStore>> {
        if url.has_secret() && !url.is_web() {
            return Err(io::Error::other(
                "only http and https URLs take a password or a query; give this store's keys in \
                 its variables of the environment, such as AWS_SECRET_ACCESS_KEY, or with \
                 `ReadBuilder::storage_options`",
            ));
        }
        match self.registered.get(&url.root()) {
            Some(store) => Ok(store.clone()),
            #[cfg(feature = "cloud")]
            None => self.clients.store(url, &self.options),
            #[cfg(not(feature = "cloud"))]
            None => Err(io::Error::other(format!(
                "no store is registered for {}, and pagelift was built without `--features cloud`",
                url.root()
            ))),
        }
    }

    /// The URL's own object, or with a `member` that of this path below it.
    pub fn create(
        &self,
        url: &Url,
        member: &str,
        cancellation: &Cancellation,
    ) -> io::Result<Box<dyn Target>> {
        if url.query.is_some() {
            return Err(io::Error::other(
                "a signed URL cannot be written to; name the object in its store",
            ));
        }
        let (store, own) = (self.store(url)?, location(url, url.key.trim_matches('/'))?);
        if member.is_empty() && is_folder(url, &store, &own, cancellation) {
            return Err(io::Error::other(
                "it is a folder; name a file, or add files to it: end the URL with a slash in \
                 Python, or use `Output::folder` in Rust",
            ));
        }
        let below = Path::parse(member).map_err(io::Error::other)?;
        let path = own.parts().chain(below.parts()).collect();
        Ok(Box::new(Upload::new(store, path, cancellation.clone())))
    }

    pub fn at(&self, url: &Url) -> io::Result<Arc<dyn FileSystem>> {
        Ok(Arc::new(Store { stores: self.clone(), url: url.clone() }))
    }
}

impl Store {
    fn find(&self, key: &str) -> io::Result<(Arc<dyn ObjectStore>, Path)> {
        Ok((self.stores.store(&self.url)?, location(&self.url, key)?))
    }
}

impl FileSystem for Store {
    fn file(
        &self,
        key: &str,
        size: Option<u64>,
        cancellation: &Cancellation,
    ) -> io::Result<Option<Listed>> {
        let Self { url, .. } = self;
        if key.is_empty() && url.query.is_none() || key.ends_with('/') {
            return Ok(None);
        }
        #[cfg(feature = "cloud")]
        if url.is_web()
            && (url.query.is_some() || !self.stores.registered.contains_key(&url.root()))
        {
            let object =
                self.stores.clients.web_object(url, size, &self.stores.options, cancellation)?;
            return Ok(Some(Listed { key: key.into(), source: Arc::new(object) }));
        }
        let ((store, path), is_web) = (self.find(key)?, url.is_web());
        if let Some(size) = size {
            return Ok(Some(listed(&store, sized(path, size))));
        }
        let client = store.clone();
        let head = async move {
            match client.head(&path).await {
                Err(object_store::Error::NotFound { .. }) if !is_web => Ok(None),
                found => found.map(Some).map_err(without_secrets),
            }
        };
        Ok(block_on(head, cancellation)?.map(|meta| listed(&store, meta)))
    }

    fn list(&self, folder: &str, cancellation: &Cancellation) -> io::Result<Vec<Listed>> {
        let (store, path) = self.find(folder)?;
        let listing = store.list(Some(&path)).map_err(without_secrets).try_collect::<Vec<_>>();
        Ok(block_on(listing, cancellation)?.into_iter().map(|meta| listed(&store, meta)).collect())
    }

    fn list_level(
        &self,
        folder: &str,
        cancellation: &Cancellation,
    ) -> io::Result<(Vec<Listed>, Vec<String>)> {
        let (store, path) = self.find(folder)?;
        let client = store.clone();
        let listing =
            async move { client.list_with_delimiter(Some(&path)).await.map_err(without_secrets) };
        let level = block_on(listing, cancellation)?;
        let objects = level.objects.into_iter().map(|meta| listed(&store, meta)).collect();
        Ok((objects, level.common_prefixes.iter().map(Path::to_string).collect()))
    }
}

/// An object with a folder's name would hide the folder from readers. A name with an extension is
/// taken for a file's, which saves a request; so is any name where the keys allow no listing.
fn is_folder(url: &Url, store: &dyn ObjectStore, path: &Path, cancellation: &Cancellation) -> bool {
    let has_objects = || {
        let mut listing = store.list(Some(path)).map_err(without_secrets);
        matches!(block_on(async move { listing.try_next().await }, cancellation), Ok(Some(_)))
    };
    url.key.is_empty() || url.key.ends_with('/') || (path.extension().is_none() && has_objects())
}

/// Only the keys in web URLs are escaped.
fn location(url: &Url, key: &str) -> io::Result<Path> {
    if url.is_web() { Path::from_url_path(key) } else { Path::parse(key) }.map_err(io::Error::other)
}

fn listed(store: &Arc<dyn ObjectStore>, meta: ObjectMeta) -> Listed {
    // The URL already says which store it is.
    Listed {
        key: meta.location.to_string(),
        source: Arc::new(Object::new(store.clone(), meta, "")),
    }
}
