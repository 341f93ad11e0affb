//! The hub's public branches and tags, as git's refs.

use std::collections::BTreeMap;

use ocx2_fossil::Repository;

use super::mirror::Pairs;
use crate::base::error::Result;
use crate::git::commit::headers;
use crate::git::held::ANNOTATION_TAG;
use crate::git::objects::{self, Kind, Store};
use crate::hub::origin::Origin;

/// From a ref's full name to its object.
pub(crate) type Refs = BTreeMap<String, String>;

pub(crate) const HEADS: &str = "refs/heads/";
pub(crate) const TAGS: &str = "refs/tags/";

/// Reads lines that each hold an object and a ref's name.
pub(crate) fn parse(listed: &str) -> Refs {
    let lines = listed.lines().filter_map(|line| line.split_once([' ', '\t']));
    lines.map(|(id, name)| (name.into(), id.into())).collect()
}

pub(crate) struct Leaf {
    pub checkin: String,
    pub branch: String,
    pub is_closed: bool,
}

/// Every public leaf, the last received first.
pub(crate) fn leaves(repo: &Repository) -> Result<Vec<Leaf>> {
    let tag = |name| {
        format!(
            "(SELECT coalesce(value, '') FROM tagxref WHERE tagxref.rid = leaf.rid AND tagtype > 0
                AND tagid = (SELECT tagid FROM tag WHERE tagname = '{name}'))"
        )
    };
    let query = format!(
        "SELECT (SELECT uuid FROM blob WHERE rid = leaf.rid) AS hash, coalesce({}, ''), {} NOT NULL
         FROM leaf WHERE rid NOT IN private AND (SELECT type FROM event WHERE objid = leaf.rid) = 'ci'
         ORDER BY (SELECT rcvid FROM blob WHERE rid = leaf.rid) DESC,
            (SELECT mtime FROM event WHERE objid = leaf.rid) DESC, hash DESC",
        tag("branch"),
        tag("closed")
    );
    Ok(repo.rows(&query, [], |row| {
        let (checkin, branch, is_closed) = row.try_into()?;
        Ok(Leaf { checkin, branch, is_closed })
    })?)
}

/// Each public tag that starts with `prefix` and stands on one check-in: the rest of its name,
/// the check-in and its value. The newest of a name comes last.
pub(crate) fn tags(repo: &Repository, prefix: &str) -> Result<Vec<(String, String, String)>> {
    let query =
        "SELECT substr(tagname, length(?1) + 1), (SELECT uuid FROM blob WHERE rid = mark.rid),
            coalesce(value, '')
        FROM tag INDEXED BY sqlite_autoindex_tag_1
            CROSS JOIN tagxref AS mark INDEXED BY tagxref_i1 ON mark.tagid = tag.tagid
        WHERE tagname >= ?1 AND tagname < ?1 || char(1114111) AND tagtype = 1
            AND mark.rid NOT IN private AND srcid NOT IN private
        ORDER BY mark.mtime";
    Ok(repo.rows(query, [prefix], |row| row.try_into())?)
}

/// A name that git accepts for a ref. One that it already accepts stays as it is.
pub(crate) fn ref_name(name: &str) -> String {
    let is_forbidden = |it: char| it.is_ascii_control() || " ~^:?*[\\".contains(it);
    let name = name.replace(is_forbidden, "_").replace("..", "__").replace("@{", "@_");
    let part = |part: &str| match part {
        "" => "_".into(),
        _ if part.starts_with('.') => format!("_{}", part.replace(".lock", "_lock")),
        _ if part.ends_with(".lock") => format!("{part}_"),
        _ => part.into(),
    };
    let name = name.split('/').map(part).collect::<Vec<String>>().join("/");
    if name.ends_with('.') || name == "HEAD" { name + "_" } else { name }
}

/// The ref that leaves no room for `name`: git cannot hold both `a` and `a/b`.
pub(crate) fn clash<'r>(refs: &'r Refs, name: &str) -> Option<&'r String> {
    let inner = format!("{name}/");
    let outer = name.match_indices('/').find_map(|(end, _)| refs.get_key_value(&name[..end]));
    let first_inner = || refs.range(inner.clone()..).next().filter(|it| it.0.starts_with(&inner));
    outer.or_else(first_inner).map(|it| it.0)
}

/// Adds a ref, unless an earlier one has its name or clashes with it.
fn add(refs: &mut Refs, name: String, id: String) {
    if clash(refs, &name).is_none() {
        refs.entry(name).or_insert(id);
    }
}

/// The names that lose their ref to another name that is the same in git, each with the winner. The
/// winner is the name that git takes unchanged, or else the first.
fn outnamed<'n>(names: impl Iterator<Item = &'n str>) -> BTreeMap<&'n str, &'n str> {
    let mut names: Vec<_> = names.map(|name| (name, ref_name(name))).collect();
    names.sort_by_key(|(name, in_git)| name != in_git);
    let mut owners = BTreeMap::new();
    let owned =
        names.into_iter().map(|(name, in_git)| (name, *owners.entry(in_git).or_insert(name)));
    owned.filter(|(name, owner)| name != owner).collect()
}

