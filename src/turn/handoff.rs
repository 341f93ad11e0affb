//! A handoff: a helper's process, in the calling turn's tree, under its own login and grants.
//! The helper commits nothing. What it changes is checked with the rest of the caller's turn.

use ocx2_protocol::handoff::Handoff;
use ocx2_protocol::report::{Outcome, Report};
use ocx2_protocol::run::Run;
use ocx2_protocol::text::quoted;
use ocx2_protocol::unit::Unit;
use ocx2_protocol::{ANSWER_BYTES, escape};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::Turn;
use super::gate::{DraftReport, Gate};
use super::process::OUTPUT_LOG;
use crate::base::error::{AtPath, Error, Kind, Result};
use crate::base::files;
use crate::base::threads::{locked, meanwhile};
use crate::confine::sandbox::{RunSandbox, SandboxCommand};
use crate::confine::spent;
use crate::hub::Hub;
use crate::hub::push::Push;
use crate::workspace::no_links;
use crate::workspace::snapshot::differing;

const TASK_BYTES: usize = 16 << 10;
const HANDOFFS_A_TURN: usize = 20;
const SECONDS: u64 = 900;
const TOKENS: u64 = 200_000;
const LISTED_PATHS: usize = 200;

#[derive(Serialize, JsonSchema)]
pub struct Returned {
    pub login: String,
    /// `answered`, `failed`, `over-limit`, or `paused` if its provider did not answer.
    pub outcome: Outcome,
    /// The helper's answer, or why there is none.
    pub text: String,
    /// The paths that changed while it worked.
    pub files: Vec<String>,
}

impl Turn {
    /// Whether this is a helper's turn, which is the only kind whose unit has no run of its own.
    pub(super) fn is_helper(&self) -> bool {
        self.unit.runs.is_empty()
    }

    /// What stands before `sandbox` and `process` in the names of this turn's runner's fields.
    pub(super) fn runner_prefix(&self) -> String {
        match self.unit.uses_second_runner() {
            _ if self.is_helper() => format!("handoff.{}.", self.unit.login),
            true => "escalate.".into(),
            false => String::new(),
        }
    }

    pub(crate) fn hand_off(&self, hub: &Hub, to: Option<&str>, task: &str) -> Result<Returned> {
        if task.len() > TASK_BYTES {
            let message = format!("a subtask may hold {} KiB", TASK_BYTES >> 10);
            return Err(Error::bad_input(message, "name files instead of quoting them"));
        }
        let run = self.helper_run(to)?;
        hub.check_agent_login(&run.login)?;
        if !hub.cares_for(&run.login) {
            let message = format!("`{}` is not in this node's care", run.login);
            return Err(Error::refused(message, "do the subtask yourself"));
        }
        // The helper's checks use this turn's folder for them.
        let _one_at_a_time = locked(&self.sandbox.checking);
        self.count_handoff(hub)?;
        if let Some(cap) = hub.reached_cap(&self.record.hash, &run)? {
            let message = format!("`{}` has spent its budget: {}", run.login, cap.why);
            return Err(Error::refused(message, "do the subtask yourself"));
        }
        let Turn { record, unit, sandbox, .. } = self;
        let gate = Gate { hub, record, login: &unit.login, unit_folder: &sandbox.unit_folder };
        let (login, runner) = (run.login.clone(), run.process.runner.clone());
        // The helper's bound tools act for this turn.
        let mut helper = Turn::new(&gate, Unit::new(&record.hash, &login), run, self.tools)?;
        helper.checkout = locked(&self.checkout).clone().into();
        helper.gateway = self.gateway.clone();
        let before = self.snapshot(hub)?.files;
        let report = Report { login: login.clone(), runner, ..Report::default() };
        let mut draft = DraftReport::new(report, &login);
        draft.redactor = helper.sandbox.redactor();
        let folder = sandbox.unit_folder.of_helper();
        gate.recover_handoff()?;
        no_links::remove(&folder.0).at(&folder.0)?;
        files::make_folder(&folder.0)?;
        files::write_cached(&folder.turn_marker(), &(task, &draft.report))?;
        let worked = self.work_as(hub, &helper, task, &mut draft).and_then(|()| self.snapshot(hub));
        match worked {
            Ok(after) => draft.report.files = differing(&before, &after.files),
            Err(error) => draft.fail(&error),
        }
        draft.report.files.truncate(LISTED_PATHS);
        helper.account(&mut draft);
        let answer = draft.redactor.text(&draft.answer);
        draft.answer = answer[..answer.floor_char_boundary(ANSWER_BYTES)].into();
        let text = draft.redactor.text(&joined(&draft.answer, &draft.notes));
        let (outcome, files) = (draft.report.outcome, draft.report.files.clone());
        gate.record_handoff(task, draft).map(|()| Returned { login, outcome, text, files })
    }

