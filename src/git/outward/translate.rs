//! Turns check-ins into commits. One that came from git becomes the very commit that it was.

use std::collections::{HashMap, HashSet};

use ocx2_fossil::{Checkin, Files, Repository};

use super::mirror::Pairs;
use crate::base::error::{self, Result};
use crate::git::commit::Commit;
use crate::git::held::{self, COMMIT_TAG, OBJECTS_TAG};
use crate::git::objects::{self, Kind, Store};
use crate::git::submodules;
use crate::git::trees::{self, Entry};
use crate::workspace::snapshot::differing;

pub(crate) struct Translator<'a> {
    pub repo: &'a Repository,
    pub store: Store,
    /// The files of the check-in before, which is most often the next one's parent.
    pub last: Option<(String, Files)>,
}

/// The check-ins that have no commit yet, each after its parents.
pub(super) fn untranslated(
    repo: &Repository,
    public: &[String],
    pairs: &Pairs,
) -> Result<Vec<String>> {
    let fresh: Vec<&String> = public.iter().filter(|it| pairs.commit(it).is_none()).collect();
    let query = "SELECT (SELECT uuid FROM blob WHERE rid = pid) FROM plink INDEXED BY plink_i2
        WHERE cid = (SELECT rid FROM blob WHERE uuid = ?)";
    let mut unplaced = HashMap::new();
    for checkin in &fresh {
        let parents = repo.column::<Option<String>>(query, [checkin])?;
        unplaced.insert(checkin.to_string(), parents);
    }
    let mut order = Vec::new();
    let mut stack: Vec<_> = fresh.into_iter().rev().map(|it| (it.clone(), false)).collect();
    while let Some((checkin, is_ready)) = stack.pop() {
        if is_ready {
            order.push(checkin);
        } else if let Some(parents) = unplaced.remove(&checkin) {
            stack.push((checkin, true));
            stack.extend(parents.into_iter().flatten().map(|parent| (parent, false)));
        }
    }
    Ok(order)
}

fn own_tag<'a>(checkin: &'a Checkin, name: &str) -> Option<&'a str> {
    checkin.tags.iter().find(|tag| tag.name == name && tag.target.is_none())?.value.as_deref()
}

