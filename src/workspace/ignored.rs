//! What a snapshot leaves out. A file that the branch already holds is never left out.

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use ocx2_fossil::{Files, Glob, Repository};

use super::merge::set_aside_from;
use super::no_links::{Folder, UNFINISHED};
use super::snapshot::holds_folder;
use crate::base::error::Result;
use crate::base::files;

const IGNORE_GLOB: &str = ".fossil-settings/ignore-glob";
/// Tools' own state, at any depth.
const NEVER_COMMITTED: [&str; 4] = [".git", ".fslckout", "_FOSSIL_", UNFINISHED];

pub struct Ignored<'a> {
    tracked: &'a Files,
    glob: Glob,
    /// What Fossil itself writes at the top of a checkout.
    manifests: Vec<&'static str>,
    /// The `.gitignore` of each folder on the way down.
    gitignores: Vec<Gitignore>,
}

impl<'a> Ignored<'a> {
    pub fn new(repo: &Repository, tracked: &'a Files) -> Result<Self> {
        let globs = match tracked.get(IGNORE_GLOB) {
            Some(file) => files::decode(&repo.content(&file.hash)?),
            None => repo.setting("ignore-glob")?.unwrap_or_default(),
        };
        let manifests = repo.manifest_names(tracked)?;
        Ok(Self { tracked, glob: Glob::parse(&globs), manifests, gitignores: Vec::new() })
    }

    pub fn enter(&mut self, folder: &Folder, path: &str) {
        let text = folder.read(".gitignore".as_ref(), 1 << 20).unwrap_or_default();
        let mut builder = GitignoreBuilder::new(format!("/{path}"));
        for line in files::decode(&text).lines() {
            // Git passes over a pattern that it cannot read, too.
            let _ = builder.add_line(None, line);
        }
        let built = (!text.is_empty()).then(|| builder.build().ok()).flatten();
        self.gitignores.push(built.unwrap_or_else(Gitignore::empty));
    }

    pub fn leave(&mut self) {
        self.gitignores.pop();
    }

    /// What a merge set aside counts too, so that no pattern can hide a conflict.
    pub fn is_tracked(&self, path: &str, is_folder: bool) -> bool {
        if is_folder {
            holds_folder(self.tracked, path)
        } else {
            self.tracked.contains_key(path) || set_aside_from(path).is_some()
        }
    }

    pub fn matches(&self, path: &str, is_folder: bool) -> bool {
        let name = path.rsplit('/').next().unwrap_or(path);
        let rooted = format!("/{path}");
        let mut nearest_first =
            self.gitignores.iter().rev().map(|it| it.matched(&rooted, is_folder));
        NEVER_COMMITTED.iter().any(|it| name.eq_ignore_ascii_case(it))
            || (!is_folder && self.manifests.contains(&path))
            || self.glob.matches(path)
            || (is_folder && self.glob.matches(&format!("{path}/")))
            || nearest_first.find(|found| !found.is_none()).is_some_and(|found| found.is_ignore())
    }
}
