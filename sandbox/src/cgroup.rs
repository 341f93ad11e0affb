//! Control groups, where this process may make them.
//!
//! A sandbox's groups are children of the ones that the caller is in, so the caller's own limits still bind it.
//!
//! Version 2 gives a group's children a limit on memory or processes only if the group itself holds
//! no process. So a caller that has a group to itself may divide it: the caller moves into one
//! child, and its sandboxes' groups become that child's siblings. No other group is changed.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use crate::sample;

const PREFIX: &str = "ocx2-sandbox-";
/// The child of a divided group that holds the caller and all that it starts.
const CALLERS_GROUP: &str = "ocx2-node";
/// The highest value that `pids.max` takes.
const MOST_PIDS: u64 = 1 << 22;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Resource {
    Cpu,
    Memory,
    Processes,
}

/// The groups of one sandbox. Dropping this removes them.
pub(crate) struct Cgroups {
    name: String,
    folders: Vec<PathBuf>,
    /// A process joins the groups by writing `0` to each of these.
    pub join_files: Vec<File>,
}

/// A number that the kernel keeps for a group, and the value above which the limit has been
/// exceeded.
pub(crate) struct Counter {
    pub version: u8,
    file: PathBuf,
    key: &'static str,
    most: u64,
}

impl Counter {
    pub fn is_over(&self) -> bool {
        self.read().is_some_and(|count| count > self.most)
    }

    fn read(&self) -> Option<u64> {
        let text = sample::read(&self.file)?;
        text.lines().find_map(|line| line.strip_prefix(self.key)?.parse().ok())
    }
}

impl Cgroups {
    pub fn new() -> Self {
        static MADE: AtomicU64 = AtomicU64::new(0);
        let name =
            format!("{PREFIX}{}-{}", std::process::id(), MADE.fetch_add(1, Ordering::Relaxed));
        Self { name, folders: Vec::new(), join_files: Vec::new() }
    }

    /// Has the kernel enforce one limit, if this host allows that.
    pub fn enforce(&mut self, resource: Resource, limit: u64) -> Option<Counter> {
        let controller = match resource {
            Resource::Cpu => "cpuacct",
            Resource::Memory => "memory",
            Resource::Processes => "pids",
        };
        let (version, own) = own_group(controller)?;
        let parent = if version == 1 { own } else { parent_for_sandboxes(own) };
        if version == 2 && resource != Resource::Cpu && !hands_down(&parent, controller) {
            return None;
        }
        let folder = parent.join(&self.name);
        if !self.folders.contains(&folder) {
            self.make(&parent, &folder, version).ok()?;
        }
        configure(&folder, version, resource, limit).ok().filter(|counter| counter.read().is_some())
    }

    fn make(&mut self, parent: &Path, folder: &Path, version: u8) -> io::Result<()> {
        // Moving a process under version 2 also takes the right to write here.
        OpenOptions::new().write(true).open(parent.join("cgroup.procs"))?;
        remove_abandoned(parent);
        fs::create_dir(folder)?;
        // Below a threaded group, a new one can take no process.
        if fs::read_to_string(folder.join("cgroup.type")).is_ok_and(|kind| kind.contains("invalid"))
        {
            fs::remove_dir(folder)?;
            return Err(io::ErrorKind::Unsupported.into());
        }
        // Moving a lone thread through `tasks` spares a machine-wide lock.
        let members = if version == 1 { "tasks" } else { "cgroup.procs" };
        let join_file = OpenOptions::new().write(true).open(folder.join(members));
        self.join_files.push(join_file.inspect_err(|_| drop(fs::remove_dir(folder)))?);
        self.folders.push(folder.into());
        Ok(())
    }
}

impl Drop for Cgroups {
    fn drop(&mut self) {
        for folder in &self.folders {
            let _ = fs::remove_dir(folder);
        }
    }
}

fn configure(folder: &Path, version: u8, resource: Resource, limit: u64) -> io::Result<Counter> {
    let set = |file: &str, value: u64| fs::write(folder.join(file), value.to_string());
    let (file, key, most) = match (resource, version) {
        (Resource::Cpu, 1) => ("cpuacct.usage", "", limit.saturating_mul(1_000_000_000)),
        (Resource::Cpu, _) => ("cpu.stat", "usage_usec ", limit.saturating_mul(1_000_000)),
        (Resource::Memory, 1) => {
            set("memory.limit_in_bytes", limit)?;
            set("memory.memsw.limit_in_bytes", limit).or_else(|_| set("memory.swappiness", 0))?;
            ("memory.oom_control", "oom_kill ", 0)
        }
        (Resource::Memory, _) => {
            set("memory.max", limit)?;
            // A kernel without swap has no such file.
            let _ = set("memory.swap.max", 0);
            ("memory.events", "oom_kill ", 0)
        }
        (Resource::Processes, _) => {
            set("pids.max", limit.min(MOST_PIDS))?;
            ("pids.events", "max ", 0)
        }
    };
    Ok(Counter { version, file: folder.join(file), key, most })
}

/// Divides this process's version 2 group, if it is alone there and has controllers to hand down.
pub fn divide_own_cgroup() -> io::Result<()> {
    own_group("").map_or(Ok(()), |(_, group)| divide(&group, std::process::id()))
}

