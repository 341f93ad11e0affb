//! Removes a unit's workspace, once whatever it holds is on the record.

mod ignored_files;

use std::collections::BTreeSet;
use std::time::Duration;

use ocx2_protocol::fold::Rank;
use ocx2_protocol::report::Attached;
use ocx2_protocol::signal::Signal;
use ocx2_protocol::unit::Unit;
use ocx2_protocol::{escape, short};
use schemars::JsonSchema;
use serde::Serialize;

use self::ignored_files::IgnoredFiles;
use super::tries::rivals;
use crate::base::error::{AtPath, Error, Result};
use crate::base::files;
use crate::base::threads::wait_until;
use crate::change::patch;
use crate::confine::{homes, node_files};
use crate::context::inputs::entry_text;
use crate::hub::Hub;
use crate::hub::push::Push;
use crate::hub::records::{Record, RecordKind};
use crate::hub::unit_folder::UnitFolder;
use crate::secrets::redact::Redactor;
use crate::session;
use crate::turn::Checkout;
use crate::workspace::no_links;
use crate::workspace::snapshot::Snapshot;
use crate::workspace::tree::{SPECIAL_FILE, Tree};

const PATCH_BYTES: usize = 32 << 20;
/// How long a turn has to notice that its ticket was closed.
const GRACE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub(crate) struct Retired {
    pub record: String,
    pub login: String,
    /// The paths that held uncommitted work.
    pub files: Vec<String>,
    /// The hash of the patch that holds it, attached to the record.
    pub patch: Option<String>,
    /// The ignored files that are now attached to the record.
    pub attached: Vec<Attached>,
    /// The ignored files and folders that were deleted with the workspace.
    pub not_kept: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Leftovers {
    Save,
    Discard,
    /// Only says what is left over, and removes nothing.
    Look,
}

/// Frees a closed record's workspaces on this node. Gives those, and why each other one was kept.
pub(crate) fn all_after_closing(hub: &Hub, record: &Record) -> Result<(Vec<Retired>, Vec<String>)> {
    let (record, mut freed, mut kept) = (Record { closed: true, ..record.clone() }, vec![], vec![]);
    for Unit { login, .. } in hub.units_on(&record.hash)? {
        let folder = UnitFolder::of(hub, &record.hash, &login);
        if folder.0.exists() {
            wait_until(GRACE, || !folder.is_working());
            match retire(hub, &record, &login, &login, Leftovers::Save) {
                Ok(retired) => freed.push(retired),
                Err(error) => kept.push(error.explained()),
            }
        }
    }
    Ok((freed, kept))
}

/// Frees the workspaces of every ticket that a landing has closed, also of a landing that was killed
/// after its push. Gives the reason for each that was kept on one of the records `asked`.
pub(super) fn all_after_landing(hub: &Hub, asked: &[&str]) -> Result<Vec<String>> {
    let _one_at_a_time = files::lock(&hub.folder.join("freeing.lock"))?;
    hub.refresh()?;
    let mut kept = Vec::new();
    // A landing waits for the turns of its own tickets only.
    let is_due = |(record, login): &(String, String)| {
        asked.contains(&&**record) || !UnitFolder::of(hub, record, login).is_working()
    };
    let due = UnitFolder::all(hub).into_iter().filter(is_due).map(|(record, _)| record);
    for hash in BTreeSet::from_iter(due) {
        if let Some(record) = hub.find_record(&hash)?.filter(|it| it.kind == RecordKind::Ticket)
            && record.closed
            && hub.last_landed(&hash)?.is_some()
        {
            let (_, reasons) = all_after_closing(hub, &record)?;
            kept.extend(reasons.into_iter().filter(|_| asked.contains(&&*hash)));
        }
    }
    Ok(kept)
}

/// Attaches the patches that were saved when a record was closed as files of its task, which its
/// agents are given. Gives a sentence for each. A try's is left out, since the others would see it.
pub(super) fn give_back(hub: &Hub, push: &mut Push, record: &Record) -> Result<String> {
    let ended: Vec<Signal> = hub.messages(&record.hash, "terminated", Rank::Developer)?;
    let mut text = String::new();
    for unit in hub.units_on(&record.hash)? {
        let last = ended.iter().find(|it| it.login() == Some(&unit.login));
        if let Some(Signal::Terminated { patch: Some(patch), .. }) = last
            && unit.until_reopened
            && rivals(&unit).is_empty()
            && hub.repo.has(patch)?
        {
            let name = format!("{}-uncommitted-before-closing.patch", unit.login);
            push.attach_as(&record.hash, &name, hub.repo.content(patch)?)?;
            text += &format!(" `{}` gets its uncommitted work back as `{name}`.", unit.login);
        }
    }
    Ok(text)
}

/// Removes one workspace, and says so on the record in the name of `by`.
pub(crate) fn retire(
    hub: &Hub,
    record: &Record,
    login: &str,
    by: &str,
    leftovers: Leftovers,
) -> Result<Retired> {
    let (folder, name) = (&UnitFolder::of(hub, &record.hash, login), short(&record.hash));
    let is_working = || {
        let hint = format!("wait for it, or end it with `ocx2 stop {name} {login}`");
        Error::refused(format!("`{login}` is taking a turn on {name}"), hint)
    };
    if folder.is_working() {
        return Err(is_working());
    }
    let mut ending =
        Ending { hub, record, by, folder, unit: hub.require_unit(&record.hash, login)? };
    let mut retired =
        Retired { record: record.hash.clone(), login: login.into(), ..Retired::default() };
    if leftovers == Leftovers::Look {
        retired.files = ending.snapshot()?.map(|it| it.changed()).unwrap_or_default();
        return Ok(retired);
    }
    let had_session = session::end(hub, &record.hash, login)?;
    // While this is held no session starts, so the tree stays as it is read.
    let lock = folder.session().take()?.ok_or_else(is_working)?;
    if let Err(error) = ending.save(leftovers, &mut retired) {
        drop(lock);
        if had_session {
            session::start(hub, &record.hash, login)?;
        }
        return Err(Error {
            message: format!("{}, so nothing was deleted", error.message),
            ..error
        });
    }
    no_links::remove_whole(&folder.tree())
        .and_then(|()| no_links::remove(&folder.0))
        .at(&folder.0)?;
    Ok(retired)
}

/// A unit whose workspace is to be removed.
struct Ending<'a> {
    hub: &'a Hub,
    record: &'a Record,
    by: &'a str,
    folder: &'a UnitFolder,
    unit: Unit,
}

