//! Clients for the URLs that have no registered store, with the read's options and the settings of
//! the environment.

use std::collections::HashMap;
use std::ffi::OsString;
use std::str::FromStr;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, fmt, io};

use base64::prelude::{BASE64_STANDARD, Engine};
use object_store::client::{HttpClient, HttpConnector, ReqwestConnector};
use object_store::path::Path;
use object_store::{
    ClientOptions, GetOptions, HeaderMap, HeaderValue, ObjectStore, aws, azure, gcp, http,
};
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use sha2::{Digest, Sha256};

use super::object::{Object, sized};
use super::request::{block_on, without_secrets};
use crate::cancel::Cancellation;
use crate::io::Url;

const START_BYTES: u64 = 64 << 10;

/// A file of credentials can change while its name does not, so a client is made anew this often.
const MAX_AGE: Duration = Duration::from_secs(60);

/// The keys and values of `object_store`'s configuration. They print without their values.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Options(pub Vec<(String, String)>);

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|(key, _)| key)).finish()
    }
}

impl Options {
    fn configure<B, K: FromStr>(&self, builder: B, set: impl Fn(B, K, &str) -> B) -> io::Result<B> {
        self.0.iter().try_fold(builder, |builder, (name, value)| {
            let unknown =
                |_| io::Error::other(format!("this store has no storage option {name:?}"));
            Ok(set(builder, name.to_lowercase().parse().map_err(unknown)?, value))
        })
    }

    /// A builder's error may quote a value, also with escapes.
    fn refusal(&self, error: object_store::Error) -> io::Error {
        let mut text = without_secrets(error).to_string();
        for (name, value) in self.0.iter().filter(|(_, value)| !value.is_empty()) {
            for spelling in [value.clone(), value.escape_debug().to_string()] {
                text = text.replace(&spelling, &format!("<the value of {name}>"));
            }
        }
        io::Error::other(text)
    }
}

/// Keeps connections from read to read, while the environment stays as it was.
#[derive(Clone, Default)]
pub struct Clients(Arc<Mutex<Option<Kept>>>);

struct Kept {
    environment: Vec<(OsString, OsString)>,
    since: Instant,
    /// By root and options.
    stores: HashMap<(String, Options), Arc<dyn ObjectStore>>,
    /// By root, credentials and options.
    web: HashMap<(String, Option<String>, Options), Shared>,
}

impl fmt::Debug for Clients {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Clients").finish_non_exhaustive()
    }
}

/// One pool of connections for many stores.
#[derive(Debug, Clone)]
struct Shared(HttpClient);

impl HttpConnector for Shared {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(self.0.clone())
    }
}

impl Clients {
    fn with_current<T>(&self, find: impl FnOnce(&mut Kept) -> T) -> T {
        let (environment, mut kept) = (env::vars_os().collect(), self.0.lock());
        kept.take_if(|kept| kept.environment != environment || kept.since.elapsed() > MAX_AGE);
        find(kept.get_or_insert_with(|| Kept {
            environment,
            since: Instant::now(),
            stores: HashMap::new(),
            web: HashMap::new(),
        }))
    }

    /// The store at the URL's root.
    pub fn store(&self, url: &Url, options: &Options) -> io::Result<Arc<dyn ObjectStore>> {
        if url.is_web() {
            return self.web_store(url, "", options);
        }
        self.with_current(|kept| {
            let name = (url.root(), options.clone());
            let store =
                kept.stores.get(&name).cloned().map_or_else(|| connect(url, options), Ok)?;
            kept.stores.insert(name, store.clone());
            Ok(store)
        })
    }

    /// The object behind a web URL, which is sent exactly as it was written.
    pub fn web_object(
        &self,
        url: &Url,
        size: Option<u64>,
        options: &Options,
        cancellation: &Cancellation,
    ) -> io::Result<Object> {
        let store = self.web_store(url, &url.key, options)?;
        // Two queries may name two objects.
        let scope = url.query.as_ref().map(|query| format!("{:.16x} ", Sha256::digest(query)));
        if let Some(size) = size {
            return Ok(Object::new(
                store,
                sized(Path::default(), size),
                &scope.unwrap_or_default(),
            ));
        }
        // A URL that is signed for GET is not signed for HEAD. A small object needs no other request.
        let (client, options) = (
            store.clone(),
            GetOptions { range: Some((0..START_BYTES).into()), ..GetOptions::default() },
        );
        let probe = async move {
            let answer =
                client.get_opts(&Path::default(), options).await.map_err(without_secrets)?;
            let meta = answer.meta.clone();
            answer.bytes().await.map(|start| (meta, start)).map_err(without_secrets)
        };
        let (meta, start) = block_on(probe, cancellation)?;
        let whole = (start.len() as u64 == meta.size).then_some(start);
        Ok(Object::new(store, meta, &scope.unwrap_or_default()).holding(whole))
    }

