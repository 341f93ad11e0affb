//! Runs steps in a tree that is being prepared, and lists what they made.

use std::collections::BTreeSet;

use globset::GlobSet;
use nix::sys::stat::SFlag;
use ocx2_fossil::Files;
use ocx2_protocol::run::Step;
use ocx2_sandbox::Ending;

use super::SetUp;
use super::rules::RULES;
use crate::base::error::{AtPath, Result};
use crate::confine::sandbox::{RunSandbox, SandboxCommand, shell};
use crate::git::view;
use crate::hub::Hub;
use crate::turn::fault::{Cause, Fault};
use crate::turn::given::{self, Given};
use crate::workspace::conversion::with_line_ends;
use crate::workspace::no_links::{self, Folder, kind};
use crate::workspace::prepared::{Facts, Prepared, Unfinished};
use crate::workspace::snapshot::{Snapshot, differing, holds_folder};
use crate::workspace::tree::{FILE_BYTES, Tree};
use crate::workspace::working::WorkingCopy;

/// Tells a step that the files which it names are an agent's: `1`, or `approved`.
const EDITED: &str = "OCX2_EDITED";

/// The limits on a step that runs after an agent's edit has been laid out.
pub(crate) struct Restraint {
    /// Of the step's own hosts, it may reach only these.
    pub hosts: Vec<String>,
    /// The value of `OCX2_EDITED`.
    pub edited: Option<&'static str>,
}

pub(crate) struct Staging<'a> {
    sandbox: &'a RunSandbox,
    unfinished: Unfinished,
    key: String,
    pub copy: WorkingCopy,
    /// The check-in and the files that were laid out last.
    base: String,
    files: Files,
    /// The hosts that steps have reached.
    pub hosts: BTreeSet<String>,
}

impl<'a> Staging<'a> {
    pub(crate) fn new(sandbox: &'a RunSandbox, unfinished: Unfinished, key: &str) -> Self {
        let (copy, (base, files, hosts)) =
            (WorkingCopy::within(unfinished.folder()), Default::default());
        Self { sandbox, unfinished, key: key.into(), copy, base, files, hosts }
    }

    /// Writes the files that differ from those laid out before. What steps made or rewrote stays.
    pub(crate) fn lay_out(&mut self, hub: &Hub, view: &Snapshot) -> Result<()> {
        let mut tree = Tree::open(&self.copy.tree, &[])?;
        let changed = differing(&self.files, &view.files);
        let (present, gone): (Vec<_>, Vec<_>) =
            changed.iter().partition(|path| view.files.contains_key(*path));
        gone.iter().try_for_each(|path| tree.remove(path))?;
        let present = present.into_iter().map(|path| (path.clone(), view.files[path].clone()));
        // The main branch's `.gitattributes` apply, since an agent's own could turn a data edit
        // into other bytes.
        let rules = hub.repo.main_files()?;
        tree.check_out(&present.collect(), &rules, |hash| view.content(&hub.repo, hash))?;
        (self.base, self.files) = (view.base.clone(), view.files.clone());
        Ok(())
    }

