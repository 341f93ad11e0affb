//! Fetches the commits that submodules are pinned to, and puts their files on the hub.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;

use ocx2_fossil::{File, TagKind};

use super::source::Source;
use super::writer::{Writer, tag};
use crate::base::error::{Error, Kind, Result};
use crate::base::files;
use crate::git::commit::Commit;
use crate::git::objects::Store;
use crate::git::outward::mirror::Mirror;
use crate::git::program::{Git, revisions};
use crate::git::remote::{EVERY_REF, Remote};
use crate::git::submodules::{Listing, TAG, declared, names, pins_in};
use crate::git::{held, trees};
use crate::hub::Hub;

/// Beside the main branch's tip, the pins of this many of the newest commits are fetched. The
/// first import counts only the tips of branches, and a later one each commit that is new.
const COMMITS: usize = 50;
/// How deep submodules may lie inside one another.
const DEPTH: usize = 8;

/// What became of the submodules, by path.
#[derive(Default)]
pub(crate) struct Outcome {
    pub held: BTreeSet<String>,
    /// Why the hub lacks one that the main branch pins.
    pub lacking: BTreeMap<String, String>,
}

pub(crate) struct Fetcher<'a, 'w> {
    pub hub: &'a Hub,
    pub writer: &'a mut Writer<'w>,
    pub progress: &'a dyn Fn(&str),
}

/// A commit that pins submodules, and where it came from.
struct Parent<'a> {
    git: &'a Git,
    commit: &'a str,
    remote: &'a Remote,
    depth: usize,
}

impl Fetcher<'_, '_> {
    /// A submodule that cannot be had does not stop the import, and the next one tries it again.
    pub(crate) fn run(mut self, source: &Source, remote: &Remote, main: &str) -> Result<Outcome> {
        let (mut outcome, mut tried) = (Outcome::default(), HashSet::new());
        let (mirror, tip) = (Mirror::of(self.hub)?, source.branches.get(main));
        let scratch = mirror.folder.join("submodules");
        files::remove(&scratch)?;
        for commit in tip.into_iter().chain(&new_commits(source, &mirror)?) {
            for (path, pin) in pins_in(&source.git, commit)? {
                if !tried.insert((path.clone(), pin.clone())) {
                    continue;
                }
                let parent = Parent { git: &source.git, commit, remote, depth: 0 };
                let is_main = Some(commit) == tip;
                match self.hold(&parent, &path, &pin, scratch.join(&pin)) {
                    Ok(()) => drop(outcome.held.insert(path)),
                    Err(error) if is_main => {
                        let why = format!("it is a submodule, and {}", error.explained());
                        outcome.lacking.insert(path, why.trim_end_matches('.').into());
                    }
                    Err(error) => (self.progress)(&format!(
                        "The commit {commit:.10} will lack its submodule {path}: {}",
                        error.message
                    )),
                }
            }
        }
        files::remove(&scratch)?;
        outcome.held.retain(|path| !outcome.lacking.contains_key(path));
        Ok(outcome)
    }

    fn hold(&mut self, parent: &Parent, path: &str, pin: &str, scratch: PathBuf) -> Result<()> {
        if Listing::of(&self.hub.repo, pin)?.is_some() {
            return Ok(());
        }
        (self.progress)(&format!("Reading the submodule {path} at {pin:.10}"));
        let (git, mut listing) = (Git::create(&scratch)?, Listing::default());
        self.gather(&git, parent, (path, pin), "", &mut listing)?;
        let list = self.writer.content(path, serde_json::to_vec(&listing)?)?;
        self.writer.control(vec![tag(TagKind::Add, &format!("{TAG}{pin}"), Some(&list), None)])?;
        self.writer.send()
    }

    /// Fetches a pin into `git`, and adds its files to `listing` under `prefix`.
    fn gather(
        &mut self,
        git: &Git,
        parent: &Parent,
        (path, pin): (&str, &str),
        prefix: &str,
        listing: &mut Listing,
    ) -> Result<()> {
        let remote = &fetch(git, parent, path, pin)?;
        let mut store = Store::open(git)?;
        let tree = Commit::read(&mut store, pin)?.tree;
        for change in trees::compare(&mut store, None, &tree)?.changes {
            let Some(entry) = change.new else { continue };
            let Ok(name) = held::name(&change.path, entry.mode) else { continue };
            let file = held::file(&mut store, &entry)?;
            let hash = self.writer.content(&format!("{path}/{name}"), file.bytes)?;
            listing.padded.extend(file.is_padded.then(|| hash.clone()));
            listing.files.insert(format!("{prefix}{name}"), File { hash, mode: file.mode });
        }
        let inner = Parent { git, commit: pin, remote, depth: parent.depth + 1 };
        for (path, pin) in pins_in(git, pin)?.iter().filter(|_| inner.depth < DEPTH) {
            // Most projects build without the submodules of their submodules.
            match self.gather(git, &inner, (path, pin), &format!("{prefix}{path}/"), listing) {
                Err(error) if error.kind == Kind::Failed => (self.progress)(&format!(
                    "The hub will lack the inner submodule {prefix}{path}: {}",
                    error.message
                )),
                other => other?,
            }
        }
        Ok(())
    }
}

/// The commits that are new to the hub and declare submodules, the newest first.
fn new_commits(source: &Source, mirror: &Mirror) -> Result<Vec<String>> {
    let known = mirror.refs();
    let walk = if known.is_empty() { "--no-walk" } else { "--date-order" };
    let asked = revisions(source.branches.values(), known.values());
    let listed = source.git.tell(&["rev-list", walk, "--stdin"], &asked)?;
    let commits: Vec<_> = listed.lines().take(COMMITS).collect();
    let files: String = commits.iter().map(|commit| format!("{commit}:.gitmodules\n")).collect();
    let found = source.git.tell(&["cat-file", "--batch-check=%(objecttype)"], files.as_bytes())?;
    let declaring = commits.into_iter().zip(found.lines()).filter(|(_, kind)| *kind == "blob");
    Ok(declaring.map(|(commit, _)| commit.into()).collect())
}

/// Fetches a pinned commit from the user's own checkout of the submodule, or else from its URL.
/// Gives the repository that had it.
fn fetch(git: &Git, parent: &Parent, path: &str, pin: &str) -> Result<Remote> {
    let key = names(parent.git, parent.commit).get(path).map(|it| format!("submodule.{it}.url"));
    let url = key.and_then(|key| declared(parent.git, parent.commit).remove(&key));
    let mut why = "`.gitmodules` gives no URL that may be used for it".to_owned();
    let has_pin = || git.maybe(&["rev-parse", "-q", "--verify", &format!("{pin}^{{tree}}")]);
    for remote in parent.remote.of_submodule(path, url.as_deref()) {
        let fetch = ["fetch", "-q", "--no-tags", "--no-recurse-submodules"];
        let mut fetched = remote.run(git, &[&fetch[..], &["--depth=1"]].concat(), &[pin])?;
        // Some servers give only what a branch or a tag names.
        if !fetched.status.success() {
            fetched = remote.run(git, &[&fetch[..], &["--update-shallow"]].concat(), &EVERY_REF)?;
        }
        if has_pin()?.is_some() {
            return Ok(remote);
        }
        why = match fetched.status.success() {
            true => format!("{} lacks it", remote.shown()),
            false => remote.unreachable(&fetched).message,
        };
    }
    Err(Error::failed(
        format!("its commit {pin:.10} could not be fetched: {why}"),
        "run `git submodule update --init --recursive` in a clone, then `ocx2 import CLONE`",
    ))
}
