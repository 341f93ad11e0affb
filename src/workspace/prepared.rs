//! Prepared trees: what set-up left in the tree and in HOME, kept unchanged for others to start from.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::no_links::{self, Folder};
use crate::base::error::{AtPath, Result};
use crate::base::random::random_hex;
use crate::base::{fault, files};

const FACTS: &str = "facts.json";
/// Every user holds a shared lock on this file. Its time of modification is the last use.
const IN_USE: &str = "in-use";
const UNFINISHED: &str = "unfinished-";
/// How many unused prepared trees are kept, for branches that began before a manifest changed.
const SPARE: usize = 2;
const LONGEST_UNUSED: Duration = Duration::from_secs(7 * 86_400);

/// What set-up made in a tree: each outermost path, with its hash if it is a plain file.
pub(crate) type Made = BTreeMap<String, Option<String>>;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Facts {
    /// Hashes of the steps and files that this tree was prepared for.
    pub keys: Vec<String>,
    pub made: Made,
    /// Files that the steps name and rewrote, such as a lock file. They join the unit's change.
    pub rewritten: Vec<String>,
    /// The hosts that the steps reached.
    pub hosts: BTreeSet<String>,
    /// It was prepared for the main branch's own files, so the whole node may use it.
    pub is_shared: bool,
}

/// A prepared tree, which is not removed while this is held.
pub(crate) struct Prepared {
    folder: PathBuf,
    pub facts: Facts,
    _in_use: File,
}

/// A folder of prepared trees: the node's for a hub, or one unit's own.
pub(crate) struct Store(pub PathBuf);

/// A tree and a HOME that are being prepared. Nothing finds them before [`Unfinished::finish`].
pub(crate) struct Unfinished {
    folder: PathBuf,
    _lock: File,
}

impl Prepared {
    /// A name that no other preparation has, even one for the same files.
    pub(crate) fn id(&self) -> String {
        self.folder.file_name().unwrap_or_default().to_string_lossy().into()
    }

    pub(crate) fn tree(&self) -> PathBuf {
        self.folder.join("tree")
    }

    pub(crate) fn home(&self) -> PathBuf {
        self.folder.join("home")
    }

    /// The paths that a working copy gets from this tree.
    pub(crate) fn paths(&self) -> impl Iterator<Item = &String> {
        self.facts.made.keys().chain(&self.facts.rewritten)
    }

    /// Notes that this tree also fits the files as its own steps rewrote them.
    pub(crate) fn add_key(&mut self, key: String) -> Result<()> {
        if self.facts.keys.contains(&key) {
            return Ok(());
        }
        self.facts.keys.push(key);
        files::write_cached(&self.folder.join(FACTS), &self.facts)
    }

    /// Opens a prepared tree. `None` if it is being removed, or has lost a part.
    fn open(folder: PathBuf) -> Option<Self> {
        let in_use = File::open(folder.join(IN_USE)).ok()?;
        in_use.lock_shared().and_then(|()| in_use.set_modified(SystemTime::now())).ok()?;
        let prepared =
            Self { facts: files::read_cached(&folder.join(FACTS))?, folder, _in_use: in_use };
        let tree = Folder::open(&prepared.tree()).ok()?;
        (prepared.home().is_dir() && prepared.paths().all(|path| tree.has(path)))
            .then_some(prepared)
    }
}

impl Store {
    fn folders(&self) -> impl Iterator<Item = PathBuf> {
        let all = fs::read_dir(&self.0).into_iter().flatten().flatten();
        all.map(|entry| entry.path()).filter(|path| path.is_dir())
    }

    pub(crate) fn find(&self, key: &str) -> Option<Prepared> {
        let serves = |folder: &PathBuf| {
            let facts = files::read_cached::<Facts>(&folder.join(FACTS));
            !is_unfinished(folder) && facts.is_some_and(|it| it.keys.iter().any(|it| it == key))
        };
        self.folders().filter(serves).find_map(Prepared::open)
    }

    /// An empty tree and HOME to prepare for `key`, or `None` while another process has them.
    pub(crate) fn begin(&self, key: &str) -> Result<Option<Unfinished>> {
        // Sixteen locks serve all keys, so that lock files do not pile up.
        let folder = self.0.join(format!("{UNFINISHED}{key:.1}"));
        let Some(lock) = files::try_lock(&folder.with_extension("lock"))? else { return Ok(None) };
        no_links::remove(&folder).at(&folder)?;
        files::make_folder(&folder)?;
        Ok(Some(Unfinished { folder, _lock: lock }))
    }

    /// Removes what a killed set-up left, and the trees that have not been used lately.
    pub(crate) fn tidy(&self) -> Result<()> {
        let mut unused = Vec::new();
        for folder in self.folders() {
            if is_unfinished(&folder) {
                if let Some(_lock) = files::try_lock(&folder.with_extension("lock"))? {
                    no_links::remove(&folder).at(&folder)?;
                }
            } else if let Ok(Some(lock)) = files::try_lock(&folder.join(IN_USE)) {
                unused.push((lock.metadata()?.modified()?, folder, lock));
            }
        }
        unused.sort_by_key(|(used, ..)| std::cmp::Reverse(*used));
        for (place, (used, folder, _lock)) in unused.iter().enumerate() {
            if place >= SPARE || used.elapsed().is_ok_and(|since| since > LONGEST_UNUSED) {
                files::remove(&folder.join(FACTS))?;
                no_links::remove(folder).at(folder)?;
            }
        }
        Ok(())
    }
}

fn is_unfinished(folder: &Path) -> bool {
    folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with(UNFINISHED))
}

impl Unfinished {
    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    /// Gives the tree its lasting name, once all of it would survive a power cut.
    pub(crate) fn finish(self, facts: Facts) -> Result<Prepared> {
        let in_use = File::create(self.folder.join(IN_USE)).at(&self.folder)?;
        in_use.lock_shared().at(&self.folder)?;
        files::write_cached(&self.folder.join(FACTS), &facts)?;
        nix::unistd::syncfs(&in_use).map_err(std::io::Error::from).at(&self.folder)?;
        fault::point("finishing", "prepared");
        let folder = self.folder.with_file_name(random_hex(8));
        fs::rename(&self.folder, &folder).at(&folder)?;
        Ok(Prepared { folder, facts, _in_use: in_use })
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        // If this fails, the next set-up tries again.
        let _ = no_links::remove(&self.folder);
    }
}
