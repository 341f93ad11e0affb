//! A web server that runs one CGI program, as a user's own does: `git http-backend`, or Fossil.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::support::World;

#[derive(Clone)]
pub struct Host {
    pub command: Vec<String>,
    /// The start of the path, which names the program.
    pub prefix: &'static str,
    pub env: Vec<(&'static str, std::ffi::OsString)>,
    /// `NAME:PASSWORD`, if every request needs it.
    pub credentials: Option<&'static str>,
}

impl Host {
    /// Serves every git repository in a world's folder.
    pub fn of_git(world: &World, credentials: Option<&'static str>) -> Self {
        let env = vec![
            ("PATH", world.env["PATH"].clone()),
            ("GIT_PROJECT_ROOT", world.path("").into()),
            ("GIT_HTTP_EXPORT_ALL", "1".into()),
            ("REMOTE_USER", "zoe".into()),
        ];
        Self { command: vec!["git".into(), "http-backend".into()], prefix: "", env, credentials }
    }

    /// Gives its URL. It lasts as long as the tests do.
    pub fn start(self) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}{}", listener.local_addr().unwrap(), self.prefix);
        std::thread::spawn(move || {
            listener.incoming().flatten().for_each(|it| drop(self.answer(it)))
        });
        url
    }

    fn answer(&self, mut stream: TcpStream) -> std::io::Result<()> {
        let mut reader = BufReader::new(stream.try_clone()?);
        let head: Vec<String> =
            (&mut reader).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
        let Some((start, headers)) = head.split_first() else { return Ok(()) };
        let variable = |name: &str| format!("HTTP_{}", name.to_uppercase().replace('-', "_"));
        let headers = headers.iter().filter_map(|line| line.split_once(": "));
        let headers: BTreeMap<_, _> =
            headers.map(|(name, value)| (variable(name), value)).collect();
        let header = |name: &str| headers.get(name).copied().unwrap_or_default();
        let mut body = vec![0; header("HTTP_CONTENT_LENGTH").parse().unwrap_or(0)];
        reader.read_exact(&mut body)?;
        let basic = |credentials| format!("Basic {}", STANDARD.encode(credentials));
        if self.credentials.is_some_and(|it| header("HTTP_AUTHORIZATION") != basic(it)) {
            return stream
                .write_all(b"HTTP/1.0 401 No\r\nWWW-Authenticate: Basic realm=\"git\"\r\n\r\n");
        }
        let words: Vec<&str> = start.split(' ').collect();
        let (path, query) = words[1].split_once('?').unwrap_or((words[1], ""));
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).env_clear().envs(self.env.clone()).envs(&headers).envs([
            ("GATEWAY_INTERFACE", "CGI/1.1"),
            ("REMOTE_ADDR", "192.0.2.1"),
            ("REQUEST_METHOD", words[0]),
            ("REQUEST_URI", words[1]),
            ("SCRIPT_NAME", self.prefix),
            ("PATH_INFO", &path[self.prefix.len()..]),
            ("QUERY_STRING", query),
            ("CONTENT_TYPE", header("HTTP_CONTENT_TYPE")),
            ("CONTENT_LENGTH", &body.len().to_string()),
        ]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let _ = child.stdin.take().unwrap().write_all(&body);
        let output = child.wait_with_output()?.stdout;
        let head = String::from_utf8_lossy(&output[..output.len().min(500)]);
        let status =
            head.lines().find_map(|line| line.strip_prefix("Status: ")).unwrap_or("200 OK");
        stream.write_all(&[format!("HTTP/1.0 {status}\r\n").as_bytes(), &output].concat())
    }
}
