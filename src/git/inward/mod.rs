//! Imports from git to the hub.

mod manifest;
mod plan;
pub(crate) mod source;
mod submodules;
mod tags;
mod writer;

use std::collections::{BTreeMap, HashMap};

use ocx2_fossil::TagKind;
use schemars::JsonSchema;
use serde::Serialize;

pub(crate) use self::plan::Conflict;
use self::plan::{Move, Plan, Planner};
use self::source::{Parented, Source};
use self::submodules::{Fetcher, Outcome};
use self::tags::Tags;
use self::writer::{Writer, tag};
use super::objects::Store;
use super::outward::mirror::{Mirror, Pairs};
use super::outward::refs::{self, HEADS, Leaf, TAGS};
use super::remote::Remote;
use super::seen::{OnRewind, Rewind, Seen};
use super::upstream;
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::hub::Hub;
use crate::hub::origin::Origin;
use crate::workspace::snapshot::Snapshot;

/// Where a new repository's empty first check-in goes, so that git's history starts the main branch.
const BLANK_BRANCH: &str = "before-git";

#[derive(Default, Serialize, JsonSchema)]
pub(crate) struct Imported {
    /// Git commits that were new to the hub.
    pub commits: usize,
    /// The hub's branches that moved.
    pub branches: Vec<String>,
    /// Tags that were new, or had moved.
    pub tags: usize,
    /// Branches that had new commits on both sides, and were merged.
    pub merged: Vec<String>,
    /// Branches whose two sides do not merge.
    pub conflicts: Vec<Conflict>,
    /// Git's main branch has dropped commits that the hub's has, so the hub's has not moved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rewind: Option<Rewind>,
    /// Records that were closed, since git's main branch has their work.
    pub closed: Vec<String>,
    pub left_out: Vec<LeftOut>,
}

impl Imported {
    /// What a person must settle before the hub holds all of git's branches.
    pub(crate) fn unsettled(&self) -> Vec<Error> {
        let of_conflict = |Conflict { branch, files, check, kept_on }: &Conflict| {
            let clash = match check {
                Some(why) => format!("merges with the hub's, but the result is not green. {why}\n"),
                None => format!("conflicts with the hub's in {}. ", files.join(", ")),
            };
            Error::failed(
                format!("git's {branch} {clash}Its commits are on {kept_on}"),
                format!(
                    "pull the hub's {branch} into yours, resolve that in git, then import again"
                ),
            )
        };
        let rewind = self.rewind.iter().map(Rewind::error);
        rewind.chain(self.conflicts.iter().map(of_conflict)).collect()
    }
}

/// By path, why the hub's files lack something or hold it in another form.
type Omissions = BTreeMap<String, String>;

/// Something that the hub's files lack, or hold in another form.
#[derive(Serialize, JsonSchema)]
pub(crate) struct LeftOut {
    pub path: String,
    pub why: String,
}

pub(crate) struct Import<'a> {
    pub hub: &'a Hub,
    pub user: &'a str,
    pub remote: &'a Remote,
    /// Git's name for the main branch, if the user has given it.
    pub branch: Option<&'a str>,
    pub on_rewind: Option<OnRewind>,
    /// Checks a merge that is to become the main branch, and says why it may not.
    pub check: &'a dyn Fn(&Snapshot) -> Result<Option<String>>,
    pub progress: &'a dyn Fn(&str),
}

