//! A scripted model server on loopback, for real agent programs to talk to.

// Each test program that includes this file uses a part of it.
#![allow(dead_code)]

#[path = "model/asked.rs"]
mod asked;
#[path = "model/wire.rs"]
mod wire;

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use serde_json::{Value, json};

pub use asked::Asked;

/// What the model does with one request. Each counts 100 tokens in and 10 out.
#[derive(Clone, Debug)]
pub enum Reply {
    Say(String),
    /// Runs a shell line through the client's own shell tool.
    Shell(String),
    /// Calls the offered tool whose name ends so.
    Call(String, Value),
    /// Fails with an HTTP status, and a Retry-After in seconds.
    Status(u16, Option<u64>),
    /// Answers with an HTTP status and this body.
    Json(u16, Value),
    /// Sends this as the whole event stream.
    Raw(String),
}

pub struct Model {
    port: u16,
    shared: Arc<Shared>,
    listening: Option<JoinHandle<()>>,
}

struct Shared {
    script: Box<dyn Fn(&Asked) -> Reply + Send + Sync>,
    requests: Mutex<Vec<Asked>>,
    pages: Mutex<BTreeMap<String, Value>>,
    stopped: AtomicBool,
}

impl Model {
    pub fn start(script: impl Fn(&Asked) -> Reply + Send + Sync + 'static) -> Model {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let shared = Arc::new(Shared {
            script: Box::new(script),
            requests: Mutex::default(),
            pages: Mutex::default(),
            stopped: AtomicBool::new(false),
        });
        let server = shared.clone();
        let listening = thread::spawn(move || {
            let running = |_: &TcpStream| !server.stopped.load(Ordering::SeqCst);
            for client in listener.incoming().flatten().take_while(running) {
                let server = server.clone();
                thread::spawn(move || server.answer(client));
            }
        });
        Model { port, shared, listening: Some(listening) }
    }

    /// Without `/v1`.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// The requests that reached the script, oldest first.
    pub fn requests(&self) -> Vec<Asked> {
        self.shared.requests.lock().unwrap().clone()
    }

    /// Answers `path`, such as `/props`, with this instead of 404.
    pub fn page(&self, path: &str, body: Value) {
        self.shared.pages.lock().unwrap().insert(path.into(), body);
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        self.shared.stopped.store(true, Ordering::SeqCst);
        if TcpStream::connect(("127.0.0.1", self.port)).is_ok() {
            self.listening.take().map(JoinHandle::join);
        }
    }
}

impl Shared {
    fn answer(&self, mut client: TcpStream) -> Option<()> {
        client.set_read_timeout(Some(Duration::from_secs(120))).ok()?;
        let asked = receive(&mut BufReader::new(&client))?;
        let page = self.pages.lock().unwrap().get(&asked.path).cloned();
        let reply = if let Some(page) = page {
            Reply::Json(200, page)
        } else if asked.api().is_none() || asked.body.is_null() {
            Reply::Status(404, None)
        } else {
            self.requests.lock().unwrap().push(asked.clone());
            (self.script)(&asked)
        };
        let mut headers = String::from("Connection: close\r\n");
        let (status, body) = match reply {
            Reply::Status(status, retry) => {
                headers.extend(retry.map(|seconds| format!("Retry-After: {seconds}\r\n")));
                (status, refusal(status).to_string())
            }
            Reply::Json(status, body) => (status, body.to_string()),
            Reply::Raw(stream) => (200, stream),
            Reply::Say(text) => (200, wire::stream(&asked, wire::Output::Text(text))),
            Reply::Shell(line) => (200, wire::stream(&asked, asked.shell(&line))),
            Reply::Call(name, args) => (200, wire::stream(&asked, asked.call(&name, &args))),
        };
        let kind = if body.starts_with('{') { "application/json" } else { "text/event-stream" };
        headers += &format!("Content-Type: {kind}\r\nContent-Length: {}\r\n", body.len());
        client
            .write_all(format!("HTTP/1.1 {status} Scripted\r\n{headers}\r\n{body}").as_bytes())
            .ok()
    }
}

fn refusal(status: u16) -> Value {
    let kind = match status {
        401 => "authentication_error",
        429 => "rate_limit_error",
        _ => "api_error",
    };
    json!({"type": "error", "error": {"type": kind, "message": "the script refuses"}})
}

fn receive(client: &mut impl BufRead) -> Option<Asked> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        client.read_until(b'\n', &mut head).ok().filter(|&read| read > 0)?;
    }
    let mut slots = [httparse::EMPTY_HEADER; 100];
    let mut request = httparse::Request::new(&mut slots);
    request.parse(&head).ok()?;
    let header = |header: &httparse::Header| {
        (header.name.to_lowercase(), String::from_utf8_lossy(header.value).into_owned())
    };
    let headers: BTreeMap<_, _> = request.headers.iter().map(header).collect();
    let mut body = Vec::new();
    if let Some(length) = headers.get("content-length") {
        client.take(length.parse().ok()?).read_to_end(&mut body).ok()?;
    } else if headers.contains_key("transfer-encoding") {
        loop {
            let mut line = String::new();
            client.read_line(&mut line).ok()?;
            let size = u64::from_str_radix(line.trim(), 16).ok()?;
            client.take(size).read_to_end(&mut body).ok()?;
            client.read_line(&mut line).ok()?;
            if size == 0 {
                break;
            }
        }
    }
    let path = request.path?.split('?').next()?.to_owned();
    Some(Asked { path, headers, body: serde_json::from_slice(&body).unwrap_or_default() })
}
