//! The host's size, and how much of it one sandbox may take while the hub keeps room to work.

use std::fs;
use std::path::Path;

use nix::sys::resource::{Resource, getrlimit};
use nix::sys::statvfs::statvfs;

use crate::Limits;
use crate::cgroup::own_group;
use crate::sample::bytes_in;

const GIBIBYTE: u64 = 1 << 30;

impl Limits {
    /// Bounds on memory, processes and disk that suit this host, for a sandbox that writes in `folder`. They follow
    /// from the host's size, and not from what is in use at the moment. What cannot be read is left unset.
    pub fn share_of_host(folder: &Path) -> Self {
        let memory = Memory::now().map(|it| it.total).into_iter();
        let memory = memory.chain(group_limit("memory", ["memory.limit_in_bytes", "memory.max"]));
        let tasks = [
            number_in("/proc/sys/kernel/pid_max".as_ref()),
            number_in("/proc/sys/kernel/threads-max".as_ref()),
            getrlimit(Resource::RLIMIT_NPROC).ok().map(|(soft, _)| soft),
            group_limit("pids", ["pids.max"; 2]),
        ];
        Self {
            memory_bytes: memory.min().map(memory_share),
            processes: tasks.into_iter().flatten().min().map(tasks_share),
            disk_bytes: Space::of(folder).map(|space| space.total / 2),
            ..Self::default()
        }
    }
}

fn memory_share(total: u64) -> u64 {
    total - (total / 4).min(4 * GIBIBYTE)
}

/// One sandbox's share of the process table. Eight at once take half of it. Where that is too few
/// for a build, one may take up to half.
fn tasks_share(total: u64) -> u64 {
    (total / 16).clamp(4096, 32_768).min(total / 2)
}

/// The lowest limit of this process's cgroup and those above it, by the file's name in versions 1 and 2.
fn group_limit(controller: &str, [first, second]: [&str; 2]) -> Option<u64> {
    let (version, own) = own_group(controller)?;
    let file = if version == 1 { first } else { second };
    own.ancestors().filter_map(|group| number_in(&group.join(file))).min()
}

fn number_in(file: &Path) -> Option<u64> {
    fs::read_to_string(file).ok()?.trim().parse().ok()
}

/// How many processes and threads the whole host has now.
pub(crate) fn host_tasks() -> Option<u64> {
    let load = fs::read_to_string("/proc/loadavg").ok()?;
    load.split_once('/')?.1.split(' ').next()?.parse().ok().filter(|tasks| *tasks > 0)
}

/// The host's memory, in bytes.
#[derive(Clone, Copy)]
pub(crate) struct Memory {
    total: u64,
    /// The memory in use. Swapped pages count, and the file cache does not.
    pub used: u64,
    /// The memory that is left, free swap included.
    available: u64,
}

impl Memory {
    pub fn now() -> Option<Self> {
        Self::read(&fs::read_to_string("/proc/meminfo").ok()?)
    }

    fn read(text: &str) -> Option<Self> {
        let bytes = |key| bytes_in(text, key);
        let (total, swap) = (bytes("MemTotal:")?, bytes("SwapTotal:")?);
        let available = bytes("MemAvailable:")? + bytes("SwapFree:")?;
        Some(Self { total, used: (total + swap).saturating_sub(available), available })
    }

    /// Whether so little is left that the hub would soon stall. Sandboxes that each keep their limit can cause this.
    pub fn is_short(&self) -> bool {
        self.available < (self.total / 32).min(GIBIBYTE / 2)
    }
}

/// One file system, in bytes.
pub(crate) struct Space {
    total: u64,
    /// What a plain user can still write. If a smaller part of its files than of its bytes is left, that part counts.
    pub free: u64,
}

impl Space {
    pub fn of(path: &Path) -> Option<Self> {
        let found = statvfs(path).ok().filter(|it| it.blocks() > 0)?;
        let bytes = |blocks: u64| blocks.saturating_mul(found.fragment_size());
        let (total, free) = (bytes(found.blocks()), bytes(found.blocks_available()));
        // Some file systems have no fixed number of files, and then give none.
        let by_files = (u128::from(total) * u128::from(found.files_available()))
            .checked_div(found.files().into());
        Some(Self { total, free: by_files.map_or(free, |it| it.min(free.into()) as u64) })
    }

    /// The space that sandboxes must leave free for the hub.
    pub fn room(&self) -> u64 {
        (self.total / 8).min(GIBIBYTE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_leaves_room_on_small_hosts_and_large_ones() {
        assert_eq!([2, 8, 64].map(|it| memory_share(it * GIBIBYTE) >> 20), [1536, 6144, 61_440]);
        assert_eq!([1000, 32_768, 160_000, 1 << 22].map(tasks_share), [500, 4096, 10_000, 32_768]);
    }

    #[test]
    fn memory_is_short_only_when_the_swap_is_used_up_too() {
        let host = |swap_free: u64| {
            let text = "MemTotal:  8000000 kB\nMemAvailable:  100000 kB\nSwapTotal:  1000000 kB";
            Memory::read(&format!("{text}\nSwapFree: {swap_free} kB\n")).unwrap()
        };
        assert!(host(0).is_short() && !host(1_000_000).is_short());
        assert_eq!(host(400_000).used, 8_500_000 * 1024);
    }
}
