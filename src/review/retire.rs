//! Removes a unit's workspace, once whatever it holds is on the record.

mod ignored_files;

use std::time::Duration;

use ocx2_protocol::report::Attached;
use ocx2_protocol::signal::Signal;
use ocx2_protocol::unit::Unit;
use ocx2_protocol::{escape, short};
use schemars::JsonSchema;
use serde::Serialize;

use self::ignored_files::IgnoredFiles;
use crate::base::error::{AtPath, Error, Result};
use crate::base::threads::wait_until;
use crate::change::patch;
use crate::confine::{homes, node_files};
use crate::context::inputs::entry_text;
use crate::hub::Hub;
use crate::hub::push::Push;
use crate::hub::records::Record;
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
        if UnitFolder::of(hub, &record.hash, &login).0.exists() {
            match after_closing(hub, &record, &login) {
                Ok(retired) => freed.push(retired),
                Err(error) => kept.push(error.explained()),
            }
        }
    }
    Ok((freed, kept))
}

/// Frees a workspace in its own login's name, when its record no longer needs it.
fn after_closing(hub: &Hub, record: &Record, login: &str) -> Result<Retired> {
    let unit_folder = UnitFolder::of(hub, &record.hash, login);
    wait_until(GRACE, || !unit_folder.is_working());
    retire(hub, record, login, login, Leftovers::Save)
}

pub(crate) fn retire(
    hub: &Hub,
    record: &Record,
    login: &str,
    by: &str,
    leftovers: Leftovers,
) -> Result<Retired> {
    let unit_folder = UnitFolder::of(hub, &record.hash, login);
    let name = short(&record.hash);
    let is_working = || {
        Error::refused(
            format!("`{login}` is taking a turn on {name}"),
            format!("wait for it, or end it with `ocx2 stop {name} {login}`"),
        )
    };
    if unit_folder.is_working() {
        return Err(is_working());
    }
    let unit = hub.require_unit(&record.hash, login)?;
    if leftovers == Leftovers::Look {
        let files = snapshot(hub, &unit_folder, &unit)?.map(|it| it.changed()).unwrap_or_default();
        return Ok(Retired {
            record: record.hash.clone(),
            login: login.into(),
            files,
            ..Retired::default()
        });
    }
    let had_session = session::end(hub, &record.hash, login)?;
    // While this is held no session starts, so the tree stays as it is read.
    let lock = unit_folder.session().take()?.ok_or_else(is_working)?;
    match save(hub, record, login, by, leftovers) {
        Ok(retired) => {
            let removed = no_links::remove_whole(&unit_folder.tree());
            removed
                .and_then(|()| no_links::remove(&unit_folder.0))
                .at(&unit_folder.0)
                .map(|()| retired)
        }
        Err(error) => {
            drop(lock);
            if had_session {
                session::start(hub, &record.hash, login)?;
            }
            Err(Error { message: format!("{}, so nothing was deleted", error.message), ..error })
        }
    }
}

/// A snapshot of the tree, unless it holds no one's work. CI and jobs leave only output, which they
/// write anew.
fn snapshot(hub: &Hub, unit_folder: &UnitFolder, unit: &Unit) -> Result<Option<Snapshot>> {
    let is_scratch = unit.run().is_some_and(|run| {
        run.workspace.branch.is_none() && run.process.waits && !run.process.terminal
    });
    let checkout = Checkout::read(unit_folder);
    if is_scratch
        || !unit_folder.tree().is_dir()
        || checkout.as_ref().is_some_and(|it| it.is_unfinished)
    {
        return Ok(None);
    }
    let merged = checkout.as_ref().and_then(|it| it.merged.clone());
    let base = match checkout.map(|it| it.base).or(unit.checkin.clone()) {
        Some(base) => base,
        None => hub.repo.resolve_checkin(&hub.base_branch(Some(unit))?)?,
    };
    let ignored = unit.run().map(|run| run.workspace.ignored()).unwrap_or_default();
    let mut tree = Tree::open(&unit_folder.tree(), &ignored)?;
    Snapshot::take(&hub.repo, &mut tree, &base, merged.as_deref()).map(Some)
}

