//! A real repository to test against.

use std::io::{BufRead, BufReader};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use ocx2_fossil::*;
use tempfile::TempDir;

const AGAIN: &str = "OCX2_TEST_AGAIN";

/// Runs the calling test again in a process of its own with these variables. False in that process.
pub fn again_with(variables: &[(&str, &str)]) -> bool {
    if std::env::var_os(AGAIN).is_some() {
        return false;
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap()]).env(AGAIN, "1");
    let output = command.envs(variables.iter().copied()).output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && said.contains("1 passed"), "with {variables:?}: {said}");
    true
}

/// Runs `test` with the Fossil on PATH, then with the newest.
pub fn on_both(test: impl FnOnce(&Hub)) {
    test(&Hub::new());
    let newest = std::env::var("OCX2_TEST_FOSSIL_NEWEST").expect("the newest fossil's path");
    assert!(Path::new(&newest).is_file(), "{newest} is missing");
    let folder = Path::new(&newest).parent().unwrap().display();
    again_with(&[("PATH", &format!("{folder}:{}", std::env::var("PATH").unwrap()))]);
}

pub struct Hub {
    pub path: PathBuf,
    pub repository: Repository,
    pub password: String,
    pub folder: TempDir,
}

impl Hub {
    pub fn new() -> Self {
        let folder = tempfile::Builder::new().prefix("a hub ").tempdir().unwrap();
        let path = folder.path().join("hub.fossil");
        let password = program::create_repository(&path, "admin", "Test").unwrap();
        program::use_wal(&path).unwrap();
        for (login, capabilities) in [("bot", "i"), ("second bot", "i"), ("guest", "3")] {
            program::create_login(&path, login, capabilities, "pass word&").unwrap();
        }
        std::fs::create_dir(folder.path().join("tree")).unwrap();
        Self { repository: Repository::open(&path).unwrap(), path, password, folder }
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn sender(&self, login: &str) -> Sender {
        let secret = self.repository.sync_secret(login).unwrap().unwrap();
        Sender {
            login: login.into(),
            secret,
            project_code: self.repository.project_code().unwrap(),
        }
    }

    pub fn push(&self, login: &str, artifacts: &[Vec<u8>]) -> Vec<String> {
        push(&Endpoint::File(self.path.clone()), &self.sender(login), artifacts).unwrap();
        artifacts.iter().map(|bytes| hash(bytes)).collect()
    }

    pub fn send(&self, artifact: Artifact) -> String {
        self.push("bot", &[artifact.to_bytes().unwrap()]).remove(0)
    }

    /// Runs stock Fossil in the folder `tree`.
    pub fn stock(&self, arguments: &[&str]) -> String {
        let mut command = Command::new("fossil");
        command.args(arguments).current_dir(self.file("tree")).stdin(Stdio::null());
        command.env_clear().env("PATH", std::env::var("PATH").unwrap()).env("USER", "admin");
        let attempt = || {
            let output = command.env("FOSSIL_HOME", self.folder.path()).output().unwrap();
            let said = [output.stdout, output.stderr].concat();
            (output.status.success(), String::from_utf8_lossy(&said).into_owned())
        };
        let (worked, said) = between_writers(attempt, |it| !it.0 && it.1.contains("is locked"));
        assert!(worked, "fossil {arguments:?}: {said}");
        said
    }

    /// Runs stock Fossil on the hub's file.
    pub fn fossil(&self, arguments: &[&str]) -> String {
        self.stock(&[arguments, &["-R", "../hub.fossil"]].concat())
    }

    pub fn rebuild(&self) {
        self.stock(&["rebuild", "../hub.fossil"]);
        let said = self.fossil(&["test-integrity", "--parse"]);
        assert!(said.contains(" 0 errors"), "{said}");
    }

    pub fn serve(&self) -> Server {
        program::set_setting(&self.path, "backoffice-disable", Some("1")).unwrap();
        // A port that was free may be taken again, or held by a child that another test starts.
        let start = |_| {
            let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
            let mut command = Command::new("fossil");
            command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).current_dir("/");
            command.args(["server", "--nojail", "--port", &format!("127.0.0.1:{port}")]);
            command.arg("--extroot").arg(self.file("tree")).arg(&self.path);
            let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
            let mut said = String::new();
            BufReader::new(process.stdout.as_mut().unwrap()).read_line(&mut said).unwrap();
            let server = Server { process, url: format!("http://127.0.0.1:{port}") };
            said.starts_with("Listening").then_some((server, port))
        };
        let (server, port) = (0..10).find_map(start).expect("a server that has its port");
        eventually(|| TcpStream::connect(("127.0.0.1", port)).is_ok());
        server
    }
}

pub struct Server {
    process: Child,
    pub url: String,
}

impl Server {
    pub fn page(&self, cookie: &str, path: &str) -> String {
        let request = http_agent().get(format!("{}/{path}", self.url)).header("Cookie", cookie);
        request.call().unwrap().body_mut().read_to_string().unwrap()
    }

    /// Submits a form that Fossil must take. Even the request before it may still be writing.
    pub fn submit(&self, cookie: &str, path: &str, fields: &[(&str, &str)]) {
        let page = self.page(cookie, path);
        let token = page.split("name=\"csrf\" value=\"").nth(1).and_then(|s| s.split('"').next());
        let url = format!("{}/{path}", self.url);
        let attempt = || {
            let request = http_agent().post(&url).header("Cookie", cookie).header("Referer", &url);
            let form = fields.iter().copied().chain(token.map(|token| ("csrf", token)));
            let mut reply = request.config().max_redirects(0).build().send_form(form).unwrap();
            (reply.status(), reply.body_mut().read_to_string().unwrap())
        };
        let (status, said) = between_writers(attempt, |reply| form_met_a_writer(&reply.1));
        assert!(status.is_redirection(), "{path}: {said}");
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

pub fn eventually(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !holds() {
        assert!(Instant::now() < deadline, "the condition never held");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub fn at(second: i64) -> Timestamp {
    Timestamp::from_millisecond(1_700_000_000_123 + second * 1000).unwrap()
}

pub fn ticket() -> String {
    "a1".repeat(20)
}

pub fn comment(text: &str, second: i64) -> Artifact {
    let fields = [("icomment".to_owned(), text.to_owned())].into();
    Artifact::Ticket(TicketChange {
        ticket: ticket(),
        date: at(second),
        user: "bot".into(),
        fields,
    })
}

pub fn comment_bytes(text: &str, second: i64) -> Vec<u8> {
    comment(text, second).to_bytes().unwrap()
}

pub fn checkin(comment: &str, parents: &[&String], tags: Vec<Tag>) -> Checkin {
    let parents = parents.iter().map(|&parent| parent.clone()).collect();
    let (comment, user) = (comment.into(), "bot".into());
    Checkin { comment, date: Timestamp::now(), user, parents, tags, ..Checkin::default() }
}

pub fn tag(kind: TagKind, name: &str, target: Option<&str>, value: Option<&str>) -> Tag {
    Tag { kind, name: name.into(), target: target.map(Into::into), value: value.map(Into::into) }
}

pub fn plain(content: &[u8]) -> File {
    File { hash: hash(content), mode: Mode::Plain }
}
