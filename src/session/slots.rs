//! The node's cap on parallel turns. Each turn, running or waiting, holds one named pipe open,
//! whose name is its position in line. The kernel tells the pipe's readers when its holder lets go
//! or dies, so a turn that waits needs no timer: it sleeps until the one ahead of it moves.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::stat::Mode;
use ocx2_hook::Wake;

use crate::base::error::{AtPath, Error, Result};
use crate::base::{fault, files};
use crate::hub::unit_folder::UnitFolder;
use crate::node::Node;

const FOLDER: &str = "line";
/// The rank that sorts before every waiting turn.
const RUNNING: &str = "0";
/// Fossil's own priorities, most urgent first. Any other counts as medium.
const PRIORITIES: [&str; 5] = ["Immediate", "High", "Medium", "Low", "Zero"];

/// A priority as Fossil's ticket page writes it.
pub(crate) fn priority_named(name: &str) -> Result<&'static str> {
    PRIORITIES.into_iter().find(|it| it.eq_ignore_ascii_case(name.trim())).ok_or_else(|| {
        let hint = format!("give one of {}", PRIORITIES.join(", ").to_lowercase());
        Error::bad_input(format!("`{name}` is not a priority"), hint)
    })
}

pub(crate) struct Slot {
    folder: PathBuf,
    /// `RANK-SINCE-JOINED-UNIT`, so that names sort in the order of the line.
    name: String,
    cap: usize,
    _pipe: File,
    /// The pipes of the turns ahead. This one cannot start before one of them is let go.
    awaited: Vec<File>,
}

/// A priority as one digit, from 1 for the most urgent.
fn rank(priority: &str) -> String {
    let known = PRIORITIES.iter().position(|it| priority.trim().eq_ignore_ascii_case(it));
    (known.unwrap_or(2) + 1).to_string()
}

fn unit_id(unit_folder: &UnitFolder) -> String {
    ocx2_fossil::hash(unit_folder.0.as_os_str().as_encoded_bytes())[..16].into()
}

fn lock_line(folder: &Path) -> Result<File> {
    files::lock(&folder.with_extension("lock"))
}

fn hold(path: &Path) -> Result<File> {
    nix::unistd::mkfifo(path, Mode::S_IRUSR | Mode::S_IWUSR).at(path)?;
    File::options().read(true).write(true).open(path).at(path)
}

/// Opens a pipe to read, or gives `None` if no process holds it any more.
fn open_if_held(path: &Path) -> io::Result<Option<File>> {
    match File::options().read(true).custom_flags(nix::libc::O_NONBLOCK).open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        opened => Ok(Some(opened?).filter(|mut pipe: &File| {
            pipe.read(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
        })),
    }
}

fn names(folder: &Path) -> io::Result<impl Iterator<Item = String>> {
    Ok(fs::read_dir(folder)?.flatten().filter_map(|entry| entry.file_name().into_string().ok()))
}

/// Gives a test of whether a unit is waiting in the node's line just now.
pub(super) fn waiting_in_line(node: &Node) -> impl Fn(&UnitFolder) -> bool {
    let folder = node.folder.join(FOLDER);
    let is_waiting = |name: &String| {
        !name.starts_with(RUNNING) && matches!(open_if_held(&folder.join(name)), Ok(Some(_)))
    };
    let waiting = names(&folder).into_iter().flatten().filter(is_waiting);
    let units: HashSet<String> =
        waiting.filter_map(|name| Some(name.rsplit_once('-')?.1.into())).collect();
    move |unit_folder| units.contains(&unit_id(unit_folder))
}

impl Slot {
    /// Joins the line, for a unit whose oldest input arrived at `since`.
    pub(crate) fn join(
        node: &Node,
        unit_folder: &UnitFolder,
        priority: &str,
        since: i64,
    ) -> Result<Self> {
        let folder = node.folder.join(FOLDER);
        // The hub's clock gives only seconds, so the time of joining breaks a tie.
        let joined = jiff::Timestamp::now().as_microsecond();
        let name = format!("{}-{since:012}-{joined:020}-{}", rank(priority), unit_id(unit_folder));
        files::make_folder(&folder)?;
        let _line = lock_line(&folder)?;
        let pipe = hold(&folder.join(&name))?;
        fault::point("queued", "slot");
        Ok(Self { folder, name, cap: node.policy.parallel_turns, _pipe: pipe, awaited: Vec::new() })
    }

    /// Starts running if its turn has come, by the node's cap and its ticket's priority as they are now.
    pub(super) fn try_start(&mut self, node: &Node, priority: &str) -> Result<bool> {
        let _line = lock_line(&self.folder)?;
        self.cap = node.policy.parallel_turns;
        self.move_to(&rank(priority))?;
        if self.must_wait()? {
            return Ok(false);
        }
        self.move_to(RUNNING)?;
        fault::point("taken", "slot");
        Ok(true)
    }

    /// Sleeps until its turn may have come, or until `wake` is poked. It never opens the hub.
    pub(crate) fn wait(&mut self, wake: &Wake) {
        loop {
            let sources = [wake.as_fd()].into_iter().chain(self.awaited.iter().map(AsFd::as_fd));
            let mut sources: Vec<_> =
                sources.map(|it| PollFd::new(it, PollFlags::POLLIN)).collect();
            if poll(&mut sources, PollTimeout::NONE).is_err() || sources[0].any() != Some(false) {
                return;
            }
            // The caller's next `try_start` meets the same error, and reports it.
            if !lock_line(&self.folder).and_then(|_line| self.must_wait()).unwrap_or(false) {
                return;
            }
        }
    }

    /// Moves to another rank with a new pipe. It does not rename its own, because closing that is
    /// what wakes the turn behind.
    fn move_to(&mut self, rank: &str) -> Result<()> {
        let name = format!("{rank}{}", &self.name[1..]);
        if name != self.name {
            self._pipe = hold(&self.folder.join(&name))?;
            let _ = fs::remove_file(self.folder.join(std::mem::replace(&mut self.name, name)));
        }
        Ok(())
    }

    /// Says whether the turns ahead fill the cap, and chooses which of them to await. It removes
    /// the pipes of dead processes on its way, so the caller must hold the line's lock.
    fn must_wait(&mut self) -> Result<bool> {
        let all = names(&self.folder).at(&self.folder)?;
        let mut ahead: Vec<_> = all.filter(|name| *name < self.name).collect();
        ahead.sort_unstable();
        let mut nearest = Vec::new();
        while nearest.len() < self.cap {
            let Some(name) = ahead.pop() else {
                self.awaited.clear();
                return Ok(false);
            };
            let path = self.folder.join(&name);
            match open_if_held(&path).at(&path)? {
                Some(pipe) => nearest.push((name, pipe)),
                None => drop(fs::remove_file(path)),
            }
        }
        // Only the head of the line watches the running turns, so that the end of a turn wakes just
        // one process.
        if !nearest[0].0.starts_with(RUNNING) {
            nearest.truncate(1);
        }
        self.awaited = nearest.into_iter().map(|(_, pipe)| pipe).collect();
        Ok(true)
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        fault::point("freeing", "slot");
        let _ = fs::remove_file(self.folder.join(&self.name));
        fault::point("freed", "slot");
    }
}
