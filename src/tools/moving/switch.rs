//! Moving a node from one build of ocx2 to another, and back.

use std::path::PathBuf;

use ocx2_protocol::node::Release;

use crate::node::Node;
use crate::releases::builds::{Builds, CURRENT, STAGED};
use crate::releases::notes;
use crate::tools::common::prelude::*;

/// The hub that is named, or else each of the node's, since a release serves them all.
fn hubs(call: &Call, node: &Node) -> Result<Vec<Hub>> {
    if call.repository.is_none() {
        return Ok(node.repositories().iter().flat_map(|it| Hub::open(node.clone(), it)).collect());
    }
    let hub = call.open_hub()?;
    hub.require_senders().map(|()| vec![hub])
}

/// Posts a tech note on each hub, and gives the last one's id. A failure is only logged, since a
/// hub that is out of reach must not keep a node from going back.
fn note(hubs: &[Hub], release: &Release, deed: &str) -> Option<String> {
    let warn = |error: &Error| tracing::warn!("no tech note was written: {error}");
    let notes =
        hubs.iter().flat_map(|hub| notes::note_release(hub, release, deed).inspect_err(warn));
    notes.collect::<Vec<_>>().pop()
}

/// Puts a build of ocx2 beside the live one, and runs its acceptance tests (the precepts).
///
/// Nothing that is running changes. The results are kept as a tech note. Exit code 1 means that a
/// precept failed, and the build then cannot be accepted.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Stage {
    /// The new `ocx2`. Default: this one.
    pub program: Option<PathBuf>,
    /// The check-in of the hub that it was built from.
    pub checkin: Option<String>,
}

impl Tool for Stage {
    const SPEC: Spec = Spec::new("stage", HelpGroup::Move, Need::Nothing, Effect::Writes)
        .words(&["program"])
        .slow();
    type Output = Release;

    fn run(self, call: &Call) -> Result<Release> {
        let node = Node::open()?;
        let (hubs, builds) = (hubs(call, &node)?, Builds::of(&node));
        let resolve = |name: String| Ok::<_, Error>(call.hub()?.repo.resolve_checkin(&name)?);
        let checkin = self.checkin.map(resolve).transpose()?;
        let program = self.program.map_or_else(std::env::current_exe, Ok)?;
        let _one_at_a_time = builds.lock()?;
        let mut release = builds.stage(&program, |verdict| call.progress(&verdict.to_string()))?;
        release.checkin = checkin.or(release.checkin);
        let passed = release.precepts.iter().filter(|verdict| verdict.passed).count();
        let deed = format!("staged; {passed} of {} precepts passed", release.precepts.len());
        release.note = note(&hubs, &release, &deed);
        builds.save(&release).map(|()| release)
    }

    fn show(Release { id, passed, .. }: &Release) -> Option<String> {
        Some(match passed {
            Some(true) => format!("Staged release {id}. `ocx2 accept` switches to it."),
            _ => format!("Release {id} failed its precepts, and cannot be accepted."),
        })
    }

    fn failure(release: &Release) -> Option<Kind> {
        (release.passed != Some(true)).then_some(Kind::Failed)
    }
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Switched {
    /// The release that the node runs now.
    pub current: String,
    /// The one that `rollback` would go to.
    pub previous: Option<String>,
    pub version: String,
    /// A path that always leads to the current release.
    pub program: PathBuf,
}

impl Switched {
    fn to(builds: &Builds, Release { id, replaces, version, .. }: Release) -> Self {
        Self { current: id, previous: replaces, version, program: builds.program(CURRENT) }
    }
}

/// Switches the node to a staged build that passed its precepts.
///
/// A turn under way finishes on the build that it began with; idle sessions move over at once.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Accept {
    /// A prefix of a release's id. Default: the one staged last.
    pub release: Option<String>,
}

impl Tool for Accept {
    const SPEC: Spec =
        Spec::new("accept", HelpGroup::Move, Need::Nothing, Effect::Writes).words(&["release"]);
    type Output = Switched;

    fn run(self, call: &Call) -> Result<Switched> {
        let node = Node::open()?;
        let (hubs, builds) = (hubs(call, &node)?, Builds::of(&node));
        let _one_at_a_time = builds.lock()?;
        let (release, is_new) = builds.accept(self.release.as_deref())?;
        if is_new {
            note(&hubs, &release, "accepted");
        }
        Ok(Switched::to(&builds, release))
    }
}

/// Switches the node back to the release that the current one replaced.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Rollback {}

impl Tool for Rollback {
    const SPEC: Spec = Spec::new("rollback", HelpGroup::Move, Need::Nothing, Effect::Writes);
    type Output = Switched;

    fn run(self, call: &Call) -> Result<Switched> {
        let node = Node::open()?;
        let builds = Builds::of(&node);
        let _one_at_a_time = builds.lock()?;
        let release = builds.roll_back()?;
        note(&hubs(call, &node).unwrap_or_default(), &release, "rolled back to");
        Ok(Switched::to(&builds, release))
    }
}

/// Lists the node's builds of ocx2, newest first, each with its check-in.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Releases {}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Listed {
    pub releases: Vec<ReleaseView>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct ReleaseView {
    pub id: String,
    /// `current`, `previous`, `staged` or `old`.
    pub state: &'static str,
    pub version: String,
    pub checkin: Option<String>,
    pub date: String,
    /// Whether it held every precept; null for the installed build.
    pub passed: Option<bool>,
    /// The tech note with its results.
    pub note: Option<String>,
    /// The dispatchers and sessions that run it now.
    pub processes: usize,
}

impl Tool for Releases {
    const SPEC: Spec =
        Spec::new("releases", HelpGroup::Move, Need::Nothing, Effect::Reads).everywhere();
    type Output = Listed;

    fn run(self, call: &Call) -> Result<Listed> {
        if call.surface != Surface::Terminal {
            call.require_need(Need::Admin)?;
        }
        let node = Node::open()?;
        let builds = Builds::of(&node);
        let current = builds.get(CURRENT)?.unwrap_or_default();
        let staged = builds.get(STAGED)?.unwrap_or_default();
        let view = |Release { id, version, checkin, date, passed, note, .. }| ReleaseView {
            state: match &id {
                id if *id == current.id => "current",
                id if Some(id) == current.replaces.as_ref() => "previous",
                id if *id == staged.id => "staged",
                _ => "old",
            },
            processes: builds.users(&id),
            id,
            version,
            checkin,
            date,
            passed,
            note,
        };
        Ok(Listed { releases: builds.all()?.into_iter().map(view).collect() })
    }
}
