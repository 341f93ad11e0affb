//! Finds the programs that a run needs and its sandbox lacks, before a model's turn is spent.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use ocx2_protocol::run::Run;
use ocx2_protocol::values::{HOME, TREE};
use regex_lite::Regex;

use super::Turn;
use super::check::Checked;
use super::fault::{Cause, Fault};
use crate::base::error::Result;
use crate::base::shell;
use crate::base::threads::locked;
use crate::confine::sandbox::RunSandbox;
use crate::hub::Hub;
use crate::node::host::known::KNOWN;
use crate::node::host::{self, View};
use crate::node::policy::Policy;
use crate::template::own::named::Named;
use crate::workspace::no_links::Folder;
use crate::workspace::prepared::Prepared;

/// How many last lines of output are searched. A program that passes on a failure adds a few lines
/// of its own.
const LAST_LINES: usize = 6;

/// The ways in which shells, `env` and `make` say that they did not find a program.
static NOT_FOUND: LazyLock<Regex> = LazyLock::new(|| {
    let shells = r"(?:^|: )([\w.+-]+): (?:command )?not found";
    let others =
        r"(?:env|make(?:\[\d+\])?): ['‘]?([\w.+-]+)['’]?: (?:No such file|Command not found)";
    Regex::new(&format!("{shells}|{others}")).expect("a valid pattern")
});

/// Where a run's sandbox looks for programs.
struct Search {
    view: View,
    host_folders: Vec<String>,
    /// The folders of the tree or of HOME on its PATH, which a command may fill.
    own_folders: Vec<String>,
}

impl Search {
    fn of(run: &Run) -> Result<Self> {
        let view = View::of(&run.sandbox.read_only)?;
        let path = run.process.env.get("PATH").map_or("/usr/bin:/bin", String::as_str);
        let path = path.replace("$$path$$", &view.search_path());
        let path = path.replace("$$tree$$", TREE).replace("$$home$$", HOME);
        let is_hosts = |folder: &String| folder.starts_with('/') && !folder.starts_with("/ocx2/");
        let (host_folders, own_folders): (Vec<_>, Vec<_>) =
            path.split(':').map(Into::into).partition(is_hosts);
        Ok(Self { view, host_folders, own_folders })
    }

    /// Whether set-up has put a program where the check or the project's scripts will look.
    fn is_in(&self, prepared: &Prepared, name: &str) -> bool {
        self.own_folders.iter().chain(&KNOWN.tree_path).any(|folder| {
            let (top, folder) = match folder.strip_prefix(HOME) {
                Some(folder) => (prepared.home(), folder),
                None => (prepared.tree(), folder.trim_start_matches(TREE)),
            };
            let folder = Path::new(folder.trim_start_matches('/'));
            Folder::open(&top)
                .and_then(|top| top.descend(folder, false)?.stat(name.as_ref()))
                .is_ok()
        })
    }

    fn lacks(&self, name: &str) -> bool {
        !self.host_folders.iter().any(|it| self.view.has_program(&Path::new(it).join(name)))
    }
}

/// The programs without which a line cannot succeed, in the order in which it starts them.
fn needed_by(line: &str) -> Vec<String> {
    let commands = if shell::needs_all_it_names(line) { shell::commands(line) } else { Vec::new() };
    let programs = commands.iter().filter_map(shell::Command::program);
    programs.filter(|name| shell::is_name(name)).map(Into::into).collect()
}

/// The programs that a run's steps and check need, and that its sandbox will not find. A program
/// that an earlier command may yet install is not among them: `in_log` tells of those.
fn programs(run: &Run) -> Result<Vec<String>> {
    let lines = run.workspace.steps.iter().map(|step| &step.command).chain(&run.closing.check);
    let mut needed: Vec<_> = lines.clone().map(|line| needed_by(line)).collect();
    if needed.iter().all(Vec::is_empty) {
        return Ok(Vec::new());
    }
    let search = Search::of(run)?;
    if !search.own_folders.is_empty() {
        needed.truncate(1);
        needed[0].truncate(1);
    }
    let missing: BTreeSet<_> = needed.into_iter().flatten().filter(|it| search.lacks(it)).collect();
    Ok(missing.into_iter().collect())
}

