//! Real curl, through the proxy, to servers on this machine's loopback.

pub(super) mod network;
pub(crate) mod rules;
pub(super) mod service;

use std::io::{BufReader, Read, Write};
use std::net::SocketAddr;
use std::process::Command;
use std::sync::mpsc::{self, Receiver};

use super::*;

const DEADLINE: Duration = Duration::from_secs(60);

fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

/// Hands each request, as text, to the test along with its connection.
fn server() -> (SocketAddr, Receiver<(String, TcpStream)>) {
    let (listener, address) = listen();
    let (sender, requests) = mpsc::channel();
    thread::spawn(move || {
        for socket in listener.incoming().map(Result::unwrap) {
            socket.set_read_timeout(Some(DEADLINE)).unwrap();
            sender.send((read_request(&socket), socket)).ok();
        }
    });
    (address, requests)
}

fn read_request(socket: &TcpStream) -> String {
    let mut reader = BufReader::with_capacity(1, socket);
    let head = String::from_utf8(http::read_head(&mut reader).unwrap()).unwrap();
    let lower = head.to_lowercase();
    if lower.contains("chunked") {
        return head + &read_until(socket, "0\r\n\r\n");
    }
    let length = lower.lines().find_map(|line| line.strip_prefix("content-length: "));
    let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body).unwrap();
    head + str::from_utf8(&body).unwrap()
}

fn read_until(mut socket: &TcpStream, end: &str) -> String {
    let (mut seen, mut byte) = (Vec::new(), [0]);
    while !seen.ends_with(end.as_bytes()) {
        socket.read_exact(&mut byte).unwrap();
        seen.extend(byte);
    }
    String::from_utf8(seen).unwrap()
}

/// Answers every request with a status, any headers after it, and a body.
fn answering(
    answer: impl Fn(&str) -> (String, String) + Send + 'static,
) -> (SocketAddr, Receiver<String>) {
    let (address, requests) = server();
    let (sender, seen) = mpsc::channel();
    thread::spawn(move || {
        for (request, mut socket) in requests {
            let (head, body) = answer(&request);
            sender.send(request).ok();
            let framing = format!("Connection: close\r\nContent-Length: {}", body.len());
            write!(socket, "HTTP/1.1 {head}\r\n{framing}\r\n\r\n{body}").ok();
        }
    });
    (address, seen)
}

fn ok(body: &str) -> (String, String) {
    ("200 OK".into(), body.into())
}

fn direct() -> UserProxy {
    UserProxy::from(|_| None)
}

/// The user's own proxy, which here takes even loopback traffic.
fn through(outer: SocketAddr) -> UserProxy {
    let url = format!("http://user:p%40ss@{outer}");
    let mut outer = UserProxy::from(|name| (name == "ALL_PROXY").then(|| url.clone()));
    outer.exempt.clear();
    outer
}

/// The answer with its headers.
fn curl(arguments: &[&str]) -> String {
    let mut command = Command::new("curl");
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    let output = command.args(["-q", "-si", "-m60", "--path-as-is"]).args(arguments).output();
    String::from_utf8(output.unwrap().stdout).unwrap()
}

fn send(address: SocketAddr, request: &str) -> TcpStream {
    let mut socket = TcpStream::connect(address).unwrap();
    socket.set_read_timeout(Some(DEADLINE)).unwrap();
    socket.write_all(request.as_bytes()).unwrap();
    socket
}

fn rest(socket: TcpStream) -> String {
    io::read_to_string(socket).unwrap()
}

fn assert_ends(proxy: &Proxy) {
    proxy.finish();
    let busy = |state: &mut State| state.threads.values().any(|count| *count > 0);
    let waited = proxy.0.changed.wait_timeout_while(proxy.0.state(), DEADLINE / 2, busy);
    assert!(!waited.unwrap().1.timed_out());
}
