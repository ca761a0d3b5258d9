//! Waits for a store's requests, and words their failures.

use std::io;
use std::sync::LazyLock;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use tokio::runtime::Runtime;
use tokio::task::JoinSet;

use crate::cancel::Cancellation;
use crate::io::Url;

/// How long a cancellation may go unnoticed.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Waits for a request. It runs on a runtime of its own, so the caller's may be busy or absent.
pub fn block_on<T: Send + 'static>(
    request: impl Future<Output = io::Result<T>> + Send + 'static,
    cancellation: &Cancellation,
) -> io::Result<T> {
    static RUNTIME: LazyLock<io::Result<Runtime>> = LazyLock::new(Runtime::new);
    let (reply, result) = mpsc::channel();
    let task =
        RUNTIME.as_ref().map_err(io::Error::other)?.spawn(async move { reply.send(request.await) });
    while !cancellation.is_cancelled() {
        match result.recv_timeout(POLL_INTERVAL) {
            Ok(result) => return result,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => {
                return Err(io::Error::other("the object store's client panicked"));
            }
        }
    }
    task.abort();
    Err(io::Error::other("the request was cancelled"))
}

/// Lets the runtime's threads share the copying of several answers. Dropping it ends the request.
pub async fn on_own_task<T: Send + 'static>(
    request: impl Future<Output = io::Result<T>> + Send + 'static,
) -> io::Result<T> {
    let mut task = JoinSet::new();
    task.spawn(request);
    task.join_next().await.expect("one was spawned")?
}

/// A store's errors quote whole URLs, and what the server answered, in which S3 repeats the
/// signature and the session's token. Of that answer, only the code is kept.
pub fn without_secrets(error: object_store::Error) -> io::Error {
    let text = error.to_string();
    let answer_at = match text.split_once("status code: ") {
        Some((_, status)) => status.find(": ").map(|end| text.len() - status.len() + end),
        None => text.find("error response"),
    };
    let (request, answer) = text.split_at(answer_at.unwrap_or(text.len()));
    let words = request.split(' ').map(|word| {
        let start = word.find("http").filter(|_| word.contains("://"));
        let url =
            start.and_then(|start| Some((&word[..start], Url::parse(word[start..].as_ref())?)));
        url.map_or_else(|| word.to_owned(), |(before, url)| format!("{before}{url}"))
    });
    let code = answer
        .split_once("<Code>")
        .and_then(|(_, rest)| rest.split_once("</Code>"))
        .filter(|(code, _)| code.chars().all(char::is_alphanumeric))
        .map(|(code, _)| format!("({code})"));
    let kind = match error {
        object_store::Error::NotFound { .. } => io::ErrorKind::NotFound,
        _ => io::ErrorKind::Other,
    };
    io::Error::new(kind, words.chain(code).collect::<Vec<_>>().join(" "))
}
