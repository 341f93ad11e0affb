//! Sorts the ignored files of a workspace that is about to be deleted. An agent may have put its
//! report in one, so the small ones are kept on the record, and the others are at least named.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::LazyLock;

use nix::sys::stat::SFlag;
use ocx2_protocol::run::Workspace;
use serde::Deserialize;

use crate::base::error::{AtPath, Result};
use crate::secrets::redact::Redactor;
use crate::turn::closing::named;
use crate::turn::commit::LEFT_OUT;
use crate::workspace::no_links::{Folder, kind};
use crate::workspace::patterns::Patterns;
use crate::workspace::prepared::Made;
use crate::workspace::secret_files;
use crate::workspace::snapshot::{Snapshot, holds_folder};
use crate::workspace::working::Basis;

const KEPT_FILES: usize = 20;
const KEPT_FILE_BYTES: u64 = 1 << 20;
/// The search stops at this many files, and does not enter folders that lie deeper than `DEPTH`.
const SEARCHED_FILES: usize = 10_000;
const DEPTH: usize = 32;

/// How build output is recognised.
#[derive(Deserialize)]
struct BuildOutput {
    paths: Patterns,
    /// Files that show their folder to be a build's or a cache's.
    markers: Vec<String>,
    /// The first bytes of compiled programs and libraries.
    starts: Vec<String>,
}

static BUILD_OUTPUT: LazyLock<BuildOutput> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../../../data/build-output.json"))
        .expect("data/build-output.json is valid")
});

/// Why an ignored path is not kept.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reason {
    Secret,
    Large,
    Surplus,
    Unreadable,
    Built,
}

impl Reason {
    fn words(self) -> String {
        match self {
            Self::Secret => "what looks like a secret".into(),
            Self::Large => format!("what is larger than {} MiB", KEPT_FILE_BYTES >> 20),
            Self::Surplus => format!("what came after the first {KEPT_FILES} files"),
            Self::Unreadable => "what is a link or unreadable".into(),
            Self::Built => "build output".into(),
        }
    }
}

#[derive(Default)]
pub(crate) struct IgnoredFiles {
    /// The paths to attach, each with its content.
    pub kept: Vec<(String, Vec<u8>)>,
    lost: Vec<(Reason, String)>,
}

impl IgnoredFiles {
    /// Looks at all that `tree` holds beside the files of its `snapshot`. It passes over
    /// what set-up made. Files whose names are in the agent's `answer` are kept first.
    pub(crate) fn of(
        tree: &Path,
        snapshot: &Snapshot,
        workspace: &Workspace,
        answer: &str,
        secrets: &Redactor,
    ) -> Result<Self> {
        let (root, mut sorted) = (Folder::open(tree).at(tree)?, Self::default());
        let mut paths = sorted.search(&root, snapshot, &Basis::of(tree).made, workspace);
        let answer = answer.rsplit_once(LEFT_OUT).map_or(answer, |(own_words, _)| own_words);
        paths.sort_by_cached_key(|path| {
            let name = path.rsplit('/').next().unwrap_or(path);
            (!answer.contains(name), path.matches('/').count(), path.clone())
        });
        for path in paths {
            let read = match sorted.kept.len() {
                KEPT_FILES.. => Err(Reason::Surplus),
                _ => read_if_fit(&root, &path, secrets),
            };
            match read {
                Ok(bytes) => sorted.kept.push((path, bytes)),
                Err(reason) => sorted.lost.push((reason, secrets.text(&path))),
            }
        }
        sorted.lost.sort();
        Ok(sorted)
    }

    /// The ignored plain files that are not build output. It notes the other ignored paths as lost.
    fn search(
        &mut self,
        root: &Folder,
        snapshot: &Snapshot,
        made: &Made,
        workspace: &Workspace,
    ) -> Vec<String> {
        use Reason::*;
        let lost = &mut self.lost;
        let (mut found, mut prefixes) = (Vec::new(), VecDeque::from([String::new()]));
        while let Some(prefix) = prefixes.pop_front() {
            let is_ignored = !prefix.is_empty() && !holds_folder(&snapshot.files, &prefix);
            let listed =
                root.descend(Path::new(&prefix), false).and_then(|it| Ok((it.names()?, it)));
            let Ok((names, folder)) = listed else {
                lost.push((Unreadable, prefix));
                continue;
            };
            if is_ignored && BUILD_OUTPUT.markers.iter().any(|it| names.contains(&it.into())) {
                lost.push((Built, prefix));
                continue;
            }
            if is_ignored && (found.len() > SEARCHED_FILES || prefix.matches('/').count() > DEPTH) {
                lost.push((Surplus, prefix));
                continue;
            }
            for name in names.iter().filter(|name| *name != ".git") {
                let path = format!("{prefix}{}", name.to_string_lossy());
                if snapshot.files.contains_key(&path) || made.contains_key(&path) {
                    continue;
                }
                let stat = folder.stat(name);
                // An empty file holds no work, and a given file leaves one where it was mounted.
                if stat.as_ref().is_ok_and(|it| kind(it) == SFlag::S_IFREG && it.st_size == 0) {
                    continue;
                }
                let is_cache = workspace.caches.iter().any(|it| it.trim_end_matches('/') == path);
                match stat.map(|stat| kind(&stat)) {
                    _ if workspace.node_files.contains_key(&path) => lost.push((Secret, path)),
                    _ if is_cache => lost.push((Built, path)),
                    Ok(SFlag::S_IFDIR) => {
                        let inside = format!("{path}/");
                        let is_built = BUILD_OUTPUT.paths.matches(&format!("{inside}any"));
                        match is_built && !holds_folder(&snapshot.files, &path) {
                            true => lost.push((Built, inside)),
                            false => prefixes.push_back(inside),
                        }
                    }
                    Ok(SFlag::S_IFREG) if BUILD_OUTPUT.paths.matches(&path) => {
                        lost.push((Built, path))
                    }
                    Ok(SFlag::S_IFREG) => found.push(path),
                    Ok(SFlag::S_IFLNK) => lost.push((Unreadable, path)),
                    // A pipe, a socket or an overlay's whiteout holds no work.
                    _ => {}
                }
            }
        }
        found
    }

    pub(super) fn lost_paths(&self) -> Vec<String> {
        self.lost.iter().map(|(_, path)| path.clone()).collect()
    }

    /// One paragraph of an entry for each reason, with the paths that are not kept for it.
    pub(super) fn paragraphs_on_lost(&self) -> String {
        let paragraph = |group: &[(Reason, String)]| {
            let paths = named(&Vec::from_iter(group.iter().map(|(_, path)| path.clone())));
            format!("\n\nOf its ignored files, {} is not kept: {paths}.", group[0].0.words())
        };
        self.lost.chunk_by(|one, next| one.0 == next.0).map(paragraph).collect()
    }
}

fn read_if_fit(root: &Folder, path: &str, secrets: &Redactor) -> Result<Vec<u8>, Reason> {
    let bytes = root.read_path(path, KEPT_FILE_BYTES).map_err(|error| match error.kind() {
        std::io::ErrorKind::FileTooLarge => Reason::Large,
        _ => Reason::Unreadable,
    })?;
    let holds_known_secret = secrets.find(&bytes).or(secrets.find(path.as_bytes())).is_some();
    if holds_known_secret || secret_files::resembles(path, &bytes).is_some() {
        Err(Reason::Secret)
    } else if BUILD_OUTPUT.starts.iter().any(|start| bytes.starts_with(start.as_bytes())) {
        Err(Reason::Built)
    } else {
        Ok(bytes)
    }
}
