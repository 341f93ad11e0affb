//! A git repository's branches and tags. They are fetched beside the mirror and not into it, so
//! that no client is served them.

use std::fs::{self, File};

use super::Omissions;
use crate::base::error::{AtPath, Error, Result};
use crate::base::files;
use crate::git::outward::mirror::Mirror;
use crate::git::outward::refs::{self, HEADS, Refs, TAGS};
use crate::git::program::{self, Git};
use crate::git::remote::{EVERY_REF, Remote, is_repository};
use crate::git::{held, trees};

const USUAL_MAIN_BRANCHES: [&str; 3] = ["main", "master", "trunk"];

/// A commit and its parents.
pub(crate) type Parented = (String, Vec<String>);

pub(crate) struct Source {
    pub git: Git,
    /// From each name to its commit.
    pub branches: Refs,
    /// From each name to its object.
    pub tags: Refs,
    _one_import: File,
}

impl Source {
    pub(crate) fn lock(mirror: &Mirror) -> Result<File> {
        files::lock(&mirror.folder.join("import.lock"))
    }

    pub(crate) fn fetch(mirror: &Mirror, remote: &Remote, lock: File) -> Result<Self> {
        let shown = remote.shown();
        if remote.path().is_some_and(|path| !path.is_file() && !is_repository(path)) {
            let hint = "name the top folder of a git repository, or its URL";
            return Err(Error::bad_input(format!("{shown} is not a git repository"), hint));
        }
        let folder = mirror.folder.join("incoming.git");
        files::remove(&folder)?;
        let (branches, tags) = Default::default();
        let mut source = Self { git: Git::create(&folder)?, branches, tags, _one_import: lock };
        let alternates = source.git.objects().join("info/alternates");
        fs::write(&alternates, "../../mirror.git/objects\n").at(alternates)?;

        let fetch = ["-c", "fetch.unpackLimit=1", "fetch", "-q", "--no-tags", "--update-shallow"];
        let fetched = remote.run(&source.git, &fetch, &EVERY_REF)?;
        source.branches = source.listed(HEADS)?;
        source.tags = source.listed(TAGS)?;
        let said = remote.complaint(&fetched);
        // If there is no ref to fetch, git fails with no message, and that is no error.
        let has_failed = !fetched.status.success() && !said.is_empty();
        let (fault, hint) = if said.contains("mismatched algorithms") {
            ("names its objects by SHA-256".into(), "ocx2 reads only SHA-1 repositories")
        } else if has_failed && remote.path().is_none() {
            return Err(remote.unreachable(&fetched));
        } else if has_failed && said.contains("promisor remote") {
            let hint = "name its origin's URL instead, or clone it again without `--filter`";
            ("is a partial clone, which lacks some of its files".into(), hint)
        } else if has_failed || said.contains("broken ref") {
            let hint = "repair what `git fsck` finds in it, or take a fresh clone";
            (format!("is damaged or cannot be read: {said}"), hint)
        } else if folder.join("shallow").exists() {
            let hint = "run `git fetch --unshallow` in it, then try again";
            ("is a shallow clone, which lacks its early history".into(), hint)
        } else if source.branches.is_empty() && !remote.refs(&source.git)?.is_empty() {
            let hint = "run `git switch -c main` in it, or name its origin's URL instead";
            ("has commits, but no branch, as in a clone with a detached HEAD".into(), hint)
        } else if source.branches.is_empty() {
            let hint = "commit to a branch first, or leave out `--from` for an empty hub";
            ("is empty: it has no branch with a commit".into(), hint)
        } else {
            return Ok(source);
        };
        Err(Error::bad_input(format!("the git repository {shown} {fault}"), hint))
    }

    fn listed(&self, prefix: &str) -> Result<Refs> {
        let format = "--format=%(objectname) %(refname:lstrip=2)";
        Ok(refs::parse(&self.git.ask(&["for-each-ref", format, prefix])?))
    }

    /// Git's main branch. A server's HEAD names it, but a person's HEAD names only what they are
    /// working on.
    pub(crate) fn main_branch(&self, remote: &Remote) -> Result<String> {
        let listed = remote.run(&self.git, &["ls-remote", "--symref"], &["HEAD"])?;
        let listed = program::text(&listed.stdout);
        let head = listed.lines().find_map(|line| {
            line.strip_prefix("ref: ")?.strip_suffix("\tHEAD")?.strip_prefix(HEADS)
        });
        let is_worked_in = remote.path().is_some_and(|path| path.join(".git").exists());
        let first = head.filter(|head| !is_worked_in || USUAL_MAIN_BRANCHES.contains(head));
        let names = first.into_iter().chain(USUAL_MAIN_BRANCHES).chain(head);
        let mut names = names.chain(self.branches.keys().map(String::as_str));
        Ok(names.find(|name| self.branches.contains_key(*name)).unwrap_or_default().into())
    }

    /// The commits that `tips` lead to and `known` do not, children first.
    pub(crate) fn commits(&self, tips: &[&str], known: &[&str]) -> Result<Vec<Parented>> {
        let list = ["rev-list", "--topo-order", "--parents", "--stdin"];
        let line = |line: &str| {
            let mut ids = line.split(' ').map(String::from);
            Some((ids.next()?, ids.collect()))
        };
        Ok(self
            .git
            .tell(&list, &program::revisions(tips, known))?
            .lines()
            .filter_map(line)
            .collect())
    }

    /// What the hub will not hold of a commit, by path.
    pub(crate) fn survey(&self, commit: &str) -> Result<Omissions> {
        let mut found = Omissions::new();
        for (path, entry) in trees::list(&self.git, commit, &[])? {
            if let Err(why) = held::name(&path, entry.mode) {
                found.insert(program::text(&path), why.into());
            }
        }
        let search = ["grep", "-l", "-z", "filter=lfs", commit, "--", "*.gitattributes"];
        for file in self.git.maybe(&search)?.unwrap_or_default().split_terminator('\0') {
            let file = file.split_once(':').unwrap_or_default().1;
            let why = "they are in Git LFS, and the hub holds only their pointers";
            found.insert(format!("the files that {file} names"), why.into());
        }
        Ok(found)
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        let _ = files::remove(&self.git.0);
    }
}
