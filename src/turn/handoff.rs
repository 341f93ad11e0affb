//! A handoff: a helper's process, in the calling turn's tree, under its own login and grants.
//! The helper commits nothing. What it changes is checked with the rest of the caller's turn.

use std::io::Write;

use ocx2_protocol::report::Outcome;
use ocx2_protocol::run::Run;
use ocx2_protocol::text::quoted;
use ocx2_protocol::unit::Unit;
use ocx2_protocol::{ANSWER_BYTES, VERSION, escape};
use ocx2_runners::{ParsedOutput, Reader, Trouble, Usage};
use ocx2_sandbox::{Access, Ending, Stream};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::{Turn, gate_socket};
use crate::base::error::{AtPath, Error, Result};
use crate::base::files;
use crate::base::threads::{locked, meanwhile};
use crate::confine::log::Log;
use crate::confine::sandbox::{RunSandbox, SandboxCommand, describe, mount};
use crate::confine::{live, spent};
use crate::hub::Hub;
use crate::hub::push::Push;
use crate::hub::unit_folder::UnitFolder;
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
    /// `answered`, `failed` or `over-limit`.
    pub outcome: Outcome,
    /// The helper's answer, or why there is none.
    pub text: String,
    /// The paths that changed while it worked.
    pub files: Vec<String>,
}

struct Worked {
    ending: Ending,
    heard: ParsedOutput,
    is_over_tokens: bool,
    output: Log,
    errors: Log,
}

impl Turn {
    pub fn hand_off(&self, hub: &Hub, to: Option<&str>, task: &str) -> Result<Returned> {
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
        if hub.budget_hold(&run.login, hub.now())?.is_some() {
            let message = format!("`{}` has spent its `daily_tokens`", run.login);
            return Err(Error::refused(message, "do the subtask yourself"));
        }
        // The helper's checks use this turn's folder for them.
        let _one_at_a_time = locked(&self.sandbox.checking);
        self.count_handoff(hub)?;
        let helper = self.helper(hub, run)?;
        let before = self.snapshot(hub)?.files;
        let worked = self.work_as(hub, &helper, task)?;
        let mut files = differing(&before, &self.snapshot(hub)?.files);
        files.truncate(LISTED_PATHS);
        let (outcome, text) = worked.result(locked(&helper.answer).take());
        let text = helper.sandbox.redactor().text(&text);
        let text = text[..text.floor_char_boundary(ANSWER_BYTES)].to_owned();
        let returned = Returned { login: helper.unit.login.clone(), outcome, text, files };
        self.record_handoff(hub, &helper, task, &returned, worked).map(|()| returned)
    }

