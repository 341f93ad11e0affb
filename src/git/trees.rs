//! Git's trees: how two differ, and one with changes made.

use std::collections::{BTreeMap, BTreeSet};

use super::objects::{Kind, Store, damaged};
use super::program::{self, Git};
use crate::base::error::Result;

const FOLDER: u32 = 0o40000;
pub(super) const PLAIN: u32 = 0o100644;
pub(super) const EXECUTABLE: u32 = 0o100755;
pub(super) const LINK: u32 = 0o120000;
pub(super) const SUBMODULE: u32 = 0o160000;
/// The longest path that can be checked out. The limit also keeps a hostile tree from overflowing
/// the stack.
const PATH_BYTES: usize = 4096;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Entry {
    pub mode: u32,
    pub id: String,
}

type Entries = BTreeMap<Vec<u8>, Entry>;

/// A path, and what it is to hold.
pub(crate) type Edit<'a> = (&'a str, Option<Entry>);

pub(crate) struct Change {
    pub path: Vec<u8>,
    pub old: Option<Entry>,
    pub new: Option<Entry>,
}

#[derive(Default)]
pub(crate) struct Difference {
    pub changes: Vec<Change>,
    /// The trees that only the new side has at their path.
    pub trees: Vec<String>,
}

fn parse(mut bytes: &[u8]) -> Option<Entries> {
    let mut entries = Entries::new();
    while !bytes.is_empty() {
        let space = bytes.iter().position(|&byte| byte == b' ')?;
        let mode = u32::from_str_radix(str::from_utf8(&bytes[..space]).ok()?, 8).ok()?;
        bytes = &bytes[space + 1..];
        let end = bytes.iter().position(|&byte| byte == 0)?;
        let id = hex::encode(bytes.get(end + 1..end + 21)?);
        entries.insert(bytes[..end].to_vec(), Entry { mode, id });
        bytes = &bytes[end + 21..];
    }
    Some(entries)
}

/// Every path of a commit, by one `git ls-tree` with these `options`.
pub(super) fn list(git: &Git, commit: &str, options: &[&str]) -> Result<Vec<(Vec<u8>, Entry)>> {
    let listed = program::succeed(git.command(&["ls-tree", "-rz"]).args(options).arg(commit), b"")?;
    let entry = |line: &[u8]| {
        let mut fields = line.splitn(4, |byte| b" \t".contains(byte));
        let mode = u32::from_str_radix(&program::text(fields.next()?), 8).ok()?;
        let id = program::text(fields.nth(1)?);
        Some((fields.next()?.to_vec(), Entry { mode, id }))
    };
    Ok(listed.split(|&byte| byte == 0).filter_map(entry).collect())
}

fn read(store: &mut Store, tree: Option<&str>) -> Result<Entries> {
    let Some(id) = tree else { return Ok(Entries::new()) };
    parse(&store.read(Kind::Tree, id)?).ok_or_else(|| damaged(id))
}

fn write(store: &mut Store, entries: Entries) -> String {
    let mut entries: Vec<_> = entries.into_iter().collect();
    // Git sorts a folder as if its name ended in a slash.
    entries.sort_by_cached_key(|(name, entry)| {
        [&name[..], if entry.mode == FOLDER { &b"/"[..] } else { b"" }].concat()
    });
    let mut bytes = Vec::new();
    for (name, Entry { mode, id }) in entries {
        bytes.extend(format!("{mode:o} ").bytes().chain(name).chain([0]));
        bytes.extend(hex::decode(id).unwrap_or_default());
    }
    store.put(Kind::Tree, bytes)
}

fn folder(entry: Option<&Entry>) -> Option<&str> {
    entry.filter(|entry| entry.mode == FOLDER).map(|entry| &*entry.id)
}

pub(super) fn compare(store: &mut Store, old: Option<&str>, new: &str) -> Result<Difference> {
    let mut difference = Difference::default();
    compare_under(store, old, Some(new), b"", &mut difference).map(|()| difference)
}

fn compare_under(
    store: &mut Store,
    old: Option<&str>,
    new: Option<&str>,
    prefix: &[u8],
    found: &mut Difference,
) -> Result<()> {
    if old == new {
        return Ok(());
    }
    if prefix.len() > PATH_BYTES {
        return Err(damaged(new.or(old).unwrap_or_default()));
    }
    found.trees.extend(new.map(String::from));
    let (old, new) = (read(store, old)?, read(store, new)?);
    let differs = |name: &&Vec<u8>| old.get(*name) != new.get(*name);
    for name in old.keys().chain(new.keys()).filter(differs).collect::<BTreeSet<_>>() {
        let (old, new, path) = (old.get(name), new.get(name), [prefix, name].concat());
        compare_under(store, folder(old), folder(new), &[&path, &b"/"[..]].concat(), found)?;
        let file = |entry: Option<&Entry>| entry.filter(|it| it.mode != FOLDER).cloned();
        let (old, new) = (file(old), file(new));
        if old != new {
            found.changes.push(Change { path, old, new });
        }
    }
    Ok(())
}

/// A tree with edits made. All else stays as it is, also what Fossil cannot hold.
pub(super) fn edit(store: &mut Store, tree: Option<&str>, edits: Vec<Edit>) -> Result<String> {
    if let Some(tree) = tree.filter(|_| edits.is_empty()) {
        return Ok(tree.into());
    }
    let entries = edited(store, tree, edits)?;
    Ok(write(store, entries))
}

fn edited(store: &mut Store, tree: Option<&str>, edits: Vec<Edit>) -> Result<Entries> {
    let mut entries = read(store, tree)?;
    let (mut here, mut in_folders) = (Vec::new(), BTreeMap::<_, Vec<Edit>>::new());
    for (path, entry) in edits {
        match path.split_once('/') {
            Some((name, rest)) => {
                in_folders.entry(name.as_bytes()).or_default().push((rest, entry))
            }
            None => here.push((path.as_bytes(), entry)),
        }
    }
    for (name, edits) in in_folders {
        let before = folder(entries.get(name));
        let after = edited(store, before, edits)?;
        if !after.is_empty() {
            entries.insert(name.into(), Entry { mode: FOLDER, id: write(store, after) });
        } else if before.is_some() {
            entries.remove(name);
        }
    }
    for (name, entry) in here {
        match entry {
            Some(entry) => drop(entries.insert(name.into(), entry)),
            // The file has become a folder.
            None if folder(entries.get(name)).is_some() => {}
            None => drop(entries.remove(name)),
        }
    }
    Ok(entries)
}
