//! A node's builds: `releases/ID/ocx2`, and the link `releases/current` that new processes follow.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use ocx2_protocol::node::{PreceptResult, Release};

use super::{bounded, precepts};
use crate::base::error::{AtPath, Error, Result};
use crate::base::files;
use crate::node::Node;

const FORMAT: u32 = 1;
const PROGRAM: &str = "ocx2";
const CARD: &str = "release.json";
pub(crate) const CURRENT: &str = "current";
pub(crate) const STAGED: &str = "staged";

pub(crate) struct Builds<'a> {
    node: &'a Node,
    folder: PathBuf,
}

fn id_of(bytes: &[u8]) -> String {
    ocx2_fossil::hash(bytes)[..12].into()
}

impl<'a> Builds<'a> {
    pub(crate) fn of(node: &'a Node) -> Self {
        Self { node, folder: node.folder.join("releases") }
    }

    /// Takes the lock that is held while a build is staged or switched to.
    pub(crate) fn lock(&self) -> Result<File> {
        files::lock(&self.folder.join("lock"))
    }

    pub(crate) fn program(&self, id: &str) -> PathBuf {
        self.folder.join(id).join(PROGRAM)
    }

    /// Finds a release by its id, or by the name of a link.
    pub(crate) fn get(&self, name: &str) -> Result<Option<Release>> {
        files::read_json(&self.folder.join(name).join(CARD))
    }

