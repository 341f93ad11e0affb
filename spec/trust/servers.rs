//! Small servers on loopback, which are all that these tests ever reach.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

pub struct Server {
    pub port: u16,
    seen: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// Gives each request, head and body, to `serve` with its socket.
    pub fn raw(serve: impl Fn(&str, TcpStream) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), seen: Arc::default() };
        let shared = Arc::new((serve, server.seen.clone()));
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let shared = shared.clone();
                thread::spawn(move || {
                    let request = read_request(&socket);
                    shared.1.lock().unwrap().push(request.clone());
                    shared.0(&request, socket);
                });
            }
        });
        server
    }

    /// Answers each request with a status and a body.
    pub fn start(answer: impl Fn(&str) -> (u16, Vec<u8>) + Send + Sync + 'static) -> Self {
        Self::raw(move |request, mut socket| {
            let (status, body) = answer(request);
            let kind = if body.starts_with(b"<") { "text/html" } else { "application/json" };
            let head = format!(
                "HTTP/1.1 {status} Decoy\r\nConnection: close\r\nContent-Type: {kind}\r\nContent-Length: {}\r\n\r\n",
                body.len()
            );
            socket.write_all(&[head.as_bytes(), &body].concat()).ok();
        })
    }

    pub fn saying(words: &'static str) -> Self {
        Self::start(move |_| (200, words.into()))
    }

    /// A user's own proxy, whose every tunnel leads to one local port.
    pub fn tunnelling_to(port: u16) -> Self {
        Self::raw(move |_, mut client| {
            let server = TcpStream::connect(("127.0.0.1", port)).unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            let pump = |mut from: &TcpStream, mut to: &TcpStream| {
                io::copy(&mut from, &mut to).ok();
                to.shutdown(Shutdown::Write).ok();
            };
            thread::scope(|scope| {
                scope.spawn(|| pump(&client, &server));
                pump(&server, &client);
            });
        })
    }

    pub fn host(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.host())
    }

    pub fn seen(&self) -> Vec<String> {
        self.seen.lock().unwrap().clone()
    }
}

fn read_request(socket: &TcpStream) -> String {
    let (mut reader, mut request) = (BufReader::new(socket), String::new());
    while !request.ends_with("\r\n\r\n") && reader.read_line(&mut request).is_ok_and(|it| it > 0) {}
    let length = request.lines().find_map(|line| {
        line.to_lowercase().strip_prefix("content-length:")?.trim().parse::<u64>().ok()
    });
    reader.take(length.unwrap_or(0)).read_to_string(&mut request).ok();
    request
}

pub fn path_of(request: &str) -> &str {
    request.split(' ').nth(1).unwrap_or_default()
}

pub fn body_of(request: &str) -> &str {
    request.split_once("\r\n\r\n").unwrap_or_default().1
}
