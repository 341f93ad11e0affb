//! A snapshot: a tree at one moment, with the changed bytes held where no sandbox can reach them.
//! The check sees exactly this, and the check-in is exactly this.

use std::borrow::Cow;
use std::collections::HashMap;

use ocx2_fossil::{Artifact, Checkin, File, Files, Repository, Tag, TagKind};

use super::attributes::Attributes;
use super::conversion::Conversion;
use super::ignored::Ignored;
use super::renames;
use super::tree::{Listing, Tree};
use crate::base::error::{Error, Result};
use crate::hub::push::Push;

/// The most that one check-in may add.
const CHANGED_BYTES: usize = 512 << 20;

#[derive(Clone, Default)]
pub(crate) struct Snapshot {
    /// The check-in that changes are measured against.
    pub base: String,
    pub base_files: Files,
    /// A check-in that was merged into these files.
    pub merged: Option<String>,
    pub files: Files,
    /// Content by hash, for the files that differ from the base.
    pub contents: HashMap<String, Vec<u8>>,
    /// Paths that no check-in can hold, each with the reason.
    pub left_out: Vec<(String, String)>,
    /// The ignored paths that someone may have meant to commit.
    pub ignored: Vec<String>,
}

impl Snapshot {
    /// A check-in as it stands on the hub.
    pub(crate) fn of(repo: &Repository, checkin: &str) -> Result<Self> {
        let files = repo.files(checkin)?;
        Ok(Self { base: checkin.into(), base_files: files.clone(), files, ..Self::default() })
    }

    /// `merged` is a check-in that was merged into the tree. Like the base's, its files are never ignored.
    pub(crate) fn take(
        repo: &Repository,
        tree: &mut Tree,
        base: &str,
        merged: Option<&str>,
    ) -> Result<Self> {
        let base_files = repo.files(base)?;
        let merged_files = merged.map(|it| repo.files(it)).transpose()?.unwrap_or_default();
        let mut tracked = Cow::Borrowed(&base_files);
        for (path, file) in &merged_files {
            tracked.to_mut().entry(path.clone()).or_insert_with(|| file.clone());
        }
        let Listing { files, left_out, mut ignored } =
            tree.list(&mut Ignored::new(repo, &tracked)?)?;
        ignored.sort();
        let attributes = Attributes::of(&files, |path, file| tree.read(path, file.mode))?;
        let (base, merged, contents) = (base.into(), merged.map(Into::into), HashMap::new());
        let mut snapshot = Self { base, base_files, merged, files, contents, left_out, ignored };
        let mut held = 0;
        for path in snapshot.changed() {
            let Some(file) = snapshot.files.get(&path).cloned() else { continue };
            let mut bytes = tree.read(&path, file.mode)?;
            let conversion = Conversion::of(&attributes, &path, file.mode);
            if !conversion.is_none() {
                let known = [&snapshot.base_files, &merged_files].map(|it| it.get(&path));
                bytes = as_stored(repo, &path, &conversion, bytes, known)?;
            }
            held += bytes.len();
            if held > CHANGED_BYTES {
                let most = CHANGED_BYTES >> 20;
                let message = format!("with {path}, the changed files hold more than {most} MiB");
                return Err(Error::refused(message, "add what was generated to .gitignore"));
            }
            snapshot.put(&path, file.mode, bytes);
        }
        Ok(snapshot)
    }

    /// Sets a file's content, under the name that the base has for it, which may be a SHA1.
    pub(crate) fn put(&mut self, path: &str, mode: ocx2_fossil::Mode, bytes: Vec<u8>) {
        let same =
            self.base_files.get(path).filter(|old| ocx2_fossil::hash_matches(&old.hash, &bytes));
        let hash = same.map_or_else(|| ocx2_fossil::hash(&bytes), |old| old.hash.clone());
        self.contents.insert(hash.clone(), bytes);
        self.files.insert(path.into(), File { hash, mode });
    }

    pub(crate) fn attributes(&self, repo: &Repository) -> Result<Attributes> {
        Attributes::of(&self.files, |_, file| self.content(repo, &file.hash))
    }

