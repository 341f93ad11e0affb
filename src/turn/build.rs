//! The check's own working copy, and which earlier build a check may go on from.
//!
//! A unit's check goes on from its own last build. Every other check, such as CI's or a landing's,
//! goes on only from what was built at a tip of the main branch. A build is thrown away whenever
//! a build tool could mistake it for a build of the new files.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ocx2_fossil::Files;
use ocx2_protocol::validate;
use ocx2_sandbox::Overlays;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::check::Checker;
use super::given;
use super::setup::project_environment;
use super::setup::rules::RULES;
use crate::base::error::{AtPath, Result};
use crate::base::files;
use crate::git::submodules;
use crate::hub::Hub;
use crate::hub::unit_folder::UnitFolder;
use crate::workspace::mirror::Mirror;
use crate::workspace::no_links::{self, Folder};
use crate::workspace::prepared::Prepared;
use crate::workspace::snapshot::holds_folder;
use crate::workspace::tree::{Tree, file_system_time};
use crate::workspace::working::{Basis, WorkingCopy};

/// Python takes a cached module for current if its source has the same size and was written in
/// the same second, so these folders are removed from beside a changed file.
const CACHED_BY_THE_SECOND: &str = "__pycache__";

/// What a working copy was last built from. The note is absent while a check runs, so a build
/// that was cut off is never used.
#[derive(Serialize, Deserialize)]
struct Build {
    /// A hash of the prepared tree, the command, the environment and the submodules' pins.
    key: String,
    paths: Vec<String>,
    /// When the build ended, by the file system's clock.
    ended: i64,
    /// Only the main branch's own set-up and its own earlier builds went into it.
    is_from_main: bool,
    /// Its files were those of the main branch's tip.
    is_of_tip: bool,
}

/// A folder that holds a check's working copy.
struct Builder(PathBuf);

/// A working copy that holds a snapshot, and is ready for a check.
pub(crate) struct Laid {
    pub copy: WorkingCopy,
    /// It holds an earlier build.
    pub is_warm: bool,
    builder: Builder,
    build: Build,
    _overlays: Option<Arc<Overlays>>,
}

impl Builder {
    /// Where the node keeps the main branch's newest build.
    fn of_main(hub: &Hub) -> Self {
        Self(hub.folder.join("built"))
    }

    fn copy(&self) -> WorkingCopy {
        WorkingCopy { tree: self.0.join("check"), home: self.0.join("check-home") }
    }

    fn note(&self) -> PathBuf {
        self.0.join("build.json")
    }

    /// The file that holds the time at which this folder last held nothing but a build of the main
    /// branch.
    fn trusted_until(&self) -> PathBuf {
        self.0.join("build-trusted.json")
    }

    /// Its build, if one for these files may go on from it.
    fn usable(&self, key: &str, files: &Files) -> Option<Build> {
        let build: Build = files::read_cached(&self.note())?;
        // What was built from a file that is now gone would stay, and pass for current.
        let has_all = build.paths.iter().all(|path| files.contains_key(path));
        // After the clock was set back, an old build would seem newer than the files, and pass for
        // current too.
        let is_past = file_system_time(&self.0).is_ok_and(|now| now >= build.ended);
        (build.key == key && has_all && is_past).then_some(build)
    }

    fn copy_to(&self, other: &Self, how: Mirror, build: &Build) -> Result<()> {
        files::remove(&other.note())?;
        let ((tree, home), (to_tree, to_home)) = (self.copy().folders()?, other.copy().folders()?);
        how.folder(&tree, &to_tree).and_then(|()| how.folder(&home, &to_home)).at(&other.0)?;
        files::write_cached(&Basis::path(&other.copy().tree), &Basis::of(&self.copy().tree))?;
        files::write_cached(&other.note(), build)
    }

    /// Copies the main branch's build here, and says whether there was one to go on from.
    fn take_main_build(&self, hub: &Hub, key: &str, files: &Files) -> Result<bool> {
        let main = Self::of_main(hub);
        if !main.note().exists() {
            return Ok(false);
        }
        let _lock = files::lock(&main.0.join("lock"))?;
        let Some(build) = main.usable(key, files) else { return Ok(false) };
        let since = files::read_cached(&self.trusted_until()).unwrap_or(0);
        let now = file_system_time(&self.0)?;
        main.copy_to(self, Mirror::Distrusting(if since <= now { since } else { 0 }), &build)?;
        files::write_cached(&self.trusted_until(), &file_system_time(&self.0)?).map(|()| true)
    }

    fn give_to_main(&self, hub: &Hub, files: &Files) -> Result<()> {
        let build = files::read_cached::<Build>(&self.note()).filter(|it| it.is_from_main);
        let Some(build) = build.map(|it| Build { is_of_tip: true, ..it }) else { return Ok(()) };
        files::write_cached(&self.note(), &build)?;
        let (tree, home) = self.copy().folders()?;
        if home.names()?.is_empty() && !holds_more(&tree, "", files)? {
            return Ok(());
        }
        let main = Self::of_main(hub);
        let _lock = files::lock(&main.0.join("lock"))?;
        self.copy_to(&main, Mirror::Exact, &build)?;
        files::write_cached(&self.trusted_until(), &file_system_time(&self.0)?)
    }
}