/// The programs whose absence made a step or the check fail, by the last lines of its output.
/// Unless its exit code says so too, only those count that the run itself asks for, since a
/// project's tests may print such words about anything.
pub(super) fn in_log(run: &Run, tail: &str, exit_code_agrees: bool) -> Result<Vec<String>> {
    let read = if exit_code_agrees { usize::MAX } else { LAST_LINES };
    let lines = tail.lines().rev().filter(|line| !line.trim().is_empty()).take(read);
    let found =
        lines.filter_map(|line| NOT_FOUND.captures(line)).filter_map(|it| it.get(1).or(it.get(2)));
    let is_asked_for =
        |name: &str| exit_code_agrees || run.sandbox.read_only.contains(&View::entry_for(name));
    let names: BTreeSet<_> =
        found.map(|it| it.as_str()).filter(|it| shell::is_name(it) && is_asked_for(it)).collect();
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let search = Search::of(run)?;
    Ok(names.into_iter().filter(|name| search.lacks(name)).map(Into::into).collect())
}

/// Names each missing program and the command that installs it, in words that follow the name of a
/// step or the check.
pub(super) fn described(sandbox: &RunSandbox, names: &[String]) -> String {
    let each = names.iter().map(|name| {
        let remedy = remedy(&sandbox.node.policy, &sandbox.run, name);
        format!("the sandbox has no program `{name}`. {remedy}")
    });
    format!("could not run: {}", Vec::from_iter(each).join(". Also, "))
}

/// The fault of a run whose steps or check are sure to lack a program.
pub(crate) fn fault(sandbox: &RunSandbox) -> Result<Option<Fault>> {
    let names = programs(&sandbox.run)?;
    let what =
        if sandbox.run.workspace.steps.is_empty() { "The check" } else { "Set-up and the check" };
    let sentence = || format!("{what} {}", described(sandbox, &names));
    Ok((!names.is_empty()).then(|| Fault::new(Cause::Node, sentence())))
}

fn remedy(policy: &Policy, run: &Run, name: &str) -> String {
    let entry = View::entry_for(name);
    let is_asked_for = run.sandbox.read_only.contains(&entry);
    match host::which(name) {
        None => {
            let other = format!("{} {name}", KNOWN.install_others_with);
            let install = KNOWN.install_with.get(name).unwrap_or(&other);
            format!(
                "Install it, for example with `{install}`, and launch again. If you have it \
                 already, run `ocx2 down` and `ocx2 up` in a shell that has it on its PATH"
            )
        }
        Some(_) if !policy.allows_program(name) => {
            let programs = serde_json::json!([&policy.programs[..], &[name.into()]].concat());
            format!("Allow it with `ocx2 node --set 'programs={programs}'`, and launch again")
        }
        Some(shim) if is_asked_for => format!(
            "{} leads to no installed program; make `cd / && {name} --version` work, and launch again",
            shim.display()
        ),
        Some(_) => format!(
            "If the main branch has named it since the launch, run `ocx2 renew`. Otherwise show \
             it with `ocx2 settings 'run.sandbox.read_only=[\"{entry}\"]'` first"
        ),
    }
}

impl Turn {
    /// After set-up, until the unit has changed something: the check, if it lacks a program that
    /// set-up was to install or that the project's scripts start. Reading a script gives only a
    /// suspicion, so the check is then run to settle it.
    pub(super) fn check_lacking_program_of_script(&self, hub: &Hub) -> Result<Option<Checked>> {
        let run = &self.sandbox.run;
        let is_first = run.closing.commit && self.unit.checkin.is_none() && !self.is_by_hand();
        let Some(command) = run.closing.check.as_ref().filter(|_| is_first) else {
            return Ok(None);
        };
        let search = Search::of(run)?;
        let mut suspects = Named::by(&[command], &hub.repo, Some(&self.base())).started;
        let equipment = locked(&self.equipment);
        let prepared = equipment.prepared.as_ref().map(|(prepared, _)| prepared);
        suspects.retain(|name| {
            search.lacks(name) && !prepared.is_some_and(|it| search.is_in(it, name))
        });
        if suspects.is_empty() || equipment.failure.is_some() {
            return Ok(None);
        }
        let Some(snapshot) = self.snapshot(hub).ok().filter(|it| it.changed().is_empty()) else {
            return Ok(None);
        };
        let checked = self.checker(hub, &snapshot, command).run_on(prepared)?;
        let could_not_run = checked.fault.as_ref().is_some_and(|fault| fault.cause == Cause::Node);
        let missing = in_log(run, &checked.check.tail, true)?;
        Ok((could_not_run && missing.iter().any(|name| suspects.contains(name))).then_some(checked))
    }

    pub(super) fn is_by_hand(&self) -> bool {
        self.manual.command.is_some() || self.sandbox.run.process.terminal
    }
}