    /// The run that a helper works under: its own runner and grants, within this run's limits.
    fn helper_run(&self, to: Option<&str>) -> Result<Run> {
        let helpers = &self.sandbox.run.handoff;
        let only = helpers.iter().next().filter(|_| helpers.len() == 1);
        let Some((login, runner)) = to.map_or(only, |login| helpers.get_key_value(login)) else {
            if helpers.is_empty() {
                return Err(Error::refused("this run lists no helper", "do the subtask yourself"));
            }
            let logins = Vec::from_iter(helpers.keys().cloned()).join(", ");
            let message = format!("`to` must be one of this run's helpers: {logins}");
            return Err(Error::refused(message, "name one with `--to`"));
        };
        let mut run = self.sandbox.run.with_runner(runner);
        run.login = login.clone();
        run.handoff.clear();
        (run.process.terminal, run.closing.tail) = (false, false);
        let tools = run.process.tools.get_or_insert_with(|| self.tools.for_helpers());
        run.workspace.read_only |= !tools.iter().any(|tool| tool == "edit");
        run.limits.seconds = Some(run.limits.seconds.unwrap_or(SECONDS).min(SECONDS));
        run.limits.tokens = Some(run.limits.tokens.unwrap_or(TOKENS).min(TOKENS));
        Ok(run)
    }

    fn count_handoff(&self, hub: &Hub) -> Result<()> {
        hub.refresh()?;
        let made =
            hub.handoffs_since(&self.record.hash, &self.unit.login, self.unit.previous.as_deref())?;
        if (made as usize) < HANDOFFS_A_TURN {
            return Ok(());
        }
        let message = format!("a turn may make {HANDOFFS_A_TURN} handoffs");
        Err(Error::refused(message, "do the rest yourself"))
    }

    /// Runs the helper's process. It has a folder of its own, for its HOME and its gate.
    fn work_as(&self, hub: &Hub, helper: &Turn, task: &str, draft: &mut DraftReport) -> Result<()> {
        let (run, folder) = (&helper.sandbox.run, self.sandbox.unit_folder.of_helper());
        let (tree, home) = (self.sandbox.unit_folder.tree(), folder.home());
        let mut sandbox = RunSandbox::new(hub, folder, &self.record.hash, run.clone())?;
        sandbox.live = self.sandbox.live.clone();
        let mut sandboxed =
            SandboxCommand::new(&run.process.command, &tree, &home, &run.sandbox.network);
        sandboxed.is_process = true;
        let prompt = format!(
            "You are `{}`, helping `{}` with one subtask in the current folder. {}\n\n\
             # Answer these\n\n{}",
            run.login,
            self.unit.login,
            run.process.instructions.as_deref().unwrap_or("Do only that, and say what you did."),
            quoted(task),
        );
        let follow_the_caller = || {
            self.sandbox.touch();
            if helper.setting_up.try_lock().is_err() {
                sandbox.touch();
            }
            if !self.sandbox.is_running() {
                sandbox.interrupt("its caller ended".into());
            }
        };
        let prompt = vec![(None, prompt.into())];
        let end_its_checks = || helper.sandbox.interrupt("its helper ended".into());
        let work = || helper.run_sandboxed(&sandbox, sandboxed, prompt, None, None, end_its_checks);
        let finished = meanwhile(follow_the_caller, work)?;
        locked(&helper.sandbox.refused).append(&mut locked(&sandbox.refused));
        draft.report.usage = spent::reported(&finished.parsed.usage);
        helper.read_out(hub, finished, draft);
        Ok(())
    }
}

fn joined(answer: &str, notes: &[String]) -> String {
    format!("{}\n\n{}", answer.trim_end(), notes.join("\n\n")).trim().into()
}

impl Gate<'_> {
    /// Posts what was asked and answered, from the helper's own login.
    fn record_handoff(&self, task: &str, draft: DraftReport) -> Result<()> {
        let DraftReport { mut report, answer, notes, attachments, mut push, redactor } = draft;
        for (name, bytes) in attachments {
            let name = if name == OUTPUT_LOG { "handoff.log" } else { &name };
            report.attachments.push(push.attach(self.record, name, redactor.bytes(&bytes))?);
        }
        let (from, said) = (escape::code(self.login), joined(&escape::markdown(&answer), &notes));
        let text =
            redactor.text(&format!("{from} handed off:\n\n{}\n\n{said}", escape::block(task)));
        let mut message = json!(Handoff {
            record: self.record.hash.clone(),
            from: self.login.into(),
            login: report.login,
            runner: report.runner,
            node: self.hub.node.name().into(),
            outcome: report.outcome,
            pause: report.pause,
            files: report.files,
            usage: report.usage,
            calls: report.calls,
            refused_hosts: report.refused_hosts,
            attachments: report.attachments,
        });
        redactor.json(&mut message);
        self.hub.signed_entry(&mut push, self.record, &text, &message)?;
        push.save(&self.unit_folder.of_helper().outbox())?;
        self.recover_handoff()
    }

    /// Sends a handoff's saved entry, or records what a helper had spent when it was cut off.
    pub(super) fn recover_handoff(&self) -> Result<()> {
        let folder = self.unit_folder.of_helper();
        if let Some(push) = Push::load(&folder.outbox())? {
            files::remove(&folder.turn_marker())?;
            let sent = self.hub.send(&push);
            // Only a hub that is busy or away may take the same bytes later.
            if !sent.as_ref().is_err_and(|error| error.kind == Kind::Unavailable) {
                files::remove(&folder.outbox())?;
            }
            return sent;
        }
        let marker = files::read_cached::<(String, Report)>(&folder.turn_marker());
        let Some((task, report)) = marker else { return Ok(()) };
        let login = report.login.clone();
        let mut draft = DraftReport::new(Report { usage: spent::noted(&folder), ..report }, &login);
        draft.end(Outcome::Interrupted, "The helper was cut off with its caller's session.");
        self.record_handoff(&task, draft)
    }
}
