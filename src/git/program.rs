//! Runs `git`, never in a workspace.

use std::ffi::OsStr;
use std::fmt::Display;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use super::commit::Commit;
use super::objects::{Kind, Store};
use crate::base::error::{AtPath, Error, Result};
use crate::base::files;

const CONFIG: &str =
    "[core]\n\trepositoryformatversion = 0\n\tbare = true\n\tsharedRepository = 0644\n";

/// A git that runs us from a hook sets these. They would aim a command at the wrong repository.
const AIMING_VARIABLES: [&str; 7] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
];

/// One of the node's own bare repositories.
#[derive(Clone, Debug)]
pub(crate) struct Git(pub PathBuf);

impl Git {
    /// Lays the folder out by hand. The mirror writes `packed-refs` itself, and `git init` may
    /// choose a store of refs that does not read that file.
    pub(crate) fn create(path: &Path) -> Result<Self> {
        files::make_folder(&path.join("refs"))?;
        // A sandbox may run as another user, and must read the objects.
        for folder in ["objects", "objects/info", "objects/pack"].map(|it| path.join(it)) {
            files::make_folder(&folder)?;
            files::set_mode(&folder, 0o755)?;
        }
        fs::write(path.join("config"), CONFIG).at(path)?;
        fs::write(path.join("HEAD"), "ref: refs/heads/main\n").at(path)?;
        Ok(Self(path.into()))
    }

    pub(super) fn objects(&self) -> PathBuf {
        self.0.join("objects")
    }

    /// A command that no setting of the user's can alter.
    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("git");
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_DIR", &self.0).args(arguments);
        command
    }

    /// A command that reaches the user's own repository or server, with their git's credentials.
    pub(super) fn reaching(&self, arguments: &[&str]) -> Command {
        let mut command = as_user(["-c", "gc.auto=0", "-c", "maintenance.auto=false"]);
        command.env("GIT_DIR", &self.0).args(arguments);
        command
    }

    /// What it printed, without the last newline.
    pub(crate) fn ask(&self, arguments: &[&str]) -> Result<String> {
        self.tell(arguments, b"")
    }

    pub(crate) fn tell(&self, arguments: &[&str], input: &[u8]) -> Result<String> {
        Ok(text(&succeed(&mut self.command(arguments), input)?))
    }

    /// Like `ask`, for the commands whose exit code 1 means "no".
    pub(super) fn maybe(&self, arguments: &[&str]) -> Result<Option<String>> {
        let output = run(&mut self.command(arguments), b"")?;
        match output.status.code() {
            Some(0) => Ok(Some(text(&output.stdout))),
            Some(1) => Ok(None),
            _ => Err(failure(&output)),
        }
    }

    pub(crate) fn is_ancestor(&self, old: &str, new: &str) -> Result<bool> {
        Ok(old == new || self.maybe(&["merge-base", "--is-ancestor", old, new])?.is_some())
    }

    /// The tree of two commits merged, or else the paths in conflict.
    pub(crate) fn merge(&self, ours: &str, theirs: &str) -> Result<Result<String, Vec<String>>> {
        let options = ["merge-tree", "--write-tree", "--name-only", "--no-messages", "-z"];
        let mut command = self.command(&options);
        let output = run(command.args(["--allow-unrelated-histories", ours, theirs]), b"")?;
        let said = text(&output.stdout);
        let mut words = said.split_terminator('\0').map(String::from);
        match (output.status.code(), words.next()) {
            (Some(0), Some(tree)) => Ok(Ok(tree)),
            (Some(1), Some(_)) => Ok(Err(words.collect())),
            _ => Err(failure(&output)),
        }
    }

    /// The tree of `onto` with the change from `base` to its descendant `changed`, or else the
    /// paths in conflict.
    pub(crate) fn apply(
        &self,
        (base, changed): (&str, &str),
        onto: &str,
    ) -> Result<Result<String, Vec<String>>> {
        // `merge-tree` takes a base only from git 2.40 on, so `onto` is made a child of it.
        let tree = self.tree_of(onto)?;
        let (parents, author) = (vec![base.into()], "ocx2 <>".into());
        self.merge(&self.put(&Commit { tree, parents, author, ..Commit::default() })?, changed)
    }

    pub(super) fn tree_of(&self, commit: &str) -> Result<String> {
        Ok(Commit::read(&mut Store::open(self)?, commit)?.tree)
    }

    /// Writes a commit, and gives its hash.
    pub(crate) fn put(&self, commit: &Commit) -> Result<String> {
        let mut store = Store::open(self)?;
        let id = store.put(Kind::Commit, commit.to_bytes());
        store.flush().map(|()| id)
    }
}

/// `git` with the user's own settings.
pub(crate) fn as_user(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
    let mut command = Command::new("git");
    for name in AIMING_VARIABLES {
        command.env_remove(name);
    }
    command.env("LC_ALL", "C").env("GIT_OPTIONAL_LOCKS", "0").args(arguments);
    command
}

pub(crate) fn missing(error: std::io::Error) -> Error {
    Error::unavailable(
        format!("`git` cannot be started: {error}"),
        "install git 2.38 or later, for example with `sudo apt-get install git`",
    )
}

pub(crate) fn run(command: &mut Command, input: &[u8]) -> Result<Output> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().map_err(missing)?;
    let pipe = child.stdin.take().filter(|_| !input.is_empty());
    std::thread::scope(|scope| {
        if let Some(mut pipe) = pipe {
            // If git stops reading, its output says why.
            scope.spawn(move || pipe.write_all(input));
        }
        Ok(child.wait_with_output()?)
    })
}

pub(super) fn succeed(command: &mut Command, input: &[u8]) -> Result<Vec<u8>> {
    let output = run(command, input)?;
    if output.status.success() { Ok(output.stdout) } else { Err(failure(&output)) }
}

/// What a command printed, or `None` if it failed.
pub(super) fn answer(command: &mut Command) -> Option<String> {
    succeed(command, b"").ok().map(|said| text(&said))
}

/// The input that asks `--revs` or `--stdin` for what `wanted` leads to and `known` does not.
pub(super) fn revisions(
    wanted: impl IntoIterator<Item = impl Display>,
    known: impl IntoIterator<Item = impl Display>,
) -> Vec<u8> {
    let known = known.into_iter().map(|id| format!("^{id}\n"));
    String::from_iter(wanted.into_iter().map(|id| format!("{id}\n")).chain(known)).into()
}

pub(crate) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end_matches('\n').to_owned()
}

/// What git complained of, on one line.
pub(crate) fn complaint(output: &Output) -> String {
    let said = text(&output.stderr);
    let lines = said.lines().map(str::trim).filter(|it| !it.is_empty() && !it.starts_with("hint:"));
    lines.take(4).collect::<Vec<_>>().join("; ")
}

fn failure(output: &Output) -> Error {
    Error::unavailable(
        format!("git failed: {}", complaint(output)),
        "check the disk and that git is 2.38 or later; the `git` folder under the node's `hubs` can always be deleted",
    )
}