    /// The run that a helper works under: its own runner and grants, within this run's limits.
    fn helper_run(&self, to: Option<&str>) -> Result<Run> {
        let helpers = &self.sandbox.run.handoff;
        let only = helpers.iter().next().filter(|_| helpers.len() == 1);
        let Some((login, runner)) = to.map_or(only, |login| helpers.get_key_value(login)) else {
            let logins: Vec<_> = helpers.keys().map(String::as_str).collect();
            return Err(match logins[..] {
                [] => Error::refused("this run lists no helper", "do the subtask yourself"),
                _ => Error::refused(
                    format!("`to` must be one of this run's helpers: {}", logins.join(", ")),
                    "name one with `--to`",
                ),
            });
        };
        let mut run = self.sandbox.run.with_runner(runner);
        run.login = login.clone();
        run.handoff.clear();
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

    /// The turn that the helper's bound tools act for.
    fn helper(&self, hub: &Hub, run: Run) -> Result<Turn> {
        Ok(Turn {
            tools: self.tools,
            unit: Unit::new(&self.record.hash, &run.login),
            sandbox: RunSandbox::new(
                hub,
                self.sandbox.unit_folder.clone(),
                &self.record.hash,
                run,
            )?,
            record: self.record.clone(),
            inputs: Vec::new(),
            manual: Default::default(),
            checkout: locked(&self.checkout).clone().into(),
            equipment: Default::default(),
            setting_up: Default::default(),
            answer: Default::default(),
            calls: Default::default(),
        })
    }

    fn work_as(&self, hub: &Hub, helper: &Turn, task: &str) -> Result<Worked> {
        let unit_folder = UnitFolder(self.sandbox.unit_folder.0.join("handoff"));
        no_links::remove(&unit_folder.0).at(&unit_folder.0)?;
        files::make_folder(&unit_folder.0)?;
        let sandbox =
            RunSandbox::new(hub, unit_folder, &self.record.hash, helper.sandbox.run.clone())?;
        let (gate, run) = (sandbox.unit_folder.listen(gate_socket::SOCKET)?, &sandbox.run);
        let (tree, home) = (self.sandbox.unit_folder.tree(), sandbox.unit_folder.home());
        let mut job = SandboxCommand::new(&run.process.command, &tree, &home, &run.sandbox.network);
        job.is_process = true;
        job.mounts.push(mount(
            sandbox.unit_folder.0.join(gate_socket::SOCKET),
            gate_socket::INSIDE,
            Access::ReadWrite,
        ));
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
        let mut reader = Reader::new(&run.process.output);
        let (mut output, mut errors) = (Log::default(), Log::default());
        let (ending, traffic) = meanwhile(follow_the_caller, || {
            let mut started = sandbox.start(job)?;
            let input = started.process.input.take();
            std::thread::scope(|scope| {
                scope.spawn(|| gate_socket::serve(helper, &gate));
                scope.spawn(|| input.map(|mut pipe| pipe.write_all(prompt.as_bytes())));
                let waited = started.wait(|stream, bytes| match stream {
                    Stream::Err => errors.push(bytes),
                    Stream::Out => {
                        output.push(bytes);
                        for line in reader.feed(bytes) {
                            self.sandbox.live.push(format!("{}: {line}\n", run.login).as_bytes());
                        }
                    }
                });
                live::stop_accepting(&gate);
                helper.sandbox.interrupt("its helper ended".into());
                waited
            })
        })?;
        let mut heard = reader.finish(&Usage::new());
        heard.usage = spent::whole(run, &traffic, &heard.usage);
        Ok(Worked { ending, heard, is_over_tokens: traffic.over_tokens, output, errors })
    }

    /// Posts what was asked and answered, from the helper's own login.
    fn record_handoff(
        &self,
        hub: &Hub,
        helper: &Turn,
        task: &str,
        returned: &Returned,
        worked: Worked,
    ) -> Result<()> {
        let (redactor, mut push) = (helper.sandbox.redactor(), Push::from(&returned.login));
        let mut attachments = Vec::new();
        for (name, log) in [("handoff.log", worked.output), ("errors.log", worked.errors)] {
            let bytes = log.into_bytes();
            if !bytes.is_empty() {
                attachments.push(push.attach(&self.record, name, redactor.bytes(&bytes))?);
            }
        }
        let text = format!(
            "{} handed off:\n\n{}\n\n{}",
            escape::code(&self.unit.login),
            escape::block(&redactor.text(task)),
            escape::markdown(&returned.text),
        );
        let used = |name: &str| worked.heard.usage.get(name).copied().unwrap_or(0.0);
        let said = json!({
            "ocx": "handoff", "v": VERSION, "record": self.record.hash, "from": self.unit.login,
            "login": returned.login, "runner": helper.sandbox.run.process.runner,
            "outcome": returned.outcome, "files": returned.files, "attachments": attachments,
            "usage": {
                "input_tokens": used("input_tokens") as u64,
                "output_tokens": used("output_tokens") as u64,
                "cost_usd": used("cost_usd"),
            },
        });
        hub.signed_entry(&mut push, &self.record, &text, &said)?;
        hub.send(&push)
    }
}

impl Worked {
    fn result(&self, reported: Option<String>) -> (Outcome, String) {
        let ended = format!("The helper {}", describe(&self.ending));
        match (&self.ending, &self.heard.trouble) {
            (Ending::OverLimit(_), _) => (Outcome::OverLimit, format!("{ended}.")),
            (_, trouble) if self.is_over_tokens || *trouble == Some(Trouble::OverTokens) => {
                (Outcome::OverLimit, "The helper passed `limits.tokens`.".into())
            }
            (Ending::Exited(0), None) => {
                (Outcome::Answered, reported.unwrap_or_else(|| self.heard.answer.clone()))
            }
            (
                _,
                Some(
                    Trouble::Failed(why)
                    | Trouble::SignedOut(why)
                    | Trouble::RateLimited { message: why, .. },
                ),
            ) => (Outcome::Failed, format!("{ended}: {why}")),
            _ => (Outcome::Failed, format!("{ended}.\n\n{}", self.errors.tail())),
        }
    }
}
