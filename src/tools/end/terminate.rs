//! The tools `terminate` and `collect`, which remove units' workspaces.

use ocx2_protocol::unit::Unit;

use crate::hub::records::{Record, RecordKind};
use crate::hub::unit_folder::UnitFolder;
use crate::review::retire::{Leftovers, Retired, retire};
use crate::tools::common::prelude::*;

const QUIET_DAYS: u32 = 30;

/// Removes a unit's workspace, after saving its uncommitted work on the record as a patch.
///
/// It refuses while a turn runs, and deletes nothing unless the patch reads back.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Terminate {
    /// A hash prefix or a URL.
    pub record: String,
    /// The unit's login.
    pub login: String,
    /// Give up the uncommitted work instead of saving it.
    #[serde(default)]
    pub discard: bool,
}

impl Tool for Terminate {
    const SPEC: Spec = Spec::new("terminate", HelpGroup::End, Need::Trusted, Effect::Destroys)
        .everywhere()
        .words(&["record", "login"])
        .slow();
    type Output = Retired;

    fn run(self, call: &Call) -> Result<Retired> {
        let (hub, record) = (call.hub()?, call.writable_record(&self.record)?);
        hub.require_senders()?;
        let unit = hub.require_unit(&record.hash, &self.login)?;
        let is_here = UnitFolder::of(hub, &record.hash, &self.login).0.exists();
        let nodes = unit.run().map(|run| &run.node).filter(|nodes| !hub.is_addressed(nodes));
        if let Some(nodes) = nodes.filter(|_| !is_here && !self.discard) {
            return Err(Error::refused(
                format!("its workspace is on the node `{}`", nodes.0.join("` or `")),
                "run this there, or add `--discard` if that node is gone",
            ));
        }
        let leftovers = if self.discard { Leftovers::Discard } else { Leftovers::Save };
        retire(hub, &record, &self.login, &call.user()?, leftovers)
    }

    fn show(retired: &Retired) -> Option<String> {
        Some(format!("Removed {}", described(retired)))
    }
}

pub(super) fn described(retired: &Retired) -> String {
    let Retired { record, login, files, patch, attached, not_kept } = retired;
    let saved = match (files.len(), patch) {
        (0, _) => String::new(),
        (count, Some(patch)) => {
            format!("; the patch {} holds its {count} changed paths", short(patch))
        }
        (count, None) => format!("; a patch would hold its {count} changed paths"),
    };
    let ignored = match (attached.len(), not_kept.len()) {
        (0, 0) => String::new(),
        (kept, lost) => {
            format!(" Ignored paths: {kept} attached and {lost} deleted, as the record lists.")
        }
    };
    format!("the workspace of `{login}` on {}{saved}.{ignored}\n", short(record))
}

/// Does what `terminate` does for this node's units on closed tickets and on quiet threads.
///
/// Exit code 3 means that a workspace was kept; the output says why.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Collect {
    /// How long a thread must have been quiet. Default: 30.
    days: Option<u32>,
    /// Say what would be removed, and change nothing.
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Collected {
    collected: Vec<Retired>,
    pub kept: Vec<Kept>,
    pub dry_run: bool,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Kept {
    pub record: String,
    pub login: String,
    pub why: String,
}

impl Collect {
    fn is_over(&self, hub: &Hub, record: &Record, unit: &Unit) -> Result<bool> {
        let changed = hub.changed(&record.hash)?;
        let quiet_since = hub.now() - i64::from(self.days.unwrap_or(QUIET_DAYS)) * 86_400;
        // CI, a job or a schedule is there to wait, however long that takes.
        let stands_by =
            unit.run().is_some_and(|run| run.process.waits) || unit.next_scheduled().is_some();
        let is_quiet = record.kind == RecordKind::Thread
            && changed <= Some(quiet_since)
            && (unit.stopped || !(stands_by || unit.is_due(hub.now())));
        Ok(record.closed || unit.terminated || is_quiet)
    }
}

impl Tool for Collect {
    const SPEC: Spec = Spec::new("collect", HelpGroup::End, Need::Trusted, Effect::Destroys).slow();
    type Output = Collected;

    fn run(self, call: &Call) -> Result<Collected> {
        let (hub, by) = (call.hub()?, call.user()?);
        hub.require_senders()?;
        let leftovers = if self.dry_run { Leftovers::Look } else { Leftovers::Save };
        let mut over = Vec::new();
        for (record, login) in UnitFolder::all(hub) {
            let Some(unit) = hub.unit(&record, &login)? else { continue };
            let record = hub.record(&record)?;
            over.extend(self.is_over(hub, &record, &unit)?.then_some((record, login)));
        }
        over.sort_by(|one, other| (&one.0.hash, &one.1).cmp(&(&other.0.hash, &other.1)));
        let (mut collected, mut kept) = (Vec::new(), Vec::new());
        for (record, login) in over {
            match retire(hub, &record, &login, &by, leftovers) {
                Ok(retired) => collected.push(retired),
                Err(error) => {
                    kept.push(Kept { record: record.hash, login, why: error.explained() })
                }
            }
        }
        Ok(Collected { collected, kept, dry_run: self.dry_run })
    }

    fn show(it: &Collected) -> Option<String> {
        let verb = if it.dry_run { "Would remove" } else { "Removed" };
        let removed = it.collected.iter().map(|retired| format!("{verb} {}", described(retired)));
        let kept =
            |it: &Kept| format!("Kept `{}` on {}: {}\n", it.login, short(&it.record), it.why);
        let lines: String = removed.chain(it.kept.iter().map(kept)).collect();
        Some(if lines.is_empty() { "There is nothing to collect.".into() } else { lines })
    }

    fn failure(it: &Collected) -> Option<Kind> {
        (!it.kept.is_empty() && !it.dry_run).then_some(Kind::Refused)
    }
}