/// The open leaves, the main branch's first.
pub(super) fn open_leaves(repo: &Repository, origin: &Origin) -> Result<Vec<Leaf>> {
    let mut leaves = leaves(repo)?;
    leaves.retain(|leaf| !leaf.is_closed);
    leaves.sort_by_key(|leaf| leaf.branch != origin.trunk);
    Ok(leaves)
}

/// The hub's refs that `refs` had no room for, each with the one in its way.
pub(super) fn crowded_out(repo: &Repository, refs: &Refs) -> Result<BTreeMap<String, String>> {
    let origin = Origin::of(repo)?;
    let (open, tags) = (open_leaves(repo, &origin)?, tags(repo, "sym-")?);
    let heads: Vec<_> = open.iter().map(|leaf| origin.across(&leaf.branch)).collect();
    let mut found = BTreeMap::new();
    for (prefix, names) in [(HEADS, heads), (TAGS, tags.iter().rev().map(|it| &*it.0).collect())] {
        let full = |name: &str| format!("{prefix}{name}");
        let blocked = |name: String| clash(refs, &name).map(|other| (name, other.clone()));
        found.extend(names.iter().map(|name| full(&ref_name(name))).filter_map(blocked));
        found.extend(outnamed(names.into_iter()).iter().map(|it| (full(it.0), full(it.1))));
    }
    Ok(found)
}

/// The full name in git of a branch of the hub.
pub(crate) fn head(origin: &Origin, branch: &str) -> String {
    format!("{HEADS}{}", ref_name(origin.across(branch)))
}

pub(crate) fn of(
    repo: &Repository,
    pairs: &Pairs,
    store: &mut Store,
    before: &Refs,
) -> Result<Refs> {
    let (origin, mut refs) = (Origin::of(repo)?, Refs::new());
    let leaves = open_leaves(repo, &origin)?;
    let lost = outnamed(leaves.iter().map(|leaf| origin.across(&leaf.branch)));
    for leaf in leaves.iter().filter(|leaf| !lost.contains_key(origin.across(&leaf.branch))) {
        let name = head(&origin, &leaf.branch);
        // A tip that waits for an artifact leaves its branch where it was.
        if let Some(id) = pairs.commit(&leaf.checkin).or(before.get(&name).map(String::as_str)) {
            add(&mut refs, name, id.into());
        }
    }
    let annotations = tags(repo, ANNOTATION_TAG)?.into_iter();
    let annotations: BTreeMap<_, _> = annotations.map(|it| ((it.0, it.1), it.2)).collect();
    let tags = tags(repo, "sym-")?;
    let lost = outnamed(tags.iter().rev().map(|it| &*it.0));
    for (tag, checkin, _) in tags.iter().rev().filter(|it| !lost.contains_key(&*it.0)) {
        let Some(commit) = pairs.commit(checkin) else { continue };
        let name = format!("{TAGS}{}", ref_name(tag));
        let kept = annotations.get(&(tag.clone(), checkin.clone()));
        let kept = kept.and_then(|kept| repo.content(kept).ok());
        let annotated = kept.and_then(|kept| annotated(store, &kept, commit, before.get(&name)));
        add(&mut refs, name, annotated.unwrap_or_else(|| commit.into()));
    }
    Ok(refs)
}

/// The outermost of a chain of tag objects, if that leads to `commit`.
fn annotated(store: &mut Store, kept: &[u8], commit: &str, had: Option<&String>) -> Option<String> {
    let (chain, mut target) = (objects::unbundle(kept)?, commit.to_owned());
    for tag in chain.iter().rev() {
        let text = String::from_utf8_lossy(&tag.bytes);
        if tag.kind != Kind::Tag || headers(&text, "object").next() != Some(&target) {
            return None;
        }
        target = objects::id_of(Kind::Tag, &tag.bytes);
    }
    if had != Some(&target) {
        chain.into_iter().for_each(|tag| drop(store.put(Kind::Tag, tag.bytes)));
    }
    Some(target)
}

#[cfg(test)]
mod tests {
    use super::ref_name;

    #[test]
    fn git_accepts_every_name_and_its_own_are_kept() {
        for name in ["a b", "x..y", ".a.lock", "a.lock/b.", "/a//b/", "", "w@{1}", "t\n~^:?*[\\"] {
            let full = format!("refs/heads/{}", ref_name(name));
            let check =
                std::process::Command::new("git").args(["check-ref-format", &full]).status();
            assert!(check.unwrap().success(), "{full}");
        }
        for name in ["main", "fix/größe", "v1.0", "a./b", "-x"] {
            assert_eq!(ref_name(name), name);
        }
    }
}
