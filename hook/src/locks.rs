//! The kernel's list of file locks, which can be read without opening the file or taking a lock.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

#[derive(Debug)]
pub struct Lock {
    pub pid: i32,
    pub is_flock: bool,
    pub is_write: bool,
    pub first_byte: u64,
}

/// The locks held on this file's inode number, which a file on another device may share. A lock
/// may be given more than once.
pub fn locks_on(path: &Path) -> Vec<Lock> {
    let Ok(file) = path.metadata() else { return Vec::new() };
    let inode = format!(":{}", file.ino());
    let lock = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, kind, _, access, pid, file, first_byte, _] if file.ends_with(&inode) => Some(Lock {
            pid: pid.parse().ok()?,
            is_flock: kind == "FLOCK",
            is_write: access == "WRITE",
            first_byte: first_byte.parse().ok()?,
        }),
        _ => None,
    };
    // The kernel may skip a line if a lock ends between two reads. A buffer keeps the reads few, and
    // the list is read three times, since the same line is hardly ever skipped in each.
    let lists = ["/proc/locks"; 3].into_iter().flat_map(File::open);
    let lines = lists.flat_map(|list| BufReader::new(list).lines().map_while(Result::ok));
    lines.filter_map(|line| lock(&line)).collect()
}
