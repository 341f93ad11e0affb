//! One test's own folder: a home, a node, a project and its hub, in an emptied environment.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use super::{PROGRAM, Ran, eventually, run, tools};

/// The usual project's check, which passes once `answer.txt` holds 42.
pub const CHECK: &str = "grep -qx 42 answer.txt";

pub struct World {
    folder: TempDir,
    /// The whole environment of each command.
    pub env: BTreeMap<&'static str, OsString>,
}

#[track_caller]
pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("not text: {value}")).to_owned()
}

impl World {
    /// A hub whose setup login is `boss`, with one file and `CHECK`.
    pub fn new() -> Self {
        Self::with(&[("answer.txt", "41\n")], CHECK)
    }

    pub fn with(files: &[(&str, &str)], check: &str) -> Self {
        Self::empty().init(files, check)
    }

    /// No hub yet.
    pub fn empty() -> Self {
        let folder = tempfile::Builder::new().prefix("ocx2-spec-").tempdir().unwrap();
        fs::set_permissions(folder.path(), PermissionsExt::from_mode(0o755)).unwrap();
        let own = std::env::var_os("PATH").unwrap();
        let path =
            [tools().join("npm/node_modules/.bin")].into_iter().chain(std::env::split_paths(&own));
        let env = BTreeMap::from([
            ("PATH", std::env::join_paths(path.chain([tools().join("llama/bin")])).unwrap()),
            ("HOME", folder.path().join("home").into()),
            ("OCX2_HOME", folder.path().join("node").into()),
            ("USER", "boss".into()),
        ]);
        fs::create_dir(folder.path().join("home")).unwrap();
        Self { folder, env }
    }

    /// Uses the newest release of Fossil instead of Debian's.
    pub fn on_newest_fossil(mut self) -> Self {
        let newest = tools().join("fossil-newest/bin/fossil");
        assert!(newest.exists(), "`scripts/setup` installs {newest:?}");
        fs::create_dir(self.path("bin")).unwrap();
        std::os::unix::fs::symlink(newest, self.path("bin/fossil")).unwrap();
        let path = [self.path("bin")].into_iter().chain(std::env::split_paths(&self.env["PATH"]));
        self.env.insert("PATH", std::env::join_paths(path).unwrap());
        self
    }

    pub fn init(self, files: &[(&str, &str)], check: &str) -> Self {
        files
            .iter()
            .for_each(|(name, content)| drop(self.write(&format!("project/{name}"), content)));
        self.ok(&["init", "--from", "project", "--check", check]);
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn hub(&self) -> PathBuf {
        self.path("hub.fossil")
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// Has a shell line run once, in this world's folder, when a fault point comes.
    pub fn arm(&self, point: &str, line: &str) {
        self.write("node/faults/seen", "");
        self.write(
            &format!("node/faults/{point}"),
            format!("cd {:?}; ({line}) >&2", self.path("")),
        );
    }

    /// Any program, in this world's folder and environment.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.env).current_dir(self.folder.path());
        command
    }

    /// A shell script that may mount file systems, which nothing else sees.
    pub fn with_own_mounts(&self, script: &str, arguments: &[&str]) -> Ran {
        let as_user = ["--map-current-user", "--keep-caps"];
        let mut command = self.program("unshare");
        command.args(as_user.iter().filter(|_| !nix::unistd::getuid().is_root()));
        run(command.args(["--mount", "sh", "-c", script]).args(arguments), b"")
    }

    /// `ocx2 -R HUB --json …`. A later `-R` takes the first one's place.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(PROGRAM);
        command.arg("-R").arg(self.hub()).arg("--json").args(arguments);
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Ran {
        run(&mut self.command(arguments), b"")
    }

    /// Without `--json`.
    pub fn plain(&self, arguments: &[&str]) -> Ran {
        run(self.program(PROGRAM).arg("-R").arg(self.hub()).args(arguments), b"")
    }

    #[track_caller]
    pub fn ok(&self, arguments: &[&str]) -> Value {
        self.run(arguments).exits(0).json()
    }

    /// Opens a ticket, and gives its hash.
    #[track_caller]
    pub fn ticket(&self, title: &str) -> String {
        text(&self.ok(&["create", "--title", title])["record"])
    }

    /// Gives the entry's hash.
    #[track_caller]
    pub fn post(&self, record: &str, words: &str) -> String {
        text(
            &run(&mut self.command(&["post", record, "-"]), words.as_bytes()).exits(0).json()["entry"],
        )
    }

    /// One turn of a shell line as `bot`. Gives its report, whatever the outcome.
    #[track_caller]
    pub fn turn(&self, record: &str, line: &str, more: &[&str]) -> Value {
        let ran =
            self.run(&[&["turn", record, "bot", "command", "--program", line], more].concat());
        assert!(ran.json()["outcome"].is_string(), "{ran:?}");
        ran.json()
    }

    /// A session of a shell line as `bot`.
    #[track_caller]
    pub fn start(&self, record: &str, line: &str, more: &[&str]) -> Value {
        self.ok(&[&["start", record, "bot", "command", "--program", line], more].concat())
    }

    /// The hub's URL.
    pub fn up(&self) -> String {
        text(&self.ok(&["up", "--port", "0"])["url"])
    }

    /// The first unit on a record, as `standing` has it.
    #[track_caller]
    pub fn unit(&self, record: &str) -> Value {
        self.ok(&["standing", record])["units"][0].take()
    }

    /// The folder of a unit of this world's node.
    pub fn place(&self, record: &str, login: &str) -> PathBuf {
        let hubs = fs::read_dir(Path::new(&self.env["OCX2_HOME"]).join("hubs")).unwrap();
        hubs.flatten().next().unwrap().path().join(format!("units/{record}-{login}"))
    }

    /// Waits until a record has this many reports, and gives them. A report reaches the hub a
    /// moment before its turn is over, so this also waits until no unit there is still sending.
    #[track_caller]
    pub fn await_reports(&self, record: &str, count: usize) -> Vec<Value> {
        eventually(&format!("report {count}"), || self.reports(record).len() >= count);
        let reports = self.reports(record);
        eventually("the end of the turn that reported", || !self.is_sending_to(record));
        reports
    }

    fn is_sending_to(&self, record: &str) -> bool {
        let inside = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten();
        inside(Path::new(&self.env["OCX2_HOME"]).join("hubs"))
            .flat_map(|hub| inside(hub.path().join("units")))
            .filter(|unit| unit.file_name().to_string_lossy().starts_with(record))
            .any(|unit| unit.path().join("outbox.json").exists())
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let logs = "tail -n 20 node/hubs/*/dispatcher/log node/hubs/*/units/*/log";
            eprintln!("{}", run(self.program("sh").args(["-c", logs]), b"").out);
        }
        if self.hub().exists() {
            self.run(&["down"]);
        }
    }
}
