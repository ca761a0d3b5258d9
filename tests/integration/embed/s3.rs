//! Reads from MinIO, which the test starts on loopback.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use arrow::compute::concat_batches;
use pagelift::object_store::aws::{AmazonS3, AmazonS3Builder};
use pagelift::object_store::{ObjectStoreExt, RetryConfig};
use pagelift::{Error, Filter};
use tempfile::TempDir;

use super::SAMPLE;
use crate::support::files::{assert_reads, reference, write};
use crate::support::{builder, device};

const KEY: &str = "pagelift";
const SECRET: &str = "only for this test";

struct Server {
    process: Child,
    address: String,
    _folder: TempDir,
}

impl Server {
    fn start() -> Self {
        let (folder, address) = (
            tempfile::tempdir().unwrap(),
            TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string(),
        );
        std::fs::create_dir_all(folder.path().join("data/bucket")).unwrap();
        let process = Command::new("minio")
            .args(["server", "--quiet", "--address", &address, "--certs-dir", "certs", "data"])
            .current_dir(folder.path())
            .envs([
                ("MINIO_ROOT_USER", KEY),
                ("MINIO_ROOT_PASSWORD", SECRET),
                ("MINIO_BROWSER", "off"),
                ("MINIO_UPDATE", "off"),
            ])
            .stdout(Stdio::null())
            .spawn()
            .expect("minio is on the PATH");
        let server = Self { process, address, _folder: folder };
        let is_up = |_| {
            TcpStream::connect(&server.address)
                .inspect_err(|_| std::thread::sleep(Duration::from_millis(100)))
                .is_ok()
        };
        assert!((0..600).any(is_up), "minio has not started");
        server
    }

    fn client(&self, secret: &str) -> AmazonS3Builder {
        let builder = AmazonS3Builder::new()
            .with_endpoint(format!("http://{}", self.address))
            .with_allow_http(true);
        builder.with_bucket_name("bucket").with_access_key_id(KEY).with_secret_access_key(secret)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }
}

fn put(store: &AmazonS3, key: &str, bytes: Vec<u8>) {
    static RUNTIME: std::sync::LazyLock<tokio::runtime::Runtime> =
        std::sync::LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());
    RUNTIME.block_on(store.put(&key.into(), bytes.into())).unwrap();
}

#[test]
#[ignore = "it needs minio; CI runs it"]
fn a_bucket_is_read_and_its_failures_are_errors() {
    let (server, table, bytes) =
        (Server::start(), reference(SAMPLE.as_ref()), std::fs::read(SAMPLE).unwrap());
    let store = server.client(SECRET).build().unwrap();
    for key in ["t/day=1/a b.parquet", "t/day=2/c.parquet"] {
        put(&store, key, bytes.clone());
    }
    put(&store, "t/_SUCCESS", Vec::new());
    let engine_for = |secret| {
        let client = server
            .client(secret)
            .with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() });
        builder().object_store("s3://bucket", Arc::new(client.build().unwrap())).build().unwrap()
    };
    let (engine, names) =
        (engine_for(SECRET), table.schema_ref().fields().iter().map(|field| field.name()));
    assert_reads(
        engine.read(["s3://bucket/t"]).columns(names),
        &concat_batches(&table.schema(), [&table; 2]).unwrap(),
    );
    let filter = Filter::column("day").eq(2).and(Filter::column("l_orderkey").eq(1));
    let splits = engine
        .read(["s3://bucket/t/*/*.parquet"])
        .columns(["l_comment"])
        .filter(filter)
        .splits(4)
        .unwrap();
    assert_eq!(splits.len(), 1);
    assert_reads(engine.read_split(&splits[0]), &table.slice(0, 6).project(&[15]).unwrap());

    let endpoint = format!("http://{}", server.address);
    let output = Command::new(env!("CARGO_BIN_EXE_pagelift"))
        .args(["read", "S3://bucket/t/day=1/a b.parquet", "--device", &device().to_string()])
        .envs([
            ("AWS_ENDPOINT", &*endpoint),
            ("AWS_ALLOW_HTTP", "true"),
            ("AWS_ACCESS_KEY_ID", KEY),
            ("AWS_SECRET_ACCESS_KEY", SECRET),
        ])
        .output();
    assert!(output.as_ref().unwrap().stdout.starts_with(b"6,005 rows"), "{output:?}");

    let assert_fails = |result: pagelift::Result<Vec<_>>, cause: &str| {
        assert!(
            matches!(&result, Err(error @ Error::Io { .. }) if error.to_string().contains(cause)),
            "{cause}: {result:?}"
        );
    };
    assert_fails(engine_for("a wrong secret").read(["s3://bucket/t/"]).read_all(), "403");
    assert_fails(engine.read([format!("{endpoint}/bucket/t/day=2/c.parquet")]).read_all(), "403");
    assert_fails(engine.read(["s3://bucket/nothing"]).read_all(), "no object");
    let open = || engine.read(["s3://bucket/t/day=2/c.parquet"]).build().unwrap();
    let mut same_size = bytes.clone();
    same_size[100] ^= 1;
    for changed in
        [same_size, std::fs::read(write(&table.slice(0, 9), Default::default())).unwrap()]
    {
        let reader = open();
        put(&store, "t/day=2/c.parquet", changed);
        assert_fails(reader.collect(), "the object changed");
    }
    // A small object arrives whole with its footer, so only a large one still needs the server.
    put(&store, "t/day=2/c.parquet", bytes);
    let reader = open();
    drop(server);
    assert_fails(reader.collect(), "s3://bucket/t/day=2/c.parquet");
}
