//! Turns commits into check-ins, and sends them in several pushes. Each push is whole or absent, so
//! an import that is cut off goes on from there.

use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use ocx2_fossil::{Artifact, Checkin, File, Tag, TagKind};
use ocx2_protocol::escape;

use super::Omissions;
use super::manifest::Manifest;
use super::plan::Move;
use crate::base::error::Result;
use crate::git::commit::Commit;
use crate::git::held::{self, COMMIT_TAG, OBJECTS_TAG};
use crate::git::objects::{self, Kind, Object, Store};
use crate::git::outward::mirror::Pairs;
use crate::git::trees::{self, Entry};
use crate::hub::Hub;
use crate::hub::origin::Origin;
use crate::hub::push::Push;
use crate::secrets::redact::Redactor;
use crate::secrets::refuse_secret;

/// The most check-ins in one push. A push holds the hub's write lock, so none may be large.
const PUSH_CHECKINS: usize = 200;
const PUSH_BYTES: usize = 32 << 20;
const PADDED: &str = "Fossil would read it as an artifact, so the hub's copy ends in a space";

/// What a child needs of a check-in.
#[derive(Clone)]
struct Parent {
    manifest: Manifest,
    branch: String,
    date: Timestamp,
}

pub(crate) struct Writer<'a> {
    hub: &'a Hub,
    origin: &'a Origin,
    store: Store,
    secrets: Redactor,
    pub pairs: Pairs,
    pub left_out: Omissions,
    /// For each branch, the old leaves that have no child on it yet.
    unabsorbed: HashMap<String, Vec<String>>,
    allows_deltas: bool,
    push: Push,
    push_checkins: HashMap<String, Parent>,
    push_files: HashSet<String>,
    push_bytes: usize,
}

pub(super) fn tag(kind: TagKind, name: &str, target: Option<&str>, value: Option<&str>) -> Tag {
    Tag { kind, name: name.into(), target: target.map(Into::into), value: value.map(Into::into) }
}

impl<'a> Writer<'a> {
    pub(crate) fn new(
        hub: &'a Hub,
        user: &str,
        origin: &'a Origin,
        store: Store,
        pairs: Pairs,
        moves: &[Move],
    ) -> Result<Self> {
        let forbids = hub.repo.setting("forbid-delta-manifests")?;
        Ok(Self {
            hub,
            origin,
            store,
            secrets: hub.node.redactor(Vec::new())?,
            pairs,
            left_out: BTreeMap::new(),
            unabsorbed: moves.iter().map(|it| (it.branch.clone(), it.absorbs.clone())).collect(),
            allows_deltas: forbids.is_none_or(|it| matches!(&*it, "0" | "off" | "no" | "false")),
            push: Push::from(user),
            push_checkins: HashMap::new(),
            push_files: HashSet::new(),
            push_bytes: 0,
        })
    }

    pub(super) fn is_full(&self) -> bool {
        self.push_checkins.len() >= PUSH_CHECKINS
    }

    pub(crate) fn send(&mut self) -> Result<()> {
        let next = Push::from(&self.push.login);
        let push = std::mem::replace(&mut self.push, next);
        self.push_checkins.clear();
        self.push_files.clear();
        self.push_bytes = 0;
        if push.artifacts().is_empty() {
            return Ok(());
        }
        self.hub.send(&push)?;
        // The origin is saved only now, so that an import which is refused stores nothing.
        self.origin.save(&self.hub.repo)
    }

    pub(crate) fn control(&mut self, tags: Vec<Tag>) -> Result<()> {
        if !tags.is_empty() {
            self.push.tags(tags)?;
        }
        Ok(())
    }

    pub(crate) fn close(&mut self, leaves: &[String]) -> Result<()> {
        self.control(leaves.iter().map(|it| tag(TagKind::Add, "closed", Some(it), None)).collect())
    }

