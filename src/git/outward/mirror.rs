//! The mirror: the hub's public history as a bare git repository. It is a cache. When it is missing
//! or no longer fits the hub, it is made again from the hub alone, with the same hashes.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::path::PathBuf;

use super::refs::{self, HEADS, Refs};
use super::translate::{Translator, untranslated};
use crate::base::error::{AtPath, Result};
use crate::base::files;
use crate::git::objects::Store;
use crate::git::program::{self, Git};
use crate::hub::origin::Origin;
use crate::hub::{Hub, cache_name};

/// Part of the folder's name. Raise it whenever the files in it change.
const FORMAT: u32 = 2;
const PACK_BYTES: usize = 64 << 20;
const MOST_PACKS: usize = 16;
/// From this many new commits on, it pays to look for deltas among them.
const MANY_COMMITS: usize = 200;
const PROGRESS_EVERY: usize = 1000;

/// Which commit each check-in is. A branch's first check-in may share its parent's commit.
#[derive(Default)]
pub(crate) struct Pairs {
    order: Vec<String>,
    commits: HashMap<String, String>,
    checkins: HashMap<String, String>,
}

impl Pairs {
    pub(crate) fn commit(&self, checkin: &str) -> Option<&str> {
        self.commits.get(checkin).map(String::as_str)
    }

    /// The first check-in that stands for a commit.
    pub(crate) fn checkin(&self, commit: &str) -> Option<&str> {
        self.checkins.get(commit).map(String::as_str)
    }

    pub(crate) fn add(&mut self, checkin: &str, commit: &str) {
        if self.commits.insert(checkin.into(), commit.into()).is_none() {
            self.order.push(checkin.into());
            self.checkins.entry(commit.into()).or_insert_with(|| checkin.into());
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.order.iter().map(|checkin| (&**checkin, &*self.commits[checkin]))
    }
}

pub(crate) struct Mirror {
    pub folder: PathBuf,
    pub git: Git,
}

impl Mirror {
    /// The mirror, up to date. With nothing new this costs one query and one small file.
    pub(crate) fn of(hub: &Hub) -> Result<Self> {
        Self::with_progress(hub, &|_| ())
    }

    /// Like `of`, and reports its progress if many check-ins are new to the mirror.
    pub(crate) fn with_progress(hub: &Hub, progress: &dyn Fn(&str)) -> Result<Self> {
        let name = cache_name(&hub.repo);
        let folder = hub.folder.join("git").join(format!("{name}-{FORMAT}"));
        let mirror = Self { git: Git(folder.join("mirror.git")), folder };
        if mirror.note("stamp") != stamp(hub)? {
            let _one_writer = mirror.lock()?;
            hub.repo.reading_history(|| mirror.update(hub, progress))?;
        }
        Ok(mirror)
    }

    fn lock(&self) -> Result<File> {
        files::lock(&self.folder.join("mirror.lock"))
    }

    /// Removes the stamp before any change. Otherwise the mirror would seem to fit a hub that was
    /// restored to the stamp's state.
    fn unstamp(&self) -> Result<()> {
        files::remove(&self.git.0.join("stamp"))
    }

    fn note(&self, name: &str) -> String {
        fs::read_to_string(self.git.0.join(name)).unwrap_or_default()
    }

    fn write_note(&self, name: &str, text: &str) -> Result<()> {
        if self.note(name) == text {
            return Ok(());
        }
        files::write(&self.git.0.join(name), text.as_bytes())
    }

    pub(crate) fn pairs(&self) -> Pairs {
        let mut pairs = Pairs::default();
        for (checkin, commit) in self.note("pairs").lines().filter_map(|it| it.split_once(' ')) {
            pairs.add(checkin, commit);
        }
        pairs
    }

    /// One check-in's commit, without indexing them all.
    pub(crate) fn commit(&self, checkin: &str) -> Option<String> {
        let pairs = self.note("pairs");
        let mut commits = pairs.lines().rev().filter_map(|line| line.strip_prefix(checkin));
        commits.find_map(|rest| rest.strip_prefix(' ')).map(String::from)
    }

    fn save_pairs(&self, pairs: &Pairs) -> Result<()> {
        let lines = pairs.iter().map(|(checkin, commit)| format!("{checkin} {commit}\n"));
        self.write_note("pairs", &lines.collect::<String>())
    }

    pub(crate) fn refs(&self) -> Refs {
        refs::parse(&self.note("packed-refs"))
    }