impl Checker<'_> {
    /// Writes the snapshot into the check's working copy. With `may_be_warm`, that keeps an earlier
    /// build if it can.
    pub(super) fn lay_out(&self, prepared: Option<&Prepared>, may_be_warm: bool) -> Result<Laid> {
        let Self { hub, sandbox, snapshot, command } = *self;
        let (builder, files) = (Builder(sandbox.unit_folder.0.clone()), &snapshot.files);
        let (copy, id) = (builder.copy(), prepared.map(Prepared::id));
        let pins = submodules::pins(hub, &snapshot.base, snapshot.merged.as_deref())?;
        let key =
            json!([id, command, project_environment(hub, sandbox)?, sandbox.tree_caches(), pins]);
        let key = ocx2_fossil::hash(key.to_string().as_bytes());
        let keeps_own = sandbox.run.closing.commit;
        let own = builder.usable(&key, files).filter(|it| keeps_own || it.is_of_tip);
        let mut is_warm = may_be_warm
            && (own.is_some()
                || builder.take_main_build(hub, &key, files).unwrap_or_else(|error| {
                    tracing::warn!("the main branch's build is not used: {}", error.explained());
                    false
                }));
        files::remove(&builder.note())?;
        let content = |hash: &str| snapshot.content(&hub.repo, hash);
        if is_warm {
            let mut tree = Tree::open(&copy.tree, &sandbox.tree_caches())?;
            let written = tree.update(&hub.repo, files, content)?;
            is_warm = !changes_how_it_builds(&written, command);
            for path in &written {
                let cache = Path::new(path).with_file_name(CACHED_BY_THE_SECOND);
                let cache = cache.to_string_lossy();
                if !holds_folder(files, &cache) {
                    tree.root.remove_path(&cache).at(path)?;
                }
            }
        }
        if !is_warm {
            no_links::remove(&copy.home).at(&copy.home)?;
            // Every file must be newer than what set-up built from another version of it.
            if id.is_some_and(|id| !Basis::of(&copy.tree).is_on(&id)) {
                no_links::remove(&copy.tree).at(&copy.tree)?;
            }
            given::forget(&copy)?;
            copy.note_emptied()?;
            Tree::open(&copy.tree, &[])?.make(files, content)?;
        }
        let overlays = prepared.map(|prepared| copy.open(prepared, files)).transpose()?.flatten();
        let is_from_main = prepared.is_none_or(|it| it.facts.is_shared)
            && (!is_warm || own.is_none_or(|it| it.is_of_tip));
        let paths = files.keys().cloned().collect();
        let build = Build { key, paths, ended: 0, is_from_main, is_of_tip: false };
        Ok(Laid { copy, is_warm, builder, build, _overlays: overlays })
    }
}

/// Whether one of these files says how to build, so that a build tool may not notice its change.
fn changes_how_it_builds(written: &[String], command: &str) -> bool {
    let describes = validate::paths(&RULES.describes_build);
    let scripts = command.split(|it: char| it.is_whitespace() || "\"';&|()<>".contains(it));
    let scripts = Vec::from_iter(scripts.map(|word| word.trim_start_matches("./")));
    written.iter().any(|path| {
        let is_script = scripts.contains(&path.as_str()) && is_script(path);
        is_script || describes.as_ref().is_ok_and(|it| it.is_match(path))
    })
}

/// Whether a file that a check names may be run by it, and is not just read.
fn is_script(path: &str) -> bool {
    let ending = Path::new(path).extension();
    ending.is_none_or(|ending| RULES.script_endings.iter().any(|it| ending == &**it))
}

impl Laid {
    /// Notes that the check ran to its end, so that a later one may go on from its build.
    pub(crate) fn finish(mut self) -> Result<()> {
        self.build.ended = file_system_time(&self.builder.0)?;
        files::write_cached(&self.builder.note(), &self.build)
    }
}

/// Makes sure that the next check in this folder does not go on from the last one's build.
pub(super) fn forget(unit_folder: &UnitFolder) -> Result<()> {
    files::remove(&Builder(unit_folder.0.clone()).note())
}

/// Keeps the build in `unit_folder` for other checks. Its files have become the main branch's tip.
pub(crate) fn keep_as_main(hub: &Hub, unit_folder: &UnitFolder, files: &Files) {
    if let Err(error) = Builder(unit_folder.0.clone()).give_to_main(hub, files) {
        tracing::warn!("the main branch's build is not kept: {}", error.explained());
    }
}

/// Whether a check has left anything beside these files.
fn holds_more(folder: &Folder, prefix: &str, files: &Files) -> std::io::Result<bool> {
    for name in folder.names()? {
        let path = format!("{prefix}{}", name.to_string_lossy());
        let is_known = path == ".git" || files.contains_key(&path);
        if !is_known
            && (!holds_folder(files, &path)
                || holds_more(&folder.child(&name)?, &format!("{path}/"), files)?)
        {
            return Ok(true);
        }
    }
    Ok(false)
}