/// Ends the unit on the record, and only once the hub has its patch.
fn save(
    hub: &Hub,
    record: &Record,
    login: &str,
    by: &str,
    leftovers: Leftovers,
) -> Result<Retired> {
    hub.refresh()?;
    let (unit_folder, unit) =
        (UnitFolder::of(hub, &record.hash, login), hub.require_unit(&record.hash, login)?);
    let mut retired =
        Retired { record: record.hash.clone(), login: login.into(), ..Retired::default() };
    let mut push = Push::from(by);
    let mut text = format!("Removed the workspace of `{login}`.");
    if leftovers == Leftovers::Discard {
        text += " Whatever was not committed is discarded.";
    } else if let Some(snapshot) = snapshot(hub, &unit_folder, &unit)? {
        let secrets = secrets_of(hub, &unit)?;
        let patch = whole_patch(hub, &unit_folder, &snapshot, &secrets)?;
        retired.files = snapshot.changed();
        if !retired.files.is_empty() {
            let hash = attach(hub, record, by, &format!("{login}-leftover.patch"), &patch)?;
            text += &format!(
                " Its uncommitted work is attached as [{0}]({0}), which `git apply` restores on [{1}]({1}).",
                short(&hash),
                short(&snapshot.base)
            );
            retired.patch = Some(hash);
        }
        let ignored = ignored_files(hub, &unit_folder, &unit, &snapshot, &secrets)?;
        for (path, bytes) in &ignored.kept {
            let attached = push.attach(record, path, bytes.clone())?;
            let (path, hash) = (escape::code(path), short(&attached.hash));
            text += &format!("\n\nThe ignored file {path} is attached as [{hash}]({hash}).");
            retired.attached.push(attached);
        }
        text += &ignored.paragraphs_on_lost();
        retired.not_kept = ignored.lost_paths();
    }
    let has_ignored_files = !retired.attached.is_empty() || !retired.not_kept.is_empty();
    if !unit.terminated || retired.patch.is_some() || has_ignored_files {
        let until_reopened = record.closed && leftovers == Leftovers::Save;
        let said = Signal::Terminated { login: login.into(), until_reopened };
        hub.signed_entry(&mut push, record, &text, &said)?;
        hub.send(&push)?;
    }
    Ok(retired)
}

/// The vault's secrets, and those that the agent was shown and may have copied into its tree.
fn secrets_of(hub: &Hub, unit: &Unit) -> Result<Redactor> {
    let Some(run) = unit.run() else { return hub.node.redactor(Vec::new()) };
    hub.node.redactor([node_files::secrets(hub, run)?, homes::secrets(hub, run)].concat())
}

/// What the agent made that no patch holds, without what set-up or the node put in its tree.
fn ignored_files(
    hub: &Hub,
    unit_folder: &UnitFolder,
    unit: &Unit,
    snapshot: &Snapshot,
    secrets: &Redactor,
) -> Result<IgnoredFiles> {
    let workspace = unit.run().map(|run| run.workspace.clone()).unwrap_or_default();
    let answer = unit.last.as_ref().map(|last| entry_text(hub, &last.entry)).transpose()?;
    IgnoredFiles::of(
        &unit_folder.tree(),
        snapshot,
        &workspace,
        &answer.unwrap_or_default(),
        secrets,
    )
}

/// Attaches a patch, reads its bytes back, and gives its hash.
fn attach(hub: &Hub, record: &Record, by: &str, name: &str, patch: &[u8]) -> Result<String> {
    let mut push = Push::from(by);
    let hash = push.attach(record, name, patch.into())?.hash;
    hub.send(&push)?;
    if hub.repo.content(&hash)? != patch {
        let message = "the patch did not read back from the hub as it was sent";
        return Err(Error::refused(message, "run `fossil test-integrity` on the hub"));
    }
    Ok(hash)
}

/// A patch of all the tree's changes. It fails rather than leave anything out.
fn whole_patch(
    hub: &Hub,
    unit_folder: &UnitFolder,
    snapshot: &Snapshot,
    secrets: &Redactor,
) -> Result<Vec<u8>> {
    let hint = format!(
        "move that out of {}, or give it up with `ocx2 terminate RECORD LOGIN --discard`",
        unit_folder.tree().display()
    );
    // A pipe or a socket holds no work.
    if let Some((path, why)) = snapshot.left_out.iter().find(|(_, why)| why != SPECIAL_FILE) {
        let message = format!("no patch can hold `{}`: {why}", escape::printable(path));
        return Err(Error::refused(message, hint));
    }
    let patch = patch::write(&hub.repo, snapshot, secrets)?;
    if patch.len() > PATCH_BYTES {
        let message = format!("the uncommitted work is more than {} MiB", PATCH_BYTES >> 20);
        return Err(Error::refused(message, hint));
    }
    Ok(patch)
}