    /// Runs one of a step's shell lines, and gives the end of what it printed.
    pub(crate) fn run(
        &mut self,
        hub: &Hub,
        step: &Step,
        line: &str,
        restraint: Option<Restraint>,
    ) -> SetUp<String> {
        let (sandbox, command, WorkingCopy { tree, home }) =
            (self.sandbox, shell(line), &self.copy);
        let mut sandboxed = SandboxCommand::new(&command, tree, home, &step.network);
        let given = Given::by_the_hub(hub, &self.base, None)?;
        sandboxed.mounts = view::of(hub, &self.sandbox.run, tree, &self.base);
        sandboxed.mounts.extend(given.mounts(hub, &self.copy)?);
        if let Some(Restraint { hosts, edited }) = restraint {
            sandboxed.env.extend(edited.map(|word| (EDITED.into(), word.into())));
            sandboxed.only_hosts = Some(hosts);
        }
        sandbox.live.push(format!("Set-up: {}\n", step.name()).as_bytes());
        let (ending, log, traffic) = sandbox.run_metered(sandboxed)?;
        given.remove_mount_points(&self.copy)?;
        self.hosts.extend(traffic.reached_hosts);
        if ending == Ending::Exited(0) {
            return Ok(Ok(log.tail()));
        }
        let what = format!("The set-up step `{}`", step.name());
        let mut fault = Fault::of(sandbox, &what, &ending, &log);
        if fault.cause == Cause::Red {
            let (cause, why) = match (traffic.unreachable_hosts.first(), &traffic.refused_hosts) {
                _ if !traffic.denying_mirrors.is_empty() => {
                    let mirrors = traffic.denying_mirrors.join(", ");
                    let next = "Renew it in your package manager's settings, and launch again";
                    (Cause::Node, format!(": {mirrors} refused your token. {next}"))
                }
                (Some(host), _) => (Cause::Node, format!(": {host} could not be reached")),
                (_, refused) if !refused.is_empty() => {
                    (Cause::Node, format!(": it may not reach {}", refused.join(", ")))
                }
                _ if RULES.shows_outage(&log.tail()) => {
                    (Cause::Node, ": a registry or this host failed it".into())
                }
                _ if step.files.is_empty() => (Cause::Node, String::new()),
                _ => (Cause::Files, String::new()),
            };
            fault.cause = cause;
            fault.sentence += &why;
        }
        (fault.refused_hosts, fault.reached_hosts) = (traffic.refused_hosts, self.hosts.clone());
        fault.step_log = Some(log);
        Ok(Err(fault.into()))
    }

    /// Takes the project's own files out of the tree, and keeps the rest as a prepared tree.
    /// Files that `may_join` names stay in it if the steps wrote them.
    pub(crate) fn finish(
        self,
        snapshot: &Snapshot,
        may_join: Option<&GlobSet>,
        is_shared: bool,
    ) -> Result<Prepared> {
        let mut facts =
            Facts { keys: vec![self.key], hosts: self.hosts, is_shared, ..Facts::default() };
        let tree = self.copy.folders()?.0;
        tree.remove(".git".as_ref()).at(&self.copy.tree)?;
        take_stock(&tree, "", &snapshot.files, may_join, &mut facts).at(&self.copy.tree)?;
        let git_view = self.copy.tree.with_extension("git");
        no_links::remove(&git_view).at(&git_view)?;
        given::forget(&self.copy)?;
        self.unfinished.finish(facts)
    }
}

fn take_stock(
    folder: &Folder,
    prefix: &str,
    files: &Files,
    may_join: Option<&GlobSet>,
    facts: &mut Facts,
) -> std::io::Result<()> {
    for name in folder.names()? {
        let Some(path) = name.to_str().map(|name| format!("{prefix}{name}")) else { continue };
        let found = kind(&folder.stat(&name)?);
        let content = || folder.read(&name, FILE_BYTES).ok();
        let joins = found == SFlag::S_IFREG && may_join.is_some_and(|it| it.is_match(&path));
        match files.get(&path) {
            Some(file) => {
                let is_same = |bytes: Vec<u8>| {
                    let forms = [with_line_ends(&bytes, b"\n"), bytes];
                    forms.iter().any(|it| ocx2_fossil::hash_matches(&file.hash, it))
                };
                if joins && !content().is_none_or(is_same) {
                    facts.rewritten.push(path);
                } else {
                    folder.remove(&name)?;
                }
            }
            None if holds_folder(files, &path) && found == SFlag::S_IFDIR => {
                take_stock(&folder.child(&name)?, &format!("{path}/"), files, may_join, facts)?;
                folder.prune(&name);
            }
            None if joins => facts.rewritten.push(path),
            None => drop(facts.made.insert(path, content().map(|it| ocx2_fossil::hash(&it)))),
        }
    }
    Ok(())
}