    /// Adds content that the hub lacks, and gives its hash.
    pub(crate) fn content(&mut self, name: &str, bytes: Vec<u8>) -> Result<String> {
        let hash = ocx2_fossil::hash(&bytes);
        if !self.push_files.contains(&hash) && !self.hub.repo.has(&hash)? {
            refuse_secret(&self.secrets, name, &bytes)?;
            if self.push_bytes > PUSH_BYTES {
                self.send()?;
            }
            self.push_bytes += bytes.len();
            self.push_files.insert(self.push.file(name, bytes)?);
        }
        Ok(hash)
    }

    fn parent(&self, hash: &str) -> Result<Parent> {
        if let Some(parent) = self.push_checkins.get(hash) {
            return Ok(parent.clone());
        }
        let repo = &self.hub.repo;
        let branch = repo.branch_of(hash)?.unwrap_or_default();
        Ok(Parent { manifest: Manifest::read(repo, hash)?, branch, date: repo.checkin(hash)?.date })
    }

    /// A commit's check-in: the branch's own leaf if that stands for it.
    fn checkin_of(&self, commit: &str, branch: &str) -> Result<String> {
        let mut leaves = self.unabsorbed.get(branch).into_iter().flatten().map(String::as_str);
        let leaf = leaves.find(|leaf| self.pairs.commit(leaf) == Some(commit));
        Ok(leaf.or(self.pairs.checkin(commit)).ok_or_else(|| objects::damaged(commit))?.into())
    }

    /// Adds a commit whose parents the hub has.
    pub(crate) fn commit(&mut self, id: &str, line: &Move) -> Result<()> {
        let bytes = self.store.read(Kind::Commit, id)?;
        let commit = Commit::parse(&bytes);
        let parents = commit.parents.iter().map(|it| self.checkin_of(it, &line.branch));
        let parents: Vec<String> = parents.collect::<Result<_>>()?;
        let (mut manifest, base) = match parents.first().zip(commit.parents.first()) {
            Some((checkin, commit)) => {
                (self.parent(checkin)?.manifest, Some(Commit::read(&mut self.store, commit)?.tree))
            }
            None => Default::default(),
        };
        let (renames, unheld) = self.change(&mut manifest, base.as_deref(), &commit.tree)?;
        let kept = [vec![Object { kind: Kind::Commit, bytes }], unheld].concat();
        let kept = self.content(&format!("commit {id}"), objects::bundle(&kept))?;
        let or = |text: &str, none: &str| if text.is_empty() { none } else { text }.to_owned();
        let checkin = Checkin {
            comment: or(&escape::comment(&commit.message), "(no comment)"),
            date: commit.committed,
            user: or(&escape::printable(&commit.author), "anonymous"),
            parents,
            tags: vec![tag(TagKind::Add, OBJECTS_TAG, None, Some(&kept))],
            renames,
            ..Checkin::default()
        };
        self.add(checkin, manifest, id, line)
    }

    /// Puts a branch at a commit that is on another. Fossil needs a check-in for that.
    pub(crate) fn point(&mut self, line: &Move) -> Result<()> {
        let twin = self.checkin_of(&line.commit, &line.branch)?;
        let (manifest, mut parents) = (self.parent(&twin)?.manifest, line.absorbs.clone());
        parents.push(twin);
        let comment = format!("Git's branch stands at commit {:.10}.", line.commit);
        let (date, user) = (Timestamp::now(), self.push.login.clone());
        let checkin = Checkin { comment, date, user, parents, ..Checkin::default() };
        self.add(checkin, manifest, &line.commit, line)
    }

