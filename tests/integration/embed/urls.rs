//! URLs reach their servers as they were written, and their secrets reach nothing else.

use std::process::Command;
use std::sync::Arc;

use futures::executor::block_on;
use pagelift::object_store::memory::InMemory;
use pagelift::object_store::{ObjectMeta, ObjectStoreExt};
use pagelift::{Cancellation, Error, FooterCache, Input};

use super::SAMPLE;
use crate::support::files::{assert_reads, reference};
use crate::support::server::{Answer, Request, Server};
use crate::support::{builder, cpu_engine, engines};

fn serve(answer: impl Fn(&Request) -> Answer + Send + Sync + 'static) -> Server {
    Server::start(std::fs::read(SAMPLE).unwrap(), answer)
}

fn refusal(body: &str) -> Answer {
    Answer::Other("403 Forbidden".into(), body.into())
}

fn assert_sample(input: impl Into<Input> + Clone) {
    let expected = reference(SAMPLE.as_ref()).project(&[0]).unwrap();
    for engine in engines() {
        assert_reads(engine.read([input.clone()]).columns(["l_orderkey"]), &expected);
    }
}

#[test]
fn a_signed_url_is_sent_unchanged_and_only_with_get() {
    const TARGET: &str =
        "/refs%2Fconvert/a+b%20c.parquet?X-Amz-Credential=a%2Fb&X-Amz-Signature=Ab%2B%3D";
    let server = serve(|request| {
        if request.line == format!("GET {TARGET}") { Answer::File("\"1\"") } else { refusal("") }
    });
    assert_sample(format!("http://{}{TARGET}#part", server.address));
}

#[test]
fn a_password_is_sent_to_its_own_host_alone() {
    let mirror = serve(|_| Answer::File("\"1\""));
    let redirect = format!("302 Found\r\nLocation: http://{}/b?sig=1", mirror.address);
    // This is `Me:P@ss`.
    let server = serve(move |request| match request.header("authorization") {
        Some("Basic TWU6UEBzcw==") => Answer::Other(redirect.clone(), String::new()),
        _ => refusal(""),
    });
    assert_sample(format!("http://Me:P%40ss@{}/a", server.address));
    assert!(
        mirror
            .requests
            .lock()
            .unwrap()
            .iter()
            .all(|request| request.header("authorization").is_none())
    );
}

#[test]
fn no_error_split_or_debug_text_has_a_secret() {
    let echo =
        |request: &Request| refusal(&format!("<Code>Denied</Code><Request>{request:?}</Request>"));
    let (open, closed) = (serve(|_| Answer::File("\"1\"")), serve(echo));
    let closes_later =
        serve(
            move |request| {
                if request.number % 2 == 0 { Answer::File("\"1\"") } else { echo(request) }
            },
        );
    for shape in [
        "http://HOST/a?Signature=hunter2",
        "http://me:hunter2@HOST/a",
        "http://me:x/hunter2@HOST/a",
    ] {
        let read = |server: &Server| cpu_engine().read([shape.replace("HOST", &server.address)]);
        let errors = [
            read(&closed).build().unwrap_err(),
            read(&closes_later).build().unwrap_err(),
            read(&open).columns(["nope"]).build().unwrap_err(),
            read(&open).splits(2).unwrap_err(),
        ];
        assert!(errors[0].to_string().contains("403 Forbidden (Denied)"), "{}", errors[0]);
        let texts = errors.iter().map(|error| format!("{error} {error:?}"));
        for text in texts.chain([format!("{:?} {:?}", read(&open), read(&open).build().unwrap())]) {
            assert!(text.contains("/a") && !text.contains("hunter2"), "{text}");
        }
    }
    for url in ["s3://key:hunter2@bucket/a", "az://box/a?sv=1&sig=hunter2"] {
        let error = cpu_engine().read([url]).build().unwrap_err().to_string();
        assert!(error.contains("variables") && !error.contains("hunter2"), "{error}");
    }
    let splits =
        cpu_engine().read([format!("http://{}/a?download=true", open.address)]).splits(1).unwrap();
    assert_eq!(cpu_engine().read_split(&splits[0]).build().unwrap().total_rows(), 6005);
}

#[test]
fn a_weak_tag_equals_its_strong_one_and_another_tag_does_not() {
    let server = serve(|request| Answer::File(["W/\"1\"", "\"1\""][request.number % 2]));
    assert_sample(format!("http://{}/a", server.address));
    let server = serve(|request| Answer::File(if request.number < 2 { "\"1\"" } else { "\"2\"" }));
    let read = cpu_engine().read([format!("http://{}/a", server.address)]);
    let splits = read.splits(1).unwrap();
    assert!(
        cpu_engine().read_split(&splits[0]).build().unwrap_err().to_string().contains("changed")
    );
}

