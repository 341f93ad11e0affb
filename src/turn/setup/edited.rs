//! Set-up for files that differ from the main branch's.
//!
//! A step with a network sees none of an agent's work but its edits to the files that the step
//! names, and reaches only the hosts that the main branch's set-up needs. Steps without a network
//! see the whole snapshot, so they run after every step that has one.

use std::collections::BTreeSet;

use ocx2_protocol::run::{Network, Step};
use ocx2_protocol::signal::SetUpRequest;
use serde_json::json;

use super::approval::{Approved, Edits, approved};
use super::origin::{Origin, named_by};
use super::staging::{Restraint, Staging};
use super::{SetUp, for_main, key, once, own};
use crate::base::error::{AtPath, Result};
use crate::base::hosts::authority;
use crate::confine::admit::hosts_of;
use crate::confine::sandbox::RunSandbox;
use crate::hub::Hub;
use crate::proxy::{host_allowed, valid_host};
use crate::turn::fault::{Cause, Fault};
use crate::workspace::mirror::Mirror;
use crate::workspace::no_links::Folder;
use crate::workspace::prepared::Prepared;
use crate::workspace::snapshot::Snapshot;

/// With this exit code, a step says that it cannot fetch without running what the agent wrote.
const NEEDS_APPROVAL: i32 = 77;

struct Edited<'a> {
    hub: &'a Hub,
    sandbox: &'a RunSandbox,
    snapshot: &'a Snapshot,
    origin: &'a Origin,
    /// Every path that an agent has changed.
    paths: BTreeSet<String>,
    /// Those of them that a step with a network names.
    edits: Edits,
    approved: Approved,
}

fn has_network(step: &Step) -> bool {
    step.network != Network::default()
}

/// `failed` is the main branch's own set-up, if that has just been tried for the same files.
pub(super) fn prepare(
    hub: &Hub,
    sandbox: &RunSandbox,
    snapshot: &Snapshot,
    origin: &Origin,
    tip: &Snapshot,
    failed: Option<Box<Fault>>,
) -> SetUp<Prepared> {
    let mut own_key = key(hub, sandbox, &snapshot.files)?;
    if failed.is_some() {
        own_key = ocx2_fossil::hash(json!([own_key, snapshot.files]).to_string().as_bytes());
    }
    once(sandbox, &own(sandbox), &own_key, |staging| {
        let paths = origin.edited_in(snapshot);
        let fetched =
            named_by(sandbox.run.workspace.steps.iter().filter(|step| has_network(step)))?;
        let hash_of = |path| snapshot.files.get(path).map(|file| file.hash.clone());
        let edits = paths.iter().filter(|path| fetched.is_match(path));
        let edits = edits.map(|path| (path.clone(), hash_of(path).unwrap_or_default())).collect();
        let approved = approved(hub, &sandbox.record, &edits)?;
        let edited = Edited { hub, sandbox, snapshot, origin, paths, edits, approved };
        if let Some(fault) = edited.code_in_edits()? {
            return Ok(Err(fault.into()));
        }
        let main =
            failed.map_or_else(|| for_main(hub, sandbox, tip), |failure| Ok(Err(failure)))?;
        edited.run(staging, main)
    })
}

