//! Finds a node's background processes for one hub by how they were started. Usually a process is
//! found by the folder that it locks, but that fails once the folder has been deleted.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::base::threads::wait_until;
use crate::node::process_folder::ProcessFolder;

/// The tools that the node starts in the background, the keeper first: it would start the others again.
const BACKGROUND_TOOLS: [&str; 6] =
    ["keep", "keep-server", "dispatch", "follow", "lander", "serve"];

pub(crate) struct Background {
    pub tool: &'static str,
    pid: i32,
}

fn words(bytes: &[u8]) -> impl Iterator<Item = &OsStr> {
    bytes.split(|byte| *byte == 0).map(OsStr::from_bytes)
}

/// Whether a process was forked and has not yet started its own program. Until then it has its
/// parent's command line, so a session's new sandbox looks like a second session.
fn is_bare_fork(pid: i32) -> Option<bool> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let flags: u32 = stat.rsplit_once(") ")?.1.split(' ').nth(6)?.parse().ok()?;
    Some(flags & libc::PF_FORKNOEXEC as u32 != 0)
}

impl Background {
    fn file(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.pid).into()
    }

    /// The process with this id, if `Node::command` made it for this node and this hub.
    fn with_id(pid: i32, node_folder: &Path, repository: &Path) -> Option<Self> {
        // This is asked first, since a fork may start its program at any moment.
        if is_bare_fork(pid)? {
            return None;
        }
        let line = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
        let [_, tool, flag, hub, ..] = words(&line).collect::<Vec<_>>()[..] else { return None };
        let process = Self { tool: BACKGROUND_TOOLS.into_iter().find(|it| *it == tool)?, pid };
        if flag != "-R"
            || hub != repository
            || process.file("cwd").read_link().ok()? != Path::new("/")
        {
            return None;
        }
        let own_node = [b"OCX2_HOME=", node_folder.as_os_str().as_bytes()].concat();
        let environment = fs::read(process.file("environ")).ok()?;
        words(&environment).any(|it| it.as_bytes() == own_node).then_some(process)
    }

    /// Whether it holds a folder in `hub_folder`, or has just been started with its log there.
    fn works_in(&self, hub_folder: &Path) -> bool {
        let is_inside = |path: &PathBuf| path.starts_with(hub_folder) && path.exists();
        let open = fs::read_dir(self.file("fd")).into_iter().flatten().flatten();
        let open = open.flat_map(|descriptor| descriptor.path().read_link());
        let holds =
            |folder| ProcessFolder(folder).info().is_some_and(|it| it.pid == Some(self.pid));
        self.file("fd/1").read_link().is_ok_and(|log| is_inside(&log))
            || open.filter(|path| is_inside(path) && path.is_dir()).any(holds)
    }
}

fn end_where(
    node_folder: &Path,
    repository: &Path,
    is_meant: impl Fn(&Background) -> bool,
) -> Vec<Background> {
    let folders = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = folders.filter_map(|folder| folder.file_name().to_str()?.parse().ok());
    let others = pids.filter(|pid| *pid != std::process::id() as i32);
    let found = others.filter_map(|pid| Background::with_id(pid, node_folder, repository));
    let mut found: Vec<_> = found.filter(is_meant).collect();
    found.sort_by_key(|process| BACKGROUND_TOOLS.iter().position(|it| *it == process.tool));
    // Each was started as the leader of its own process group.
    found.retain(|process| killpg(Pid::from_raw(process.pid), Signal::SIGKILL).is_ok());
    let has_let_go = |process: &Background| process.file("cwd").read_link().is_err();
    wait_until(Duration::from_secs(10), || found.iter().all(has_let_go));
    found
}

/// Ends every one of them, and lists them.
pub(crate) fn end_all(node_folder: &Path, repository: &Path) -> Vec<Background> {
    end_where(node_folder, repository, |_| true)
}

/// Ends the processes whose own folder is gone, and counts them. Such a process cannot be woken,
/// and would work on the same unit, or hold the same port, as its successor.
pub(crate) fn end_homeless(node_folder: &Path, repository: &Path, hub_folder: &Path) -> usize {
    let hub_folder = hub_folder.canonicalize().unwrap_or_else(|_| hub_folder.into());
    end_where(node_folder, repository, |process| !process.works_in(&hub_folder)).len()
}
