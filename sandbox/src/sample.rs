//! What a sandbox's processes use, read from the sandbox's own /proc.

use std::collections::HashMap;
use std::fs;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::sys::statvfs::fstatvfs;

use crate::os;

/// The unit of times in /proc, on every architecture that we build for.
pub(crate) const TICKS_PER_SECOND: u64 = 100;

pub(crate) struct Tree {
    proc: OwnedFd,
    scratch: Vec<OwnedFd>,
    /// Each process's time at the last sample.
    own_ticks: HashMap<PathBuf, u64>,
    tallied_ticks: u64,
}

impl Tree {
    pub fn new(proc: OwnedFd, scratch: Vec<OwnedFd>) -> Self {
        Self { proc, scratch, own_ticks: HashMap::new(), tallied_ticks: 0 }
    }

    /// The folder of every process but init, oldest first.
    fn processes(&self) -> impl Iterator<Item = PathBuf> {
        let entries = fs::read_dir(os::path_of(&self.proc)).into_iter().flatten().flatten();
        let pid = |entry: &fs::DirEntry| entry.file_name().to_str()?.parse::<u32>().ok();
        entries.filter(move |entry| pid(entry).is_some_and(|pid| pid > 1)).map(|entry| entry.path())
    }

    pub fn tasks(&self) -> u64 {
        const THREADS: usize = 20;
        self.processes().map(|process| stat_sum(&process, THREADS, 1)).sum()
    }

    /// The greater of two counts that each miss something. The kernel's sums leave out children that nobody waits
    /// for, and our own tally leaves out what ran between two samples.
    pub fn cpu_ticks(&mut self) -> u64 {
        const OWN_TIME: usize = 14;
        const CHILDRENS_TIME: usize = 16;
        let mut summed = stat_sum(&os::path_of(&self.proc).join("1"), CHILDRENS_TIME, 2);
        let earlier = std::mem::take(&mut self.own_ticks);
        // Parents are read first, so a child that ends meanwhile is missed once rather than counted twice.
        for process in self.processes().collect::<Vec<_>>() {
            let own = stat_sum(&process, OWN_TIME, 2);
            summed += own + stat_sum(&process, CHILDRENS_TIME, 2);
            self.tallied_ticks += own.saturating_sub(earlier.get(&process).copied().unwrap_or(0));
            self.own_ticks.insert(process, own);
        }
        summed.max(self.tallied_ticks)
    }

    /// Whether the processes and the files in memory take more than `limit` bytes. The file cache does not count.
    pub fn memory_is_over(&self, limit: u64) -> bool {
        let usage = self.scratch.iter().filter_map(|folder| fstatvfs(folder).ok());
        let files: u64 =
            usage.map(|it| (it.blocks() - it.blocks_free()) * it.fragment_size()).sum();
        let total = |measure: fn(&Path) -> Option<(u64, u64)>| {
            let uses = self.processes().filter_map(|process| measure(&process));
            let (private, shared) = uses.fold((0, 0), |sum, one| (sum.0 + one.0, sum.1 + one.1));
            // A mapped file of /tmp is in both figures.
            private + shared.max(files)
        };
        // The quick figure counts a page once for each process that maps it, so the slow and exact
        // one must confirm it.
        total(resident) > limit
            && total(|process| proportional(process).or_else(|| resident(process))) > limit
    }

    /// Files that have lost their names but are still open, and so still take space.
    pub fn nameless_files(&self) -> impl Iterator<Item = fs::Metadata> {
        let open = self.processes().flat_map(|it| fs::read_dir(it.join("fd"))).flatten().flatten();
        open.flat_map(|it| fs::metadata(it.path())).filter(|it| it.is_file() && it.nlink() == 0)
    }
}

fn resident(process: &Path) -> Option<(u64, u64)> {
    memory(&process.join("status"), ["RssAnon:", "VmSwap:", "RssShmem:"])
}

fn proportional(process: &Path) -> Option<(u64, u64)> {
    memory(&process.join("smaps_rollup"), ["Pss_Anon:", "SwapPss:", "Pss_Shmem:"])
}

/// Private and shared bytes.
fn memory(file: &Path, keys: [&str; 3]) -> Option<(u64, u64)> {
    let text = read(file)?;
    let [private, swapped, shared] = keys.map(|key| bytes_in(&text, key));
    Some((private? + swapped?, shared?))
}

/// The figure in a line of /proc such as `MemTotal:  8000 kB`.
pub(crate) fn bytes_in(text: &str, key: &str) -> Option<u64> {
    let figure = text.lines().find_map(|line| line.strip_prefix(key)?.strip_suffix("kB"))?;
    Some(figure.trim().parse::<u64>().ok()? * 1024)
}

/// The sum of `count` fields of a process's `stat`, numbered as in proc(5).
fn stat_sum(process: &Path, first: usize, count: usize) -> u64 {
    let text = read(&process.join("stat")).unwrap_or_default();
    // The second field is a name that the process chose, and may hold spaces and brackets.
    let fields = text.rsplit(')').next().unwrap_or_default().split_whitespace();
    fields.skip(first - 3).take(count).filter_map(|field| field.parse::<u64>().ok()).sum()
}

/// Reads a file of /proc leniently, since a process's name need not be UTF-8.
pub(crate) fn read(file: &Path) -> Option<String> {
    fs::read(file).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}