impl Ending<'_> {
    /// A snapshot of the tree, unless it holds no one's work. CI and jobs leave only output, which
    /// they write anew.
    fn snapshot(&self) -> Result<Option<Snapshot>> {
        let Self { hub, folder, unit, .. } = self;
        let is_scratch = unit.run().is_some_and(|run| {
            run.workspace.branch.is_none() && run.process.waits && !run.process.terminal
        });
        let checkout = Checkout::read(folder);
        let is_unfinished = checkout.as_ref().is_some_and(|it| it.is_unfinished);
        if is_scratch || is_unfinished || !folder.tree().is_dir() {
            return Ok(None);
        }
        let merged = checkout.as_ref().and_then(|it| it.merged.clone());
        let base = match checkout.map(|it| it.base).or(unit.checkin.clone()) {
            Some(base) => base,
            None => hub.repo.resolve_checkin(&hub.base_branch(Some(unit))?)?,
        };
        let ignored = unit.run().map(|run| run.workspace.ignored()).unwrap_or_default();
        let mut tree = Tree::open(&folder.tree(), &ignored)?;
        Snapshot::take(&hub.repo, &mut tree, &base, merged.as_deref()).map(Some)
    }

    /// Ends the unit on the record once the hub has its patch, and notes in `retired` what it saved.
    fn save(&mut self, leftovers: Leftovers, retired: &mut Retired) -> Result<()> {
        let (hub, record, login) = (self.hub, self.record, retired.login.clone());
        hub.refresh()?;
        self.unit = hub.require_unit(&record.hash, &login)?;
        let mut push = Push::from(self.by);
        let mut text = format!("Removed the workspace of `{login}`.");
        if leftovers == Leftovers::Discard {
            text += " Whatever was not committed is discarded.";
        } else if let Some(snapshot) = self.snapshot()? {
            let secrets = self.secrets()?;
            let patch = self.whole_patch(&snapshot, &secrets)?;
            retired.files = snapshot.changed();
            if !retired.files.is_empty() {
                let hash = self.attach(&format!("{login}-leftover.patch"), &patch)?;
                let (patch, base) = (escape::link(&hash), escape::link(&snapshot.base));
                text += &format!(
                    " Its uncommitted work is attached as {patch}, which `git apply` restores on {base}."
                );
                retired.patch = Some(hash);
            }
            let workspace = self.unit.run().map(|run| run.workspace.clone()).unwrap_or_default();
            let answer = self.unit.last.as_ref().map(|last| entry_text(hub, &last.entry));
            let (tree, answer) = (self.folder.tree(), answer.transpose()?.unwrap_or_default());
            let ignored = IgnoredFiles::of(&tree, &snapshot, &workspace, &answer, &secrets)?;
            for (path, bytes) in &ignored.kept {
                let attached = push.attach(record, path, bytes.clone())?;
                let (path, file) = (escape::code(path), escape::link(&attached.hash));
                text += &format!("\n\nThe ignored file {path} is attached as {file}.");
                retired.attached.push(attached);
            }
            text += &ignored.paragraphs_on_lost();
            retired.not_kept = ignored.lost_paths();
        }
        let has_ignored_files = !retired.attached.is_empty() || !retired.not_kept.is_empty();
        if !self.unit.terminated || retired.patch.is_some() || has_ignored_files {
            let until_reopened = record.closed && leftovers == Leftovers::Save;
            let said = Signal::Terminated { login, until_reopened, patch: retired.patch.clone() };
            hub.signed_entry(&mut push, record, &text, &said)?;
            hub.send(&push)?;
        }
        Ok(())
    }

    /// The vault's secrets, and those that the agent was shown and may have copied into its tree.
    fn secrets(&self) -> Result<Redactor> {
        let hub = self.hub;
        let Some(run) = self.unit.run() else { return hub.node.redactor(Vec::new()) };
        hub.node.redactor([node_files::secrets(hub, run)?, homes::secrets(hub, run)].concat())
    }

    /// Attaches a patch, reads its bytes back, and gives its hash.
    fn attach(&self, name: &str, patch: &[u8]) -> Result<String> {
        let mut push = Push::from(self.by);
        let hash = push.attach(self.record, name, patch.into())?.hash;
        self.hub.send(&push)?;
        if self.hub.repo.content(&hash)? != patch {
            let message = "the patch did not read back from the hub as it was sent";
            return Err(Error::refused(message, "run `fossil test-integrity` on the hub"));
        }
        Ok(hash)
    }

    /// A patch of all the tree's changes. It fails rather than leave anything out.
    fn whole_patch(&self, snapshot: &Snapshot, secrets: &Redactor) -> Result<Vec<u8>> {
        let hint = format!(
            "move that out of {}, or give it up with `ocx2 terminate RECORD LOGIN --discard`",
            self.folder.tree().display()
        );
        // A pipe or a socket holds no work.
        if let Some((path, why)) = snapshot.left_out.iter().find(|(_, why)| why != SPECIAL_FILE) {
            let message = format!("no patch can hold `{}`: {why}", escape::printable(path));
            return Err(Error::refused(message, hint));
        }
        let patch = patch::write(&self.hub.repo, snapshot, secrets)?;
        if patch.len() > PATCH_BYTES {
            let message = format!("the uncommitted work is more than {} MiB", PATCH_BYTES >> 20);
            return Err(Error::refused(message, hint));
        }
        Ok(patch)
    }
}