/// Whether a process runs in a divided group, where the kernel enforces the limits of its
/// sandboxes.
pub fn is_in_divided_cgroup(pid: u32) -> bool {
    let groups = fs::read_to_string(format!("/proc/{pid}/cgroup")).unwrap_or_default();
    let mut paths = groups.lines().filter_map(|it| it.strip_prefix("0::"));
    paths.any(|it| Path::new(it).ends_with(CALLERS_GROUP))
}

fn divide(group: &Path, pid: u32) -> io::Result<()> {
    let read = |file| fs::read_to_string(group.join(file));
    let offered = read("cgroup.controllers")?;
    let wanted = offered.split_whitespace().filter(|name| ["memory", "pids"].contains(name));
    let wanted: Vec<_> = wanted.map(|name| format!("+{name}")).collect();
    let is_alone = read("cgroup.procs")?.trim() == pid.to_string();
    if wanted.is_empty() || !is_alone || group.ends_with(CALLERS_GROUP) {
        return Ok(());
    }
    let own = group.join(CALLERS_GROUP);
    fs::create_dir_all(&own)?;
    fs::write(own.join("cgroup.procs"), pid.to_string())?;
    fs::write(group.join("cgroup.subtree_control"), wanted.join(" "))
}

fn parent_for_sandboxes(mut own: PathBuf) -> PathBuf {
    if own.ends_with(CALLERS_GROUP) {
        own.pop();
    }
    own
}

fn hands_down(group: &Path, controller: &str) -> bool {
    let enabled = fs::read_to_string(group.join("cgroup.subtree_control")).unwrap_or_default();
    enabled.split_whitespace().any(|name| name == controller)
}

/// The version and the folder of this process's group for a controller. One that has a version 1
/// hierarchy is missing from version 2. The controller "" always gives version 2.
pub(crate) fn own_group(controller: &str) -> Option<(u8, PathBuf)> {
    let read = |path: &str| sample::read(path.as_ref());
    let (memberships, mounts) = (read("/proc/self/cgroup")?, read("/proc/self/mountinfo")?);
    let find = |name: &str| {
        Some((if name.is_empty() { 2 } else { 1 }, locate(&memberships, &mounts, name)?))
    };
    find(controller).or_else(|| find(""))
}

fn locate(memberships: &str, mounts: &str, controller: &str) -> Option<PathBuf> {
    let lists = |names: &str| names.split(',').any(|name| name == controller);
    let group = memberships.lines().find_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        lists(controllers).then_some(Path::new(group))
    })?;
    mounts.lines().find_map(|line| {
        let (place, kind) = line.split_once(" - ")?;
        let fits = match kind.split(' ').collect::<Vec<_>>()[..] {
            ["cgroup2", ..] => controller.is_empty(),
            ["cgroup", _, options] => lists(options),
            _ => false,
        };
        let mut place = place.split(' ').skip(3);
        let (root, point) = (place.next()?, place.next()?);
        let below =
            group.strip_prefix(root).ok().filter(|below| fits && !below.starts_with(".."))?;
        Some(Path::new(point).join(below))
    })
}

/// Removes the empty groups that a killed caller left.
fn remove_abandoned(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let maker = name.to_str().and_then(|name| name.strip_prefix(PREFIX)?.split_once('-'));
        if maker.is_some_and(|(pid, _)| !Path::new("/proc").join(pid).exists()) {
            let _ = fs::remove_dir(entry.path());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// On a plain folder, since a test may not change which controllers the host hands down.
    #[test]
    fn a_group_is_divided_only_by_its_one_process_and_for_the_controllers_that_it_has() {
        for (controllers, members, enabled) in [
            ("cpu io memory pids\n", "7\n", Some("+memory +pids")),
            ("pids\n", "7\n", Some("+pids")),
            ("cpu\n", "7\n", None),
            ("memory pids\n", "7\n8\n", None),
        ] {
            let group = tempfile::tempdir().unwrap();
            let (group, own) = (group.path(), group.path().join(CALLERS_GROUP));
            fs::write(group.join("cgroup.controllers"), controllers).unwrap();
            fs::write(group.join("cgroup.procs"), members).unwrap();
            divide(group, 7).unwrap();
            let read = |path: PathBuf| fs::read_to_string(path).ok();
            assert_eq!(read(group.join("cgroup.subtree_control")).as_deref(), enabled);
            assert_eq!(read(own.join("cgroup.procs")).as_deref(), enabled.map(|_| "7"));
            assert_eq!([own, group.into()].map(parent_for_sandboxes), [group, group]);
        }
    }

    #[test]
    fn a_group_is_found_in_either_version_and_only_under_a_mount_that_holds_it() {
        let mounts = "30 1 0:26 / /sys/fs/cgroup/unified rw shared:4 - cgroup2 cgroup2 rw\n\
            31 1 0:27 /box /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n\
            32 1 0:28 /other /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n";
        let groups = "3:memory:/box\n2:cpu,cpuacct:/box/job\n0::/user.slice/a:b\n";
        assert_eq!(
            locate(groups, mounts, ""),
            Some("/sys/fs/cgroup/unified/user.slice/a:b".into())
        );
        assert_eq!(
            locate(groups, mounts, "cpuacct"),
            Some("/sys/fs/cgroup/cpu,cpuacct/job".into())
        );
        assert_eq!(locate(groups, mounts, "memory"), None);
        assert_eq!(locate(groups, mounts, "pids"), None);
        assert_eq!(locate("0::/../outside\n", mounts, ""), None);
    }
}
