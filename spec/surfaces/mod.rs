//! The pages, MCP and the terminal, through real clients.

mod access;
mod bench;
mod browser;
mod forms;
mod help;
mod live;
mod mcp;
mod pages;
mod parity;
mod requests;
mod review;
mod rights;
mod terminal;

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::support::{PROGRAM, World, run, text, tools};

const FIX: &str = "echo 42 > answer.txt; echo Set it to 42.";
/// Prints a line, waits for the file `go` in its home, and then does the work.
const GATED: &str = "echo 'Reading answer.txt' >&2; until [ -e ~/go ]; do sleep 0.05; done; \
    echo 42 > answer.txt; echo Set it to 42.";

/// A process of the test's own, ended with it.
struct Running(Child);

impl Running {
    fn start(command: &mut Command) -> (Self, BufReader<ChildStdout>) {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let out = BufReader::new(child.stdout.take().unwrap());
        (Self(child), out)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// Reads lines up to the first that holds `words`, and gives them all.
#[track_caller]
fn read_until(reader: &mut impl BufRead, words: &str) -> String {
    let mut read = String::new();
    loop {
        let start = read.len();
        assert!(reader.read_line(&mut read).unwrap() > 0, "`{words}` never came: {read:.2000}");
        if read[start..].contains(words) {
            return read;
        }
    }
}

fn packages() -> PathBuf {
    tools().join("surfaces/node_modules")
}

/// A program of `setup.sh`, with its Node.
fn node_program(world: &World, name: &str) -> Command {
    let own = [tools().join("nodejs/bin"), packages().join(".bin")];
    let path = own.into_iter().chain(std::env::split_paths(&world.env["PATH"]));
    let mut command = world.program("timeout");
    command.args(["300", name]).env("PATH", std::env::join_paths(path).unwrap());
    command.env("NODE_PATH", packages());
    command
}

/// `curl` with one login's cookie.
struct Visitor<'a> {
    world: &'a World,
    url: String,
    jar: String,
}

impl<'a> Visitor<'a> {
    fn anonymous(world: &'a World, url: &str) -> Self {
        Self { world, url: url.into(), jar: "nobody.jar".into() }
    }

    fn signed_in(world: &'a World, url: &str, login: &str, capabilities: &str) -> Self {
        let form = format!("u={login}&p={}", world.login(login, capabilities));
        let visitor = Self { world, url: url.into(), jar: format!("{login}.jar") };
        assert_eq!(visitor.fetch("/login", &["-d", &form, "-c", &visitor.jar]).0, 302);
        visitor
    }

    fn curl(&self, path: &str) -> Command {
        let mut curl = self.world.program("curl");
        curl.args(["-sN", "-m", "170", "-b", &self.jar]).arg(format!("{}{path}", self.url));
        curl
    }

    fn fetch(&self, path: &str, more: &[&str]) -> (u16, String) {
        answer_to(self.curl(path).args(more))
    }

    fn token(&self) -> String {
        text(&parse(&self.fetch("/ext/ocx2/token", &[]).1)["csrf"])
    }

    fn call(&self, tool: &str, mut arguments: Value) -> Value {
        arguments["csrf"] = self.token().into();
        let body = ["-H", "Content-Type: application/json", "-d", &arguments.to_string()];
        parse(&self.fetch(&format!("/ext/ocx2/{tool}"), &body).1)
    }
}

/// The status and the body.
fn answer_to(curl: &mut Command) -> (u16, String) {
    let ran = run(curl.args(["-w", "%{stderr}%{http_code}"]), b"");
    (ran.err.parse().unwrap(), ran.exits(0).out)
}

#[track_caller]
fn parse(json: &str) -> Value {
    serde_json::from_str(json).unwrap_or_else(|error| panic!("{error}: {json:.3000}"))
}

/// The lines that open an MCP session.
fn greeting() -> String {
    let client = json!({"name": "spec", "version": "1"});
    let about = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
    let hello = json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": about});
    format!("{hello}\n{}\n", json!({"jsonrpc": "2.0", "method": "notifications/initialized"}))
}

fn request(method: &str, params: Value) -> String {
    format!("{}\n", json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))
}

/// An MCP reply as the command line would print it with `--json`.
fn unwrapped(reply: &Value) -> Value {
    match &reply["result"] {
        result if result["isError"] == true => parse(&text(&result["content"][0]["text"])),
        result => result.get("structuredContent").unwrap_or(reply).clone(),
    }
}

/// `ocx2 mcp` on standard input and output.
struct Mcp(Running, BufReader<ChildStdout>);

impl Mcp {
    fn start(world: &World, more: &[&str]) -> Self {
        let mut command = world.program(PROGRAM);
        let (running, out) = Running::start(command.args(["mcp", "-R", "hub.fossil"]).args(more));
        let mut session = Self(running, out);
        session.exchange(&greeting());
        session
    }

    fn exchange(&mut self, lines: &str) -> Value {
        self.0.0.stdin.as_ref().unwrap().write_all(lines.as_bytes()).unwrap();
        parse(&read_until(&mut self.1, "jsonrpc"))
    }

    fn list(&mut self) -> Value {
        self.exchange(&request("tools/list", json!({})))["result"]["tools"].take()
    }

    fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let asked = request("tools/call", json!({"name": tool, "arguments": arguments}));
        unwrapped(&self.exchange(&asked))
    }
}
