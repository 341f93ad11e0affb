//! Set-up: finds or makes the prepared tree that fits a snapshot.
//!
//! What is prepared for the main branch's own files is made once, and the whole node shares it.
//! Anything else is prepared in the unit's folder, and for that unit alone.

pub(super) mod approval;
mod edited;
pub(crate) mod origin;
pub(super) mod rules;
mod staging;

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use ocx2_fossil::Files;
use serde_json::{Value, json};

use self::origin::{Origin, named_by, only};
use self::staging::Staging;
use super::fault::{Cause, Fault};
use crate::base::error::{Error, Result};
use crate::base::threads::wait_until;
use crate::confine::sandbox::RunSandbox;
use crate::git::submodules;
use crate::hub::Hub;
use crate::node::host;
use crate::template::runner;
use crate::workspace::prepared::{Prepared, Store};
use crate::workspace::snapshot::Snapshot;

/// The result of set-up. The outer error is the node's own, and the inner one is a step's.
pub(crate) type SetUp<T> = Result<Result<T, Box<Fault>>>;

fn shared(hub: &Hub) -> Store {
    Store(hub.folder.join("prepared"))
}

fn own(sandbox: &RunSandbox) -> Store {
    Store(sandbox.unit_folder.0.join("prepared"))
}

/// The prepared tree for a snapshot, or `None` if the run has no steps.
pub(super) fn prepared_for(
    hub: &Hub,
    sandbox: &RunSandbox,
    snapshot: &Snapshot,
) -> SetUp<Option<Prepared>> {
    if sandbox.run.workspace.steps.is_empty() {
        return Ok(Ok(None));
    }
    let named = named_by(&sandbox.run.workspace.steps)?;
    let wanted = only(&snapshot.files, &named);
    let tip = Snapshot::of(&hub.repo, &hub.repo.main_tip()?)?;
    let is_as_on_tip = only(&tip.files, &named) == wanted;
    let mut main = is_as_on_tip.then(|| for_main(hub, sandbox, &tip)).transpose()?;
    if let Some(Ok(prepared)) = main.take_if(|it| it.is_ok()) {
        return Ok(Ok(Some(prepared)));
    }
    let origin = Origin::of(hub, snapshot, &tip)?;
    if main.is_none() && origin.is_on_main && only(&origin.base.files, &named) == wanted {
        main = Some(for_main(hub, sandbox, &origin.base)?);
    }
    // Set-up may fail on any file, so any change may be the one that mends it.
    let may_be_mended = |fault: &Fault| {
        fault.cause == Cause::Files
            && snapshot.files != tip.files
            && !(origin.is_on_main && snapshot.files == origin.base.files)
    };
    match main {
        Some(Err(failure)) if !may_be_mended(&failure) => Ok(Err(failure)),
        Some(Ok(prepared)) => Ok(Ok(Some(prepared))),
        failed => {
            let failure = failed.and_then(Result::err);
            Ok(edited::prepare(hub, sandbox, snapshot, &origin, &tip, failure)?.map(Some))
        }
    }
}

/// What is prepared for the main branch's tip, if that can be had.
pub(super) fn prepared_for_tip(hub: &Hub, sandbox: &RunSandbox) -> Result<Option<Prepared>> {
    Ok(shared(hub).find(&key(hub, sandbox, &hub.repo.main_files()?)?))
}

/// Prepares a check-in of the main branch, unless that has been done on this node.
fn for_main(hub: &Hub, sandbox: &RunSandbox, checkin: &Snapshot) -> SetUp<Prepared> {
    once(sandbox, &shared(hub), &key(hub, sandbox, &checkin.files)?, |mut staging| {
        staging.lay_out(hub, checkin)?;
        for step in &sandbox.run.workspace.steps {
            if let Err(failure) = staging.run(hub, step, &step.command, None)? {
                return Ok(Err(failure));
            }
        }
        staging.finish(checkin, None, true).map(Ok)
    })
}

/// Finds the tree for `key`, or makes it while others that want it wait.
fn once(
    sandbox: &RunSandbox,
    store: &Store,
    key: &str,
    make: impl FnOnce(Staging) -> SetUp<Prepared>,
) -> SetUp<Prepared> {
    let prepared = match store.find(key) {
        Some(prepared) => Ok(prepared),
        None => {
            let mut begun = Ok(None);
            wait_until(Duration::MAX, || {
                begun = store.begin(key);
                !matches!(begun, Ok(None)) || sandbox.interruption().is_some()
            });
            let stopped = || Error::failed("Set-up was ended before it began", "try again");
            let unfinished = begun?.ok_or_else(stopped)?;
            match store.find(key) {
                Some(prepared) => Ok(prepared),
                None => make(Staging::new(sandbox, unfinished, key))?,
            }
        }
    };
    if let Err(error) = store.tidy() {
        tracing::warn!("old prepared trees were not removed: {}", error.explained());
    }
    Ok(prepared)
}

/// Changes whenever the steps could make something else: with the steps themselves, the files that
/// they name, their environment and mirrors, the programs that they call and the main branch's submodules.
pub(super) fn key(hub: &Hub, sandbox: &RunSandbox, files: &Files) -> Result<String> {
    let steps = &sandbox.run.workspace.steps;
    let is_in_name = |letter: char| letter.is_ascii_alphanumeric() || "._-+".contains(letter);
    let words = steps.iter().flat_map(|step| step.command.split(|it| !is_in_name(it)));
    let programs = BTreeSet::from_iter(words.filter(|word| !word.is_empty())).into_iter();
    let programs = programs.filter_map(|word| host::which(word)?.metadata().ok());
    let programs = Vec::from_iter(programs.map(|file| (file.size(), file.mtime())));
    let named = only(files, &named_by(steps)?);
    let tip = hub.repo.main_tip()?;
    let pins = submodules::pins(hub, &tip, None)?;
    let mirrors = (&sandbox.run.workspace.mirrors, &sandbox.run.workspace.configuration);
    let all = json!([steps, named, project_environment(hub, sandbox)?, mirrors, programs, pins]);
    Ok(ocx2_fossil::hash(all.to_string().as_bytes()))
}

/// The run's environment without what belongs to its login or a runner, which no build depends on.
pub(super) fn project_environment(hub: &Hub, sandbox: &RunSandbox) -> Result<Value> {
    let mut environment = sandbox.run.process.env.clone();
    environment.remove("USER");
    for runner in runner::all(hub)? {
        let fragments = runner.access.iter().map(|access| &access.run);
        for fragment in fragments.chain([&runner.run, &runner.with_model]) {
            let own = &fragment["process"]["env"];
            environment.retain(|name, _| own.get(name).is_none());
        }
    }
    Ok(json!(environment))
}