impl Edited<'_> {
    fn edits_for(&self, step: &Step) -> Result<Vec<&String>> {
        let named = named_by([step])?;
        Ok(self.paths.iter().filter(|path| named.is_match(path)).collect())
    }

    fn request(&self, hosts: Vec<String>, runs_code: bool) -> Cause {
        let Snapshot { base, files, base_files, .. } = self.snapshot;
        let is_subject = self.sandbox.run.workspace.branch.is_none() && files == base_files;
        let checkin = is_subject.then(|| base.clone());
        Cause::NeedsApproval(SetUpRequest { files: self.edits.clone(), hosts, runs_code, checkin })
    }

    /// A fault, if a step could run what the agent wrote with a network and no person has agreed.
    fn code_in_edits(&self) -> Result<Option<Fault>> {
        let steps = self.sandbox.run.workspace.steps.iter().filter(|step| has_network(step));
        for step in steps.filter(|_| !self.approved.runs_code) {
            for path in self.edits_for(step)? {
                let why = if step.network.is_host() {
                    "has the host's whole network, and reads the edited"
                } else if self.origin.is_data_edit(self.hub, step, self.snapshot, path) {
                    continue;
                } else {
                    "has a network, and could run the edit to"
                };
                let sentence = format!("The set-up step `{}` {why} `{path}`", step.name());
                return Ok(Some(Fault::new(self.request(Vec::new(), true), sentence)));
            }
        }
        Ok(None)
    }

    fn run(&self, mut staging: Staging, main: Result<Prepared, Box<Fault>>) -> SetUp<Prepared> {
        let (hub, steps) = (self.hub, &self.sandbox.run.workspace.steps);
        let mut hosts = self.approved.hosts.clone();
        match main {
            Ok(main) => {
                hosts.extend(main.facts.hosts.iter().cloned());
                // HOME holds the tools' downloads, so only what is new is fetched.
                let home = staging.copy.folders()?.1;
                Mirror::Exact.folder(&Folder::open(&main.home())?, &home).at(main.home())?;
            }
            Err(failure) if failure.cause == Cause::Files => hosts.extend(failure.reached_hosts),
            Err(failure) => return Ok(Err(failure)),
        }
        let mut view = self.origin.without(&self.paths, self.snapshot, &named_by(steps)?);
        staging.lay_out(hub, &view)?;
        for step in steps.iter().filter(|step| has_network(step)) {
            if let Some(line) = step.hosts.as_ref().filter(|_| !self.edits.is_empty()) {
                let said = staging.run(hub, step, line, None)?.unwrap_or_default();
                hosts.extend(said.split_whitespace().filter_map(host_in));
            }
        }
        let fetching = steps.iter().rposition(has_network).map_or(0, |last| last + 1);
        let (mut has_seen_edit, mut later) = (false, Vec::new());
        for (index, step) in steps.iter().enumerate() {
            let edits = self.edits_for(step)?;
            if !has_network(step) {
                let can_run_now = index < fetching && !has_seen_edit;
                later.extend((!can_run_now || !edits.is_empty()).then_some(step));
                if !can_run_now {
                    continue;
                }
            } else if !edits.is_empty() {
                if !has_seen_edit {
                    hosts.extend(staging.hosts.iter().cloned());
                }
                has_seen_edit = true;
                for path in &edits {
                    match self.snapshot.files.get(*path) {
                        Some(file) => view.files.insert((*path).clone(), file.clone()),
                        None => view.files.remove(*path),
                    };
                }
                staging.lay_out(hub, &view)?;
            }
            let restraint = has_seen_edit.then(|| self.restraint(!edits.is_empty(), &hosts));
            if let Err(mut fault) = staging.run(hub, step, &step.command, restraint)? {
                if has_seen_edit {
                    self.ask_if_that_helps(step, &mut fault, &hosts);
                }
                return Ok(Err(fault));
            }
        }
        staging.lay_out(hub, self.snapshot)?;
        for step in later {
            let restraint = self.restraint(!self.edits_for(step)?.is_empty(), &hosts);
            if let Err(failure) = staging.run(hub, step, &step.command, Some(restraint))? {
                return Ok(Err(failure));
            }
        }
        let is_edited = |step: &&Step| self.edits_for(step).is_ok_and(|edits| !edits.is_empty());
        let may_join = named_by(steps.iter().filter(is_edited))?;
        staging.finish(self.snapshot, Some(&may_join), false).map(Ok)
    }

    fn restraint(&self, is_edited: bool, hosts: &BTreeSet<String>) -> Restraint {
        let word = if self.approved.runs_code { "approved" } else { "1" };
        Restraint { hosts: hosts.iter().cloned().collect(), edited: is_edited.then_some(word) }
    }

    /// Turns a step's failure into a question for a person, if an approval would mend it.
    fn ask_if_that_helps(&self, step: &Step, fault: &mut Fault, open: &BTreeSet<String>) {
        let name = step.name();
        let allowed = hosts_of(&self.sandbox.node.policy, &step.network);
        let wanted = fault.refused_hosts.iter().filter(|it| !open.contains(*it));
        let wanted = Vec::from_iter(wanted.filter(|it| host_allowed(&allowed, it)).cloned());
        if fault.exit_code == Some(NEEDS_APPROVAL) && !self.approved.runs_code {
            fault.sentence =
                format!("The set-up step `{name}` cannot fetch without running the edited files");
            fault.cause = self.request(wanted, true);
        } else if !wanted.is_empty() {
            fault.sentence = format!(
                "The set-up step `{name}` wants {}, which the main branch's set-up does not use",
                wanted.join(", ")
            );
            fault.cause = self.request(wanted, false);
        }
    }
}

/// The `host:port` in a word that a tool printed, if it is a URL or a host.
fn host_in(word: &str) -> Option<String> {
    let word = word.trim_matches(['"', '\'', ',', '`', '<', '>']);
    let host = word.find("http").filter(|_| word.contains("://")).map(|at| authority(&word[at..]));
    Some(host.unwrap_or(word.into())).filter(|host| !host.contains('*') && valid_host(host))
}