    /// A store whose empty path is `key` at the URL's host, with the URL's query.
    fn web_store(
        &self,
        url: &Url,
        key: &str,
        options: &Options,
    ) -> io::Result<Arc<dyn ObjectStore>> {
        let client = self.with_current(|kept| {
            let name = (url.root(), url.credentials.clone(), options.clone());
            let client =
                kept.web.get(&name).cloned().map_or_else(|| web_client(url, options), Ok)?;
            kept.web.insert(name, client.clone());
            io::Result::Ok(client)
        })?;
        let query = url.query.as_ref().map(|query| format!("?{query}")).unwrap_or_default();
        let whole = format!("{}/{key}{query}", url.root());
        let store = http::HttpBuilder::new().with_url(whole).with_http_connector(client).build();
        Ok(Arc::new(store.map_err(|_| io::Error::other("this is not a valid URL"))?))
    }
}

fn web_client(url: &Url, options: &Options) -> io::Result<Shared> {
    let mut headers = HeaderMap::new();
    if let Some(credentials) = &url.credentials {
        let mut pair: Vec<u8> = percent_decode_str(credentials).collect();
        pair.extend((!credentials.contains(':')).then_some(b':'));
        let mut value = HeaderValue::try_from(format!("Basic {}", BASE64_STANDARD.encode(pair)))
            .map_err(io::Error::other)?;
        value.set_sensitive(true);
        headers.insert("authorization", value);
    }
    let client =
        ClientOptions::new().with_allow_http(url.scheme == "http").with_default_headers(headers);
    let client = options.configure(client, |own, key, value| own.with_config(key, value))?;
    ReqwestConnector::default().connect(&client).map(Shared).map_err(|error| options.refusal(error))
}

fn connect(url: &Url, options: &Options) -> io::Result<Arc<dyn ObjectStore>> {
    fn shared(store: impl ObjectStore) -> Arc<dyn ObjectStore> {
        Arc::new(store)
    }
    let root = url.root();
    let store = match &*url.scheme {
        "s3" | "s3a" => {
            // A token of the environment does not belong to keys that are given here.
            let has_keys =
                options.0.iter().any(|(name, _)| name.to_lowercase().ends_with("access_key_id"));
            let s3 = if has_keys { s3_without_token() } else { aws::AmazonS3Builder::from_env() };
            let s3 = s3.with_url(root);
            options
                .configure(s3, |own, key, value| own.with_config(key, value))?
                .build()
                .map(shared)
        }
        "gs" => {
            let google = gcp::GoogleCloudStorageBuilder::from_env().with_url(root);
            options
                .configure(google, |own, key, value| own.with_config(key, value))?
                .build()
                .map(shared)
        }
        "az" | "azure" | "abfs" | "abfss" => {
            let azure = azure::MicrosoftAzureBuilder::from_env().with_url(root);
            options
                .configure(azure, |own, key, value| own.with_config(key, value))?
                .build()
                .map(shared)
        }
        other => {
            let message =
                format!("unknown scheme {other:?}; expected s3, gs, az, https, http or file");
            return Err(io::Error::other(message));
        }
    };
    store.map_err(|error| options.refusal(error))
}

/// The settings of the environment, but for its session token.
fn s3_without_token() -> aws::AmazonS3Builder {
    let settings = env::vars_os().filter_map(|(name, value)| {
        let name = name.to_str().filter(|name| name.starts_with("AWS_"))?.to_lowercase();
        Some((name.parse().ok()?, value.into_string().ok()?))
    });
    let settings = settings.filter(|(key, _)| *key != aws::AmazonS3ConfigKey::Token);
    settings.fold(aws::AmazonS3Builder::new(), |s3, (key, value)| s3.with_config(key, value))
}
