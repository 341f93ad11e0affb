//! Which files and folders were renamed between two trees, judged by their content as git does.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use ocx2_fossil::{File, Files, Mode};

use super::Content;
use super::snapshot::holds_folder;
use crate::base::error::Result;

/// How much of its content a file must keep, in thousandths, to count as renamed.
const ALIKE: usize = 500;
/// A longer line is compared in parts of this many bytes.
const PART_BYTES: usize = 64;
/// A part that more removed files have than this says nothing about where a new file came from.
const COMMON: usize = 100;
/// How many removed files are compared in full with each new one.
const CANDIDATES: usize = 8;

/// The new path of each renamed file, by its old path.
pub(crate) type Renames = BTreeMap<String, String>;

type Entry<'a> = (&'a String, &'a File);

/// Pairs the removed files with the added ones that hold at least half of the same content.
/// `content` gives a file's bytes by its hash. An empty file is like no other.
pub(crate) fn between(old: &Files, new: &Files, content: impl Content) -> Result<Renames> {
    let mut renames = Renames::new();
    let (mut removed, mut added) = (only_in(old, new), only_in(new, old));
    for must_keep_name in [true, false] {
        let key = |(path, file): Entry| {
            let name = must_keep_name.then(|| name_of(path).to_owned());
            (file.hash.clone(), file.mode == Mode::Link, name)
        };
        let mut waiting: HashMap<_, Vec<&String>> = HashMap::new();
        removed.iter().rev().for_each(|it| waiting.entry(key(*it)).or_default().push(it.0));
        added.retain(|it| match waiting.get_mut(&key(*it)).and_then(Vec::pop) {
            Some(from) => renames.insert(from.clone(), it.0.clone()).is_some(),
            None => true,
        });
        removed.retain(|(path, _)| !renames.contains_key(*path));
    }
    removed.retain(|(_, file)| file.mode != Mode::Link);
    added.retain(|(_, file)| file.mode != Mode::Link);
    if !removed.is_empty() && !added.is_empty() {
        let mut taken = HashSet::new();
        for (from, to) in alike(&removed, &added, content)? {
            if !renames.contains_key(from) && taken.insert(to) {
                renames.insert(from.into(), to.into());
            }
        }
    }
    Ok(renames)
}

fn only_in<'a>(files: &'a Files, other: &Files) -> Vec<Entry<'a>> {
    let is_empty = |file: &File| ocx2_fossil::hash_matches(&file.hash, b"");
    files.iter().filter(|(path, file)| !other.contains_key(*path) && !is_empty(file)).collect()
}

fn name_of(path: &str) -> &str {
    split_last(path).1
}

/// A path's folder, which is empty at the top, and its last name.
fn split_last(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

/// Each removed and added file that are alike enough, the most alike first.
fn alike<'a>(
    removed: &[Entry<'a>],
    added: &[Entry<'a>],
    content: impl Content,
) -> Result<Vec<(&'a str, &'a str)>> {
    let parts_of = |(_, file): &Entry| content(&file.hash).map(|bytes| Parts::of(&bytes));
    // A removed file may have been shunned. Without its content, it is like no other.
    let sources = Vec::from_iter(removed.iter().map(|it| parts_of(it).unwrap_or_default()));
    let mut holders: HashMap<u64, Vec<usize>> = HashMap::new();
    let mut namesakes: HashMap<&str, Vec<usize>> = HashMap::new();
    for (at, source) in sources.iter().enumerate() {
        source.bytes_of.keys().for_each(|part| holders.entry(*part).or_default().push(at));
        namesakes.entry(name_of(removed[at].0)).or_default().push(at);
    }
    let mut pairs = Vec::new();
    for entry in added {
        let (parts, name) = (parts_of(entry)?, name_of(entry.0));
        let mut shared: HashMap<usize, usize> = HashMap::new();
        for (part, bytes) in &parts.bytes_of {
            for at in holders.get(part).filter(|it| it.len() <= COMMON).into_iter().flatten() {
                *shared.entry(*at).or_default() += *bytes.min(&sources[*at].bytes_of[part]);
            }
        }
        let mut likely = Vec::from_iter(shared);
        likely.sort_by_key(|(at, bytes)| {
            (Reverse(bytes * 1000 / parts.size.max(sources[*at].size)), *at)
        });
        let namesakes = namesakes.get(name).into_iter().flatten().copied().take(CANDIDATES);
        for at in likely.into_iter().map(|(at, _)| at).take(CANDIDATES).chain(namesakes) {
            let (likeness, from) = (parts.likeness(&sources[at]), removed[at].0.as_str());
            if likeness >= ALIKE {
                pairs.push((Reverse(likeness), name_of(from) != name, from, entry.0.as_str()));
            }
        }
    }
    pairs.sort();
    Ok(pairs.into_iter().map(|(_, _, from, to)| (from, to)).collect())
}

/// A file as a bag of lines.
#[derive(Default)]
struct Parts {
    /// How many of the file's bytes each line makes up, by the line's hash.
    bytes_of: HashMap<u64, usize>,
    size: usize,
}

impl Parts {
    fn of(bytes: &[u8]) -> Self {
        let mut parts = Self::default();
        for line in bytes.split_inclusive(|byte| *byte == b'\n') {
            for part in line.chunks(PART_BYTES) {
                let mut hasher = DefaultHasher::new();
                let bare = part.strip_suffix(b"\r\n").or(part.strip_suffix(b"\n"));
                bare.unwrap_or(part).hash(&mut hasher);
                *parts.bytes_of.entry(hasher.finish()).or_default() += part.len();
            }
        }
        Self { size: bytes.len(), ..parts }
    }

    fn likeness(&self, other: &Self) -> usize {
        let in_both = |(part, bytes): (&u64, &usize)| Some(*other.bytes_of.get(part)?.min(bytes));
        self.bytes_of.iter().filter_map(in_both).sum::<usize>() * 1000 / self.size.max(other.size)
    }
}

/// For each folder that is gone from `new`, the folders that got the most of its files. More than
/// one means that it was split evenly.
pub(super) fn of_folders(renames: &Renames, new: &Files) -> BTreeMap<String, Vec<String>> {
    let mut counts: BTreeMap<&str, BTreeMap<&str, usize>> = BTreeMap::new();
    for (from, to) in renames {
        let (mut from, mut to) = (split_last(from).0, split_last(to).0);
        while !from.is_empty() && !holds_folder(new, from) {
            *counts.entry(from).or_default().entry(to).or_default() += 1;
            if name_of(from) != name_of(to) {
                break;
            }
            (from, to) = (split_last(from).0, split_last(to).0);
        }
    }
    let favourites = |counts: BTreeMap<&str, usize>| {
        let most = counts.values().max();
        counts.iter().filter(|it| Some(it.1) == most).map(|it| it.0.to_string()).collect()
    };
    counts.into_iter().map(|(from, counts)| (from.to_owned(), favourites(counts))).collect()
}
