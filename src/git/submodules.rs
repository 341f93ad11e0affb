//! Submodules as the hub holds them. A check-in cannot hold one, so the files of each pinned commit
//! are artifacts of their own, and a tag that is named after the commit marks their list.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use ocx2_fossil::{Files, Repository};
use serde::{Deserialize, Serialize};

use super::commit::Commit;
use super::held;
use super::objects::Store;
use super::outward::mirror::Mirror;
use super::program::Git;
use super::trees::{self, Entry, PLAIN, SUBMODULE};
use crate::base::error::Result;
use crate::hub::Hub;

/// Followed by a commit's hash: the tag on the artifact that lists that commit's files.
pub(super) const TAG: &str = "git-submodule-";

/// From the path of each submodule to the commit that it is pinned to.
pub(crate) type Pins = BTreeMap<String, String>;

/// The files of a pinned commit, with those of its own submodules.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Listing {
    pub files: Files,
    /// The contents that had a space added, since Fossil would have read them as artifacts.
    pub padded: BTreeSet<String>,
}

impl Listing {
    /// The first list that the hub received for a commit, so that no later tag can replace it.
    pub(crate) fn of(repo: &Repository, commit: &str) -> Result<Option<Self>> {
        let query = "SELECT (SELECT uuid FROM blob WHERE rid = tagxref.rid) FROM tagxref
            WHERE tagid = (SELECT tagid FROM tag WHERE tagname = ?) AND tagtype > 0
            ORDER BY rid LIMIT 1";
        let Some(hash) = repo.value::<String>(query, [format!("{TAG}{commit}")])? else {
            return Ok(None);
        };
        let listing = serde_json::from_slice::<Self>(&repo.content(&hash)?).ok();
        // Anyone who may check in can write a list, and its paths are written on this host.
        let is_plain = |path: &String| held::name(path.as_bytes(), PLAIN).is_ok();
        Ok(listing.filter(|listing| listing.files.keys().all(is_plain)))
    }
}

/// When the hub first held a submodule's files.
pub(super) fn held_since(repo: &Repository) -> Result<Option<Timestamp>> {
    let query = "SELECT CAST((min(mtime) - 2440587.5) * 86400000 AS INTEGER) FROM tagxref
        WHERE tagid IN (SELECT tagid FROM tag WHERE tagname GLOB 'git-submodule-*')";
    let first = repo.value::<Option<i64>>(query, [])?.flatten();
    Ok(first.and_then(|milliseconds| Timestamp::from_millisecond(milliseconds).ok()))
}

pub(super) fn pins_in(git: &Git, commit: &str) -> Result<Pins> {
    // With `-d`, git lists only folders and submodules.
    let pins = trees::list(git, commit, &["-d"])?.into_iter().filter(|it| it.1.mode == SUBMODULE);
    Ok(pins
        .filter_map(|(path, pin)| Some((held::name(&path, PLAIN).ok()?.into(), pin.id)))
        .collect())
}

/// The pins that a merge takes from `theirs`: those that it moved, added or removed since
/// `ancestor`, and that `ours` left alone. All three are commits.
pub(super) fn merged_in(
    store: &mut Store,
    [ancestor, ours, theirs]: [&str; 3],
) -> Result<Vec<(String, Option<Entry>)>> {
    let start = Commit::read(store, ancestor)?.tree;
    let mut changes = |commit| -> Result<Vec<trees::Change>> {
        let tree = Commit::read(store, commit)?.tree;
        Ok(trees::compare(store, Some(&start), &tree)?.changes)
    };
    let ours: BTreeSet<_> = changes(ours)?.into_iter().map(|change| change.path).collect();
    let taken = changes(theirs)?.into_iter().filter(|change| {
        let entry = change.new.as_ref().or(change.old.as_ref());
        entry.is_some_and(|it| it.mode == SUBMODULE) && !ours.contains(&change.path)
    });
    let named = |it: trees::Change| Some((held::name(&it.path, PLAIN).ok()?.to_owned(), it.new));
    Ok(taken.filter_map(named).collect())
}

/// The pins of a tree that stands at the check-in `base`, and has merged the check-in `merged`.
pub(crate) fn pins(hub: &Hub, base: &str, merged: Option<&str>) -> Result<Pins> {
    if held_since(&hub.repo)?.is_none() {
        return Ok(Pins::new());
    }
    let mirror = Mirror::of(hub)?;
    let Some(ours) = mirror.commit(base) else { return Ok(Pins::new()) };
    let mut pins = pins_in(&mirror.git, &ours)?;
    if let Some(merged) = merged
        && let Some(theirs) = mirror.commit(merged)
        && let Some(ancestor) = hub.repo.common_ancestor(base, merged)?
        && let Some(ancestor) = mirror.commit(&ancestor)
    {
        for (path, entry) in merged_in(&mut Store::open(&mirror.git)?, [&ancestor, &ours, &theirs])?
        {
            match entry {
                Some(entry) => pins.insert(path, entry.id),
                None => pins.remove(&path),
            };
        }
    }
    Ok(pins)
}

/// The name of each submodule that a commit's `.gitmodules` declares, by its path.
pub(crate) fn names(git: &Git, commit: &str) -> BTreeMap<String, String> {
    let named = declared(git, commit).into_iter().filter_map(|(key, path)| {
        let name = key.strip_prefix("submodule.")?.strip_suffix(".path")?;
        Some((path.trim_end_matches('/').to_owned(), name.to_owned()))
    });
    named.collect()
}

/// The settings in a commit's `.gitmodules`. A file that is missing or broken has none.
pub(super) fn declared(git: &Git, commit: &str) -> BTreeMap<String, String> {
    let file = format!("{commit}:.gitmodules");
    let listed = git.ask(&["config", "--no-includes", "--blob", &file, "--list", "-z"]);
    let listed = listed.unwrap_or_default();
    let settings = listed.split('\0').filter_map(|setting| setting.split_once('\n'));
    settings.map(|(key, value)| (key.into(), value.into())).collect()
}