    /// Paths added, edited or removed since the base, in order.
    pub(crate) fn changed(&self) -> Vec<String> {
        differing(&self.base_files, &self.files)
    }

    pub(crate) fn content(&self, repo: &Repository, hash: &str) -> Result<Vec<u8>> {
        self.contents.get(hash).map_or_else(|| Ok(repo.content(hash)?), |bytes| Ok(bytes.clone()))
    }

    /// Adds the check-in, on `branch`, with the files that the hub lacks, and gives its hash.
    /// `parent` has the base files: it is the base, or a check-in that this push adds after it.
    pub(crate) fn commit(
        &self,
        repo: &Repository,
        push: &mut Push,
        branch: &str,
        comment: &str,
        (parent, merged): (&str, Option<&str>),
    ) -> Result<String> {
        for path in self.changed() {
            let Some(File { hash, .. }) = self.files.get(&path) else { continue };
            if repo.shuns(hash)? {
                let message = format!("the hub shuns the content of `{path}`");
                return Err(Error::refused(message, "change or remove that file"));
            }
            if !repo.has(hash)? {
                push.file(&path, self.content(repo, hash)?)?;
            }
        }
        let tag = |kind, name: String, value| Tag { kind, name, target: None, value };
        let tags = match repo.branch_of(&self.base)?.unwrap_or_default() {
            current if current == branch => Vec::new(),
            current => vec![
                tag(TagKind::Propagate, "branch".into(), Some(branch.into())),
                tag(TagKind::Propagate, format!("sym-{branch}"), None),
                tag(TagKind::Cancel, format!("sym-{current}"), None),
            ],
        };
        // A clock that has jumped back must not put a check-in before its parents.
        for parent in [Some(&*self.base), merged].into_iter().flatten() {
            push.follow(repo.checkin(parent)?.date);
        }
        let renamed = renames::between(&self.base_files, &self.files, |it| self.content(repo, it))?;
        let checkin = Checkin {
            comment: comment.into(),
            date: push.date(),
            user: push.login.clone(),
            files: self.files.clone(),
            parents: [Some(parent), merged].into_iter().flatten().map(Into::into).collect(),
            tags,
            baseline: None,
            renames: renamed.into_iter().map(|(old, new)| (new, old)).collect(),
        };
        push.add(&Artifact::Checkin(checkin))
    }
}

/// What to store for a working file. One that nobody touched stays as the base or the merged
/// check-in has it, even if that is not how it would be stored today.
fn as_stored(
    repo: &Repository,
    path: &str,
    conversion: &Conversion,
    working: Vec<u8>,
    known: [Option<&File>; 2],
) -> Result<Vec<u8>> {
    let mut so_far = None;
    for file in known.into_iter().flatten() {
        let stored = repo.content(&file.hash)?;
        if stored == working || conversion.to_working(stored.clone()) == working {
            return Ok(stored);
        }
        so_far.get_or_insert(stored);
    }
    conversion.to_stored(working, &so_far.unwrap_or_default()).ok_or_else(|| {
        let encoding = conversion.encoding.as_deref().unwrap_or_default();
        let message =
            format!("`{path}` cannot be read as {encoding}, which `.gitattributes` names");
        Error::refused(message, "save it in that encoding, or change `working-tree-encoding`")
    })
}

pub(crate) fn differing(old: &Files, new: &Files) -> Vec<String> {
    let edited =
        new.iter().filter(|(path, file)| old.get(*path) != Some(file)).map(|(path, _)| path);
    let mut paths: Vec<_> =
        edited.chain(old.keys().filter(|path| !new.contains_key(*path))).cloned().collect();
    paths.sort();
    paths
}

/// Whether a file can be put at a path: it is no folder, and none of its folders is a file.
pub(crate) fn has_room_for(files: &Files, path: &str) -> bool {
    let mut folders = path.match_indices('/').map(|(end, _)| &path[..end]);
    !holds_folder(files, path) && !folders.any(|folder| files.contains_key(folder))
}

pub(crate) fn holds_folder(files: &Files, folder: &str) -> bool {
    let prefix = format!("{}/", folder.trim_end_matches('/'));
    files.range(prefix.clone()..).next().is_some_and(|(first, _)| first.starts_with(&prefix))
}