#[test]
fn a_cancellation_ends_a_request_that_is_never_answered() {
    for (answered, engine) in (0..3).flat_map(|answered| engines().map(|engine| (answered, engine)))
    {
        let cancellation = Cancellation::new();
        let own = cancellation.clone();
        let server = serve(move |request| {
            if request.number < answered {
                return Answer::File("\"1\"");
            }
            own.cancel();
            Answer::Never
        });
        let read =
            engine.read([format!("http://{}/a", server.address)]).cancellation(&cancellation);
        assert!(matches!(read.read_all(), Err(Error::Cancelled)));
        // A client that had waited for its timeout would have tried again.
        assert_eq!(server.requests.lock().unwrap().len(), answered + 1);
    }
}

/// It changes the environment, so it runs itself again as the only test of a process.
#[test]
fn a_later_read_takes_the_endpoint_and_the_keys_of_its_own_time() {
    const IS_ALONE: &str = "PAGELIFT_TEST_IS_ALONE";
    if std::env::var_os(IS_ALONE).is_none() {
        let name = std::thread::current().name().unwrap().to_owned();
        let alone = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", &name])
            .env(IS_ALONE, "1")
            .output()
            .unwrap();
        return assert!(String::from_utf8_lossy(&alone.stdout).contains("1 passed"), "{alone:?}");
    }
    let engine = cpu_engine();
    for key in ["first", "second"] {
        let server = serve(|_| Answer::File("\"1\""));
        let endpoint = format!("http://{}", server.address);
        let settings = [
            ("AWS_ENDPOINT", &*endpoint),
            ("AWS_ALLOW_HTTP", "true"),
            ("AWS_ACCESS_KEY_ID", key),
            ("AWS_SECRET_ACCESS_KEY", key),
        ];
        for (name, value) in settings {
            // SAFETY: no other thread of this process is using the environment.
            unsafe { std::env::set_var(name, value) };
        }
        assert_eq!(engine.read(["s3://bucket/a"]).build().unwrap().total_rows(), 6005);
        let requests = server.requests.lock().unwrap();
        assert!(
            requests[0].header("authorization").unwrap().contains(&format!("Credential={key}/"))
        );
    }
}

fn store_with(keys: &[(&str, &[u8])]) -> Arc<InMemory> {
    let store = Arc::new(InMemory::new());
    for (key, bytes) in keys {
        block_on(store.put(&(*key).into(), bytes.to_vec().into())).unwrap();
    }
    store
}

#[test]
fn markers_of_folders_are_no_files_and_tables_are_no_plain_folders() {
    let file = std::fs::read(SAMPLE).unwrap();
    let store = store_with(&[
        ("t", b""),
        ("t/k=1", b"placeholder"),
        ("t/k=1_$folder$", b"-"),
        ("t/k=1/a", &file),
        ("lake/delta/_delta_log/0.json", b"{}"),
        ("lake/delta/k=1/a", &file),
        ("lake/ice/metadata/v1.metadata.json", b"{}"),
        ("lake/ice/data/a.parquet", &file),
    ]);
    let engine = builder().object_store("mem://b", store).build().unwrap();
    let open = |key: &str| engine.read([format!("mem://b/{key}")]).build();
    for key in ["t", "t/", "t/*", "lake/delta/k=1/a"] {
        assert_eq!(open(key).unwrap().total_rows(), 6005, "{key}");
    }
    for (key, format) in [
        ("lake", "Delta"),
        ("lake/delta/k=1", "Delta"),
        ("lake/ice/data", "Iceberg"),
        ("lake/i*/**/*.parquet", "Iceberg"),
    ] {
        assert!(open(key).unwrap_err().to_string().contains(format), "{key}");
    }
}

#[test]
fn an_object_known_only_by_its_size_is_read_but_its_footer_is_not_kept() {
    let mut file = std::fs::read(SAMPLE).unwrap();
    let (store, footers) = (store_with(&[("a", &file)]), FooterCache::new(1 << 20));
    let meta = ObjectMeta {
        e_tag: None,
        last_modified: Default::default(),
        ..block_on(store.head(&"a".into())).unwrap()
    };
    let open = || {
        cpu_engine().read([Input::object(store.clone(), meta.clone())]).footers(&footers).build()
    };
    assert_sample(Input::object(store.clone(), meta.clone()));
    let reader = open().unwrap();
    *file.last_mut().unwrap() ^= 1;
    block_on(store.put(&"a".into(), file.into())).unwrap();
    assert!(reader.last().unwrap().unwrap_err().to_string().contains("the object changed"));
    assert!(matches!(open(), Err(Error::InvalidFile { .. })));
}
