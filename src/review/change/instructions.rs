//! Gives a reviewer the main branch's instruction files. Agent programs load such files from the
//! tree by themselves, so an author could otherwise instruct its own reviewer.

use std::path::Path;

use ocx2_fossil::{Files, Mode};

use super::has_room_for;
use super::rules::{DEFAULTS, patterns};
use crate::error::Result;
use crate::hub::Hub;
use crate::workspace::patterns::Patterns;

/// The paths that agents take instructions from.
pub struct Instructions {
    named: Patterns,
    /// What the main branch's instruction files link to.
    targets: Vec<String>,
    main: Files,
}

impl Instructions {
    pub fn of(hub: &Hub) -> Result<Self> {
        let main = hub.repo.files(&hub.repo.resolve_checkin(&hub.repo.main_branch()?)?)?;
        // What the setting adds may be the instructions of a runner of the user's own.
        let added = hub.settings()?.guarded_files.into_iter().flatten();
        let added = added.filter(|line| line.ends_with(".md") && !line.starts_with('!'));
        let lines = DEFAULTS.instructions.iter().cloned().chain(added).collect();
        let (named, mut targets) = (patterns("guarded_files", lines)?, Vec::new());
        for (path, file) in &main {
            if file.mode == Mode::Link && named.matches(path) {
                targets.extend(target(path, &hub.repo.content(&file.hash)?));
            }
        }
        Ok(Self { named, targets, main })
    }

    pub fn holds(&self, path: &str) -> bool {
        self.named.matches(path) || self.targets.iter().any(|it| Path::new(path).starts_with(it))
    }

    /// An author's files, with the main branch's instruction files in place of the author's.
    pub fn put_into(&self, mut files: Files) -> Files {
        files.retain(|path, _| !self.holds(path));
        for (path, file) in self.main.iter().filter(|(path, _)| self.holds(path)) {
            if has_room_for(&files, path) {
                files.insert(path.clone(), file.clone());
            }
        }
        files
    }
}

/// The path in the tree that the link at `path` points to, given the link's content.
pub(super) fn target(path: &str, link: &[u8]) -> Option<String> {
    let link = str::from_utf8(link).ok().filter(|link| !link.starts_with('/'))?;
    let mut parts: Vec<_> = path.split('/').collect();
    parts.pop();
    for part in link.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()?),
            name => parts.push(name),
        }
    }
    (!parts.is_empty()).then(|| parts.join("/"))
}