impl Translator<'_> {
    /// Whether an artifact is private or shunned, and so absent for good, unlike one that is still
    /// on its way.
    fn is_withheld(&self, hash: &str) -> Result<bool> {
        let query = "SELECT 1 FROM shun WHERE CAST(uuid AS TEXT) = ?1
            UNION SELECT 1 FROM private WHERE rid = (SELECT rid FROM blob WHERE uuid = ?1)";
        Ok(self.repo.value::<bool>(query, [hash])?.is_some())
    }

    /// Whether this is a new repository's empty first check-in, for which git has no commit.
    fn is_blank(&self, hash: &str) -> bool {
        self.repo.checkin(hash).is_ok_and(|it| it.is_blank() && own_tag(&it, COMMIT_TAG).is_none())
    }

    fn files(&mut self, checkin: &str) -> Result<Files> {
        match self.last.take() {
            Some((hash, files)) if hash == checkin => Ok(files),
            _ => Ok(self.repo.files(checkin)?),
        }
    }

    /// `None` for a check-in that is blank, or that waits for an artifact.
    pub(crate) fn commit(&mut self, hash: &str, pairs: &Pairs) -> Result<Option<String>> {
        let Ok(checkin) = self.repo.checkin(hash) else { return Ok(None) };
        let mut waits = checkin.parents.is_empty() && self.is_blank(hash);
        // Every parent is part of a commit's hash, so the check-in waits for any that has no commit
        // yet.
        for parent in checkin.parents.iter().filter(|it| pairs.commit(it).is_none()) {
            waits |= !self.is_blank(parent) && !self.is_withheld(parent)?;
        }
        // Without its commit's own bytes, which a clone may get later, it would get another hash.
        if let Some(kept) = own_tag(&checkin, OBJECTS_TAG) {
            waits |= !self.repo.has(kept)? && !self.is_withheld(kept)?;
        }
        let Some(files) = self.repo.files(hash).ok().filter(|_| !waits) else { return Ok(None) };
        let parents: Vec<(&str, &str)> =
            checkin.parents.iter().filter_map(|it| Some((&**it, pairs.commit(it)?))).collect();
        let claimed = own_tag(&checkin, COMMIT_TAG);
        if let Some((twin, commit)) = parents.iter().find(|(_, commit)| claimed == Some(commit))
            && self.files(twin)? == files
        {
            return Ok(Some(commit.to_string()));
        }
        let Some(tree) = self.tree(parents.first().copied(), &files)? else { return Ok(None) };
        self.last = Some((hash.into(), files));
        let tree = match parents[..] {
            [ours, theirs] if claimed.is_none() => {
                self.with_merged_pins(&checkin, tree, [ours, theirs], pairs)?
            }
            _ => tree,
        };
        match self.original(&checkin, &tree, pairs) {
            Ok(Some(commit)) => return Ok(Some(commit)),
            Err(error) if error.kind != error::Kind::BadInput => return Err(error),
            _ => {}
        }
        let mut seen = HashSet::new();
        let parents = parents.iter().filter(|it| seen.insert(it.1)).map(|it| it.1.into()).collect();
        let commit = Commit::of(hash, &checkin, tree, parents);
        Ok(Some(self.store.put(Kind::Commit, commit.to_bytes())))
    }

    /// The parent's tree with the check-in's changes, so that submodules stay where they were.
    fn tree(&mut self, parent: Option<(&str, &str)>, files: &Files) -> Result<Option<String>> {
        let (before, base) = match parent {
            Some((checkin, commit)) => {
                (self.files(checkin)?, Some(Commit::read(&mut self.store, commit)?.tree))
            }
            None => Default::default(),
        };
        let (changed, mut edits) = (differing(&before, files), Vec::new());
        for path in changed.iter().filter(|path| !held::is_gits_own(path)) {
            let entry = match files.get(path) {
                Some(file) if self.is_withheld(&file.hash)? => None,
                Some(file) if !self.repo.has(&file.hash)? => return Ok(None),
                Some(file) => {
                    let id = self.store.put(Kind::Blob, self.repo.content(&file.hash)?);
                    Some(Entry { mode: held::git_mode(file.mode), id })
                }
                None => None,
            };
            edits.push((&**path, entry));
        }
        trees::edit(&mut self.store, base.as_deref(), edits).map(Some)
    }

    /// A merge's tree with the pins that its second parent moved. Without them, merging it in git
    /// would move those pins back. A merge from before the hub held submodules keeps its hash.
    fn with_merged_pins(
        &mut self,
        merge: &Checkin,
        tree: String,
        [ours, theirs]: [(&str, &str); 2],
        pairs: &Pairs,
    ) -> Result<String> {
        if submodules::held_since(self.repo)?.is_none_or(|since| merge.date < since) {
            return Ok(tree);
        }
        let ancestor = self.repo.common_ancestor(ours.0, theirs.0)?;
        let Some(ancestor) = ancestor.and_then(|it| pairs.commit(&it)) else { return Ok(tree) };
        let pins = submodules::merged_in(&mut self.store, [ancestor, ours.1, theirs.1])?;
        let edits = pins.iter().map(|(path, entry)| (&**path, entry.clone())).collect();
        trees::edit(&mut self.store, Some(&tree), edits)
    }

    /// The commit that a check-in claims to be, if the claim holds. Any pusher can write the tags,
    /// so its tree may differ from the check-in's only in what Fossil cannot hold.
    fn original(&mut self, checkin: &Checkin, tree: &str, pairs: &Pairs) -> Result<Option<String>> {
        let tags = own_tag(checkin, COMMIT_TAG).zip(own_tag(checkin, OBJECTS_TAG));
        let Some((id, kept)) = tags else { return Ok(None) };
        let kept = self.repo.content(kept).ok().and_then(|bytes| objects::unbundle(&bytes));
        for object in kept.unwrap_or_default() {
            self.store.put(object.kind, object.bytes);
        }
        let commit = Commit::read(&mut self.store, id)?;
        if commit.parents.iter().any(|parent| pairs.checkin(parent).is_none()) {
            return Ok(None);
        }
        for change in trees::compare(&mut self.store, Some(tree), &commit.tree)?.changes {
            let mut seen = |entry: Option<Entry>| -> Result<_> {
                let Some(entry) = entry.filter(|it| it.mode != trees::SUBMODULE) else {
                    return Ok(None);
                };
                let file = held::file(&mut self.store, &entry)?;
                Ok(held::name(&change.path, entry.mode).ok().map(|_| (file.mode, file.bytes)))
            };
            if seen(change.old)? != seen(change.new)? {
                return Ok(None);
            }
        }
        Ok(Some(id.into()))
    }
}