impl Import<'_> {
    pub(crate) fn run(&self) -> Result<Imported> {
        let hub = self.hub;
        let lock = Source::lock(&Mirror::of(hub)?)?;
        let mirror = Mirror::of(hub)?;
        (self.progress)(&format!("Reading {}", self.remote.shown()));
        let source = Source::fetch(&mirror, self.remote, lock)?;
        self.require_kinship(&source, &mirror.pairs())?;
        let origin = self.origin(&source)?;

        // Submodules are imported before the check-ins, since CI may take a check-in as soon as it
        // arrives.
        let submodules = self.submodules(&source, &origin)?;

        let _no_landing = files::lock(&hub.folder.join("landing.lock"))?;
        let (mut imported, mut left_out) = (Imported::default(), BTreeMap::new());
        let seen = &mut Seen::of(hub, self.remote)?;
        self.pass(&source, &origin, &submodules, seen, &mut imported, &mut left_out)?;
        origin.save(&hub.repo)?;
        // A commit on the hub during that pass has forked the main branch. A second one merges it.
        if imported.unsettled().is_empty() && hub.repo.leaves(&origin.trunk)?.len() > 1 {
            self.pass(&source, &origin, &submodules, seen, &mut imported, &mut left_out)?;
        }
        for (prefix, refs) in [(HEADS, &source.branches), (TAGS, &source.tags)] {
            seen.refs.extend(refs.iter().map(|(name, id)| (format!("{prefix}{name}"), id.clone())));
        }
        if let Some(tip) = source.branches.get(&origin.branch) {
            seen.forget_kept(&source.git, tip);
        }
        seen.save(hub, self.remote)?;
        if let Some(tip) = source.branches.get(&origin.branch) {
            imported.closed = upstream::close_merged(hub, self.user, &source.git, tip)?;
        }
        left_out.retain(|path, _| !submodules.held.contains(path));
        left_out.extend(submodules.lacking);
        let listed = |(path, why)| LeftOut { path, why };
        Ok(Imported { left_out: left_out.into_iter().map(listed).collect(), ..imported })
    }

    fn submodules(&self, source: &Source, origin: &Origin) -> Result<Outcome> {
        let (hub, store) = (self.hub, Store::open(&source.git)?);
        // The settings are used as they are stored, so that an import which is refused later
        // changes none.
        let settled = Origin::of(&hub.repo)?;
        let writer = &mut Writer::new(hub, self.user, &settled, store, Pairs::default(), &[])?;
        Fetcher { hub, writer, progress: self.progress }.run(source, self.remote, &origin.branch)
    }

    fn require_kinship(&self, source: &Source, pairs: &Pairs) -> Result<()> {
        if pairs.iter().next().is_none() {
            return Ok(());
        }
        let roots = source.git.ask(&["rev-list", "--max-parents=0", "--all"])?;
        if roots.lines().any(|root| pairs.checkin(root).is_some()) {
            return Ok(());
        }
        let theirs = self.remote.shown();
        Err(Error::refused(
            format!("the hub already holds a project, which shares no commit with {theirs}"),
            "check the name, or make a new hub with `ocx2 init -R FILE --from GIT`",
        ))
    }

    /// The first import settles where later ones read, and which branch is the main one.
    fn origin(&self, source: &Source) -> Result<Origin> {
        let mut origin = Origin::of(&self.hub.repo)?;
        match self.branch {
            Some(branch) if !source.branches.contains_key(branch) => {
                let message = format!("{} has no branch `{branch}`", self.remote.shown());
                return Err(Error::bad_input(message, "name its main branch with `--branch`"));
            }
            Some(branch) => origin.branch = branch.into(),
            None if origin.from.is_none() => origin.branch = source.main_branch(self.remote)?,
            None if !source.branches.contains_key(&origin.branch) => (self.progress)(&format!(
                "Git has no branch `{}`, so {} stays. If it was renamed, import with `--branch`",
                origin.branch, origin.trunk
            )),
            None => {}
        }
        let from = origin.from.get_or_insert_with(|| self.remote.shown());
        origin.excludes = super::excludes::of_user(Remote::named(from)?.path());
        Ok(origin)
    }

    /// Plans the moves of branches and tags, and writes them.
    fn pass(
        &self,
        source: &Source,
        origin: &Origin,
        submodules: &Outcome,
        seen: &mut Seen,
        imported: &mut Imported,
        left_out: &mut Omissions,
    ) -> Result<()> {
        let (hub, mirror) = (self.hub, Mirror::of(self.hub)?);
        let (pairs, mut store) = (mirror.pairs(), Store::open(&source.git)?);
        let (leaves, plan) = (&refs::leaves(&hub.repo)?, Plan::default());
        let planner = Planner { import: self, source, pairs: &pairs, leaves, seen, plan };
        let Plan { mut moves, conflicts, rewind, replaced } = planner.run(origin)?;
        imported.rewind = rewind;
        imported.branches.extend(moves.iter().map(|it| it.branch.clone()));
        imported.merged.extend(moves.iter().filter(|it| it.is_merge).map(|it| it.branch.clone()));
        imported.conflicts.extend(conflicts);
        let tags = Tags::read(source, &mut store, &mirror.refs(), &origin.trunk)?;
        if moves.is_empty() && tags.fresh.is_empty() && replaced.is_empty() {
            return Ok(());
        }
        left_out.extend(tags.left_out.clone());
        if pairs.iter().next().is_none() {
            left_out.extend(self.survey(source, &origin.branch, submodules)?);
        }
        moves.extend(tags.fresh.iter().map(|tag| Move {
            branch: format!("tag/{}", tag.name),
            commit: tag.commit.clone(),
            is_closed: true,
            ..Move::default()
        }));
        let tips: Vec<&str> = moves.iter().map(|it| &*it.commit).collect();
        let known: Vec<&str> = leaves.iter().filter_map(|it| pairs.commit(&it.checkin)).collect();
        let mut commits = source.commits(&tips, &known)?;
        commits.retain(|(id, _)| pairs.checkin(id).is_none());

        let blank = self.blank_start(leaves, &pairs, &origin.trunk)?;
        let mut writer = Writer::new(hub, self.user, origin, store, pairs, &moves)?;
        writer.close(&replaced)?;
        if let blank @ Some(_) = blank.as_deref() {
            writer.control(vec![
                tag(TagKind::Propagate, "branch", blank, Some(BLANK_BRANCH)),
                tag(TagKind::Cancel, &format!("sym-{}", origin.trunk), blank, None),
                tag(TagKind::Add, "closed", blank, None),
                tag(TagKind::Add, "hidden", blank, None),
            ])?;
        }
        self.write(&mut writer, &commits, &moves)?;
        imported.tags += tags.write(hub, &mut writer)?;
        writer.send()?;
        imported.commits += commits.len();
        left_out.append(&mut writer.left_out);
        mirror.adopt(&source.git, &tips, &writer.pairs)
    }

    fn write(&self, writer: &mut Writer, commits: &[Parented], moves: &[Move]) -> Result<()> {
        let lines = assign(commits, moves);
        for (done, (id, _)) in commits.iter().rev().enumerate() {
            if writer.is_full() {
                writer.send()?;
                (self.progress)(&format!("Imported {done} of {} commits", commits.len()));
            }
            writer.commit(id, &moves[lines[&**id]])?;
        }
        for (place, line) in moves.iter().enumerate() {
            if !line.is_closed && lines.get(&*line.commit) != Some(&place) {
                writer.point(line)?;
            }
        }
        Ok(())
    }

    /// Says what the hub will not hold, before the first commit is written.
    fn survey(&self, source: &Source, main: &str, submodules: &Outcome) -> Result<Omissions> {
        let mut found = BTreeMap::new();
        if let Some(tip) = source.branches.get(main) {
            found = source.survey(tip)?;
            found.retain(|path, _| !submodules.held.contains(path));
        }
        let changes = ["-c", "core.fsmonitor=false", "status", "--porcelain"];
        let loose = ["rev-list", "--max-count=1", "HEAD", "--not", "--branches", "--tags", "--"];
        for (question, what, why) in [
            (&changes[..], "the working tree's changes", "they are not committed"),
            (&loose[..], "the detached HEAD", "no branch or tag has its commit"),
        ] {
            if self.remote.ask(question).is_some_and(|said| !said.is_empty()) {
                found.insert(what.into(), why.into());
            }
        }
        for (path, why) in &found {
            (self.progress)(&format!("The hub's files will lack {path}: {why}"));
        }
        Ok(found)
    }

    /// The main branch's tip, if that is still the repository's empty first check-in.
    fn blank_start(&self, leaves: &[Leaf], pairs: &Pairs, trunk: &str) -> Result<Option<String>> {
        let is_untranslated =
            |it: &&Leaf| it.branch == trunk && !it.is_closed && pairs.commit(&it.checkin).is_none();
        let Some(leaf) = leaves.iter().find(is_untranslated) else { return Ok(None) };
        if self.hub.repo.checkin(&leaf.checkin)?.is_blank() {
            return Ok(Some(leaf.checkin.clone()));
        }
        Err(Error::unavailable(
            format!("the last check-in on {trunk} is still arriving"),
            "try again, and have its author sync again if it goes on",
        ))
    }
}

/// Which move's branch each commit is on. Git does not say, so a branch takes its chain of first
/// parents, the main branch first, and a merged commit goes with its child. No branch then forks.
fn assign<'c>(commits: &'c [Parented], moves: &[Move]) -> HashMap<&'c str, usize> {
    let parents: HashMap<&str, _> = commits.iter().map(|(id, parents)| (&**id, parents)).collect();
    let mut lines: HashMap<&str, usize> = HashMap::new();
    for closed in [false, true] {
        for (place, line) in moves.iter().enumerate().filter(|it| it.1.is_closed == closed) {
            let mut next = parents.get_key_value(&*line.commit);
            while let Some((id, above)) = next.filter(|(id, _)| !lines.contains_key(**id)) {
                lines.insert(id, place);
                next = above.first().and_then(|first| parents.get_key_value(&**first));
            }
        }
        for (id, above) in commits {
            let Some(&place) = lines.get(&**id) else { continue };
            for parent in above.iter().filter(|parent| parents.contains_key(&***parent)) {
                lines.entry(parent).or_insert(place);
            }
        }
    }
    lines
}
