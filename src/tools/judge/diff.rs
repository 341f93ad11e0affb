//! The tool `diff`, which shows what landing a check-in would change.

mod about;
mod print;

use std::io::{IsTerminal, Write};

use ocx2_protocol::report::{Report, UNCOMMITTED_PATCH};

use self::about::About;
use crate::base::error::unless_gone;
use crate::change::listing::{self, ChangedFile};
use crate::change::patch::{self, Binaries};
use crate::review::compared::{Reviewed, shifts};
use crate::review::tries;
use crate::terminal::pager;
use crate::tools::common::names;
use crate::tools::common::prelude::*;
use crate::workspace::snapshot::Snapshot;

/// The most lines and bytes of hunks in one answer. A terminal and a pipe get them all.
const LINES: usize = 10_000;
const BYTES: usize = 2 << 20;
/// One file gets at most a fifth of those lines and bytes, unless it is asked for by its path.
const SHARE: usize = 5;

/// Shows what landing a check-in would change. A pipe gets a patch that `git apply` takes.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Diff {
    /// A hash prefix, a branch for its tip, or a record for its newest check-in.
    pub checkin: String,
    /// Only these files or folders.
    #[serde(default)]
    pub path: Vec<String>,
    /// Only list the files.
    #[serde(default)]
    pub stat: bool,
    /// Only what has changed since your last verdict, without what a merge brought in.
    #[serde(default)]
    since_verdict: bool,
    /// Only what this one check-in changed.
    #[serde(default)]
    pub turn: bool,
    /// What the record's last turn left uncommitted.
    #[serde(default)]
    pub uncommitted: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum View {
    Landing,
    SinceVerdict,
    Turn,
    Uncommitted,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Shown {
    pub(crate) view: View,
    #[serde(flatten)]
    pub about: About,
    /// The paths that landing cannot merge. They are shown with their markers.
    pub(crate) conflicts: Vec<String>,
    pub added: usize,
    pub(crate) removed: usize,
    pub files: Vec<ChangedFile>,
}

/// Where the parts of the patch come from.
enum Source {
    Trees(Box<Snapshot>),
    Attached(String),
}

impl Tool for Diff {
    const SPEC: Spec = Spec::new("diff", HelpGroup::Judge, Need::Source, Effect::Reads)
        .everywhere()
        .words(&["checkin", "path"])
        .on_first_page();
    // At the command line without `--json` the tool prints by itself, since a patch keeps every byte.
    type Output = Shown;

    fn run(self, call: &Call) -> Result<Shown> {
        let hub = call.hub()?;
        let prints = call.surface == Surface::Terminal && !call.is_json;
        let is_patch = prints && !self.stat && !std::io::stdout().is_terminal();
        let (mut shown, source) = self.compare(call, is_patch)?;
        if is_patch {
            if !shown.conflicts.is_empty() {
                call.progress(&format!("It conflicts in {}.", shown.conflicts.join(", ")));
            }
            let mut out = std::io::BufWriter::with_capacity(1 << 16, std::io::stdout().lock());
            let written = self.each_part(hub, &source, Binaries::Whole, &mut |part| {
                unless_gone(out.write_all(part.as_bytes()))
            });
            return written.and_then(|()| unless_gone(out.flush())).map(|()| shown);
        }
        let mut room = if self.stat || prints { (0, 0) } else { (LINES, BYTES) };
        let own = match &source {
            Source::Trees(_) if room.0 > 0 => shown.about.checkin.as_ref(),
            _ => None,
        };
        let own = own.map(|checkin| hub.repo.files(checkin)).transpose()?.unwrap_or_default();
        self.each_part(hub, &source, Binaries::Named, &mut |part| {
            let mut file = ChangedFile::read(part);
            let is_named = self.path.contains(&file.path);
            let share = if is_named { 1 } else { SHARE };
            room.0 -= file.shorten(room.0.min(LINES / share), room.1.min(BYTES / share));
            room.1 -= file.hunks.len();
            if let Source::Trees(tree) = &source
                && let Some((merged, own)) = tree.files.get(&file.path).zip(own.get(&file.path))
                && merged.hash != own.hash
            {
                let merged = tree.content(&hub.repo, &merged.hash)?;
                file.shifts = shifts(&merged, &hub.repo.content(&own.hash)?);
            }
            shown.added += file.added;
            shown.removed += file.removed;
            shown.files.push(file);
            Ok(())
        })?;
        if prints && self.stat {
            unless_gone(std::io::stdout().write_all(print::heading(&shown).as_bytes()))?;
        } else if prints {
            pager::paged(|out| {
                unless_gone(out.write_all(print::heading(&shown).as_bytes()))?;
                self.each_part(hub, &source, Binaries::Named, &mut |part| {
                    let file = ChangedFile::read(part);
                    let text = print::file(&file, self.path.contains(&file.path));
                    unless_gone(out.write_all(text.as_bytes()))
                })
            })??;
        }
        Ok(shown)
    }

    fn show(_: &Shown) -> Option<String> {
        Some(String::new())
    }
}

impl Diff {
    /// A patch needs nothing but the files, so it leaves out what is known about them.
    fn compare(&self, call: &Call, is_patch: bool) -> Result<(Shown, Source)> {
        let hub = call.hub()?;
        let view = match (self.since_verdict, self.turn, self.uncommitted) {
            (false, false, false) => View::Landing,
            (true, false, false) => View::SinceVerdict,
            (false, true, false) => View::Turn,
            (false, false, true) => View::Uncommitted,
            _ => {
                let message = "`--since-verdict`, `--turn` and `--uncommitted` exclude each other";
                return Err(Error::bad_input(message, "give one of them"));
            }
        };
        let checkin = match names::checkin(call, &self.checkin) {
            Ok(checkin) => checkin,
            Err(error) => {
                let Ok(record) = call.record(&self.checkin) else { return Err(error) };
                // A record that has no check-in yet may have a red turn to show.
                let has_none = hub.units_on(&record.hash)?.iter().all(|it| it.checkin.is_none());
                let is_only_red = has_none && left_behind(hub, &record.hash)?.is_some();
                if view == View::Uncommitted || (view == View::Landing && is_only_red) {
                    return uncommitted(call, &record.hash);
                }
                // A record with several tries stands for the best of them.
                let best = tries::side_by_side(hub, &record.hash)?.into_iter().next();
                best.and_then(|it| it.checkin).ok_or(error)?
            }
        };
        if view == View::Uncommitted {
            return uncommitted(
                call,
                &hub.maker(&checkin)?.map_or(self.checkin.clone(), |it| it.0),
            );
        }
        let reviewed = Reviewed::new(hub, checkin)?;
        let needs_about = !is_patch || view == View::SinceVerdict;
        let about = if needs_about { About::checkin(call, &reviewed)? } else { About::default() };
        let (tree, conflicts) = match (view, &about.last_judged) {
            (View::Turn, _) => (reviewed.turn(hub)?, Vec::new()),
            (View::SinceVerdict, Some(judged)) => (reviewed.since(hub, judged)?, Vec::new()),
            (View::SinceVerdict, None) => {
                let message = format!("`{}` has given no verdict on this work", call.user()?);
                return Err(Error::bad_input(message, "leave `--since-verdict` out to see it all"));
            }
            _ => reviewed.landing(hub)?,
        };
        let shown = Shown { view, about, conflicts, added: 0, removed: 0, files: Vec::new() };
        Ok((shown, Source::Trees(Box::new(tree))))
    }

    fn wants(&self, path: &str) -> bool {
        let holds = |named: &String| {
            std::path::Path::new(path).starts_with(named.trim_start_matches("./")) || named == "."
        };
        self.path.is_empty() || self.path.iter().any(holds)
    }

    /// Hands on the patch one file at a time, so that a large change is never held whole.
    fn each_part(
        &self,
        hub: &Hub,
        source: &Source,
        binaries: Binaries,
        take: &mut dyn FnMut(&str) -> Result<()>,
    ) -> Result<()> {
        match source {
            Source::Trees(tree) => {
                patch::each_part(&hub.repo, tree, binaries, None, &|path| self.wants(path), take)
            }
            Source::Attached(patch) => {
                let parts = listing::parts(patch).into_iter();
                parts.filter(|part| self.wants(&ChangedFile::read(part).path)).try_for_each(take)
            }
        }
    }
}

/// The newest last turn on a record that left changes uncommitted: its answer and its report.
fn left_behind(hub: &Hub, record: &str) -> Result<Option<(String, Report)>> {
    let units = hub.units_on(record)?.into_iter().filter(|unit| !unit.terminated);
    let mut turns = Vec::from_iter(units.filter_map(|unit| unit.last));
    turns.sort_by_key(|last| std::cmp::Reverse(last.received));
    for last in turns {
        let (answer, report) = hub.report(&last.entry)?;
        if report.checkin.is_none() && !report.files.is_empty() {
            return Ok(Some((answer, report)));
        }
    }
    Ok(None)
}

fn uncommitted(call: &Call, name: &str) -> Result<(Shown, Source)> {
    let (hub, record) = (call.hub()?, call.record(name)?);
    let name = short(&record.hash).to_owned();
    let (answer, report) = left_behind(hub, &record.hash)?.ok_or_else(|| {
        let message = format!("no report on the record {name} ends with uncommitted changes");
        Error::bad_input(message, format!("`ocx2 standing {name}` says where its work stands"))
    })?;
    let attached = report.attachments.iter().rfind(|it| it.name == UNCOMMITTED_PATCH);
    let attached = attached.ok_or_else(|| {
        let node = report.node.as_deref().unwrap_or_default();
        Error::failed(
            format!(
                "the last report on {name} holds no patch: its changes were refused or too large"
            ),
            format!(
                "they are in the agent's tree on the node `{node}`; the report names the files"
            ),
        )
    })?;
    let patch = String::from_utf8_lossy(&hub.repo.content(&attached.hash)?).into_owned();
    let mut about = About { has_uncommitted: true, ..About::default() };
    about.checkin = hub.unit(&record.hash, &report.login)?.and_then(|unit| unit.checkin);
    about.tell(record, Some((answer, report)));
    let (view, conflicts, files) = (View::Uncommitted, Vec::new(), Vec::new());
    Ok((Shown { view, about, conflicts, added: 0, removed: 0, files }, Source::Attached(patch)))
}
