//! Gives a reviewer the main branch's instruction files. Agent programs load such files from the
//! tree by themselves, so an author could otherwise instruct its own reviewer.

use std::path::Path;

use ocx2_fossil::{Files, Mode};

use super::has_room_for;
use super::rules::{DEFAULTS, patterns};
use crate::base::error::Result;
use crate::base::files;
use crate::hub::Hub;
use crate::workspace::patterns::Patterns;

/// The paths that agents take instructions from.
pub(crate) struct Instructions {
    named: Patterns,
    /// What the main branch's instruction files link to or include.
    targets: Vec<String>,
    main: Files,
}

impl Instructions {
    pub(crate) fn of(hub: &Hub) -> Result<Self> {
        let main = hub.repo.main_files()?;
        // What the setting adds may be the instructions of a runner of the user's own.
        let added = hub.settings()?.guarded_files.into_iter().flatten();
        let added = added.filter(|line| line.ends_with(".md") && !line.starts_with('!'));
        let lines = DEFAULTS.instructions.iter().cloned().chain(added).collect();
        let named = patterns("guarded_files", lines)?;
        let targets = reached(&main, &named, |hash| Ok(hub.repo.content(hash)?))?;
        Ok(Self { named, targets, main })
    }

    pub(crate) fn holds(&self, path: &str) -> bool {
        self.named.matches(path) || self.targets.iter().any(|it| Path::new(path).starts_with(it))
    }

    /// An author's files, with the main branch's instruction files in place of the author's.
    pub(crate) fn put_into(&self, mut files: Files) -> Files {
        files.retain(|path, _| !self.holds(path));
        for (path, file) in self.main.iter().filter(|(path, _)| self.holds(path)) {
            if has_room_for(&files, path) {
                files.insert(path.clone(), file.clone());
            }
        }
        files
    }
}

/// The paths that the `named` files link to, and the pages that they include with `@page.md`,
/// which an agent program loads with them. Both are followed to any depth.
pub(super) fn reached(
    files: &Files,
    named: &Patterns,
    content: impl Fn(&str) -> Result<Vec<u8>>,
) -> Result<Vec<String>> {
    let mut unread: Vec<String> = files.keys().filter(|it| named.matches(it)).cloned().collect();
    let mut found = Vec::new();
    while let Some(path) = unread.pop() {
        let targets = match files.get(&path) {
            Some(file) if file.mode == Mode::Link => {
                Vec::from_iter(target(&path, &content(&file.hash)?))
            }
            Some(file) if path.ends_with(".md") => {
                let text = files::decode(&content(&file.hash)?);
                let words = text.split(|it: char| it.is_whitespace() || "()*,;".contains(it));
                let pages =
                    words.filter_map(|it| it.trim_end_matches(['.', ':']).strip_prefix('@'));
                let pages = pages.filter(|page| page.ends_with(".md"));
                pages.filter_map(|page| target(&path, page.as_bytes())).collect()
            }
            _ => Vec::new(),
        };
        for target in targets {
            if !found.contains(&target) {
                found.push(target.clone());
                unread.push(target);
            }
        }
    }
    Ok(found)
}

/// The path in the tree that the link at `path` points to, given the link's content.
pub(crate) fn target(path: &str, link: &[u8]) -> Option<String> {
    let link = str::from_utf8(link).ok().filter(|link| !link.starts_with('/'))?;
    let folder = path.rsplit_once('/').map_or("", |(folder, _)| folder);
    let (target, leaves) = files::resolved(folder, link);
    (!leaves && !target.is_empty()).then_some(target)
}
