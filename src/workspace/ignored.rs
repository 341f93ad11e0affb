//! What a snapshot leaves out. A file that the branch already holds is never left out.

use std::ffi::OsStr;

use gix_ignore::glob::pattern::Case;
use gix_ignore::glob::{Pattern, wildmatch};
use ocx2_fossil::{Files, Glob, Repository};

use super::merge::set_aside_from;
use super::no_links::{Folder, UNFINISHED};
use super::snapshot::holds_folder;
use crate::base::error::Result;
use crate::base::files;
use crate::hub::origin::Origin;

const IGNORE_GLOB: &str = ".fossil-settings/ignore-glob";
/// The names under which tools keep their own state, at any depth.
const NEVER_COMMITTED: [&str; 4] = [".git", ".fslckout", "_FOSSIL_", UNFINISHED];

pub(crate) struct Ignored<'a> {
    tracked: &'a Files,
    glob: Glob,
    /// What Fossil itself writes at the top of a checkout.
    manifests: Vec<&'static str>,
    /// The user's own lists, and then the `.gitignore` of each folder on the way down. Each comes
    /// with the length of its folder's path.
    lists: Vec<(usize, Vec<Pattern>)>,
}

impl<'a> Ignored<'a> {
    pub(crate) fn new(repo: &Repository, tracked: &'a Files) -> Result<Self> {
        let globs = match tracked.get(IGNORE_GLOB) {
            Some(file) => repo.content(&file.hash)?,
            None => repo.setting("ignore-glob")?.unwrap_or_default().into_bytes(),
        };
        let manifests = repo.manifest_names(tracked)?;
        let lists = vec![(0, patterns(&Origin::of(repo)?.excludes.join("\n")))];
        Ok(Self { tracked, glob: Glob::parse(globs), manifests, lists })
    }

    pub(crate) fn enter(&mut self, folder: &Folder, path: &str) {
        let text = folder.read(".gitignore".as_ref(), 1 << 20).unwrap_or_default();
        self.lists.push((path.len(), patterns(&files::decode(&text))));
    }

    pub(crate) fn leave(&mut self) {
        self.lists.pop();
    }

    /// Whether the branch holds a path. A file that a merge set aside counts too, so that no
    /// pattern can hide a conflict.
    pub(super) fn is_tracked(&self, path: &str, is_folder: bool) -> bool {
        if is_folder {
            holds_folder(self.tracked, path)
        } else {
            self.tracked.contains_key(path) || set_aside_from(path).is_some()
        }
    }

    /// Whether git, Fossil or ocx2 keeps its own state there.
    pub(super) fn is_tools_own(&self, path: &str, is_folder: bool) -> bool {
        let name = path.rsplit('/').next().unwrap_or(path);
        NEVER_COMMITTED.iter().any(|it| name.eq_ignore_ascii_case(it))
            || (!is_folder && self.manifests.contains(&path))
    }

    pub(crate) fn matches(&self, path: &str, is_folder: bool) -> bool {
        let last_word = self.lists.iter().rev().find_map(|(start, patterns)| {
            patterns.iter().rfind(|it| matches(it, &path[*start..], is_folder))
        });
        self.is_tools_own(path, is_folder)
            || self.glob.matches(path)
            || (is_folder && self.glob.matches(&format!("{path}/")))
            || last_word.is_some_and(|it| !it.is_negative())
    }
}

/// Whether one of git's patterns names a path, which is relative to the pattern's folder.
fn matches(pattern: &Pattern, path: &str, is_folder: bool) -> bool {
    let name_at = path.rfind('/').map(|at| at + 1);
    let mode = wildmatch::Mode::NO_MATCH_SLASH_LITERAL;
    pattern.matches_repo_relative_path(path.into(), name_at, Some(is_folder), Case::Sensitive, mode)
}

fn patterns(text: &str) -> Vec<Pattern> {
    gix_ignore::parse(text.as_bytes(), false).map(|(pattern, ..)| pattern).collect()
}

/// Whether a name in a folder is, or lies directly in, what a tool made as its cache.
pub(super) fn is_cache(folder: &Folder, name: &OsStr) -> bool {
    let is_tagged = |folder: &Folder| folder.has("CACHEDIR.TAG");
    name == "__pycache__" || is_tagged(folder) || folder.child(name).is_ok_and(|it| is_tagged(&it))
}
