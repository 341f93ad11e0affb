//! A handoff: a helper's process, in the calling turn's tree, under its own login and grants.
//! The helper commits nothing. What it changes is checked with the rest of the caller's turn.

use std::io::Write;

use ocx2_runners::{Heard, Reader, Trouble, Usage};
use ocx2_sandbox::{Access, Ending, Stream};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::log::Log;
use super::site::{Job, Site, describe, mount};
use super::{Turn, bound, live, locked, spent};
use crate::context::prompt::quoted;
use crate::error::{AtPath, Error, Result};
use crate::files;
use crate::hub::Hub;
use crate::hub::parcel::Parcel;
use crate::node::place::Place;
use crate::protocol::report::Outcome;
use crate::protocol::run::Run;
use crate::protocol::unit::Unit;
use crate::protocol::{ANSWER_BYTES, VERSION, inert};
use crate::tools::inside::waiting::meanwhile;
use crate::workspace::beneath;
use crate::workspace::snapshot::differing;

/// What a helper may call when its `process.tools` names nothing.
const USUAL_TOOLS: [&str; 6] = ["files", "grep", "read", "edit", "check", "report"];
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
    heard: Heard,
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
        let _one_at_a_time = locked(&self.site.checking);
        self.count_handoff(hub)?;
        let helper = self.helper(hub, run)?;
        let before = self.snapshot(hub)?.files;
        let worked = self.work_as(hub, &helper, task)?;
        let mut files = differing(&before, &self.snapshot(hub)?.files);
        files.truncate(LISTED_PATHS);
        let (outcome, text) = worked.result(locked(&helper.answer).take());
        let text = helper.site.redactor().text(&text);
        let text = text[..text.floor_char_boundary(ANSWER_BYTES)].to_owned();
        let returned = Returned { login: helper.unit.login.clone(), outcome, text, files };
        self.record_handoff(hub, &helper, task, &returned, worked).map(|()| returned)
    }

    /// The run that a helper works under: its own runner and grants, within this run's limits.
    fn helper_run(&self, to: Option<&str>) -> Result<Run> {
        let helpers = &self.site.run.handoff;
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
        let mut run = self.site.run.with_runner(runner);
        run.login = login.clone();
        run.handoff.clear();
        let tools = run.process.tools.get_or_insert(USUAL_TOOLS.map(Into::into).into());
        run.workspace.read_only |= !tools.iter().any(|tool| tool == "edit");
        run.limits.seconds = Some(run.limits.seconds.unwrap_or(SECONDS).min(SECONDS));
        run.limits.tokens = Some(run.limits.tokens.unwrap_or(TOKENS).min(TOKENS));
        Ok(run)
    }

    fn count_handoff(&self, hub: &Hub) -> Result<()> {
        let since_last_report = "SELECT count(*) FROM entry WHERE record = ?1 AND kind = 'handoff'
            AND message ->> 'from' = ?2
            AND seq > coalesce((SELECT seq FROM entry WHERE hash = ?3), 0)";
        let key = rusqlite::params![self.record.hash, self.unit.login, self.unit.previous];
        hub.refresh()?;
        if hub.value::<i64>(since_last_report, key)?.unwrap_or(0) < HANDOFFS_A_TURN as i64 {
            return Ok(());
        }
        let message = format!("a turn may make {HANDOFFS_A_TURN} handoffs");
        Err(Error::refused(message, "do the rest yourself"))
    }

    /// The turn that the helper's bound tools act for.
    fn helper(&self, hub: &Hub, run: Run) -> Result<Turn> {
        Ok(Turn {
            unit: Unit::new(&self.record.hash, &run.login),
            site: Site::new(hub, self.site.place.clone(), &self.record.hash, run)?,
            record: self.record.clone(),
            inputs: Vec::new(),
            order: Default::default(),
            checkout: locked(&self.checkout).clone().into(),
            equipment: Default::default(),
            setting_up: Default::default(),
            answer: Default::default(),
            calls: Default::default(),
        })
    }

    fn work_as(&self, hub: &Hub, helper: &Turn, task: &str) -> Result<Worked> {
        let place = Place(self.site.place.0.join("handoff"));
        beneath::remove(&place.0).at(&place.0)?;
        files::make_folder(&place.0)?;
        let site = Site::new(hub, place, &self.record.hash, helper.site.run.clone())?;
        let (gate, run) = (site.place.listen(bound::SOCKET)?, &site.run);
        let (tree, home) = (self.site.place.tree(), site.place.home());
        let mut job = Job::new(&run.process.command, &tree, &home, &run.sandbox.network);
        job.is_process = true;
        job.mounts.push(mount(site.place.0.join(bound::SOCKET), bound::INSIDE, Access::ReadWrite));
        let prompt = format!(
            "You are `{}`, helping `{}` with one subtask in the current folder. {}\n\n\
             # Answer these\n\n{}",
            run.login,
            self.unit.login,
            run.process.instructions.as_deref().unwrap_or("Do only that, and say what you did."),
            quoted(task),
        );
        let follow_the_caller = || {
            self.site.touch();
            if helper.setting_up.try_lock().is_err() {
                site.touch();
            }
            if !self.site.is_running() {
                site.interrupt("its caller ended".into());
            }
        };
        let mut reader = Reader::new(&run.process.output);
        let (mut output, mut errors) = (Log::default(), Log::default());
        let (ending, traffic) = meanwhile(follow_the_caller, || {
            let mut started = site.start(job)?;
            let input = started.process.input.take();
            std::thread::scope(|scope| {
                scope.spawn(|| bound::serve(helper, &gate));
                scope.spawn(|| input.map(|mut pipe| pipe.write_all(prompt.as_bytes())));
                let waited = started.wait(|stream, bytes| match stream {
                    Stream::Err => errors.push(bytes),
                    Stream::Out => {
                        output.push(bytes);
                        for line in reader.feed(bytes) {
                            self.site.live.push(format!("{}: {line}\n", run.login).as_bytes());
                        }
                    }
                });
                live::stop_accepting(&gate);
                helper.site.interrupt("its helper ended".into());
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
        let (redactor, mut parcel) = (helper.site.redactor(), Parcel::from(&returned.login));
        let mut attachments = Vec::new();
        for (name, log) in [("handoff.log", worked.output), ("errors.log", worked.errors)] {
            let bytes = log.into_bytes();
            if !bytes.is_empty() {
                attachments.push(parcel.attach(&self.record, name, redactor.bytes(&bytes))?);
            }
        }
        let text = format!(
            "{} handed off:\n\n{}\n\n{}",
            inert::code(&self.unit.login),
            inert::block(&redactor.text(task)),
            inert::markdown(&returned.text),
        );
        let used = |name: &str| worked.heard.usage.get(name).copied().unwrap_or(0.0);
        let said = json!({
            "ocx": "handoff", "v": VERSION, "record": self.record.hash, "from": self.unit.login,
            "login": returned.login, "runner": helper.site.run.process.runner,
            "outcome": returned.outcome, "files": returned.files, "attachments": attachments,
            "usage": {
                "input_tokens": used("input_tokens") as u64,
                "output_tokens": used("output_tokens") as u64,
                "cost_usd": used("cost_usd"),
            },
        });
        hub.signed_entry(&mut parcel, &self.record, &text, &said)?;
        hub.send(&parcel)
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
