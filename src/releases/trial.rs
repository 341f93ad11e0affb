//! A throwaway hub and node on which a staged build is driven from outside, as a user would.

use std::path::{Path, PathBuf};
use std::process::Command;

use ocx2_fossil::Repository;
use serde_json::Value;
use tempfile::TempDir;

use super::bounded;
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::hub::unit_folder::UnitFolder;
use crate::node::Node;

const CHECK: &str = "grep -qx 42 answer";
/// This variable is in the environment of every command. It must reach no sandbox.
pub(super) const CALLERS_VARIABLE: &str = "CALLERS_KEY";

pub(crate) struct Trial {
    folder: TempDir,
    pub staged: PathBuf,
    pub live: PathBuf,
}

pub(super) fn ensure(holds: bool, otherwise: impl std::fmt::Display) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::failed(otherwise, "mend the build")) }
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl Trial {
    /// The live build makes the hub, since that is what the staged one will have to take over.
    pub(crate) fn new(staged: &Path, live: &Path) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("ocx2-stage-").tempdir()?;
        let trial = Self { folder, staged: staged.into(), live: live.into() };
        files::write(&trial.path("project/answer"), b"41\n")?;
        trial.by(live, &["init", "--from", "project", "--check", CHECK], &[0])?;
        Ok(trial)
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Opens the hub's own tables, so that the judging build sees for itself what the staged one
    /// did.
    pub(crate) fn hub(&self) -> Result<Repository> {
        Ok(Repository::open(&self.path("hub.fossil"))?)
    }

    pub(crate) fn command(&self, program: &Path, arguments: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.envs([("HOME", self.path("project")), ("OCX2_HOME", self.path("node"))]);
        command.envs([("USER", "boss"), (CALLERS_VARIABLE, "private")]);
        command.current_dir(self.folder.path());
        command.args(["-R", "hub.fossil", "--json"]).args(arguments);
        command
    }

    /// The answer of a command that must exit with one of `codes`.
    pub(crate) fn by(&self, program: &Path, arguments: &[&str], codes: &[i32]) -> Result<Value> {
        let ran = bounded::run(&mut self.command(program, arguments), b"")?;
        let code = ran.code.unwrap_or(-1);
        let said = format!("{}{}", ran.out.trim(), ran.err.trim());
        let wrong = format!("`{}` exited with {code}, not {codes:?}: {said:.300}", arguments[0]);
        ensure(codes.contains(&code), wrong)?;
        Ok(serde_json::from_str(&ran.out)?)
    }

    pub(crate) fn ok(&self, arguments: &[&str]) -> Result<Value> {
        self.by(&self.staged, arguments, &[0])
    }

    pub(crate) fn ticket(&self) -> Result<String> {
        Ok(text(&self.ok(&["create", "--title", "Trial"])?["record"]).into())
    }

    /// The report of one turn of a shell line.
    pub(crate) fn turn(&self, record: &str, line: &str) -> Result<Value> {
        self.by(&self.staged, &turn_of(record, line), &[0, 1])
    }

    pub(crate) fn unit_folder(&self, record: &str) -> Result<UnitFolder> {
        let hub = Node::at(self.path("node"))?.hub_folder(&self.hub()?.project_code()?);
        Ok(UnitFolder(hub.join("units").join(format!("{record}-bot"))))
    }

    pub(crate) fn checkins(&self) -> Result<i64> {
        let count = "SELECT count(*) FROM event WHERE type = 'ci'";
        Ok(self.hub()?.sql().query_row(count, [], |row| row.get(0))?)
    }
}

pub(super) fn turn_of<'a>(record: &'a str, line: &'a str) -> [&'a str; 6] {
    ["turn", record, "bot", "command", "--program", line]
}

impl Drop for Trial {
    fn drop(&mut self) {
        for process in Node::at(self.path("node")).iter().flat_map(Node::processes) {
            process.end();
        }
    }
}
