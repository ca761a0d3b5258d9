//! An HTTP server on loopback that has one file, and answers requests for ranges of it.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

#[derive(Debug, Clone)]
pub struct Request {
    /// Such as `GET /a?b`.
    pub line: String,
    /// With their names in lower case.
    pub headers: Vec<(String, String)>,
    /// How many came before it.
    pub number: usize,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(own, _)| own == name).map(|(_, value)| &**value)
    }
}

pub enum Answer {
    /// The file, with this entity tag.
    File(&'static str),
    /// A status line's end, any headers, and a body.
    Other(String, String),
    Never,
}

pub struct Server {
    /// Such as `127.0.0.1:1234`.
    pub address: String,
    pub requests: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    pub fn start(
        file: Vec<u8>,
        answer: impl Fn(&Request) -> Answer + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server =
            Self { address: listener.local_addr().unwrap().to_string(), requests: Arc::default() };
        let shared = Arc::new((file, answer, server.requests.clone()));
        thread::spawn(move || {
            for connection in listener.incoming().flatten() {
                let shared = shared.clone();
                thread::spawn(move || serve(&connection, &shared.0, &shared.1, &shared.2));
            }
        });
        server
    }
}

fn serve(
    mut connection: &TcpStream,
    file: &[u8],
    answer: &impl Fn(&Request) -> Answer,
    log: &Mutex<Vec<Request>>,
) {
    let mut lines = BufReader::new(connection).lines().map_while(Result::ok);
    while let Some(line) = lines.next() {
        let header = |line: String| {
            line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()))
        };
        let headers = lines.by_ref().map_while(header).collect();
        let request = {
            let mut log = log.lock().unwrap();
            let request =
                Request { line: line.replace(" HTTP/1.1", ""), headers, number: log.len() };
            log.push(request.clone());
            request
        };
        let (head, body) = match answer(&request) {
            Answer::File(tag) => {
                let ends = request
                    .header("range")
                    .and_then(|range| range.strip_prefix("bytes=")?.split_once('-'));
                let (first, last) = ends.map_or((0, file.len() - 1), |(first, last)| {
                    (first.parse().unwrap(), last.parse::<usize>().unwrap().min(file.len() - 1))
                });
                let status = if ends.is_some() { "206 Partial Content" } else { "200 OK" };
                let head = format!(
                    "{status}\r\nETag: {tag}\r\nLast-Modified: Mon, 01 Jan 2024 00:00:00 GMT\r\nContent-Range: bytes {first}-{last}/{}",
                    file.len()
                );
                (head, file[first..=last].to_vec())
            }
            Answer::Other(head, body) => (head, body.into()),
            Answer::Never => continue,
        };
        let head = format!("HTTP/1.1 {head}\r\nContent-Length: {}\r\n\r\n", body.len());
        let body = if request.line.starts_with("HEAD") { &[] } else { &body[..] };
        // The client may have given up.
        let _ = connection.write_all(&[head.as_bytes(), body].concat());
    }
}