    /// Takes an import's own objects and pairs, which spares translating them back.
    pub(crate) fn adopt(&self, from: &Git, tips: &[&str], found: &Pairs) -> Result<()> {
        let _one_writer = self.lock()?;
        let mut pack = from.command(&["pack-objects", "-q", "--revs", "--local", "--non-empty"]);
        pack.arg("--delta-base-offset").arg(self.git.objects().join("pack/pack"));
        program::succeed(&mut pack, &program::revisions(tips, self.refs().values()))?;
        let mut pairs = self.pairs();
        self.unstamp()?;
        found.iter().for_each(|(checkin, commit)| pairs.add(checkin, commit));
        self.save_pairs(&pairs)
    }

    fn update(&self, hub: &Hub, progress: &dyn Fn(&str)) -> Result<()> {
        let (repo, stamp) = (&hub.repo, stamp(hub)?);
        if self.note("stamp") == stamp {
            return Ok(());
        }
        self.unstamp()?;
        let public = "SELECT (SELECT uuid FROM blob WHERE rid = objid) FROM event
            WHERE type = 'ci' AND objid NOT IN private ORDER BY objid";
        let public: Vec<String> = repo.column(public, [])?;
        let shunned = "SELECT 'shunned ' || count(*) || ' ' || total(mtime) FROM shun";
        let shunned = repo.column::<String>(shunned, [])?.concat();
        let (mut pairs, still_public) = (self.pairs(), public.iter().collect::<HashSet<_>>());
        // What has left the hub must leave the mirror too.
        if self.note("shunned") != shunned
            || !pairs.order.iter().all(|it| still_public.contains(it))
        {
            files::remove(&self.git.0.join("shunned"))?;
            files::remove(&self.git.0)?;
            Git::create(&self.git.0)?;
            self.write_note("shunned", &shunned)?;
            pairs = Pairs::default();
        }
        let mut translator = Translator { repo, store: Store::open(&self.git)?, last: None };
        let fresh = untranslated(repo, &public, &pairs)?;
        for (done, checkin) in fresh.iter().enumerate() {
            if done > 0 && done.is_multiple_of(PROGRESS_EVERY) {
                progress(&format!("Turned {done} of {} check-ins into commits", fresh.len()));
            }
            if let Some(commit) = translator.commit(checkin, &pairs)? {
                pairs.add(checkin, &commit);
            }
            if translator.store.fresh_bytes > PACK_BYTES {
                translator.store.flush()?;
                self.save_pairs(&pairs)?;
            }
        }
        let refs = refs::of(repo, &pairs, &mut translator.store, &self.refs())?;
        translator.store.flush()?;
        self.save_pairs(&pairs)?;
        self.write_note("packed-refs", &packed(&refs))?;
        self.write_note("HEAD", &format!("ref: {HEADS}{}\n", Origin::of(repo)?.branch))?;
        self.tidy(fresh.len())?;
        let (draft, note) = (self.git.0.join("stamp.new"), self.git.0.join("stamp"));
        fs::write(&draft, stamp).and_then(|()| fs::rename(&draft, &note)).at(note)
    }

    /// Packs the mirror's objects. None is ever dropped, since a closed branch has no ref but may
    /// get children.
    fn tidy(&self, new_commits: usize) -> Result<()> {
        let found = fs::read_dir(self.git.objects().join("pack"))?.flatten();
        let packs = found.filter(|it| it.path().extension().is_some_and(|it| it == "pack")).count();
        if new_commits >= MANY_COMMITS {
            self.git.ask(&["repack", "-q", "-n", "-a", "-d", "-k", "-f"])?;
        } else if packs > MOST_PACKS {
            self.git.ask(&["repack", "-q", "-n", "-d", "--geometric=2"])?;
        }
        Ok(())
    }
}

pub(crate) fn packed(refs: &Refs) -> String {
    refs.iter().map(|(name, id)| format!("{id} {name}\n")).collect()
}

/// A text that changes whenever what the mirror should hold may have changed.
fn stamp(hub: &Hub) -> Result<String> {
    let query = "SELECT format('%s %d %d %d %d %d',
        (SELECT uuid FROM blob ORDER BY rid DESC LIMIT 1), (SELECT max(rcvid) FROM rcvfrom),
        (SELECT count(*) FROM private), (SELECT count(*) FROM phantom),
        (SELECT count(*) FROM shun), (SELECT count(*) FROM blob))";
    let state: Vec<String> = hub.repo.column(query, [])?;
    let Origin { branch, trunk, .. } = Origin::of(&hub.repo)?;
    Ok(format!("{} {trunk} {branch}", state.concat()))
}