    /// Every release, newest first.
    pub(crate) fn all(&self) -> Result<Vec<Release>> {
        let mut all = Vec::new();
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|it| it.is_dir()) {
                all.extend(files::read_json::<Release>(&entry.path().join(CARD))?);
            }
        }
        all.sort_by(|one, other| other.date.cmp(&one.date));
        Ok(all)
    }

    pub(crate) fn save(&self, release: &Release) -> Result<()> {
        files::write_json(&self.folder.join(&release.id).join(CARD), release)
    }

    /// How many of the node's processes run a release.
    pub(crate) fn users(&self, id: &str) -> usize {
        let program = self.program(id).canonicalize().ok();
        let infos = self.node.processes().into_iter().filter_map(|process| process.info());
        infos.filter(|info| Some(&info.program) == program.as_ref()).count()
    }

    /// The build that the node's work runs on now.
    fn live(&self) -> Result<PathBuf> {
        let running = self.node.processes().into_iter().filter_map(|process| process.info());
        let running = running.map(|info| info.program).find(|program| program.exists());
        running.filter(|_| !self.program(CURRENT).exists()).map_or_else(|| self.node.program(), Ok)
    }

    /// Copies a build in, so that a later rebuild changes nothing that was tested.
    fn put(&self, source: &Path) -> Result<Release> {
        let not_ours = |why: &dyn std::fmt::Display| {
            let hint = "name the built program, as in `target/release/ocx2`";
            Error::bad_input(format!("{}: {why}", source.display()), hint)
        };
        if !source.is_file() {
            return Err(not_ours(&"there is no such file"));
        }
        let bytes = fs::read(source).at(source)?;
        let id = id_of(&bytes);
        let program = self.program(&id);
        if files::read(&program)?.as_ref() != Some(&bytes) {
            files::write(&program, &bytes)?;
        }
        files::set_mode(&program, 0o755)?;
        let known = self.get(&id)?;
        let Some(version) = bounded::version_of(&program) else {
            known.is_none().then(|| files::remove(&self.folder.join(&id))).transpose()?;
            return Err(not_ours(&"it is not a build of ocx2 that runs on this host"));
        };
        let date = format!("{:.3}", Timestamp::now());
        Ok(known.unwrap_or(Release { v: FORMAT, id, version, date, ..Release::default() }))
    }

    /// Puts a build beside the live one and tries the precepts on it.
    pub(crate) fn stage(&self, source: &Path, tell: impl Fn(&PreceptResult)) -> Result<Release> {
        let release = self.put(source)?;
        let precepts = precepts::try_all(&self.program(&release.id), &self.live()?, tell)?;
        let (passed, date) = (precepts.iter().all(|it| it.passed), Timestamp::now());
        let release =
            Release { passed: Some(passed), precepts, date: format!("{date:.3}"), ..release };
        self.save(&release)?;
        self.point(STAGED, &release.id)?;
        self.prune().map(|()| release)
    }

    /// Makes a release the current one. Gives the release, and whether that changed anything.
    pub(crate) fn accept(&self, name: Option<&str>) -> Result<(Release, bool)> {
        let mut release = self.named(name)?;
        let id = &release.id;
        if release.passed.is_none() {
            let message = format!("release {id} was the installed build, and never staged");
            return Err(Error::refused(
                message,
                "run `ocx2 rollback`, or `ocx2 stage PROGRAM` first",
            ));
        }
        if release.passed == Some(false) {
            let broken = release.precepts.iter().filter(|it| !it.passed).map(|it| &*it.name);
            let broken = Vec::from_iter(broken).join(", ");
            let message = format!("release {id} has not passed its precepts: {broken}");
            return Err(Error::refused(
                message,
                "mend the build, then run `ocx2 stage PROGRAM` again",
            ));
        }
        self.require_whole(&release)?;
        let live = self.get(CURRENT)?;
        if live.as_ref().is_some_and(|live| live.id == release.id) {
            return Ok((release, false));
        }
        let live = live.map_or_else(|| self.put(&self.live()?), Ok)?;
        self.save(&live)?;
        release.replaces = Some(live.id).filter(|live| *live != release.id);
        self.save(&release)?;
        self.switch(&release.id).map(|()| (release, true))
    }

    pub(crate) fn roll_back(&self) -> Result<Release> {
        let earlier = self.get(CURRENT)?.and_then(|current| current.replaces);
        let earlier = earlier.map(|id| self.get(&id)).transpose()?.flatten().ok_or_else(|| {
            let hint = "`ocx2 releases` lists the builds; `stage` and `accept` switch to any other";
            Error::refused("there is no earlier release to go back to", hint)
        })?;
        self.require_whole(&earlier)?;
        self.switch(&earlier.id).map(|()| earlier)
    }

    fn named(&self, name: Option<&str>) -> Result<Release> {
        let Some(prefix) = name else {
            let none = || Error::bad_input("no build is staged", "run `ocx2 stage PROGRAM` first");
            return self.get(STAGED)?.ok_or_else(none);
        };
        let mut found = self.all()?;
        found.retain(|release| release.id.starts_with(&prefix.to_lowercase()));
        let unknown = format!("`{prefix}` names {} releases", found.len());
        let only = found.pop().filter(|_| found.is_empty());
        only.ok_or_else(|| Error::bad_input(unknown, "`ocx2 releases` lists them"))
    }

    pub(super) fn require_whole(&self, release: &Release) -> Result<()> {
        let program = self.program(&release.id);
        if files::read(&program)?.is_some_and(|bytes| id_of(&bytes) == release.id) {
            return Ok(());
        }
        let message = format!("{} is gone, or is not the file that was staged", program.display());
        let hint = "run `ocx2 stage PROGRAM` on that build again, then `ocx2 accept`";
        Err(Error::refused(message, hint))
    }

    /// Points the link at a release. Each process looks at the link before its next turn, and an
    /// idle one is woken to look now.
    fn switch(&self, id: &str) -> Result<()> {
        self.point(CURRENT, id)?;
        for process in self.node.processes() {
            process.poke();
        }
        Ok(())
    }

    fn point(&self, link: &str, id: &str) -> Result<()> {
        let (link, fresh) = (self.folder.join(link), self.folder.join("link.new"));
        files::remove(&fresh)?;
        std::os::unix::fs::symlink(id, &fresh)
            .and_then(|()| fs::rename(&fresh, &link))
            .at(&link)?;
        File::open(&self.folder).and_then(|folder| folder.sync_all()).at(&self.folder)
    }

    /// Removes the programs that nothing runs and no switch leads to. Their results are kept.
    fn prune(&self) -> Result<()> {
        let current = self.get(CURRENT)?.unwrap_or_default();
        let kept = [Some(current.id), current.replaces, self.get(STAGED)?.map(|it| it.id)];
        let is_spare = |id: &String| !kept.contains(&Some(id.clone())) && self.users(id) == 0;
        let spare = self.all()?.into_iter().map(|release| release.id).filter(is_spare);
        spare.into_iter().try_for_each(|id| files::remove(&self.program(&id)))
    }
}