    /// Makes a tree's changes. Gives its renames, and the objects that the files alone do not give.
    fn change(
        &mut self,
        manifest: &mut Manifest,
        base: Option<&str>,
        tree: &str,
    ) -> Result<(BTreeMap<String, String>, Vec<Object>)> {
        let changes = trees::compare(&mut self.store, base, tree)?.changes;
        let (mut edits, mut removed, mut added) = (Vec::new(), HashMap::new(), Vec::new());
        for change in &changes {
            let name = |entry: &Entry| held::name(&change.path, entry.mode);
            let (old, new) = (change.old.as_ref(), change.new.as_ref());
            if let Some(Err(why)) = new.map(name) {
                self.left_out.insert(String::from_utf8_lossy(&change.path).into(), why.into());
            }
            let named = |entry| Some((name(entry).ok()?, entry));
            match (old.and_then(named), new.and_then(named)) {
                (old, Some((path, entry))) => {
                    let file = held::file(&mut self.store, entry)?;
                    let mut id = entry.id.clone();
                    if file.is_padded {
                        self.left_out.insert(format!("the exact bytes of {path}"), PADDED.into());
                        id = self.store.put(Kind::Blob, file.bytes.clone());
                    }
                    let hash = self.content(path, file.bytes)?;
                    manifest.set(path, Some(File { hash, mode: file.mode }));
                    edits.push((path, Some(Entry { mode: held::git_mode(file.mode), id })));
                    added.extend(old.is_none().then_some((path, &entry.id)));
                }
                (Some((path, entry)), None) => {
                    manifest.set(path, None);
                    edits.push((path, None));
                    removed.insert(&entry.id, path);
                }
                (None, None) => {}
            }
        }
        let renamed = |(new, id): (&str, &String)| Some((new.into(), removed.remove(id)?.into()));
        let renames = added.into_iter().filter_map(renamed).collect();
        let given = trees::edit(&mut self.store, base, edits)?;
        let lost = trees::compare(&mut self.store, Some(&given), tree)?;
        let files = lost.changes.into_iter().filter_map(|change| change.new);
        let files = files.filter(|it| it.mode != trees::SUBMODULE).map(|it| it.id);
        let unheld = lost.trees.into_iter().chain(files).map(|id| self.store.object(&id));
        let unheld = unheld.collect::<Result<_>>()?;
        self.store.forget();
        Ok((renames, unheld))
    }

    fn add(
        &mut self,
        mut checkin: Checkin,
        mut manifest: Manifest,
        id: &str,
        line: &Move,
    ) -> Result<()> {
        let (branch, is_tip) = (&line.branch, line.commit == id);
        let leaves = self.unabsorbed.entry(branch.clone()).or_default();
        checkin.parents.extend(leaves.iter().filter(|_| is_tip).cloned());
        leaves.retain(|leaf| !checkin.parents.contains(leaf));
        let mut seen = HashSet::new();
        checkin.parents.retain(|parent| seen.insert(parent.clone()));

        // Fossil finds a branch's tip by date, so no date may lie ahead, or before a parent's.
        checkin.date = checkin.date.min(Timestamp::now());
        let mut primary_branch = None;
        for hash in checkin.parents.iter().chain(line.closes.iter().filter(|_| is_tip)) {
            let earlier = self.parent(hash)?;
            let next = earlier.date.saturating_add(SignedDuration::from_millis(1));
            checkin.date = checkin.date.max(next.unwrap_or(earlier.date));
            if checkin.parents.first() == Some(hash) {
                primary_branch = Some(earlier.branch);
            }
        }
        checkin.tags.push(tag(TagKind::Add, COMMIT_TAG, None, Some(id)));
        if primary_branch.as_ref() != Some(branch) {
            let symbol = |kind, branch: &str| tag(kind, &format!("sym-{branch}"), None, None);
            checkin.tags.push(tag(TagKind::Propagate, "branch", None, Some(branch)));
            checkin.tags.push(symbol(TagKind::Propagate, branch));
            checkin.tags.extend(primary_branch.map(|left| symbol(TagKind::Cancel, &left)));
        }
        if is_tip && line.is_closed {
            checkin.tags.push(tag(TagKind::Add, "closed", None, None));
        }

        manifest.settle(self.allows_deltas);
        checkin.baseline = manifest.baseline.as_ref().map(|it| it.0.clone());
        checkin.files = manifest.files.clone();
        checkin.renames.retain(|new, _| manifest.files.contains_key(new));
        let date = checkin.date;
        let hash = self.push.add(&Artifact::Checkin(checkin))?;
        self.push_bytes += self.push.artifacts().last().map_or(0, Vec::len);
        if manifest.baseline.is_none() {
            manifest = Manifest::whole(&hash, manifest.files);
        }
        self.pairs.add(&hash, id);
        self.push_checkins.insert(hash, Parent { manifest, branch: branch.clone(), date });
        if is_tip { self.close(&line.closes) } else { Ok(()) }
    }
}
